package sard;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;

/** A model's main graph, or a branch or body in an attribute. */
public final class Graph extends Part {
  /** Names the tensors that hold the quantisation parameters of another. */
  public record QuantizationAnnotation(
      String tensorName, List<Map.Entry<String, String>> parameterTensors, String unknownFields) {}

  public String name = "";
  public List<ValueInfo> inputs = new ArrayList<>();
  public List<ValueInfo> outputs = new ArrayList<>();
  public List<Node> nodes = new ArrayList<>();
  public List<StoredTensor> initializers = new ArrayList<>();
  public List<SparseTensor> sparseInitializers = new ArrayList<>();
  public List<ValueInfo> valueInfo = new ArrayList<>();
  public List<QuantizationAnnotation> quantizationAnnotations = new ArrayList<>();
  public String doc = "";
  public List<Map.Entry<String, String>> metadata = new ArrayList<>();
  public String unknownFields = "";

  public Graph() {}

  public Graph(String name) {
    this.name = name;
  }
}
