package sard;

import java.util.Objects;

/** A refusal, whose message gives the place, the cause and the remedy. */
public final class SardException extends RuntimeException {
  private static final long serialVersionUID = 1;

  /** What went wrong. */
  public enum Kind {
    /** A file cannot be opened, read or written. */
    FILE,
    /** Bytes or text are not in the format that was expected. */
    FORMAT,
    /** The model breaks a rule of ONNX. */
    MODEL,
    /** Types or shapes do not fit together. */
    SHAPE,
    /** The request is valid, but sard cannot do it. */
    UNSUPPORTED,
    /** The caller passed a wrong name, option or value. */
    INPUT,
    /** One of the {@link Limits} would be exceeded. */
    LIMIT,
    /** The data made a run fail, as with an index out of range. */
    RUN,
    /** The caller cancelled the work, its deadline passed, or its thread was interrupted. */
    CANCELLED
  }

  /** The kind. */
  private final Kind kind;

  /** A callback throws one to refuse a node. It keeps its kind, and sard adds the place. */
  public SardException(Kind kind, String message) {
    super(Objects.requireNonNull(message));
    this.kind = Objects.requireNonNull(kind);
  }

  public Kind kind() {
    return kind;
  }

  static SardException input(String format, Object... arguments) {
    return new SardException(Kind.INPUT, format.formatted(arguments));
  }
}
