package sard;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.function.Consumer;

/**
 * A node's attribute, whose type says which list is in use. A single value is a list of one, or of
 * none in a file that leaves zeros out: {@link #asLong} and its like read both.
 */
public final class Attribute extends Part {
  public String name = "";
  public AttributeType type = AttributeType.UNDEFINED;
  public List<Long> ints = new ArrayList<>();
  public List<Float> floats = new ArrayList<>();
  public List<String> strings = new ArrayList<>();
  public List<StoredTensor> tensors = new ArrayList<>();
  public List<SparseTensor> sparseTensors = new ArrayList<>();
  public List<Graph> graphs = new ArrayList<>();
  public List<ValueType> types = new ArrayList<>();
  /** In a function's body: the function's attribute that gives this one its value. */
  public String reference = "";
  public String doc = "";
  public String unknownFields = "";

  public Attribute() {}

  /** An attribute of any type, whose list you then fill. */
  public Attribute(String name, AttributeType type) {
    this.name = name;
    this.type = type;
  }

  public static Attribute of(String name, long value) {
    return new Attribute(name, AttributeType.INT).with(each -> each.ints.add(value));
  }

  public static Attribute of(String name, float value) {
    return new Attribute(name, AttributeType.FLOAT).with(each -> each.floats.add(value));
  }

  public static Attribute of(String name, String value) {
    return new Attribute(name, AttributeType.STRING).with(each -> each.strings.add(value));
  }

  public static Attribute of(String name, StoredTensor value) {
    return new Attribute(name, AttributeType.TENSOR).with(each -> each.tensors.add(value));
  }

  public static Attribute of(String name, Graph value) {
    return new Attribute(name, AttributeType.GRAPH).with(each -> each.graphs.add(value));
  }

  public static Attribute ofInts(String name, long... values) {
    return new Attribute(name, AttributeType.INTS)
        .with(each -> Arrays.stream(values).forEach(each.ints::add));
  }

  public long asLong() {
    return single(AttributeType.INT, ints, 0L);
  }

  public float asFloat() {
    return single(AttributeType.FLOAT, floats, 0f);
  }

  public String asString() {
    return single(AttributeType.STRING, strings, "");
  }

  private Attribute with(Consumer<Attribute> change) {
    change.accept(this);
    return this;
  }

  private <T> T single(AttributeType wanted, List<T> values, T zero) {
    if (type != wanted && (type != AttributeType.UNDEFINED || values.size() != 1)) {
      throw SardException.input(
          "attribute \"%s\" has type %s, not %s. Read the list of its type.", name, type, wanted);
    }
    if (!reference.isEmpty()) {
      throw SardException.input(
          "attribute \"%s\" refers to \"%s\". Read that one in the caller.", name, reference);
    }
    return values.isEmpty() ? zero : values.get(0);
  }
}
