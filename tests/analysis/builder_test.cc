#include "sard/builder.h"

#include <gmock/gmock.h>

#include "sard/check.h"
#include "support/tensors.h"

namespace sard {
namespace {

using test::MessageOf;
using ::testing::HasSubstr;

const ValueType& Batch() {
  static const ValueType type(kFloat32, {Dim::Symbol("batch"), 16});
  return type;
}

TEST(GraphBuilderTest, InfersAsNodesAreAdded) {
  GraphBuilder g("mlp", 21);
  const auto product =
      g.Add("MatMul", {g.Input("x", Batch()), g.Constant(test::RandomFloats({16, 4}))});
  EXPECT_EQ(ToString(g.TypeOf(product)), "float[batch, 4]");
  EXPECT_EQ(ToString(g.Get(g.Add("Shape", {product})).values.value()), "[batch, 4]");
  const auto halves = g.AddNode(Node("Split", {product}, {}, {{"axis", 1}, {"num_outputs", 2}}), 2);
  g.Output(halves[0], "left");
  g.Output(g.Add("Reshape", {halves[0], g.Ints({-1})}), "flat");
  g.Output(halves[0], "again");
  g.Output("x", "copy");

  const Model model = g.Build();
  EXPECT_TRUE(Check(model).ok());
  EXPECT_EQ(model.ir_version, 10);
  EXPECT_EQ(model.graph.nodes[2].outputs[0], "left");
  EXPECT_EQ(ToString(model.graph.outputs[1].type), "float[2*batch]");
}

TEST(GraphBuilderTest, AWrongCallChangesNothing) {
  GraphBuilder g("g", 21);
  const auto x = g.Input("x", Batch());
  EXPECT_THAT(MessageOf<ShapeError>([&] { g.AddNode(Node("Softmax", {x}, {"y"}, {{"axis", 5}})); }),
              HasSubstr("axis is 5"));
  EXPECT_THAT(MessageOf([&] { g.Add("Reluu", {x}); }), HasSubstr("Did you mean \"Relu\""));
  EXPECT_THAT(MessageOf([&] { g.Add("Relu", {"z"}); }), HasSubstr("\"z\""));
  EXPECT_THAT(MessageOf<InputError>([&] { g.Input("x", Batch()); }), HasSubstr("taken"));
  EXPECT_THAT(MessageOf<ShapeError>([&] { g.Output(x, "", ValueType(kInt8)); }), HasSubstr("int8"));
  g.Output(g.AddNode(Node("Relu", {x}, {"y"}))[0]);
  EXPECT_EQ(g.Build().graph.nodes.size(), 1);
  EXPECT_TRUE(Check(g.Build()).findings.empty());
}

TEST(GraphBuilderTest, BuildsSubgraphsThatReadOuterValues) {
  GraphBuilder g("g", 21);
  const auto x = g.Add("Relu", {g.Input("x", Batch())});
  GraphBuilder yes = g.Subgraph("yes"), no = g.Subgraph("no");
  yes.Output(yes.Add("Mul", {x, yes.Scalar(2)}));
  no.Output(x);
  const auto y = g.Add("If", {g.Input("c", {kBool, {}})},
                       {{"then_branch", yes.BuildGraph()}, {"else_branch", no.BuildGraph()}});
  EXPECT_EQ(g.TypeOf(y), Batch());
  g.Output(x, "renamed");
  g.Output(y);
  EXPECT_TRUE(Check(g.Build()).findings.empty());
}

TEST(GraphBuilderTest, CallsFunctionsAndCustomOperators) {
  Function twice;
  twice.name = "Twice";
  twice.domain = "my";
  twice.opsets = {{"", 13}};
  twice.inputs = {"a"};
  twice.outputs = {"b"};
  twice.nodes = {Node("Concat", {"a", "a"}, {"b"}, {{"axis", 1}})};
  GraphBuilder g("g", 13);
  g.Define(twice);
  const auto wide = g.AddNode(Node("Twice", {g.Input("x", Batch())}, {}, {}, "my"))[0];
  EXPECT_EQ(ToString(g.TypeOf(wide)), "float[batch, 32]");
  g.Output(g.AddNode(Node("Secret", {wide}, {}, {}, "my"))[0], "y", Batch());
  EXPECT_EQ(g.Build().ir_version, 8);
  EXPECT_TRUE(Check(g.Build()).ok());
}

}  // namespace
}  // namespace sard
