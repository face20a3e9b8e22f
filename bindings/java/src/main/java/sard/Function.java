package sard;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;

/** An operator that is defined by other nodes. */
public final class Function extends Part {
  public String name = "";
  public String domain = "";
  public String overload = "";
  public List<String> inputs = new ArrayList<>();
  public List<String> outputs = new ArrayList<>();
  /** The attributes that have no default. */
  public List<String> attributes = new ArrayList<>();
  public List<Attribute> attributeDefaults = new ArrayList<>();
  public List<Node> nodes = new ArrayList<>();
  public List<Opset> opsets = new ArrayList<>();
  public List<ValueInfo> valueInfo = new ArrayList<>();
  public String doc = "";
  public List<Map.Entry<String, String>> metadata = new ArrayList<>();
  public String unknownFields = "";

  public Function() {}
}
