package sard;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.TreeMap;
import java.util.function.BiPredicate;
import java.util.function.Consumer;

/**
 * Declares one version of a custom operator, for {@link Registry#register}. Each method changes
 * this object and returns it.
 *
 * <p>Several threads may be in a callback at once. It refuses a node by throwing a {@link
 * SardException}. Any other exception reaches the code that called sard, unchanged.
 */
public final class Operator {
  private final List<Schema.AttributeSpec> attributes = new ArrayList<>();
  private final Map<Integer, Native.Callback> builtBodies = new TreeMap<>();
  private final List<Schema.Constraint> constraints = new ArrayList<>();
  private Optional<Native.Callback> countRule = Optional.empty();
  private boolean deprecated;
  private String doc = "";
  private String domain;
  private boolean experimental;
  private final Map<Integer, Function> fixedBodies = new TreeMap<>();
  private final List<Port> inputs = new ArrayList<>();
  private String location;
  private String name;
  private final List<Port> outputs = new ArrayList<>();
  private Optional<Native.Callback> propagationRule = Optional.empty();
  private Optional<Native.Callback> shapeRule = Optional.empty();
  private int sinceVersion;
  private boolean uncheckedAttributes;

  private Operator() {}

  public Operator(String name, String domain, int sinceVersion) {
    this.name = name;
    this.domain = domain;
    this.sinceVersion = sinceVersion;
    var caller = StackWalker.getInstance().walk(frames -> frames.skip(1).findFirst());
    location = caller.map(frame -> frame.getFileName() + ":" + frame.getLineNumber()).orElse("");
  }

  public Operator doc(String text) {
    doc = text;
    return this;
  }

  public Operator input(Port port) {
    inputs.add(port);
    return this;
  }

  public Operator output(Port port) {
    outputs.add(port);
    return this;
  }

  public Operator attribute(Schema.AttributeSpec spec) {
    attributes.add(spec);
    return this;
  }

  /** Adds to the types that a constraint allows. {@link Types} has the usual lists. */
  public Operator allow(String constraint, List<String> types) {
    constraints.add(new Schema.Constraint(constraint, List.copyOf(types)));
    return this;
  }

  public Operator allowUncheckedAttributes() {
    uncheckedAttributes = true;
    return this;
  }

  public Operator deprecated() {
    deprecated = true;
    return this;
  }

  public Operator experimental() {
    experimental = true;
    return this;
  }

  /** Says which numbers of inputs and of outputs go together. */
  public Operator counts(BiPredicate<Integer, Integer> rule) {
    countRule = Optional.of(counts -> rule.test((int) counts.word(), (int) counts.word()));
    return this;
  }

  /** Sets the shape rule. */
  public Operator infer(Consumer<ShapeContext> rule) {
    shapeRule = Optional.of(call -> NodeContext.lend(new ShapeContext(call), rule));
    return this;
  }

  /** Sets a rule that runs after the shape rule, and says what small integer outputs hold. */
  public Operator propagate(Consumer<ShapeContext> rule) {
    propagationRule = Optional.of(call -> NodeContext.lend(new ShapeContext(call), rule));
    return this;
  }

  /**
   * Defines the operator by others, from this opset of the default domain until the next body's. An
   * operator with a body can run, and needs no shape rule.
   */
  public Operator body(int sinceOpset, Function body) {
    builtBodies.remove(sinceOpset);
    fixedBodies.put(sinceOpset, body);
    return this;
  }

  /** The same, for a body that is built for each node. */
  public Operator body(int sinceOpset, Consumer<BodyBuilder> body) {
    fixedBodies.remove(sinceOpset);
    builtBodies.put(sinceOpset, call -> NodeContext.lend(new BodyBuilder(call), body));
    return this;
  }
}
