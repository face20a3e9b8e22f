package sard;

import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;

/** What a model takes and gives: a tensor, a sequence, a map or an optional. */
public sealed interface Value permits Tensor, Value.Sequence, Value.Mapping, Value.Maybe {
  /** A sequence. The element type says what an empty one would hold. */
  record Sequence(List<Value> items, ElementType elementType) implements Value {
    public Sequence {
      items = List.copyOf(items);
    }

    public static Sequence of(Tensor first, Tensor... rest) {
      List<Value> items = new ArrayList<>(List.of(rest));
      items.add(0, first);
      return new Sequence(items, first.type());
    }
  }

  /** A map. The keys are a vector of integers or strings, with one for each item. */
  record Mapping(Tensor keys, List<Value> items) implements Value {
    public Mapping {
      items = List.copyOf(items);
    }
  }

  /** An optional. */
  record Maybe(Optional<Value> item) implements Value {}

  /** Reads a TensorProto, SparseTensorProto, SequenceProto, MapProto or OptionalProto. */
  static Value fromBytes(ValueType.Kind kind, byte[] bytes) {
    return Native.call("deserialize Value", ByteBuffer.wrap(bytes), kind).get(Value.class);
  }

  /** ONNX's wire format. */
  default byte[] toBytes() {
    return Native.call("serialize Value", this).array();
  }

  /** This value, which must be a tensor. */
  default Tensor tensor() {
    if (this instanceof Tensor tensor) {
      return tensor;
    }
    String kind = getClass().getSimpleName();
    throw SardException.input("the value is not a tensor. Cast it to Value.%s.", kind);
  }
}
