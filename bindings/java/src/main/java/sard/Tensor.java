package sard;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;

/**
 * A dense, row-major array, which needs no closing. Runs use one on a direct buffer in place, and
 * copy any other. A shape of no sizes is a scalar's. Tensors are equal if every bit is.
 */
public final class Tensor implements Value {
  static final int MAX_BYTES = Integer.MAX_VALUE - 8;

  private ByteBuffer data;
  private List<Long> shape;
  private List<String> strings = List.of();
  private ElementType type;

  private Tensor() {}

  private Tensor(ElementType type, ByteBuffer data, long[] shape) {
    this.type = type;
    this.data = data.slice();
    this.shape = Arrays.stream(shape).boxed().toList();
  }

  /** Zeros in a new direct buffer. */
  public static Tensor allocate(ElementType type, long... shape) {
    return new Tensor(type, ByteBuffer.allocateDirect(byteSize(type, shape)), shape);
  }

  /** Shares the buffer's remaining bytes, which must be little-endian, and aligned if direct. */
  public static Tensor wrap(ElementType type, ByteBuffer buffer, long... shape) {
    if (buffer.remaining() != byteSize(type, shape)) {
      throw SardException.input(
          "%s%s takes %d bytes, but the buffer has %d left. Set its position and limit.",
          type.onnxName(), Arrays.toString(shape), byteSize(type, shape), buffer.remaining());
    }
    if (type.bytes() > 1 && buffer.order() != ByteOrder.LITTLE_ENDIAN) {
      throw SardException.input(
          "the buffer is big-endian. Call order(ByteOrder.LITTLE_ENDIAN) before you fill it.");
    }
    int alignment = Math.min(type.bytes(), Long.BYTES);
    if (buffer.isDirect() && buffer.alignmentOffset(buffer.position(), alignment) != 0) {
      throw SardException.input("the buffer is misaligned. Use alignedSlice(%d).", alignment);
    }
    return new Tensor(type, buffer, shape);
  }

  /** Copies the values, as do the other overloads. */
  public static Tensor of(float[] values, long... shape) {
    Tensor tensor = onHeap(ElementType.FLOAT32, values.length, shape);
    tensor.buffer().asFloatBuffer().put(values);
    return tensor;
  }

  public static Tensor of(double[] values, long... shape) {
    Tensor tensor = onHeap(ElementType.FLOAT64, values.length, shape);
    tensor.buffer().asDoubleBuffer().put(values);
    return tensor;
  }

  public static Tensor of(int[] values, long... shape) {
    Tensor tensor = onHeap(ElementType.INT32, values.length, shape);
    tensor.buffer().asIntBuffer().put(values);
    return tensor;
  }

  public static Tensor of(long[] values, long... shape) {
    Tensor tensor = onHeap(ElementType.INT64, values.length, shape);
    tensor.buffer().asLongBuffer().put(values);
    return tensor;
  }

  public static Tensor of(boolean[] values, long... shape) {
    Tensor tensor = onHeap(ElementType.BOOL, values.length, shape);
    for (int i = 0; i < values.length; i++) {
      tensor.data.put(i, (byte) (values[i] ? 1 : 0));
    }
    return tensor;
  }

  public static Tensor of(String[] values, long... shape) {
    checkCount(values.length, shape);
    Tensor tensor = new Tensor(ElementType.STRING, ByteBuffer.allocate(0), shape);
    tensor.strings = List.of(values);
    return tensor;
  }

  public ElementType type() {
    return type;
  }

  public long[] shape() {
    return shape.stream().mapToLong(Long::longValue).toArray();
  }

  /** A new little-endian view of the elements, in place. It is empty for strings. */
  public ByteBuffer buffer() {
    return data.duplicate().order(ByteOrder.LITTLE_ENDIAN);
  }

  /** A copy, converted as the Cast operator does. Strings convert only to strings. */
  public Tensor cast(ElementType to) {
    return Native.call("cast", this, to).get(Tensor.class);
  }

  /** A copy of the elements, cast if need be, as are the arrays of the other types. */
  public float[] floats() {
    var view = as(ElementType.FLOAT32).buffer().asFloatBuffer();
    float[] values = new float[view.remaining()];
    view.get(values);
    return values;
  }

  public double[] doubles() {
    var view = as(ElementType.FLOAT64).buffer().asDoubleBuffer();
    double[] values = new double[view.remaining()];
    view.get(values);
    return values;
  }

  public int[] ints() {
    var view = as(ElementType.INT32).buffer().asIntBuffer();
    int[] values = new int[view.remaining()];
    view.get(values);
    return values;
  }

  public long[] longs() {
    var view = as(ElementType.INT64).buffer().asLongBuffer();
    long[] values = new long[view.remaining()];
    view.get(values);
    return values;
  }

  public boolean[] booleans() {
    ByteBuffer view = as(ElementType.BOOL).buffer();
    boolean[] values = new boolean[view.remaining()];
    for (int i = 0; i < values.length; i++) {
      values[i] = view.get(i) != 0;
    }
    return values;
  }

  public String[] strings() {
    return as(ElementType.STRING).strings.toArray(String[]::new);
  }

  @Override
  public boolean equals(Object other) {
    return other instanceof Tensor that && Arrays.equals(Part.fields(this), Part.fields(that));
  }

  @Override
  public int hashCode() {
    return Objects.hash(type, shape);
  }

  @Override
  public String toString() {
    return type.onnxName() + shape;
  }

  private Tensor as(ElementType wanted) {
    return type == wanted ? this : cast(wanted);
  }

  private static Tensor onHeap(ElementType type, int count, long[] shape) {
    checkCount(count, shape);
    return new Tensor(type, ByteBuffer.allocate(byteSize(type, shape)), shape);
  }

  private static void checkCount(int count, long[] shape) {
    if (count != product(1, shape)) {
      throw SardException.input(
          "the shape %s takes %d values, not %d. Give the sizes after the array.",
          Arrays.toString(shape), product(1, shape), count);
    }
  }

  private static int byteSize(ElementType type, long[] shape) {
    if (type.bytes() == 0) {
      throw SardException.input("a buffer cannot hold %s. Use Tensor.of.", type);
    }
    return product(type.bytes(), shape);
  }

  private static int product(int unit, long[] shape) {
    long product = unit;
    for (long size : shape) {
      if (size < 0) {
        throw SardException.input(
            "the shape %s has a negative size. Give the real one.", Arrays.toString(shape));
      }
      product = Math.min(product * Math.min(size, Integer.MAX_VALUE), Integer.MAX_VALUE);
    }
    if (product > MAX_BYTES) {
      throw new SardException(
          SardException.Kind.LIMIT,
          "the shape " + Arrays.toString(shape) + " needs more than a buffer's 2 GB. Split it.");
    }
    return (int) product;
  }
}
