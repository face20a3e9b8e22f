package sard;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;

/** A use of an operator or a function. An empty name leaves an optional input or output out. */
public final class Node extends Part {
  public String opType = "";
  public String domain = "";
  public String overload = "";
  public String name = "";
  public List<String> inputs = new ArrayList<>();
  public List<String> outputs = new ArrayList<>();
  public List<Attribute> attributes = new ArrayList<>();
  public String doc = "";
  public List<Map.Entry<String, String>> metadata = new ArrayList<>();
  public String unknownFields = "";

  public Node() {}

  public Node(String opType, List<String> inputs, List<String> outputs, Attribute... attributes) {
    this.opType = opType;
    this.inputs.addAll(inputs);
    this.outputs.addAll(outputs);
    this.attributes.addAll(List.of(attributes));
  }

  public Optional<Attribute> attribute(String attributeName) {
    return attributes.stream().filter(each -> each.name.equals(attributeName)).findFirst();
  }
}
