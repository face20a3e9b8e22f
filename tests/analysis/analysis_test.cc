// The calls for single parts of a model, private registries, explanations and costs.
#include <gmock/gmock.h>

#include "analysis/findings.h"
#include "sard/check.h"
#include "sard/cost.h"
#include "sard/infer.h"
#include "sard/io.h"
#include "sard/shape_context.h"
#include "support/tensors.h"

namespace sard {
namespace {

using test::Floats;
using test::Int64s;
using test::MessageOf;
using ::testing::HasSubstr;
using ::testing::Not;

Model Parse(const std::string& text) {
  return LoadModel(Bytes(R"(<ir_version: 10, opset_import: ["": 18, "my": 1]> )" + text));
}

std::string Said(const CheckReport& report) {
  return MessageOf([&] { report.ThrowIfFaulty(); });
}

const char* const kFlatten = R"(g (float[n, 3, h] x) => (float[?, ?] y) <int64[1] rest = {-1}> {
  s = Shape <end = 1> (x)  t = Concat <axis = 0> (s, rest)  r = Relu(x)  y = Reshape(r, t) })";

TEST(InferenceTest, GivesPropagatedValues) {
  const Model model = Parse(kFlatten);
  const Inference inference(model);
  EXPECT_EQ(ToString(inference.Get("t").values.value()), "[n, -1]");
  EXPECT_EQ(ToString(inference.Get("y").type), "float[n, 3*h]");
  EXPECT_TRUE(Inference(model, {.dims = {{"n", 4}}}).Get("t").constant);
  EXPECT_THAT(MessageOf<InputError>([&] { inference.Get("restt"); }), HasSubstr("\"rest\"?"));
}

TEST(InferenceTest, ExplainsAShapeWithoutTheNodesThatPassItOn) {
  const Model model = Parse(kFlatten);
  const Explanation explanation = Inference(model).Explain("y");
  ASSERT_EQ(explanation.steps.size(), 2);
  EXPECT_EQ(explanation.steps[0].value, "x");
  EXPECT_THAT(explanation.steps[1].source, HasSubstr("= [n, -1]"));
  EXPECT_EQ(explanation.loss, "");
}

TEST(InferenceTest, ExplainsALossByItsFirstNode) {
  const Model model = Parse(R"(g (float[n] x) => (float[?, ?] y) {
    r = Relu(x)  i = NonZero(r)  s = Shape(i)  y = ConstantOfShape(s) })");
  const Explanation explanation = Inference(model).Explain("y");
  EXPECT_EQ(explanation.steps.front().value, "i");
  EXPECT_EQ(explanation.steps.back().value, "y");
  EXPECT_THAT(explanation.loss, HasSubstr("those of \"r\""));
}

TEST(InferenceTest, InfersAGraphANodeAndACall) {
  Model model = Parse(std::string(kFlatten) + R"(<domain: "my", opset_import: ["": 18]>
    Twice <axis: int = 0> (a) => (b) { b = Concat <axis: int = @axis> (a, a) })");
  EXPECT_EQ(InferShapes(model.graph, model.opsets).num_exact, 4);
  const InferredValue x{ValueType(kFloat32, {Dim::Symbol("n"), 3})};
  EXPECT_EQ(ToString(InferNode(Node("Transpose", {"x"}, {"y"}), {{"x", x}}, model.opsets)[0].type),
            "float[3, n]");
  EXPECT_EQ(ToString(InferCall(model.functions[0], {x})[0].type), "float[2*n, 3]");
  EXPECT_EQ(ToString(InferCall(model.functions[0], {x}, {{"axis", 1}})[0].type), "float[n, 6]");
}

TEST(InferenceTest, FreshSymbolsAvoidThoseInExpressions) {
  Model model = Parse("g (float[unknown_0] x) => (float[?] y) { y = Relu(x) }");
  model.graph.value_info.emplace_back("y", ValueType(kFloat32, {Dim::Symbol("2*unknown_1")}));
  EXPECT_EQ(ToString(SymbolMaker(model).Make()), "unknown_2");
}

TEST(InferenceTest, UsesTheRulesAndBodiesOfAPrivateRegistry) {
  const auto schema = [](std::string_view name) -> Schema {
    return Schema(name, {1}).Domain("my").Input("x", "T").Output("y", "T").Allow("T", kFloat32);
  };
  Registry registry = Registry::Global().Copy();
  registry.Register(schema("Flat").Infer(
      [](const OpNode&, ShapeContext& ctx) { ctx.SetDims(0, {Product(ctx.Input(0).dims())}); }));
  registry.Register(schema("Twice").Body([](BodyBuilder& body) {
    body.SetOutput(0, body.Add("Concat", {body.Input(0), body.Input(0)}, {{"axis", 0}}));
  }));
  const Model model = Parse("g (float[n, 3] x) => (float[7] y) { f = my.Flat(x) y = my.Twice(f) }");
  EXPECT_EQ(ToString(Inference(model, {.registry = registry}).Get("y").type), "float[6*n]");
  EXPECT_THAT(Said(Check(model, {.registry = registry})), HasSubstr("but it is float[6*n]"));
  EXPECT_TRUE(Check(model).ok());
  EXPECT_FALSE(Check(model, {.requires_schemas = true}).ok());
}

TEST(CostTest, CountsEachParameterOnce) {
  const Model model = Parse(R"(g (float[n, 2] x) => (float[n, 2] y) <float[2, 2] w = {1, 2, 3, 4}> {
    t = MatMul(x, w)  y = MatMul(t, w) })");
  const ModelCost cost = EstimateCost(model);
  EXPECT_EQ(cost.nodes[0].parameters, 4);
  EXPECT_EQ(cost.nodes[1].parameters, 0);
  EXPECT_EQ(cost.total.parameter_bytes, 16);
  EXPECT_EQ(ToString(cost.total.flops), "16*n");
  EXPECT_EQ(ToString(cost.nodes[1].bytes_read), "8*n + 16");
  EXPECT_EQ(EstimateCost(model, {.dims = {{"n", 3}}}).total.bytes_written, Dim(48));
}

TEST(CostTest, CountsALoopBodyForEachTripAndAdmitsWhatItDoesNotKnow) {
  const Model loop = Parse(R"(g (float[n] x) => (float[n] y) <int64 trips = {5}> {
    y = Loop(trips, "", x) <body = b (int64 i, bool c, float[n] v) => (bool c, float[n] w) {
      w = Neg(v) }> })");
  EXPECT_EQ(ToString(EstimateCost(loop).total.flops), "5*n");
  const Model custom = Parse("g (float[2] x) => (float[2] y) { y = my.Op(x) }");
  EXPECT_TRUE(EstimateCost(custom).total.flops.has_unknown());
}

TEST(CheckTest, StructureAloneIgnoresShapes) {
  const Model model = Parse("g (float[2] x, float[3] z) => (float[2] y) { y = Add(x, z) }");
  EXPECT_TRUE(Check(model, {.shapes = false}).ok());
  EXPECT_THAT(MessageOf<ShapeError>([&] { Check(model).ThrowIfFaulty(); }), HasSubstr("broadcast"));
  EXPECT_THAT(Said(Check(model.graph)), HasSubstr("broadcast"));
}

TEST(CheckTest, ChecksANodeAnAttributeAndAValueInfo) {
  const Node node("Softmax", {"x"}, {"y"}, {{"axis", 2}});
  EXPECT_TRUE(Check(node).ok());
  EXPECT_THAT(Said(Check(node, {.outer_values = {{"x", {kFloat32, {3}}}}})),
              HasSubstr("axis is 2"));
  EXPECT_THAT(Said(Check(Node("Gelu", {"x"}, {"y"}), {.opsets = {{"", 13}}})), HasSubstr("20"));
  Attribute attribute("axis", 1);
  EXPECT_TRUE(Check(attribute).ok());
  attribute.floats = {1};
  EXPECT_THAT(Said(Check(attribute)), HasSubstr("holds float"));
  EXPECT_TRUE(Check(ValueInfo("x", ValueType::Sequence(ValueType(kFloat32)))).ok());
  EXPECT_THAT(Said(Check(ValueInfo("x", ValueType(kFloat32)))), HasSubstr("no shape"));
}

TEST(CheckTest, ChecksTensors) {
  StoredTensor tensor = Floats({2}, {1, 2});
  EXPECT_TRUE(Check(tensor).ok());
  const auto sparse = [&](const Tensor& indices) {
    return Said(Check(SparseTensor{tensor, indices, {2, 3}, ""}));
  };
  EXPECT_EQ(sparse(Int64s({2}, {0, 5})), "");
  EXPECT_EQ(sparse(Int64s({2, 2}, {0, 2, 1, 0})), "");
  EXPECT_THAT(sparse(Int64s({2}, {0, 6})), HasSubstr("from 0 to 5"));
  EXPECT_THAT(sparse(Int64s({2, 2}, {1, 0, 0, 2})), HasSubstr("Sort"));
  EXPECT_THAT(sparse(Int64s({3}, {0, 1, 2})), HasSubstr("int64[2]"));
  tensor.dims = {3};
  EXPECT_THAT(Said(Check(tensor)), HasSubstr("needs 12 bytes"));
}

TEST(CheckTest, ChecksSequencesMapsAndOptionals) {
  const Value one = Floats({1}, {1}), two = Floats({2}, {1, 2}), whole = Int64s({1}, {1});
  EXPECT_TRUE(Check(Value::Optional(Value::Sequence({one, two}))).ok());
  EXPECT_TRUE(Check(Value::EmptyOptional()).ok());
  EXPECT_THAT(Said(Check(Value::Sequence({one, whole}))), HasSubstr("same type"));
  EXPECT_THAT(Said(Check(Value::Map(Int64s({2}, {4, 4}), {one, one}))), HasSubstr("twice"));
  EXPECT_THAT(Said(Check(Value::Map(Floats({1}, {4}), {one}))), HasSubstr("keys"));
}

TEST(CheckTest, AFunctionsOpsetsMustSuitTheModels) {
  const Model model = Parse(R"(g (float[2] x) => (float[2] y) { y = my.F(x) }
    <domain: "my", opset_import: ["": 12]> F (a) => (b) { t = Sin(a) b = Softmax(t) })");
  const Function& function = model.functions[0];
  EXPECT_TRUE(Check(function).ok());
  EXPECT_TRUE(Check(function, {.opsets = {{"", 11}}}).ok());
  EXPECT_THAT(Said(Check(model)), HasSubstr("Softmax differs"));
  EXPECT_THAT(Said(Check(model)), Not(HasSubstr("Sin")));
}

TEST(CheckTest, LimitsCanBeRaised) {
  Model model = Parse("g (float[1] x) => (float[1] y) { y = Relu(x) }");
  model.graph.inputs[0].type = model.graph.outputs[0].type = {kFloat32, Dims(33, 1)};
  EXPECT_THAT(MessageOf<LimitError>([&] { Check(model).ThrowIfFaulty(); }), HasSubstr("rank 33"));
  EXPECT_THAT(MessageOf<LimitError>([&] { InferShapes(model); }), HasSubstr("rank 33"));
  EXPECT_TRUE(Check(model, {.limits = {.max_rank = 33}}).ok());
}

TEST(FindingsTest, APlaceIsLeftWhenItsCheckIsStopped) {
  analysis::Findings findings({});
  EXPECT_THROW(findings.Within([] { return std::string("inside"); },
                               [] { Fail<CancelledError>("it was cancelled."); }),
               CancelledError);
  findings.AddError("afterwards");
  EXPECT_TRUE(findings.TakeReport().findings.at(0).path.empty());
}

}  // namespace
}  // namespace sard
