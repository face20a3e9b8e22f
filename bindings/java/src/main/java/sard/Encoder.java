package sard;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;

/**
 * Writes a message for jni/codec.h: an array that holds the encoded bytes, and then the objects
 * that cross by reference, which are buffers, handles and callbacks.
 *
 * <p>A number, a boolean or an enum is a 64-bit word. A string, a list, a map or an optional is a
 * count and its items. A buffer is whether it is direct, an offset and a size. Anything else is its
 * fields as {@link Layout} orders them, after a tag if it is a {@link Value}.
 */
final class Encoder {
  /** The classes of Value, by tag. */
  static final List<Class<?>> VALUES =
      List.of(Tensor.class, Value.Sequence.class, Value.Mapping.class, Value.Maybe.class);

  // A subgraph takes three levels. Native code recurses as deeply, and must not run out of stack.
  private static final int MAX_DEPTH = 300;

  private final List<Object> objects = new ArrayList<>();
  private ByteBuffer bytes = ByteBuffer.allocate(256).order(ByteOrder.nativeOrder());
  private int depth;

  private Encoder() {}

  static Object[] encode(Object first, Object... rest) {
    Encoder encoder = new Encoder();
    encoder.write(first);
    for (Object value : rest) {
      encoder.write(value);
    }
    encoder.objects.add(0, Arrays.copyOf(encoder.bytes.array(), encoder.bytes.position()));
    return encoder.objects.toArray();
  }

  private void write(Object value) {
    Objects.requireNonNull(value, "an argument or an item is null. Give it a value.");
    if (value instanceof String text) {
      byte[] utf8 = Utf8.encode(text);
      word(utf8.length);
      room(utf8.length).put(utf8);
    } else if (value instanceof Float number) {
      word(Float.floatToRawIntBits(number));
    } else if (value instanceof Number number) {
      word(number.longValue());
    } else if (value instanceof Boolean flag) {
      word(flag ? 1 : 0);
    } else if (value instanceof Enum<?> constant) {
      word(constant.ordinal());
    } else if (value instanceof Collection<?> items) {
      Object[] snapshot = items.toArray();
      word(snapshot.length);
      for (Object item : snapshot) {
        write(item);
      }
    } else if (value instanceof Optional<?> optional) {
      write(optional.isPresent());
      optional.ifPresent(this::write);
    } else if (value instanceof Map<?, ?> map) {
      write(map.entrySet());
    } else if (value instanceof Map.Entry<?, ?> entry) {
      write(entry.getKey());
      write(entry.getValue());
    } else if (value instanceof Path path) {
      write(path.toFile().getPath());
    } else if (value instanceof ByteBuffer buffer) {
      writeBuffer(buffer);
    } else if (value instanceof Handle || value instanceof Native.Callback) {
      objects.add(value);
    } else {
      writeFields(value);
    }
  }

  private void writeBuffer(ByteBuffer given) {
    ByteBuffer buffer = given.slice();
    if (!buffer.isDirect() && !buffer.hasArray()) {
      buffer = ByteBuffer.allocate(buffer.remaining()).put(buffer).flip();
    }
    write(buffer.isDirect());
    word(buffer.isDirect() ? 0 : buffer.arrayOffset());
    word(buffer.remaining());
    objects.add(buffer.isDirect() ? buffer : buffer.array());
  }

  private void writeFields(Object object) {
    if (++depth > MAX_DEPTH) {
      throw new SardException(
          SardException.Kind.LIMIT,
          "objects nest more than " + MAX_DEPTH + " deep. See that no graph contains itself.");
    }
    if (object instanceof Value) {
      word(VALUES.indexOf(object.getClass()));
    }
    Layout layout = Layout.of(object.getClass());
    Object[] values = layout.values(object);
    for (int i = 0; i < values.length; i++) {
      if (values[i] == null) {
        String field = object.getClass().getSimpleName() + "." + layout.fields().get(i).getName();
        throw new NullPointerException(field + " is null. Give it a value, which may be empty.");
      }
      write(values[i]);
    }
    depth--;
  }

  private void word(long value) {
    room(Long.BYTES).putLong(value);
  }

  private ByteBuffer room(int size) {
    if (bytes.remaining() < size) {
      long needed = (long) bytes.position() + size;
      if (needed > Tensor.MAX_BYTES) {
        throw new SardException(
            SardException.Kind.LIMIT, "strings and lists pass 2 GB in one call. Use fewer.");
      }
      ByteBuffer larger = ByteBuffer.allocate((int) Math.min(2 * needed, Tensor.MAX_BYTES));
      bytes = larger.order(bytes.order()).put(bytes.flip());
    }
    return bytes;
  }
}
