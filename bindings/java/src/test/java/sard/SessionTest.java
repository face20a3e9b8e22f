package sard;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static sard.Fixtures.model;
import static sard.Fixtures.refuses;
import static sard.Fixtures.run;
import static sard.Fixtures.vector;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import sard.SardException.Kind;

class SessionTest {
  private final Model twice = model("g (float[n] x) => (float[n] y) { y = Add(x, x) }");

  @Test
  void usesDirectBuffersInPlace() {
    ByteBuffer memory = ByteBuffer.allocateDirect(12).order(ByteOrder.LITTLE_ENDIAN);
    Tensor x = Tensor.wrap(ElementType.FLOAT32, memory.position(4), 2);
    Tensor y = Tensor.allocate(ElementType.FLOAT32, 2);
    try (Session session = Session.open(twice)) {
      assertEquals(Map.of("x", ValueType.parse("float[n]")), session.inputs());
      memory.putFloat(4, 1).putFloat(8, 2);
      assertSame(y, session.run(Map.of("x", x), Map.of("y", y)).get("y"));
      memory.putFloat(8, 5);
      assertEquals(vector(2, 10), session.run(Map.of("x", x)).get("y"));
      assertEquals(vector(2, 4), y, "an output is attached for one run only");
      session.run(Map.of("x", x), Map.of("y", x));
      assertEquals(vector(2, 10), x);
      assertEquals(vector(), session.run(Map.of("x", vector())).get("y"));
    }
  }

  @Test
  void stopsAtADeadlineOrAnInterrupt() {
    Model loop = model("g (int64[1] n, float[1] x) => (float[1] y) { y = Loop(n, , x) <body = "
        + "b (int64 i, bool go, float[1] v) => (bool go, float[1] u) { u = Neg(v) }> }");
    var forever = Map.of("n", Tensor.of(new long[] {Long.MAX_VALUE}, 1), "x", vector(1));
    try (Session session = Session.open(loop)) {
      CancelToken soon = CancelToken.after(Duration.ofMillis(20));
      refuses(Kind.CANCELLED, "deadline", () -> session.run(forever, soon));
      Thread.currentThread().interrupt();
      refuses(Kind.CANCELLED, "interrupted", () -> session.run(forever));
      assertTrue(Thread.interrupted());
      session.releaseMemory();
      var once = Map.of("n", Tensor.of(new long[] {1}, 1), "x", vector(1));
      assertEquals(vector(-1), session.run(once, CancelToken.create()).get("y"));
    }
    CancelToken token = CancelToken.create();
    token.cancel();
    assertTrue(token.isCancelled());
    refuses(Kind.CANCELLED, "cancelled", () -> Session.open(loop, new Session.Options(), token));
  }

  @Test
  void runsACopyAfterItsFileIsEmptied(@TempDir Path folder) throws Exception {
    Path path = folder.resolve("m.onnx");
    model("g (float[2] x) => (y) <float[2] w = {3, 4}> { y = Mul(x, w) }").save(path);
    Model copy = Model.loadCopy(path, Limits.defaults());
    Files.write(path, new byte[0]);
    assertEquals(vector(3, 8), run(copy, vector(1, 2)));
  }

  @Test
  void profilesEachStep() {
    Model model = model("g (float[n] x) => (float[n] y) { t = Neg(x) y = Abs(t) }");
    var options = new Session.Options().backend(Session.Backend.REFERENCE);
    try (Session session = Session.open(model, options)) {
      List<Session.Step> steps = session.profile(Map.of("x", vector(1, 2, 3)));
      assertEquals(List.of("Neg", "Abs"), steps.stream().map(Session.Step::opType).toList());
      Session.Step last = steps.get(1);
      assertEquals(List.of("y"), last.nodes());
      assertEquals(ValueType.parse("float[3]"), last.outputType());
      assertEquals(24, last.bytes());
      assertTrue(!last.tuned() && last.startSeconds() >= steps.get(0).startSeconds());
      refuses(Kind.INPUT, "missing", () -> session.profile(Map.of()));
    }
  }

  @Test
  void profilesTheStepsInsideALoop() {
    Model loop = model("g (float[1] x) => (y) <int64 n = {3}> { y = Loop(n, , x) <body = "
        + "b (int64 i, bool go, float[1] v) => (go, u) { u = Neg(v) }> }");
    var options = new Session.Options().backend(Session.Backend.REFERENCE);
    try (Session session = Session.open(loop, options)) {
      List<Session.Step> steps = session.profile(Map.of("x", vector(1)));
      assertEquals(Optional.empty(), steps.get(0).parent());
      assertEquals(Optional.of(0), steps.get(1).parent());
      assertEquals("body", steps.get(1).subgraph());
      assertEquals(3, steps.get(1).calls());
    }
  }

  @Test
  void followsItsOptions() {
    Model model = model("g (float[n] x) => (float[n] y) { t = Neg(x) y = Abs(t) }");
    var options = new Session.Options().backend(Session.Backend.REFERENCE).outputs("t").dim("n", 1);
    try (Session session = Session.open(model, options)) {
      assertEquals(Map.of("t", vector(-3)), session.run(Map.of("x", vector(3))));
      refuses(Kind.INPUT, "float[1]", () -> session.run(Map.of("x", vector(3, 4))));
    }
  }

  @Test
  void carriesEveryKindOfValue() {
    String[] words = {"", "a\0b", "é€😀", "\uDCFF\uFFFD"};
    Model strings = model("g (string[n] x) => (string[n] y) { y = Identity(x) }");
    assertArrayEquals(words, run(strings, Tensor.of(words, 4)).tensor().strings());

    Model append = model("g (seq(float) x) => (seq(float) y) { i = Constant <value_int = 0> () "
        + "t = SequenceAt(x, i) y = SequenceInsert(x, t) }");
    assertEquals(
        Value.Sequence.of(vector(1), vector(1)), run(append, Value.Sequence.of(vector(1))));

    Model same = model("g (optional(float[1]) x) => (optional(float[1]) y) { y = Identity(x) }");
    for (var item : List.of(Optional.<Value>empty(), Optional.<Value>of(vector(1)))) {
      assertEquals(new Value.Maybe(item), run(same, new Value.Maybe(item)));
    }

    Value map = new Value.Mapping(
        Tensor.of(new String[] {"a"}, 1), List.of(Tensor.of(new float[] {7})));
    Model lookUp = model("g (map(string, float) x) => (float[1, 2] y) "
        + "{ y = ai.onnx.ml.DictVectorizer <string_vocabulary = [\"b\", \"a\"]> (x) }");
    assertArrayEquals(new float[] {0, 7}, run(lookUp, map).tensor().floats());
    assertEquals(map, Value.fromBytes(ValueType.Kind.MAP, map.toBytes()));
  }

  @Test
  void convertsElements() {
    Tensor half = vector(0, 1.5f).cast(ElementType.FLOAT16);
    assertEquals(0x3E00, half.buffer().getShort(2));
    assertArrayEquals(new double[] {0, 1.5}, half.doubles());
    assertArrayEquals(new boolean[] {false, true}, half.booleans());
    assertArrayEquals(new long[] {-2}, Tensor.of(new int[] {-2}, 1).longs());
    for (ElementType type : ElementType.values()) {
      if (type.bytes() > 0) {
        Tensor zeros = Tensor.allocate(type, 3);
        assertEquals(zeros, StoredTensor.of("t", zeros).toTensor());
        assertEquals(Optional.of(type), ElementType.parse(type.onnxName()));
      }
    }
  }

  @Test
  void refusesWrongArguments() {
    refuses(Kind.FILE, "missing", () -> Session.open(Path.of("missing")));
    refuses(Kind.INPUT, "takes 6 values", () -> Tensor.of(new float[5], 2, 3));
    refuses(Kind.INPUT, "negative", () -> Tensor.allocate(ElementType.INT8, -1, -1));
    refuses(Kind.LIMIT, "2 GB", () -> Tensor.allocate(ElementType.INT8, 1L << 32, 1L << 32));
    refuses(Kind.INPUT, "big-endian", () -> Tensor.wrap(ElementType.INT32, ByteBuffer.allocate(4)));
    ByteBuffer memory = ByteBuffer.allocateDirect(5).order(ByteOrder.LITTLE_ENDIAN).position(1);
    refuses(Kind.INPUT, "misaligned", () -> Tensor.wrap(ElementType.INT32, memory));
    try (Session session = Session.open(twice)) {
      Map<String, Tensor> x = Map.of("x", vector(1));
      Tensor large = Tensor.allocate(ElementType.FLOAT32, 2);
      refuses(Kind.INPUT, "\"z\"", () -> session.run(Map.of("z", vector(1))));
      refuses(Kind.INPUT, "surrogate", () -> session.run(Map.of("\uD83D", vector(1))));
      refuses(Kind.INPUT, "direct", () -> session.run(x, Map.of("y", vector(1))));
      refuses(Kind.INPUT, "float[2]", () -> session.run(x, Map.of("y", large)));
      assertThrows(NullPointerException.class, () -> session.run(null));
      assertEquals(vector(2), session.run(x).get("y"));
    }
  }

  @Test
  void threadsShareASessionUntilItIsClosed() throws Exception {
    ExecutorService pool = Executors.newFixedThreadPool(4);
    for (int round = 0; round < 10; round++) {
      Session session = Session.open(twice);
      CountDownLatch running = new CountDownLatch(400);
      List<Future<?>> workers = new ArrayList<>();
      for (int i = 0; i < 4; i++) {
        float x = i;
        workers.add(pool.submit(() -> assertThrows(IllegalStateException.class, () -> {
          while (true) {
            running.countDown();
            assertEquals(vector(2 * x), session.run(Map.of("x", vector(x))).get("y"));
          }
        })));
      }
      running.await(1, TimeUnit.MINUTES);
      session.close();
      session.close();
      for (Future<?> worker : workers) {
        worker.get();
      }
    }
    pool.shutdown();
  }
}
