#include <gmock/gmock.h>

#include "sard/builder.h"
#include "sard/check.h"
#include "sard/inline.h"
#include "sard/kernel_context.h"
#include "sard/session.h"
#include "sard/shape_context.h"
#include "sard/text.h"
#include "support/tensors.h"

namespace sard {
namespace {

using test::Floats;
using test::MessageOf;
using test::Near;
using ::testing::HasSubstr;

Schema Scale() {
  return Schema("Scale", {1}, "Multiplies by a factor.")
      .Domain("com.example")
      .Input("x", "T")
      .Output("y", "T")
      .Allow("T", kFloat32)
      .Attr("factor", 2.0);
}

void SameDims(const OpNode&, ShapeContext& ctx) { ctx.CopyDims(0, 0); }

void Multiply(const OpNode& node, KernelContext& ctx) {
  const float factor = node.Float("factor");
  const float* x = ctx.Input(0).data<float>();
  float* y = ctx.Output(0).data<float>();
  for (int64_t i = 0; i < ctx.Input(0).size(); ++i) y[i] = factor * x[i];
}

Registry With(const Schema& schema) {
  Registry registry = Registry::Global().Copy();
  registry.Register(schema);
  return registry;
}

Model ModelFor(const Registry& registry, std::vector<Attribute> attributes = {}) {
  GraphBuilder g("scaled", 21, registry);
  g.Import("com.example", 1);
  const std::string x = g.Input("x", ValueType(kFloat32, {Dim::Symbol("n")}));
  g.Output(g.AddNode(Node("Scale", {x}, {"y"}, std::move(attributes), "com.example"))[0]);
  return g.Build();
}

Tensor ResultOf(const Model& model, const Registry& registry) {
  Session session(Program(model, {.registry = registry}));
  return session.Run({{"x", Floats({2}, {1, -3})}})[0].tensor();
}

TEST(CustomOperatorTest, IsCheckedInferredAndRun) {
  const Registry registry = With(Scale().Infer(SameDims).Kernel(Multiply));
  const Model model = ModelFor(registry, {{"factor", 3.0}});
  EXPECT_EQ(ToString(model.graph.outputs[0].type), "float[n]");
  EXPECT_TRUE(Check(model, {.requires_schemas = true, .registry = registry}).ok());
  EXPECT_FALSE(Check(model, {.requires_schemas = true}).ok());
  EXPECT_TRUE(Near(ResultOf(model, registry), Floats({2}, {3, -9})));
}

TEST(CustomOperatorTest, MayNotContradictItsRule) {
  const Registry registry = With(Scale().Infer(SameDims).Kernel(
      [](const OpNode&, KernelContext& ctx) { ctx.SetOutput(0, Floats({1}, {0})); }));
  EXPECT_THAT(MessageOf<RunError>([&] { ResultOf(ModelFor(registry), registry); }),
              HasSubstr("gave float[1]"));
}

TEST(CustomOperatorTest, BodyStandsInForRuleAndKernel) {
  const auto built = [](BodyBuilder& body) {
    const std::string factor = body.Scalar(body.node().Float("factor"), kFloat32);
    body.SetOutput(0, body.Add("Mul", {body.Input(0), factor}));
  };
  const auto fixed = ParseText<Function>(R"(
      <domain: "com.example", opset_import: ["": 21]>
      Scale <factor> (y) => (x) {
        t = Constant <value_float: float = @factor> ()
        x = Mul (y, t)
      })");
  for (const Registry& registry : {With(Scale().Body(built)), With(Scale().Body(fixed))}) {
    Model model = ModelFor(registry);
    EXPECT_EQ(ToString(model.graph.outputs[0].type), "float[n]");
    EXPECT_TRUE(Near(ResultOf(model, registry), Floats({2}, {2, -6})));
    Inline(model, {.only = {"com.example.Scale"}, .registry = registry});
    EXPECT_TRUE(Near(ResultOf(model, Registry::Global()), Floats({2}, {2, -6})));
  }
}

}  // namespace
}  // namespace sard
