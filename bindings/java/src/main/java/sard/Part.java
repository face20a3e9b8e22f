package sard;

import java.nio.ByteBuffer;
import java.util.Arrays;

/**
 * A model or a piece of one: a plain object with public fields, which you build and change
 * directly, and which needs no closing. Parts are equal if their fields are.
 *
 * <p>Each {@code unknownFields} holds what a file has that no other field can, so that a load and a
 * save lose nothing. Leave it as it is.
 */
public abstract sealed class Part
    permits Model, Graph, Node, Attribute, Function, ValueInfo, StoredTensor, SparseTensor {
  Part() {}

  /** Reads ONNX's text syntax, which has no form for a lone ValueInfo or SparseTensor. */
  public static <T extends Part> T parse(Class<T> type, String text) {
    if (!hasText(type)) {
      throw SardException.input("a %s has no text form. Use fromBytes.", type.getSimpleName());
    }
    return Native.call("parse " + type.getSimpleName(), text).get(type);
  }

  /** Reads ONNX's wire format. */
  public static <T extends Part> T fromBytes(Class<T> type, byte[] bytes) {
    return Native.call("deserialize " + type.getSimpleName(), ByteBuffer.wrap(bytes)).get(type);
  }

  /** A deep copy, which shares the weights that are in direct buffers. */
  public static <T extends Part> T copyOf(T part) {
    @SuppressWarnings("unchecked")
    Class<T> type = (Class<T>) part.getClass();
    return Native.call("copy " + type.getSimpleName(), part).get(type);
  }

  /** ONNX's wire format, with all weights inside. */
  public final byte[] toBytes() {
    return Native.call("serialize " + getClass().getSimpleName(), this).array();
  }

  /** ONNX's text syntax, with all weights inside. */
  public final String toText() {
    if (!hasText(getClass())) {
      throw SardException.input("a %s has no text form. Use toBytes.", getClass().getSimpleName());
    }
    return print(Long.MAX_VALUE);
  }

  /** The text, without the elements of large tensors. */
  @Override
  public String toString() {
    return print(16);
  }

  @Override
  public final boolean equals(Object other) {
    return other != null
        && other.getClass() == getClass()
        && Arrays.equals(fields(this), fields(other));
  }

  @Override
  public final int hashCode() {
    return Arrays.hashCode(fields(this));
  }

  static Object[] fields(Object object) {
    return Layout.of(object.getClass()).values(object);
  }

  private static boolean hasText(Class<?> type) {
    return type != ValueInfo.class && type != SparseTensor.class;
  }

  private String print(long maxElements) {
    return Native.call("print " + getClass().getSimpleName(), this, maxElements).get(String.class);
  }
}
