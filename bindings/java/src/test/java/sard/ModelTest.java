package sard;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static sard.Fixtures.model;
import static sard.Fixtures.refuses;
import static sard.Fixtures.run;
import static sard.Fixtures.vector;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import sard.SardException.Kind;

class ModelTest {
  private static byte[] sorted(byte[] bytes) {
    byte[] copy = bytes.clone();
    Arrays.sort(copy);
    return copy;
  }

  @Test
  void losesNothing(@TempDir Path folder) throws IOException {
    byte[] file = Files.readAllBytes(Fixtures.DIGITS);
    // Field 1000, which ONNX does not have, with the number 5.
    byte[] newer = ByteBuffer.allocate(file.length + 3)
        .put(new byte[] {(byte) 0xC0, 0x3E, 5}).put(file).array();
    Model model = Part.fromBytes(Model.class, newer);
    // A file may have its fields in any order, so the same bytes are all that can be expected.
    assertArrayEquals(sorted(newer), sorted(model.toBytes()));
    assertEquals(model, Part.fromBytes(Model.class, model.toBytes()));
    assertEquals(model, Model.load(ByteBuffer.wrap(newer).asReadOnlyBuffer()));
    model.save(folder.resolve("m.onnx"), Model.Weights.EXTERNAL);
    Model external = Model.load(folder.resolve("m.onnx"));
    assertTrue(Files.exists(folder.resolve("m.onnx.data")));
    for (int i = 0; i < model.graph.initializers.size(); i++) {
      assertEquals(model.graph.initializers.get(i).data, external.graph.initializers.get(i).data);
    }
  }

  /** The wire format tells apart any two fields that the glue might have mixed up. */
  @Test
  void everyTextFieldReachesItsPlace() {
    Node node = new Node("op", List.of("in"), List.of("out"));
    node.name = "name";
    node.doc = "doc";
    node.domain = "domain";
    node.overload = "overload";
    assertEquals(
        "\n\2in\22\3out\32\4name\"\2op2\3doc:\6domainB\10overload",
        new String(node.toBytes(), StandardCharsets.ISO_8859_1));
    Model model = Model.parse("""
        <ir_version: 10, opset_import: ["": 21], producer_name: "a", producer_version: "b",
         domain: "c", model_version: 4, doc_string: "e", metadata_props: ["f": "g"]>
        h (float[1] i) => (float[1] j) <float[1] k = {1}, float[1] l> { l = Neg(i) j = Add(l, k) }
        <domain: "m", overload: "n", opset_import: ["": 20]>
        o <p, q: int = 1> (r) => (s) { s = Neg(r) }
        """);
    Graph g = model.graph;
    Function f = model.functions.get(0);
    assertEquals(
        "abc4ef=ghijklmnopqrs",
        model.producerName + model.producerVersion + model.domain + model.modelVersion + model.doc
            + model.metadata.get(0) + g.name + g.inputs.get(0).name + g.outputs.get(0).name
            + g.initializers.get(0).name + g.valueInfo.get(0).name + f.domain + f.overload + f.name
            + f.attributes.get(0) + f.attributeDefaults.get(0).name + f.inputs.get(0)
            + f.outputs.get(0));
  }

  @Test
  void buildsEveryKindOfPart() {
    SparseTensor sparse = new SparseTensor();
    sparse.values = StoredTensor.of("w", vector(5));
    sparse.indices = StoredTensor.of("", Tensor.of(new long[] {1}, 1));
    sparse.dims.add(2L);
    assertEquals(vector(0, 5), sparse.toDense());

    ValueType type = ValueType.tensor(ElementType.FLOAT32, List.of(Dim.of(2)));
    Graph graph = new Graph("g");
    graph.inputs.add(new ValueInfo("x", type));
    graph.outputs.add(new ValueInfo("y", type));
    graph.sparseInitializers.add(sparse);
    graph.nodes.add(new Node("Add", List.of("x", "w"), List.of("y")));
    Model model = new Model(graph, Opset.of(21));
    assertEquals(10, model.irVersion);
    assertEquals(vector(1, 6), run(model, vector(1, 1)));

    Attribute types = new Attribute("types", AttributeType.TYPES);
    types.types.add(ValueType.sequence(ValueType.map(ElementType.STRING, type)));
    types.types.add(ValueType.optional(type));
    types.types.add(ValueType.sparseTensor(ElementType.INT8, List.of(Dim.named("a b"))));
    graph.nodes.get(0).attributes.addAll(List.of(
        types, Attribute.of("f", 0.5f), Attribute.of("s", "é"), Attribute.ofInts("i", -1, 2),
        Attribute.of("t", sparse.values), Attribute.of("g", Part.copyOf(graph))));
    model.trainingInfo.add(new Model.TrainingInfo(
        Optional.empty(), Optional.of(new Graph("step")), List.of(), List.of(Map.entry("w", "v")),
        ""));
    assertEquals(model, Part.fromBytes(Model.class, model.toBytes()));
    Model copy = Part.copyOf(model);
    copy.graph.nodes.get(0).name = "other";
    assertNotEquals(model, copy);
    assertEquals(types, Part.parse(Attribute.class, types.toText()));
    assertEquals(Optional.of(AttributeType.TYPES), AttributeType.parse(types.type.onnxName()));
  }

  @Test
  void weightsAreSharedAndOutliveTheirModel() {
    Tensor tensor = Tensor.allocate(ElementType.FLOAT32, 2048);
    StoredTensor copy = Part.copyOf(StoredTensor.of("w", tensor));
    tensor.buffer().putFloat(8, 3);
    assertEquals(3, copy.data.getFloat(8));

    ByteBuffer mapped = Model.load(Fixtures.DIGITS).graph.initializers.stream()
        .map(each -> each.data).max(Comparator.comparing(ByteBuffer::capacity)).orElseThrow()
        .slice();
    assertTrue(mapped.isDirect() && mapped.isReadOnly());
    int hash = mapped.hashCode();
    System.gc();
    Model.load(Fixtures.DIGITS);
    assertEquals(hash, mapped.hashCode());
  }

  @Test
  void joinsCutsAndRenames() {
    Model neg = model("g (float[1] x) => (float[1] t) { t = Neg(x) }");
    Model both = neg.join(model("g (float[1] t) => (float[1] y) { y = Relu(t) }"), List.of(), "");
    assertEquals(vector(0), run(both, vector(2)));
    Model cut = both.extract(List.of("x"), List.of("t")).renamed(Map.of("t", "y"));
    assertEquals(vector(-2), run(cut, vector(2)));
  }

  @Test
  void freezesWeights() {
    Model open = model(
        "g (float[1] x, float[1] w) => (float[1] y) <float[1] w = {3}> { y = Mul(x, w) }");
    Model frozen = open.freezeWeights();
    assertEquals(List.of("x"), frozen.graph.inputs.stream().map(input -> input.name).toList());
    assertEquals(2, open.graph.inputs.size());
    assertEquals(vector(6), run(frozen, vector(2)));
  }

  @Test
  void nestingUpToTheLimitFitsAThreadsStack() {
    String branch = "g () => (float[1] y0) { y0 = Neg(x) }";
    for (int i = 1; i < 60; i++) {
      branch = ("g () => (float[1] y%d) { y%<d = If(c) <then_branch = %s, "
          + "else_branch = g () => (float[1] z) { z = Abs(x) }> }").formatted(i, branch);
    }
    Model deep = model("g (float[1] x) => (float[1] y) { c = Equal(x, x) y = If(c) <then_branch = "
        + branch + ", else_branch = g () => (float[1] z) { z = Abs(x) }> }");
    new Toolkit().check(deep).throwIfFaulty();
    var options = new Session.Options().backend(Session.Backend.REFERENCE);
    try (Session session = Session.open(deep, options)) {
      assertEquals(vector(-2), session.run(Map.of("x", vector(2))).get("y"));
    }
  }

  @Test
  void refusesBrokenParts() {
    refuses(Kind.FORMAT, "line 1", () -> Model.parse("g ("));
    Graph graph = new Graph();
    graph.nodes.add(new Node("If", List.of(), List.of(), Attribute.of("self", graph)));
    refuses(Kind.LIMIT, "contains itself", graph::toBytes);
    graph.nodes.clear();
    graph.doc = null;
    String message = assertThrows(NullPointerException.class, graph::toBytes).getMessage();
    assertTrue(message.contains("Graph.doc"), message);
    StoredTensor empty = new StoredTensor();
    empty.type = ElementType.FLOAT32;
    assertThrows(SardException.class, empty::toTensor);
    assertFalse(new Toolkit().check(empty).ok());
  }
}
