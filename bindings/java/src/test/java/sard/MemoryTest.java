package sard;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import org.junit.jupiter.api.Test;

class MemoryTest {
  // Less than 100 bytes for each of 100,000 runs, and than the model's weights for 1,000 loads.
  private static final long MOST_GROWTH_KB = 8 * 1024;

  @Test
  void staysFlatOverRuns() throws IOException {
    Tensor array = Tensor.of(new float[64], 1, 1, 8, 8);
    Tensor direct = Tensor.allocate(ElementType.FLOAT32, 1, 1, 8, 8);
    Tensor output = Tensor.allocate(ElementType.FLOAT32, 1, 10);
    try (Session session = Session.open(Fixtures.DIGITS)) {
      assertFlat(Integer.getInteger("sard.runs"), () -> {
        session.run(Map.of("image", direct), Map.of("probabilities", output));
        assertEquals(output, session.run(Map.of("image", array)).get("probabilities"));
      });
    }
  }

  @Test
  void staysFlatOverLoads() throws IOException {
    ByteBuffer file = ByteBuffer.wrap(Files.readAllBytes(Fixtures.DIGITS));
    Map<String, Tensor> inputs = Map.of("image", Tensor.of(new float[64], 1, 1, 8, 8));
    assertFlat(Integer.getInteger("sard.loads"), () -> {
      try (Session session = Session.open(Model.load(Fixtures.DIGITS))) {
        session.run(inputs);
      }
      Session.open(Model.load(file)).run(inputs); // This one is left to the collector.
    });
  }

  private static void assertFlat(int count, Runnable work) throws IOException {
    repeat(count / 5, work);
    long before = residentKb();
    repeat(count, work);
    long growth = residentKb() - before;
    assertTrue(growth < MOST_GROWTH_KB, "the process grew by " + growth + " kB");
  }

  private static void repeat(int count, Runnable work) {
    for (int i = 0; i < count; i++) {
      work.run();
      if (i % Math.max(10, count / 100) == 0) {
        System.gc();
      }
    }
  }

  private static long residentKb() throws IOException {
    String status = Files.readString(Path.of("/proc/self/status"));
    return Long.parseLong(status.replaceAll("(?s).*VmRSS:\\s*(\\d+).*", "$1"));
  }
}
