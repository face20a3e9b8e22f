package sard;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static sard.Fixtures.model;
import static sard.Fixtures.refuses;
import static sard.Fixtures.vector;

import java.util.Map;
import java.util.Set;
import java.util.concurrent.atomic.AtomicReference;
import org.junit.jupiter.api.Test;
import sard.SardException.Kind;

class StateTest {
  private static final Map<String, Tensor> ONES = Map.of("x", vector(1, 1));

  private final Model counter = model("""
      g (float[n] x, float[n] before) => (float[n] y, float[n] after) {
        after = Add(before, x)
        y = Neg(after)
      }""");
  private final Session.Options options = new Session.Options().state("before", "after");

  @Test
  void isCarriedReadSetAndReset() {
    try (Session session = Session.open(counter, options)) {
      assertEquals(Set.of("x"), session.inputs().keySet());
      session.run(ONES);
      assertEquals(Map.of("y", vector(-2, -2)), session.run(ONES));
      session.profile(ONES);
      assertEquals(vector(3, 3), session.copyOfState("before"));
      session.run(Map.of("x", vector(1, 1), "before", vector(10, 20)));
      assertEquals(vector(11, 21), session.copyOfState("before"));
      session.resetState();
      assertEquals(vector(-1, -1), session.run(ONES).get("y"));
      refuses(Kind.INPUT, "there is no state \"x\"", () -> session.copyOfState("x"));
    }
    refuses(Kind.INPUT, "later", () -> Session.open(counter, options.state("before", "later")));
  }

  @Test
  void outlastsFailuresAndTheReleaseOfMemory() {
    Tensor y = Tensor.allocate(ElementType.FLOAT32, 2);
    try (Session session = Session.open(counter, options)) {
      session.run(ONES);
      refuses(Kind.INPUT, "is 3", () -> session.run(Map.of("x", vector(1, 2, 3)), Map.of("y", y)));
      refuses(Kind.INPUT, "no output", () -> session.run(ONES, Map.of("z", y)));
      refuses(Kind.INPUT, "missing", () -> session.run(Map.of()));
      session.releaseMemory();
      assertEquals(vector(-2, -2), session.run(ONES).get("y"));
      assertEquals(vector(0, 0), y, "a failed run leaves nothing attached");
    }
  }

  @Test
  void aCacheIsCutBackButASumIsNot() {
    Model cache = model("g (float[n] x, float[m] before) => (y, after) "
        + "{ after = Concat<axis = 0>(before, x) y = Neg(after) }");
    try (Session session = Session.open(cache, options);
        Session sum = Session.open(counter, options)) {
      session.run(Map.of("x", vector(1, 2, 3)));
      session.truncateState(2);
      assertEquals(vector(-1, -2, -9), session.run(Map.of("x", vector(9))).get("y"));
      sum.run(ONES);
      refuses(Kind.UNSUPPORTED, "cannot be cut back", () -> sum.truncateState(1));
      assertEquals(vector(1, 1), sum.copyOfState("before"));
    }
  }

  @Test
  void aSiblingHasItsOwn() {
    Session first = Session.open(counter, options);
    first.run(ONES);
    try (Session second = first.sibling()) {
      assertEquals(vector(-5), second.run(Map.of("x", vector(5))).get("y"));
      assertEquals(vector(1, 1), first.copyOfState("before"));
      first.close();
      assertEquals(vector(-10), second.run(Map.of("x", vector(5))).get("y"));
    }
  }

  @Test
  void refusesACallThatOverlapsARun() throws Exception {
    Model loop = model("""
        g (int64[1] n, float[1] x) => (float[1] y) {
          y = Loop(n, , x) <body = b (int64 i, bool go, float[1] v) => (bool go, float[1] u) {
            u = Neg(v)
          }>
        }""");
    loop.graph.outputs.add(new ValueInfo("n", ValueType.parse("int64[1]")));
    var forever = Map.of("n", Tensor.of(new long[] {Long.MAX_VALUE}, 1));
    CancelToken token = CancelToken.create();
    AtomicReference<String> refusal = new AtomicReference<>();
    try (Session session = Session.open(loop, new Session.Options().state("x", "y"))) {
      // The run that comes second is refused, and then stops the first.
      Runnable caller = () -> {
        try {
          session.run(forever, token);
        } catch (SardException e) {
          refusal.compareAndSet(null, e.getMessage());
          token.cancel();
        }
      };
      Thread other = new Thread(caller);
      other.start();
      caller.run();
      other.join();
      assertTrue(refusal.get().contains("sibling()"), refusal.get());
      assertEquals(vector(0), session.copyOfState("x"));
    }
  }
}
