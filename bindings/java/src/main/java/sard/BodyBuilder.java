package sard;

import java.util.List;

/** Collects the function body of one node. Values go by their names. */
public final class BodyBuilder extends NodeContext {
  BodyBuilder(Decoder call) {
    super("body.", call);
  }

  /** The opset of the default domain whose operators the body uses. */
  public long opset() {
    return call("opset").word();
  }

  /** The name by which the body reads an input, which is empty if the node leaves it out. */
  public String inputName(int index) {
    return call("inputName", index).get(String.class);
  }

  /** Adds a node of the default domain with one output, and returns that output. */
  public String add(String opType, List<String> inputs, Attribute... attributes) {
    return add(new Node(opType, inputs, List.of(), attributes), 1).get(0);
  }

  /** Adds any node, with this many new outputs in place of its own, and returns those. */
  public List<String> add(Node node, int outputs) {
    return call("add", node, outputs).list(String.class);
  }

  /** Adds a Constant node, and returns its output. */
  public String constant(Tensor value) {
    return call("constant", value).get(String.class);
  }

  public void setOutput(int index, String value) {
    call("setOutput", index, value);
  }
}
