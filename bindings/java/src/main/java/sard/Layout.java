package sard;

import java.lang.reflect.Constructor;
import java.lang.reflect.Field;
import java.lang.reflect.Modifier;
import java.lang.reflect.RecordComponent;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.TreeMap;

/**
 * The fields by which a class crosses to C++. They are matched by name with those of its twin in
 * jni/fields.h, and go in the twin's order. A class with one field needs no twin.
 *
 * @param parameters for a record, where in {@code fields} each of its components is
 */
record Layout(List<Field> fields, Constructor<?> constructor, int[] parameters) {
  private static final ClassValue<Layout> KNOWN =
      new ClassValue<>() {
        @Override
        protected Layout computeValue(Class<?> type) {
          try {
            return find(type);
          } catch (ReflectiveOperationException e) {
            throw new IllegalStateException(e);
          }
        }
      };

  static Layout of(Class<?> type) {
    return KNOWN.get(type);
  }

  private static Layout find(Class<?> type) throws ReflectiveOperationException {
    List<Field> fields = inNativeOrder(type);
    RecordComponent[] components =
        type.isRecord() ? type.getRecordComponents() : new RecordComponent[0];
    Class<?>[] types = new Class<?>[components.length];
    int[] parameters = new int[components.length];
    for (int i = 0; i < components.length; i++) {
      types[i] = components[i].getType();
      parameters[i] = fields.indexOf(type.getDeclaredField(components[i].getName()));
    }
    Constructor<?> constructor = type.getDeclaredConstructor(types);
    fields.forEach(field -> field.setAccessible(true));
    constructor.setAccessible(true);
    return new Layout(fields, constructor, parameters);
  }

  private static List<Field> inNativeOrder(Class<?> type) {
    Map<String, Field> own = new TreeMap<>();
    for (Field field : type.getDeclaredFields()) {
      if (!Modifier.isStatic(field.getModifiers())) {
        own.put(field.getName().replaceAll("[A-Z]", "_$0").toLowerCase(Locale.ROOT), field);
      }
    }
    if (own.size() == 1) {
      return List.copyOf(own.values());
    }
    List<String> names = Native.call("fields", type.getSimpleName()).list(String.class);
    if (!names.stream().sorted().toList().equals(List.copyOf(own.keySet()))) {
      throw new IllegalStateException(
          "%s has the fields %s, but its twin in jni/fields.h has %s. Give both the same."
              .formatted(type.getName(), own.keySet(), names));
    }
    return names.stream().map(own::get).toList();
  }

  Object[] values(Object object) {
    Object[] values = new Object[fields.size()];
    try {
      for (int i = 0; i < values.length; i++) {
        values[i] = fields.get(i).get(object);
      }
    } catch (IllegalAccessException e) {
      throw new IllegalStateException(e);
    }
    return values;
  }

  Object create(Object[] values) {
    try {
      if (constructor.getDeclaringClass().isRecord()) {
        return constructor.newInstance(
            Arrays.stream(parameters).mapToObj(i -> values[i]).toArray());
      }
      Object object = constructor.newInstance();
      for (int i = 0; i < values.length; i++) {
        fields.get(i).set(object, values[i]);
      }
      return object;
    } catch (ReflectiveOperationException e) {
      throw new IllegalStateException(e);
    }
  }
}
