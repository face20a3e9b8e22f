package sard;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static sard.Fixtures.model;
import static sard.Fixtures.operators;
import static sard.Fixtures.refuses;
import static sard.Fixtures.run;
import static sard.Fixtures.vector;

import java.util.List;
import java.util.Map;
import java.util.Optional;
import org.junit.jupiter.api.Test;
import sard.SardException.Kind;

class ToolkitTest {
  private final Toolkit toolkit = new Toolkit();
  private final Model calls = model("""
      g (float[n] x) => (float[n] y) { t = test.Flip(x) y = test.Flip(t) }
      <domain: "test", opset_import: ["": 21]> Flip (a) => (b) { c = Neg(a) b = Identity(c) }
      """);

  @Test
  void checksModelsAndParts() {
    Model bad = model("g (float[2] x, float[3] z) => (float[2] y) { [sum] y = Add(x, z) }");
    assertTrue(toolkit.check(bad, Toolkit.Depth.STRUCTURE, Toolkit.Context.NONE).ok());
    Toolkit.Report report = toolkit.check(bad);
    assertEquals(Kind.SHAPE, report.findings().get(0).kind());
    refuses(Kind.SHAPE, "sum", report::throwIfFaulty);
    assertFalse(toolkit.check(bad.graph).ok());
    assertTrue(toolkit.check(bad.graph.nodes.get(0)).ok());
    assertTrue(toolkit.check(bad.graph.inputs.get(0)).ok());
    assertFalse(toolkit.check(new Attribute()).ok());
    assertFalse(toolkit.check(new SparseTensor()).ok());
    assertFalse(toolkit.check(Value.Sequence.of(vector(1), Tensor.of(new int[] {1}, 1))).ok());

    Model custom = model("g (float[2] x) => (float[2] y) { y = test.Unheard(x) }");
    assertTrue(toolkit.check(custom).ok());
    assertFalse(toolkit.check(custom, Toolkit.Depth.SCHEMAS, Toolkit.Context.NONE).ok());
    assertTrue(toolkit.check(calls.functions.get(0)).ok());
    var old = new Toolkit.Context(List.of(Opset.of(9)), 0, List.of());
    assertFalse(toolkit.check(calls.functions.get(0), Toolkit.Depth.SHAPES, old).ok());
  }

  @Test
  void infersShapesAndValues() {
    var strict = Toolkit.Inference.STRICT;
    Model model = model("g (float[n, 3] x) => (int64[2] y) "
        + "{ t = Concat <axis = 0> (x, x) y = Shape(t) }");
    List<Dim> dims = List.of(Dim.named("n").times(Dim.of(2)), Dim.of(3));
    var facts = toolkit.inferValues(model, List.of("t", "y"), strict);
    assertEquals(Optional.of(dims), facts.get("t").type().dims());
    assertEquals(Optional.of(dims), facts.get("y").values());
    var fixed = new Toolkit.Inference(true, Map.of("n", 4L));
    Graph graph = toolkit.infer(model.graph, model.opsets, fixed).result();
    assertEquals(ValueType.parse("float[8, 3]"), graph.valueInfo.get(0).type);

    Toolkit.Facts t = facts.get("t");
    var y = toolkit.inferNode(model.graph.nodes.get(1), Map.of("t", t), model.opsets, strict);
    assertEquals(Optional.of(dims), y.get(0).values());
    var flipped = toolkit.inferCall(
        calls.functions.get(0), List.of(Optional.of(t)), List.of(), List.of(), strict);
    assertEquals(t.type(), flipped.get(0).type());

    model.graph.nodes.get(1).opType = "Unheard";
    assertTrue(toolkit.infer(model, Toolkit.Inference.LENIENT).gaps().get(0).unknownOperator());
    assertThrows(SardException.class, () -> toolkit.infer(model, strict));
  }

  @Test
  void worksWithSizesAndTypes() {
    Dim unknown = Dim.unknown();
    assertEquals(Optional.of(0L), unknown.minus(unknown).number());
    assertNotEquals(unknown, Dim.unknown());
    Dim half = Dim.named("h").plus(Dim.of(1)).floorDiv(Dim.of(2));
    assertEquals(Dim.parse("(h + 1)//2"), half);
    assertEquals(Optional.empty(), Dim.of(2).unify(Dim.of(3)));
    assertEquals("3*n", Dim.product(List.of(Dim.of(3), Dim.named("n"))).toString());
    ValueType a = ValueType.parse("float[2, ?]");
    ValueType b = ValueType.parse("float[?, 3]");
    assertEquals(Optional.of(ValueType.parse("float[2, 3]")), a.merge(b));
    assertEquals("float[?, ?]", a.union(b).orElseThrow().toString());
    Model model = model("g (float[s0, s1] x) => (float[s0, s1] y) { y = Neg(x) }");
    assertEquals(List.of(Dim.named("s2")), model.freshSymbols("s", 1));
  }

  @Test
  void rewritesWithoutChangingTheOriginal() {
    Model before = Part.copyOf(calls);
    Model inlined = toolkit.inline(calls);
    assertEquals(List.of("Neg", "Identity", "Neg", "Identity"), operators(inlined));
    Model once = toolkit.expandCall(calls, "t", "p_");
    assertEquals(List.of("Neg", "Identity", "Flip"), operators(once));
    assertTrue(once.graph.nodes.get(0).outputs.get(0).startsWith("p_"));
    Toolkit.Optimized optimized = toolkit.optimize(inlined);
    assertEquals(2, optimized.before().operators().get("Identity"));
    assertTrue(optimized.after().nodes() < 4);
    assertEquals(vector(3), run(optimized.model(), vector(3)));
    assertEquals(13, toolkit.convert(inlined, Opset.of(13)).opsets.get(0).version());
    assertEquals(before, calls);

    Model swish = model("g (float[n] x) => (float[n] y) { y = HardSwish(x) }");
    assertFalse(operators(toolkit.inlineAll(swish)).contains("HardSwish"));
    assertTrue(Release.all().contains(new Release("1.16.0", 10, 21, 5, 1)));
  }
}
