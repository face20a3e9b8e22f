package sard;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.function.Executable;

final class Fixtures {
  static final Path SOURCE = Path.of(System.getProperty("sard.source"));
  static final Path DIGITS = SOURCE.resolve("examples/digits/digits.onnx");

  private Fixtures() {}

  static Model model(String graph) {
    return Model.parse(
        "<ir_version: 10, opset_import: [\"\": 21, \"ai.onnx.ml\": 3, \"test\": 1]> " + graph);
  }

  static Tensor vector(float... values) {
    return Tensor.of(values, values.length);
  }

  static Value run(Model model, Value x) {
    try (Session session = Session.open(model)) {
      return session.run(Map.of("x", x)).get("y");
    }
  }

  static List<String> operators(Model model) {
    return model.graph.nodes.stream().map(node -> node.opType).toList();
  }

  static void refuses(SardException.Kind kind, String part, Executable action) {
    SardException error = assertThrows(SardException.class, action);
    assertEquals(kind, error.kind(), error.getMessage());
    assertTrue(error.getMessage().contains(part), error.getMessage());
  }
}
