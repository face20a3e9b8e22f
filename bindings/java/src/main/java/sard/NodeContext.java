package sard;

import java.util.Arrays;
import java.util.Optional;
import java.util.function.Consumer;
import java.util.stream.Stream;

/**
 * The node that a callback is about. It works only during that call, and on its thread. Any other
 * use throws an {@link IllegalStateException}.
 */
public abstract sealed class NodeContext permits ShapeContext, BodyBuilder {
  private final String prefix;
  private final Handle handle;
  // Only the lending thread writes this, so no other can ever find itself here.
  private Thread borrower;

  NodeContext(String prefix, Decoder call) {
    this.prefix = prefix;
    handle = call.get(Handle.class);
  }

  /** A copy of the node. */
  public final Node node() {
    return call("node").get(Node.class);
  }

  /** The node's attribute, or else the schema's default. */
  public final Optional<Attribute> attribute(String name) {
    return call("attribute", name).optional(Attribute.class);
  }

  /** The type of an input, which is unknown if the node leaves it out. */
  public final ValueType input(int index) {
    return call("input", index).get(ValueType.class);
  }

  static <T extends NodeContext> boolean lend(T context, Consumer<T> callback) {
    NodeContext lent = context;
    lent.borrower = Thread.currentThread();
    try {
      callback.accept(context);
      return true;
    } finally {
      lent.borrower = null;
      lent.handle.close();
    }
  }

  final Decoder call(String method, Object... arguments) {
    if (borrower != Thread.currentThread()) {
      throw new IllegalStateException(
          "a context works only in the call that received it. Keep the values that you need.");
    }
    return Native.call(
        prefix + method, Stream.concat(Stream.of(handle), Arrays.stream(arguments)).toArray());
  }
}
