package sard;

import java.util.List;
import java.util.Optional;

/**
 * The size of an axis: a number, a name, an unknown, or an expression of these. Two that are not
 * equal may still be the same at run time. Arithmetic that overflows gives an unknown.
 */
public final class Dim {
  private Optional<Handle> expression = Optional.empty();
  private long number;
  private Optional<String> symbol = Optional.empty();

  private Dim() {}

  public static Dim of(long number) {
    Dim dim = new Dim();
    dim.number = number;
    return dim;
  }

  /** A named size. The name may be any text. */
  public static Dim named(String name) {
    Dim dim = new Dim();
    dim.symbol = Optional.of(name);
    return dim;
  }

  /** A nameless size, which equals only itself. */
  public static Dim unknown() {
    return Native.call("unknownDim").get(Dim.class);
  }

  /** Reads an expression such as "(height + 1)//2". Other text becomes one name. */
  public static Dim parse(String text) {
    return Native.call("parseDim", text).get(Dim.class);
  }

  public static Dim product(List<Dim> dims) {
    return dims.stream().reduce(of(1), Dim::times);
  }

  /** The size, if it is a number. */
  public Optional<Long> number() {
    return expression.isEmpty() && symbol.isEmpty() ? Optional.of(number) : Optional.empty();
  }

  public Dim plus(Dim other) {
    return apply("plus", other);
  }

  public Dim minus(Dim other) {
    return apply("minus", other);
  }

  public Dim times(Dim other) {
    return apply("times", other);
  }

  public Dim floorDiv(Dim other) {
    return apply("floorDiv", other);
  }

  public Dim floorMod(Dim other) {
    return apply("mod", other);
  }

  public Dim min(Dim other) {
    return apply("min", other);
  }

  public Dim max(Dim other) {
    return apply("max", other);
  }

  /** For sizes that must be equal: the one that says more, or nothing if they surely differ. */
  public Optional<Dim> unify(Dim other) {
    return Native.call("unifyDims", this, other).optional(Dim.class);
  }

  @Override
  public boolean equals(Object other) {
    return other instanceof Dim && Native.call("equalDims", this, other).flag();
  }

  @Override
  public int hashCode() {
    return Long.hashCode(Native.call("hashDim", this).word());
  }

  /** An expression that {@link #parse} reads, or "?" if a part is unknown. */
  @Override
  public String toString() {
    return Native.call("printDim", this).get(String.class);
  }

  private Dim apply(String operation, Dim other) {
    return Native.call(operation, this, other).get(Dim.class);
  }
}
