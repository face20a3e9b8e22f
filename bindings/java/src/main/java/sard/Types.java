package sard;

import java.util.Arrays;
import java.util.List;
import java.util.Map;

/** The lists of types that ONNX's schemas use again and again, for {@link Operator#allow}. */
public final class Types {
  private static final Map<String, List<String>> LISTS = load();

  /** Tensors of float16, float and double. */
  public static final List<String> FLOAT = LISTS.get("float");
  public static final List<String> FLOAT8 = LISTS.get("float8");
  /** Signed and unsigned, of 8 to 64 bits. */
  public static final List<String> INTEGER = LISTS.get("integer");
  /** Tensors of int32 and int64. */
  public static final List<String> INDEX = LISTS.get("index");
  /** {@link #FLOAT} and {@link #INTEGER}. */
  public static final List<String> NUMERIC = LISTS.get("numeric");
  /** The tensors of ONNX's first release: numeric, complex, bool and string. */
  public static final List<String> CLASSIC = LISTS.get("classic");
  /** Tensors of every element type. */
  public static final List<String> ALL =
      tensors(Arrays.stream(ElementType.values()).skip(1).toArray(ElementType[]::new));

  private Types() {}

  public static List<String> tensors(ElementType... types) {
    return inside("tensor", Arrays.stream(types).map(ElementType::onnxName).toList());
  }

  public static List<String> sequencesOf(List<String> types) {
    return inside("seq", types);
  }

  public static List<String> optionalsOf(List<String> types) {
    return inside("optional", types);
  }

  private static List<String> inside(String container, List<String> types) {
    return types.stream().map(type -> container + "(" + type + ")").toList();
  }

  private static Map<String, List<String>> load() {
    Decoder lists = Native.call("typeLists");
    return lists.map(() -> List.copyOf(lists.list(String.class)));
  }
}
