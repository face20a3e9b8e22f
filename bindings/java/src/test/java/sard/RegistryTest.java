package sard;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static sard.Fixtures.model;
import static sard.Fixtures.refuses;
import static sard.Fixtures.vector;

import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.Consumer;
import org.junit.jupiter.api.Test;
import sard.SardException.Kind;

class RegistryTest {
  private final Model model = model("g (float[n] x) => (float[] y) { [mine] y = test.Op(x) }");

  private static Operator operator() {
    return new Operator("Op", "test", 1)
        .input(Port.of("x", "T"))
        .output(Port.of("y", "T"))
        .allow("T", Types.FLOAT);
  }

  private Toolkit.Facts infer(Operator operator) {
    try (Registry registry = Registry.global().copy()) {
      registry.register(operator);
      return new Toolkit(registry)
          .inferValues(model, List.of("y"), Toolkit.Inference.STRICT)
          .get("y");
    }
  }

  @Test
  void describesStandardOperators() {
    Registry global = Registry.global();
    Schema softmax = global.find("Softmax", Opset.of(12)).orElseThrow();
    assertEquals(11, softmax.sinceVersion());
    assertEquals(1, softmax.attributes().get(0).defaultValue().orElseThrow().asLong());
    assertEquals(Types.FLOAT, softmax.constraints().get(0).types());
    Schema sum = global.find("Sum", "").orElseThrow();
    assertEquals(Port.Arity.VARIADIC, sum.inputs().get(0).arity());
    assertEquals(Port.Gradient.DIFFERENTIABLE, sum.inputs().get(0).gradient());
    assertEquals(Integer.MAX_VALUE, sum.maxInputs());
    assertTrue(global.find("Upsample", "").orElseThrow().deprecated());
    assertTrue(global.hasBody(global.find("HardSwish", Opset.of(21)).orElseThrow(), 21));
    assertTrue(global.history().size() > global.schemas().size());
    try (Registry old = global.restrictedTo(Opset.of(12))) {
      assertEquals(softmax, old.find("Softmax", "").orElseThrow());
      assertEquals(Optional.of(12L), old.newestOpset(""));
    }
  }

  @Test
  void keepsWhatIsDeclared() {
    Port rest = new Port("r", "S", Port.Arity.VARIADIC_MIXED, 0, Port.Gradient.DIFFERENTIABLE, "d");
    var size = Schema.AttributeSpec.required("size", AttributeType.INT);
    Registry registry = Registry.empty();
    registry.register(operator().doc("é").input(rest).allow("S", Types.sequencesOf(Types.ALL))
        .attribute(size).experimental().allowUncheckedAttributes()
        .counts((inputs, outputs) -> inputs == 2 * outputs));
    Schema schema = registry.find("Op", "test").orElseThrow();
    assertEquals(List.of("é", rest, size),
        List.of(schema.doc(), schema.inputs().get(1), schema.attributes().get(0)));
    assertTrue(schema.experimental() && schema.allowsUncheckedAttributes() && !schema.deprecated());
    assertTrue(schema.location().startsWith("RegistryTest.java:"), schema.location());
    Node node = new Node("Op", List.of("a", "b"), List.of("c"), Attribute.of("size", 1));
    assertEquals(List.of(), registry.verify(schema, node));
    node.inputs.add("d");
    assertEquals(1, registry.verify(schema, node).size());

    assertEquals(Optional.empty(), Registry.global().find("Op", "test"));
    refuses(Kind.INPUT, "already", () -> registry.register(operator()));
    registry.deregister("Op", "test", 1);
    assertEquals(List.of(), registry.schemas());
    registry.close();
    assertThrows(IllegalStateException.class, registry::schemas);
    assertThrows(IllegalStateException.class, () -> new Toolkit(registry).check(model));
  }

  @Test
  void callsShapeAndPropagationRules() {
    Toolkit.Facts y = infer(new Operator("Op", "test", 1)
        .input(Port.of("x", "tensor(float)"))
        .output(Port.of("y", "tensor(int64)"))
        .attribute(Schema.AttributeSpec.withDefault(Attribute.of("times", 3)))
        .infer(shapes -> {
          assertEquals("mine", shapes.node().name);
          assertEquals(shapes.input(0).dims(), shapes.broadcastInputs());
          assertEquals(Optional.empty(), shapes.constant(0));
          assertEquals(1, shapes.axis("axis", -1, 2));
          shapes.setDims(0, shapes.broadcast(List.of(), List.of(Dim.of(1))));
        })
        .propagate(shapes -> {
          Dim times = Dim.of(shapes.attribute("times").orElseThrow().asLong());
          shapes.setValues(0, List.of(shapes.inputDims(0, 1).get(0).times(times)));
        }));
    assertEquals(ValueType.parse("int64[1]"), y.type());
    assertEquals(Optional.of(List.of(Dim.parse("3*n"))), y.values());
  }

  @Test
  void runsBodiesAfterTheRegistryIsClosed() {
    Function negate = Part.parse(
        Function.class, "<opset_import: [\"\": 21]> Op (x) => (y) { y = Neg(x) }");
    Consumer<BodyBuilder> triple = body ->
        body.setOutput(0, body.add("Mul", List.of(body.inputName(0), body.constant(vector(3)))));
    Map.of(operator().body(1, triple).body(21, negate), -2f,
            operator().body(1, triple).body(22, negate), 6f)
        .forEach((operator, wanted) -> {
          Registry registry = Registry.global().copy();
          registry.register(operator);
          try (Session session = Session.open(model, new Session.Options().registry(registry))) {
            registry.close();
            assertEquals(vector(wanted), session.run(Map.of("x", vector(2))).get("y"));
          }
        });
  }

  @Test
  void exceptionsCrossBothWays() {
    Operator refusing = operator().infer(shapes -> {
      throw new SardException(Kind.UNSUPPORTED, "not 😀");
    });
    refuses(Kind.UNSUPPORTED, "not 😀", () -> infer(refusing));
    refuses(Kind.UNSUPPORTED, "mine", () -> infer(refusing));
    refuses(Kind.SHAPE, "mine", () -> infer(operator().infer(shapes -> shapes.inputDims(0, 4))));
    refuses(Kind.INPUT, "negative", () -> infer(operator().infer(shapes -> shapes.input(-1))));
    ArithmeticException mine = new ArithmeticException();
    Operator failing = operator().infer(shapes -> {
      throw mine;
    });
    assertSame(mine, assertThrows(ArithmeticException.class, () -> infer(failing)));
  }

  @Test
  void aContextServesOneCallOnOneThread() {
    AtomicReference<ShapeContext> kept = new AtomicReference<>();
    infer(operator().infer(shapes -> {
      kept.set(shapes);
      var elsewhere = CompletableFuture.supplyAsync(shapes::node).handle((node, error) -> error);
      assertInstanceOf(IllegalStateException.class, elsewhere.join().getCause());
    }));
    assertThrows(IllegalStateException.class, () -> kept.get().input(0));
  }
}
