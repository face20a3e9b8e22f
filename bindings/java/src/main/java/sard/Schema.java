package sard;

import java.util.List;
import java.util.Optional;

/**
 * One version of an operator, as a {@link Registry} describes it. The location is the file and line
 * of its declaration. A maximum count is {@link Integer#MAX_VALUE} where there is no limit.
 */
public record Schema(
    String name,
    String domain,
    int sinceVersion,
    String doc,
    String location,
    boolean deprecated,
    boolean experimental,
    List<Port> inputs,
    List<Port> outputs,
    List<AttributeSpec> attributes,
    boolean allowsUncheckedAttributes,
    List<Constraint> constraints,
    int minInputs,
    int maxInputs,
    int minOutputs,
    int maxOutputs) {

  /** An attribute that the operator takes. */
  public record AttributeSpec(
      String name,
      AttributeType type,
      boolean required,
      Optional<Attribute> defaultValue,
      String doc) {
    public static AttributeSpec required(String name, AttributeType type) {
      return new AttributeSpec(name, type, true, Optional.empty(), "");
    }

    public static AttributeSpec optional(String name, AttributeType type) {
      return new AttributeSpec(name, type, false, Optional.empty(), "");
    }

    public static AttributeSpec withDefault(Attribute value) {
      return new AttributeSpec(value.name, value.type, false, Optional.of(value), "");
    }
  }

  /** The types, such as "tensor(float)", for which a name such as "T" may stand. */
  public record Constraint(String name, List<String> types) {}
}
