package sard;

import java.util.Optional;

/** What an attribute holds. The ordinals are the numbers of AttributeProto.AttributeType. */
public enum AttributeType {
  UNDEFINED, FLOAT, INT, STRING, TENSOR, GRAPH, FLOATS, INTS, STRINGS, TENSORS, GRAPHS,
  SPARSE_TENSOR, SPARSE_TENSORS, TYPE, TYPES;

  /** The name in ONNX's text syntax, such as "floats". */
  public String onnxName() {
    return Native.call("printAttributeType", this).get(String.class);
  }

  public static Optional<AttributeType> parse(String name) {
    return Native.call("parseAttributeType", name).optional(AttributeType.class);
  }
}
