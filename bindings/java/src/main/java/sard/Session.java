package sard;

import java.nio.ByteBuffer;
import java.nio.file.Path;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.TreeMap;

/**
 * A compiled model. Any number of threads may run it at once, unless it has {@link Options#state
 * state}. Interrupting a thread cancels its run, as a {@link CancelToken} does, and leaves its
 * interrupt status set.
 *
 * <p>Closing frees its memory as soon as the runs under way have ended, and later runs throw an
 * {@link IllegalStateException}. The garbage collector frees a session that was not closed.
 */
public final class Session implements AutoCloseable {
  /** The kernels to use. */
  public enum Backend {
    /** Tuned kernels. */
    CPU,
    /** Plain kernels, on the graph as it is written. */
    REFERENCE
  }

  /** The precision of arithmetic on floats. */
  public enum Precision { FP32, BF16 }

  /**
   * One step of a run, which stands for several nodes if they were fused. Its seconds, FLOPs and
   * bytes are sums over its calls, without those of the steps inside it.
   *
   * @param name that of its node, or else of its first output
   * @param opType its operator
   * @param kernel what computed it, and by which method
   * @param tuned false for a reference kernel
   * @param nodes the first outputs of the model's nodes that it stands for
   * @param outputType that of its first output
   * @param startSeconds from the start of the run to its first call
   * @param seconds how long it took
   * @param flops its arithmetic
   * @param bytes the size of its inputs and outputs
   * @param parent the position in the profile of the If, Loop or Scan that it is inside
   * @param subgraph the attribute of the parent that holds it, such as "body"
   * @param calls how often it ran
   */
  public record Step(
      String name,
      String opType,
      String kernel,
      boolean tuned,
      List<String> nodes,
      ValueType outputType,
      double startSeconds,
      double seconds,
      double flops,
      double bytes,
      Optional<Integer> parent,
      String subgraph,
      long calls) {}

  /** How to compile. Each method changes this object and returns it. */
  public static final class Options {
    private Backend backend = Backend.CPU;
    private Map<String, Long> dims = new TreeMap<>();
    private Limits limits = Limits.defaults();
    private List<String> outputs = List.of();
    private Precision precision = Precision.FP32;
    private Registry registry = Registry.global();
    private long seed;
    private Map<String, String> state = new TreeMap<>();
    private int threads;

    public Options() {}

    public Options backend(Backend value) {
      backend = value;
      return this;
    }

    public Options precision(Precision value) {
      precision = value;
      return this;
    }

    /** The default, 0, means one for each core that the process may use. */
    public Options threads(int count) {
      threads = count;
      return this;
    }

    /** Fixes the size of a named dimension. */
    public Options dim(String name, long size) {
      dims.put(name, size);
      return this;
    }

    /** Computes these values, which may be intermediates, in place of the model's outputs. */
    public Options outputs(String... names) {
      outputs = List.of(names);
      return this;
    }

    /**
     * Has each run take this input from that output of the run before. Neither is then among the
     * session's inputs and outputs. The state starts as zeros, with a size of 0 where the model
     * leaves one open and no other input has its name. To replace it, give it to a run as an input.
     *
     * <p>A session with state takes one call at a time, and refuses another that overlaps it.
     */
    public Options state(String input, String output) {
      state.put(input, output);
      return this;
    }

    /** For random operators that have no seed attribute. */
    public Options seed(long value) {
      seed = value;
      return this;
    }

    public Options limits(Limits value) {
      limits = value;
      return this;
    }

    public Options registry(Registry value) {
      registry = value;
      return this;
    }
  }

  private static final CancelToken NEVER = CancelToken.create();

  private final Handle handle;
  private final Map<String, ValueType> inputs;
  private final Map<String, ValueType> outputs;
  private final List<String> outputOrder; // A model may list an output twice.

  private Session(Decoder compiled) {
    handle = compiled.get(Handle.class);
    inputs = byName(compiled.list(ValueInfo.class));
    List<ValueInfo> listed = compiled.list(ValueInfo.class);
    outputs = byName(listed);
    outputOrder = listed.stream().map(output -> output.name).toList();
  }

  private Session(Session other) {
    handle = Native.call("sibling", other.handle).get(Handle.class);
    inputs = other.inputs;
    outputs = other.outputs;
    outputOrder = other.outputOrder;
  }

  public static Session open(Path model) {
    return open(model, new Options());
  }

  public static Session open(Path model, Options options) {
    return open(model, options, NEVER);
  }

  /** The token can stop the compiling. */
  public static Session open(Path model, Options options, CancelToken token) {
    return new Session(Native.call("openFile", model, options, token));
  }

  public static Session open(Model model) {
    return open(model, new Options());
  }

  /** Later changes to the model do not reach the session, but direct weights are shared. */
  public static Session open(Model model, Options options) {
    return open(model, options, NEVER);
  }

  /** The token can stop the compiling. */
  public static Session open(Model model, Options options, CancelToken token) {
    return new Session(Native.call("openModel", model, options, token));
  }

  /** The inputs that every run needs, in the model's order. */
  public Map<String, ValueType> inputs() {
    return inputs;
  }

  public Map<String, ValueType> outputs() {
    return outputs;
  }

  /** Runs the model, and returns new values for all outputs, in the model's order. */
  public Map<String, Value> run(Map<String, ? extends Value> values) {
    return run(values, Map.of());
  }

  /**
   * Runs the model, and writes some outputs into your tensors, which the result then holds.
   *
   * @param values the inputs
   * @param attached tensors on writable direct buffers, each of its output's type and shape
   */
  public Map<String, Value> run(Map<String, ? extends Value> values, Map<String, Tensor> attached) {
    return run(values, attached, NEVER);
  }

  /** Runs the model, unless the token is cancelled first. */
  public Map<String, Value> run(Map<String, ? extends Value> values, CancelToken token) {
    return run(values, Map.of(), token);
  }

  public Map<String, Value> run(
      Map<String, ? extends Value> values, Map<String, Tensor> attached, CancelToken token) {
    Map<String, Tensor> buffers = Map.copyOf(attached);
    buffers.forEach(Session::checkWritable);
    var fresh = Native.call("run", handle, values, buffers, token).list(Value.class).iterator();
    Map<String, Value> results = new LinkedHashMap<>();
    for (String name : outputOrder) {
      results.put(name, buffers.containsKey(name) ? buffers.get(name) : fresh.next());
    }
    return results;
  }

  /** Runs the model, and times each step. As in any run, the state moves on. */
  public List<Step> profile(Map<String, ? extends Value> values) {
    return Native.call("profile", handle, values).list(Step.class);
  }

  /** The value that the next run would take for this state input. */
  public Value copyOfState(String input) {
    return Native.call("copyOfState", handle, input).get(Value.class);
  }

  /** Makes the next run start as the first did. */
  public void resetState() {
    Native.call("resetState", handle);
  }

  /**
   * Keeps the first positions of each state, as if the runs that appended the others had not been.
   * It throws, and changes nothing, unless runs only ever append to them.
   */
  public void truncateState(long length) {
    Native.call("truncateState", handle, length);
  }

  /** Another session that shares this one's weights, with a new state. Close each by itself. */
  public Session sibling() {
    return new Session(this);
  }

  /** Frees the memory that finished runs have taken. The state stays. */
  public void releaseMemory() {
    Native.call("releaseMemory", handle);
  }

  @Override
  public void close() {
    handle.close();
  }

  private static void checkWritable(String name, Tensor tensor) {
    ByteBuffer buffer = tensor.buffer();
    if (!buffer.isDirect() || buffer.isReadOnly()) {
      throw SardException.input(
          "the tensor for output \"%s\" has no writable direct buffer. Use Tensor.allocate.", name);
    }
  }

  private static Map<String, ValueType> byName(List<ValueInfo> values) {
    Map<String, ValueType> types = new LinkedHashMap<>();
    values.forEach(value -> types.put(value.name, value.type));
    return Collections.unmodifiableMap(types);
  }
}
