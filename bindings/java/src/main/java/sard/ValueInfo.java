package sard;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;

/** The name and the type of a value. */
public final class ValueInfo extends Part {
  public String name = "";
  public ValueType type = ValueType.UNKNOWN;
  public String doc = "";
  public List<Map.Entry<String, String>> metadata = new ArrayList<>();
  public String unknownFields = "";

  public ValueInfo() {}

  public ValueInfo(String name, ValueType type) {
    this.name = name;
    this.type = type;
  }

  @Override
  public String toString() {
    return type + " " + name;
  }
}
