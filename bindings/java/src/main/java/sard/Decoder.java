package sard;

import java.lang.reflect.ParameterizedType;
import java.lang.reflect.Type;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.Supplier;

/** Reads a message in the format of {@link Encoder}, from first to last. */
final class Decoder {
  private final Object[] objects;
  private final ByteBuffer bytes;
  private int nextObject = 1;

  Decoder(Object[] message) {
    objects = message;
    bytes = ByteBuffer.wrap((byte[]) message[0]).order(ByteOrder.nativeOrder());
  }

  long word() {
    return bytes.getLong();
  }

  boolean flag() {
    return word() != 0;
  }

  byte[] array() {
    byte[] array = new byte[(int) word()];
    bytes.get(array);
    return array;
  }

  <T> T get(Class<T> type) {
    return type.cast(read(type));
  }

  <T> List<T> list(Class<T> type) {
    return repeat(() -> get(type));
  }

  <T> Optional<T> optional(Class<T> type) {
    return flag() ? Optional.of(get(type)) : Optional.empty();
  }

  <T> Optional<List<T>> optionalList(Class<T> type) {
    return flag() ? Optional.of(list(type)) : Optional.empty();
  }

  <T> Map<String, T> map(Supplier<T> value) {
    Map<String, T> map = new LinkedHashMap<>();
    for (long left = word(); left > 0; left--) {
      map.put(get(String.class), value.get());
    }
    return map;
  }

  private <T> List<T> repeat(Supplier<T> item) {
    List<T> items = new ArrayList<>();
    for (long left = word(); left > 0; left--) {
      items.add(item.get());
    }
    return items;
  }

  private Object read(Type type) {
    if (type instanceof ParameterizedType generic) {
      return readContainer(generic.getRawType(), generic.getActualTypeArguments());
    } else if (type == String.class) {
      return Utf8.decode(array());
    } else if (type == long.class || type == Long.class) {
      return word();
    } else if (type == int.class || type == Integer.class) {
      return (int) word();
    } else if (type == boolean.class) {
      return flag();
    } else if (type == Float.class) {
      return Float.intBitsToFloat((int) word());
    } else if (type == double.class) {
      return Double.longBitsToDouble(word());
    } else if (type == Handle.class) {
      return objects[nextObject++];
    } else if (type == ByteBuffer.class) {
      Object holder = objects[nextObject++];
      ByteBuffer whole = flag() ? (ByteBuffer) holder : ByteBuffer.wrap((byte[]) holder);
      return whole.slice((int) word(), (int) word()).order(ByteOrder.LITTLE_ENDIAN);
    }
    Class<?> plain = (Class<?>) type;
    if (plain.isEnum()) {
      return readConstant(plain);
    }
    Layout layout =
        Layout.of(Value.class.isAssignableFrom(plain) ? Encoder.VALUES.get((int) word()) : plain);
    Object[] values = new Object[layout.fields().size()];
    for (int i = 0; i < values.length; i++) {
      values[i] = read(layout.fields().get(i).getGenericType());
    }
    return layout.create(values);
  }

  private Object readContainer(Type container, Type[] items) {
    if (container == List.class) {
      return repeat(() -> read(items[0]));
    } else if (container == Optional.class) {
      return flag() ? Optional.of(read(items[0])) : Optional.empty();
    } else if (container == Map.class) {
      return map(() -> read(items[1]));
    }
    return Map.entry(read(items[0]), read(items[1]));
  }

  private Object readConstant(Class<?> type) {
    long number = word();
    Object[] constants = type.getEnumConstants();
    if (number < 0 || number >= constants.length) {
      throw new SardException(
          SardException.Kind.UNSUPPORTED,
          "the model has " + type.getSimpleName() + " number " + number
              + ", which this release does not know. Run `sard check` on it to see where.");
    }
    return constants[(int) number];
  }
}
