package sard;

import java.util.List;
import java.util.Map;
import java.util.Optional;

/**
 * Checks, infers and rewrites models, with the schemas of one registry. No method changes its
 * arguments, and results share their weights.
 */
public record Toolkit(Registry registry, Limits limits) {
  /** How much to check. */
  public enum Depth {
    /** The structure alone. */
    STRUCTURE,
    /** Types and shapes too. */
    SHAPES,
    /** All that, and an operator with no schema is an error rather than a warning. */
    SCHEMAS
  }

  /**
   * What the checker needs to know of the model around a part.
   *
   * @param opsets if empty, the newest of each domain
   * @param irVersion if 0, the newest
   * @param outerValues the values that enclosing graphs define
   */
  public record Context(List<Opset> opsets, long irVersion, List<ValueInfo> outerValues) {
    public static final Context NONE = new Context(List.of(), 0, List.of());
  }

  /** Whether a finding is only suspect, or a fault. */
  public enum Severity { WARNING, ERROR }

  /** Something that the checker found. The path leads to it from the outside in. */
  public record Finding(
      Severity severity, SardException.Kind kind, List<String> path, String message) {}

  /** All that the checker found, errors first. */
  public record Report(List<Finding> findings) {
    public boolean ok() {
      return findings.stream().noneMatch(finding -> finding.severity() == Severity.ERROR);
    }

    /** Throws an exception of the first error's kind, which lists the errors. */
    public void throwIfFaulty() {
      Native.call("throwIfFaulty", findings);
    }
  }

  /**
   * How to infer.
   *
   * @param strict whether a fault or an unknown operator throws, rather than leaving a {@link Gap}
   * @param dims sizes for named dimensions of the inputs
   */
  public record Inference(boolean strict, Map<String, Long> dims) {
    public static final Inference STRICT = new Inference(true, Map.of());
    public static final Inference LENIENT = new Inference(false, Map.of());
  }

  /** A node that lenient inference went past. */
  public record Gap(SardException.Kind kind, String message, boolean unknownOperator) {}

  /** A model or a graph with its inferred types filled in. */
  public record Inferred<T>(T result, List<Gap> gaps) {}

  /**
   * What is known of one value.
   *
   * @param type its type and shape
   * @param values the elements of a small integer or bool tensor, which may be symbols
   * @param constant the elements of a constant, or of a small tensor computed from constants
   */
  public record Facts(ValueType type, Optional<List<Dim>> values, Optional<StoredTensor> constant) {
    public static Facts of(ValueType type) {
      return new Facts(type, Optional.empty(), Optional.empty());
    }
  }

  /** The size of a model, with its nodes counted by operator too. */
  public record Size(long nodes, long weights, long weightBytes, Map<String, Long> operators) {}

  /** An optimised model, and how often each rewrite applied. */
  public record Optimized(Model model, Size before, Size after, Map<String, Long> rewrites) {}

  /** Uses the global registry and the default limits. */
  public Toolkit() {
    this(Registry.global());
  }

  public Toolkit(Registry registry) {
    this(registry, Limits.defaults());
  }

  /** Finds all faults of a model or of any part, in its shapes too. */
  public Report check(Part part) {
    return check(part, Depth.SHAPES, Context.NONE);
  }

  /** For a function, this also checks that its opsets suit those of the context. */
  public Report check(Part part, Depth depth, Context context) {
    return check(part.getClass(), part, depth, context);
  }

  /** Checks a sequence, a map or an optional. */
  public Report check(Value value) {
    return check(Value.class, value, Depth.SHAPES, Context.NONE);
  }

  /** Fills in the value info of all graphs, and refines the types of their outputs. */
  public Inferred<Model> infer(Model model, Inference how) {
    Decoder result = Native.call("inferModel", this, how, model);
    return new Inferred<>(result.get(Model.class), result.list(Gap.class));
  }

  public Inferred<Graph> infer(Graph graph, List<Opset> opsets, Inference how) {
    Decoder result = Native.call("inferGraph", this, how, graph, opsets);
    return new Inferred<>(result.get(Graph.class), result.list(Gap.class));
  }

  /** What is known of the named values, with their propagated elements. */
  public Map<String, Facts> inferValues(Model model, List<String> names, Inference how) {
    Decoder result = Native.call("inferValues", this, how, model, names);
    return result.map(() -> result.get(Facts.class));
  }

  /** The outputs of one node, given each value that it or its subgraphs read. */
  public List<Facts> inferNode(
      Node node, Map<String, Facts> inputs, List<Opset> opsets, Inference how) {
    return Native.call("inferNode", this, how, node, inputs, opsets).list(Facts.class);
  }

  /** The outputs of a call. The callees are the local functions that the body calls. */
  public List<Facts> inferCall(
      Function function,
      List<Optional<Facts>> inputs,
      List<Attribute> attributes,
      List<Function> callees,
      Inference how) {
    return Native.call("inferCall", this, how, function, inputs, attributes, callees)
        .list(Facts.class);
  }

  /** Inlines these functions and operators, each "Name" or "domain.Name", or all local ones. */
  public Model inline(Model model, String... only) {
    return Native.call("inline", this, model, List.of(only), false).get(Model.class);
  }

  /** Inlines the local functions, and every operator whose schema has a body. */
  public Model inlineAll(Model model) {
    return Native.call("inline", this, model, List.of(), true).get(Model.class);
  }

  /** Expands one call, named by the node or one of its outputs. New names get the prefix. */
  public Model expandCall(Model model, String node, String prefix) {
    return Native.call("expandCall", this, model, node, prefix).get(Model.class);
  }

  /** A model that means the same in another opset of the default domain or of "ai.onnx.ml". */
  public Model convert(Model model, Opset opset) {
    return Native.call("convert", this, model, opset).get(Model.class);
  }

  /** A smaller and simpler model with the same inputs, outputs, opsets and answers. */
  public Optimized optimize(Model model) {
    return Native.call("optimize", this, model).get(Optimized.class);
  }

  private Report check(Class<?> type, Object part, Depth depth, Context context) {
    boolean shapes = depth.compareTo(Depth.SHAPES) >= 0;
    String operation = "check " + type.getSimpleName();
    Decoder found = Native.call(operation, this, shapes, depth == Depth.SCHEMAS, context, part);
    return new Report(found.list(Finding.class));
  }
}
