package sard;

import java.lang.reflect.Constructor;
import java.lang.reflect.Field;
import java.lang.reflect.Modifier;
import java.lang.reflect.RecordComponent;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.List;

/**
 * The fields by which a class crosses to C++, in the order that jni/fields.h repeats: a record's as
 * declared, and any other's by name, since Java promises no order for those.
 */
record Layout(List<Field> fields, Constructor<?> constructor) {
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
    List<Field> fields = new ArrayList<>();
    Constructor<?> constructor;
    if (type.isRecord()) {
      for (RecordComponent component : type.getRecordComponents()) {
        fields.add(type.getDeclaredField(component.getName()));
      }
      constructor =
          type.getDeclaredConstructor(fields.stream().map(Field::getType).toArray(Class<?>[]::new));
    } else {
      Arrays.stream(type.getDeclaredFields())
          .filter(field -> !Modifier.isStatic(field.getModifiers()))
          .sorted(Comparator.comparing(Field::getName))
          .forEach(fields::add);
      constructor = type.getDeclaredConstructor();
    }
    fields.forEach(field -> field.setAccessible(true));
    constructor.setAccessible(true);
    return new Layout(fields, constructor);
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
        return constructor.newInstance(values);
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
