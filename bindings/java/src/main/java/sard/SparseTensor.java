package sard;

import java.util.ArrayList;
import java.util.List;

/** A tensor of which only the elements that are not zero are stored. */
public final class SparseTensor extends Part {
  /** A vector, whose name is the sparse tensor's. */
  public StoredTensor values = new StoredTensor();
  /** For each value, a row-major position or a row of coordinates. */
  public StoredTensor indices = new StoredTensor();
  public List<Long> dims = new ArrayList<>();
  public String unknownFields = "";

  public SparseTensor() {}

  public Tensor toDense() {
    return Native.call("toDense", this).get(Tensor.class);
  }

  @Override
  public String toString() {
    return "sparse " + dims + " " + values + " at " + indices;
  }
}
