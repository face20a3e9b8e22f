package sard;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.List;
import java.util.Optional;
import org.junit.jupiter.api.Test;

class LayoutTest {
  // These take the places of the library's records of the same names.
  private record Limits(long maxMemory, int maxRank, long maxNodes, int maxDepth) {}

  private record Opset(String unknownFields, long version, String domain) {}

  private record Release(String name, long irVersion, long opset, long mlOpset, long other) {}

  @Test
  void matchesFieldsByName() {
    long memory = sard.Limits.defaults().maxMemory();
    assertEquals(new Limits(memory, 32, 10_000_000, 64), Native.call("limits").get(Limits.class));
    Decoder version = Native.call("minimumIrVersion", List.of(new Opset("", 3, "ai.onnx.ml")));
    assertEquals(Optional.of(8L), version.optional(Long.class));
  }

  @Test
  void refusesAClassThatDiffersFromItsTwin() {
    String message =
        assertThrows(IllegalStateException.class, () -> Layout.of(Release.class)).getMessage();
    assertTrue(message.contains("other") && message.contains("training_opset"), message);
  }
}
