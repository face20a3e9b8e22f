package sard;

/**
 * One of an operator's inputs or outputs.
 *
 * @param name its name
 * @param type a constraint's name, such as "T", or one type, such as "tensor(int64)"
 * @param arity how many values it takes
 * @param minArity the fewest values, if it is variadic
 * @param gradient whether it is differentiable
 * @param doc what it means
 */
public record Port(
    String name, String type, Arity arity, int minArity, Gradient gradient, String doc) {
  /** How many values a port takes. The types of variadic ones may differ only if they are mixed. */
  public enum Arity { SINGLE, OPTIONAL, VARIADIC, VARIADIC_MIXED }

  /** Whether a port is differentiable. */
  public enum Gradient { UNKNOWN, DIFFERENTIABLE, NOT_DIFFERENTIABLE }

  public static Port of(String name, String type) {
    return of(name, type, Arity.SINGLE);
  }

  public static Port of(String name, String type, Arity arity) {
    return new Port(name, type, arity, 1, Gradient.UNKNOWN, "");
  }
}
