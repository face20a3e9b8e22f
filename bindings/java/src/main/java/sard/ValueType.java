package sard;

import java.nio.ByteBuffer;
import java.util.List;
import java.util.Optional;

/**
 * What is known of a value before a run.
 *
 * @param kind the kind of value
 * @param elementType that of a tensor, or of a map's keys
 * @param dims a tensor's sizes, if its rank is known
 * @param item the type inside a sequence, a map or an optional
 * @param notes what does not bear on inference
 */
public record ValueType(
    Kind kind,
    ElementType elementType,
    Optional<List<Dim>> dims,
    Optional<ValueType> item,
    Notes notes) {

  /** The kinds of value. */
  public enum Kind { UNKNOWN, TENSOR, SPARSE_TENSOR, SEQUENCE, MAP, OPTIONAL, OPAQUE }

  /** What a file can say about a type besides. */
  public record Notes(
      String denotation,
      List<String> dimDenotations,
      String opaqueDomain,
      String opaqueName,
      String unknownFields) {
    public static final Notes NONE = new Notes("", List.of(), "", "", "");
  }

  /** The type that says nothing. */
  public static final ValueType UNKNOWN = of(Kind.UNKNOWN, ElementType.UNDEFINED, null, null);

  public ValueType {
    dims = dims.map(List::copyOf);
  }

  /** A tensor of unknown rank. */
  public static ValueType tensor(ElementType type) {
    return of(Kind.TENSOR, type, null, null);
  }

  public static ValueType tensor(ElementType type, List<Dim> dims) {
    return of(Kind.TENSOR, type, List.copyOf(dims), null);
  }

  public static ValueType sparseTensor(ElementType type, List<Dim> dims) {
    return of(Kind.SPARSE_TENSOR, type, List.copyOf(dims), null);
  }

  public static ValueType sequence(ValueType item) {
    return of(Kind.SEQUENCE, ElementType.UNDEFINED, null, item);
  }

  public static ValueType map(ElementType key, ValueType item) {
    return of(Kind.MAP, key, null, item);
  }

  public static ValueType optional(ValueType item) {
    return of(Kind.OPTIONAL, ElementType.UNDEFINED, null, item);
  }

  /** Reads ONNX's text syntax, such as "float[batch, 10]". */
  public static ValueType parse(String text) {
    return Native.call("parse ValueType", text).get(ValueType.class);
  }

  /** Reads a TypeProto. */
  public static ValueType fromBytes(byte[] bytes) {
    return Native.call("deserialize ValueType", ByteBuffer.wrap(bytes)).get(ValueType.class);
  }

  /** ONNX's text syntax. */
  public String toText() {
    return Native.call("print ValueType", this, Long.MAX_VALUE).get(String.class);
  }

  /** ONNX's wire format. */
  public byte[] toBytes() {
    return Native.call("serialize ValueType", this).array();
  }

  /** For a value that has both types: all that either says, or nothing if they contradict. */
  public Optional<ValueType> merge(ValueType other) {
    return Native.call("merge", this, other).optional(ValueType.class);
  }

  /** For a value that has either type: what both say, or nothing if they have nothing in common. */
  public Optional<ValueType> union(ValueType other) {
    return Native.call("union", this, other).optional(ValueType.class);
  }

  @Override
  public String toString() {
    return Native.call("describeType", this).get(String.class);
  }

  private static ValueType of(Kind kind, ElementType type, List<Dim> dims, ValueType item) {
    return new ValueType(
        kind, type, Optional.ofNullable(dims), Optional.ofNullable(item), Notes.NONE);
  }
}
