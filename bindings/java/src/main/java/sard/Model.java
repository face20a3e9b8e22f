package sard;

import java.nio.ByteBuffer;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;

/** An ONNX model. Methods that return a model leave this one as it is, and share its weights. */
public final class Model extends Part {
  /** Where {@link #save} puts the weights. */
  public enum Weights {
    /** As the model was loaded, but external if one file would pass 2 GB. */
    AUTOMATIC,
    SINGLE_FILE,
    /** In a file beside the model, with ".data" after its name. */
    EXTERNAL
  }

  /** The graphs and bindings that train a model. */
  public record TrainingInfo(
      Optional<Graph> initialization,
      Optional<Graph> algorithm,
      List<Map.Entry<String, String>> initializationBindings,
      List<Map.Entry<String, String>> updateBindings,
      String unknownFields) {}

  public long irVersion;
  public List<Opset> opsets = new ArrayList<>();
  public Graph graph = new Graph();
  public List<Function> functions = new ArrayList<>();
  public List<TrainingInfo> trainingInfo = new ArrayList<>();
  public String producerName = "";
  public String producerVersion = "";
  public String domain = "";
  public long modelVersion;
  public String doc = "";
  public List<Map.Entry<String, String>> metadata = new ArrayList<>();
  public String unknownFields = "";

  public Model() {}

  /** A model with the oldest IR version that has these opsets. */
  public Model(Graph graph, Opset... opsets) {
    this.graph = graph;
    this.opsets.addAll(List.of(opsets));
    irVersion =
        Release.minimumIrVersion(this.opsets)
            .orElseThrow(
                () -> SardException.input("no release of ONNX has %s. See Release.", this.opsets));
  }

  /** Reads the wire format or the text syntax. Later changes to the files do no harm. */
  public static Model load(Path path) {
    return load(path, Limits.defaults());
  }

  public static Model load(Path path, Limits limits) {
    return Native.call("loadFile", path, limits, false, false).get(Model.class);
  }

  /** As {@link #load(Path, Limits)}: in Java, a model always has its weights in memory. */
  public static Model loadCopy(Path path, Limits limits) {
    return Native.call("loadFile", path, limits, true, false).get(Model.class);
  }

  /** Reads an opset that is newer than sard as sard's newest, so that the model can run. */
  public static Model loadAssumingNewestOpset(Path path, Limits limits) {
    return Native.call("loadFile", path, limits, false, true).get(Model.class);
  }

  /** Reads a buffer's remaining bytes. If it is direct, the weights point into it. */
  public static Model load(ByteBuffer bytes) {
    return Native.call("loadBytes", bytes, "", Limits.defaults()).get(Model.class);
  }

  public static Model load(ByteBuffer bytes, Path externalDataFolder, Limits limits) {
    return Native.call("loadBytes", bytes, externalDataFolder, limits).get(Model.class);
  }

  /** Reads ONNX's text syntax. */
  public static Model parse(String text) {
    return parse(Model.class, text);
  }

  /** Replaces the file whole or not at all, even if this model was loaded from it. */
  public void save(Path path) {
    save(path, Weights.AUTOMATIC);
  }

  public void save(Path path, Weights weights) {
    Native.call("save", this, path, weights);
  }

  /**
   * One model that runs both.
   *
   * @param second another model. The one of the older opset is converted.
   * @param connections pairs of an output of this model and the input of the second that it feeds.
   *     With none, outputs feed the inputs of the same name.
   * @param prefix goes before the names of the second model's remaining inputs and outputs
   */
  public Model join(Model second, List<Map.Entry<String, String>> connections, String prefix) {
    return Native.call("join", this, second, connections, prefix).get(Model.class);
  }

  /** Only what computes these outputs from these inputs, which may be any values of the graph. */
  public Model extract(List<String> inputs, List<String> outputs) {
    return Native.call("extract", this, inputs, outputs).get(Model.class);
  }

  /** The model with values renamed, from old name to new, all at once. */
  public Model renamed(Map<String, String> names) {
    return Native.call("rename", this, names).get(Model.class);
  }

  /** The model in which each input that has a default value is a constant, and can be folded. */
  public Model freezeWeights() {
    return Native.call("freezeWeights", this).get(Model.class);
  }

  /** Distinct named sizes that this model does not use. */
  public List<Dim> freshSymbols(String prefix, int count) {
    return Native.call("freshSymbols", this, prefix, count).list(Dim.class);
  }
}
