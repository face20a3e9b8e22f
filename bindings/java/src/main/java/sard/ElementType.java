package sard;

import java.util.Optional;

/** The type of a tensor's elements. The ordinals are the numbers of TensorProto.DataType. */
public enum ElementType {
  UNDEFINED(0), FLOAT32(4), UINT8(1), INT8(1), UINT16(2), INT16(2), INT32(4), INT64(8), STRING(0),
  BOOL(1), FLOAT16(2), FLOAT64(8), UINT32(4), UINT64(8), COMPLEX64(8), COMPLEX128(16), BFLOAT16(2),
  FLOAT8E4M3FN(1), FLOAT8E4M3FNUZ(1), FLOAT8E5M2(1), FLOAT8E5M2FNUZ(1), UINT4(1), INT4(1),
  FLOAT4E2M1(1), FLOAT8E8M0(1), UINT2(1), INT2(1), FLOAT6E2M3(1), FLOAT6E3M2(1);

  private final int bytes;

  ElementType(int bytes) {
    this.bytes = bytes;
  }

  /** Bytes for each element in a {@link Tensor}. One of under 8 bits has a byte of its own. */
  public int bytes() {
    return bytes;
  }

  /** The name in ONNX's text syntax, such as "float". */
  public String onnxName() {
    return Native.call("printElementType", this).get(String.class);
  }

  /** Takes ONNX's names in any case, and "float32" and "float64". */
  public static Optional<ElementType> parse(String name) {
    return Native.call("parseElementType", name).optional(ElementType.class);
  }
}
