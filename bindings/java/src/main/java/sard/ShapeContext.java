package sard;

import java.util.List;
import java.util.Optional;

/**
 * What a shape rule reads and writes. The inputs' types have been checked against the schema, and
 * each output whose constraint decides its element type has it. Setters ignore an output that the
 * node leaves out.
 */
public final class ShapeContext extends NodeContext {
  ShapeContext(Decoder call) {
    super("shapes.", call);
  }

  /** Checks that the input has this rank. If its rank is unknown, gives that many unknowns. */
  public List<Dim> inputDims(int index, int rank) {
    return call("inputDims", index, rank).list(Dim.class);
  }

  /** A copy of the input's elements, if they are known. */
  public Optional<Tensor> constant(int index) {
    return call("constant", index).optional(Tensor.class);
  }

  /** The elements of a small integer or bool input, which may be symbols. */
  public Optional<List<Dim>> values(int index) {
    return call("values", index).optionalList(Dim.class);
  }

  /** The input's elements as sizes, with unknowns where only their count is known. */
  public Optional<List<Dim>> shapeFromValues(int index) {
    return call("shapeFromValues", index).optionalList(Dim.class);
  }

  /** What has been said of an output so far. */
  public ValueType output(int index) {
    return call("output", index).get(ValueType.class);
  }

  public void setOutput(int index, ValueType type) {
    call("setOutput", index, type);
  }

  public void setDims(int index, List<Dim> dims) {
    call("setDims", index, dims);
  }

  public void setElementType(int index, ElementType type) {
    call("setElementType", index, type);
  }

  /** For a propagation rule: the elements of a small integer or bool output. */
  public void setValues(int index, List<Dim> values) {
    call("setValues", index, values);
  }

  /** The types of the outputs of a graph attribute, given those of its inputs. */
  public List<ValueType> inferSubgraph(String attribute, List<ValueType> inputs) {
    return call("inferSubgraph", attribute, inputs).list(ValueType.class);
  }

  /** Checks that the axis of this name is from -rank to rank - 1, and counts it from the front. */
  public int axis(String name, long axis, int rank) {
    return (int) call("axis", name, axis, rank).word();
  }

  /** Checks that two sizes can be equal. The text names them, as in "the channel counts". */
  public Dim unify(Dim a, Dim b, String what) {
    return call("unify", a, b, what).get(Dim.class);
  }

  /** Broadcasts two shapes as NumPy does. */
  public List<Dim> broadcast(List<Dim> a, List<Dim> b) {
    return call("broadcast", a, b).list(Dim.class);
  }

  /** Broadcasts all inputs together. Nothing if the rank of one is unknown. */
  public Optional<List<Dim>> broadcastInputs() {
    return call("broadcastInputs").optionalList(Dim.class);
  }
}
