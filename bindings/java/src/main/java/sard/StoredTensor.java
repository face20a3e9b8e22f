package sard;

import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;

/** A tensor as a model holds it. Loading keeps even a faulty one, for the checker to report. */
public final class StoredTensor extends Part {
  /** How a file holds the elements. */
  public enum Encoding { RAW, TYPED_FIELDS, EXTERNAL }

  public String name = "";
  public ElementType type = ElementType.UNDEFINED;
  public List<Long> dims = new ArrayList<>();
  /**
   * The remaining bytes are laid out as ONNX's raw_data, so read them without moving the position.
   * All but small weights are read-only views of native memory: to change one, replace the buffer.
   */
  public ByteBuffer data = ByteBuffer.allocate(0);
  /** In place of the data, for strings. */
  public List<String> strings = new ArrayList<>();
  public Encoding encoding = Encoding.RAW;
  public List<Map.Entry<String, String>> externalData = new ArrayList<>();
  /** Why the data could not be read, as when an external file is missing. Empty if it could. */
  public String dataFault = "";
  public String doc = "";
  public List<Map.Entry<String, String>> metadata = new ArrayList<>();
  public String unknownFields = "";

  public StoredTensor() {}

  /** Stores a tensor. Do not change a direct one afterwards, as its buffer may be shared. */
  public static StoredTensor of(String name, Tensor tensor) {
    return Native.call("store", tensor, name).get(StoredTensor.class);
  }

  /** A copy of the elements. */
  public Tensor toTensor() {
    return Native.call("toTensor", this).get(Tensor.class);
  }
}
