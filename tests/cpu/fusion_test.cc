// Each rewrite of the cpu back end, beside a near miss that it must leave alone.
#include <gmock/gmock.h>

#include <cmath>

#include "support/graph_case.h"

namespace sard::test {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::Not;

std::vector<std::string> CheckedSteps(GraphCase graph, const char* second_output = nullptr) {
  if (second_output) graph.model.graph.outputs.emplace_back(second_output);
  graph.ExpectMatchesReference();
  return graph.Steps();
}

TEST(FusionTest, EpilogueTakesBiasResidualAndActivation) {
  const GraphCase graph("t = MatMul(x, w) u = Add(b, t) v = Add(u, x) y = Relu(v)",
                        {{"x", {2, 3, 8}}}, {{"w", {8, 8}}, {"b", {8}}});
  EXPECT_THAT(CheckedSteps(graph), ElementsAre("Gemm"));
  EXPECT_THAT(CheckedSteps(graph, "v"), ElementsAre("Gemm", "Elementwise"));
}

TEST(FusionTest, EpilogueLeavesWhatComesAfterTheActivationOrBroadcasts) {
  const Shapes x = {{"x", {2, 8, 8}}},
               weights = {{"w", {8, 8}}, {"rows", {8, 1}}, {"wider", {1, 1, 1, 8}}};
  for (const char* nodes :
       {"t = MatMul(x, w) u = Relu(t) y = Add(u, x)", "t = MatMul(x, w) y = Add(t, rows)",
        "t = MatMul(x, w) y = Add(t, wider)"}) {
    EXPECT_THAT(CheckedSteps({nodes, x, weights}), ElementsAre("Gemm", "Elementwise"));
  }
}

TEST(FusionTest, ResidualIsOverwrittenOnlyIfNothingElseReadsIt) {
  for (const char* nodes :
       {"r = Tanh(x) t = MatMul(x, w) y = Add(t, r)", "r = Tanh(x) t = MatMul(r, w) y = Add(t, r)",
        "r = Tanh(x) t = MatMul(x, w) u = Add(t, r) y = MatMul(u, r)"}) {
    GraphCase(nodes, {{"x", {70, 70}}}, {{"w", {70, 70}}}).ExpectTunedMatchesReference();
  }
}

TEST(FusionTest, ImagesStayChannelsLast) {
  const Shapes x = {{"x", {2, 4, 6, 6}}},
               weights = {{"w", {4, 4, 1, 1}}, {"w2", {3, 6, 1, 1}}, {"s", {4, 1, 1}}};
  EXPECT_THAT(
      CheckedSteps(
          {"a = Conv(x, w) g = GlobalAveragePool(a) m = Mul(a, g) p = PRelu(m, s) "
           "left, right = Split<axis = 1, num_outputs = 2>(p) c = Concat<axis = -3>(right, a) "
           "d = Conv(c, w2) y = Transpose<perm = [0, 2, 3, 1]>(d)",
           x, weights}),
      ElementsAre("Transpose", "Conv", "Reduce", "Elementwise", "Split", "Concat", "Conv"));
  // Without keepdims, the axes that are left would come out in another order.
  EXPECT_THAT(CheckedSteps({"a = Conv(x, w) axes = Constant<value_ints = [2]>() y = "
                            "ReduceSum<keepdims = 0>(a, axes)",
                            x, weights}),
              ElementsAre("Transpose", "Conv", "ChannelsFirst", "ReduceSum"));
}

TEST(FusionTest, OnlyAPlainPointwiseConvolutionJoinsADepthwiseOne) {
  const auto steps = [](const std::string& attributes, const char* second_output = nullptr) {
    return CheckedSteps({"e = Conv<" + attributes + ">(x, w) y = Conv<group = 8>(e, d)",
                         {{"x", {1, 3, 9, 9}}},
                         {{"w", {8, 3, 1, 1}}, {"d", {8, 1, 3, 3}}}},
                        second_output);
  };
  EXPECT_THAT(steps("group = 1"), ElementsAre("Transpose", "Conv", "ChannelsFirst"));
  EXPECT_THAT(steps("group = 1", "e"), Contains("Conv").Times(2));
  EXPECT_THAT(steps("strides = [2, 2]"), Contains("Conv").Times(2));
  EXPECT_THAT(steps("pads = [0, 0, 1, 0]"), Contains("Conv").Times(2));
}

TEST(FusionTest, ChainsJoinUnlessAValueIsSharedOrSmaller) {
  const GraphCase graph("a = Neg(x) b = Exp(a) c = Mul(a, b) y = Add(c, x)", {{"x", {5}}});
  EXPECT_THAT(CheckedSteps(graph), ElementsAre("Elementwise"));
  EXPECT_THAT(CheckedSteps(graph, "b"), Contains("Elementwise").Times(3));
  EXPECT_THAT(CheckedSteps({"a = Exp(s) y = Add(x, a)", {{"x", {4, 5}}, {"s", {5}}}}),
              Contains("Elementwise").Times(2));
}

TEST(FusionTest, AttentionReadsThroughTransposesAndScales) {
  const std::string scores =
      "c = Constant<value_float = 0.3>() qt = Transpose<perm = [0, 2, 1, 3]>(q) qs = Mul(qt, c) "
      "kt = Transpose<perm = [0, 2, 3, 1]>(k) s = MatMul(qs, kt) d = Div(s, c) m = Add(mask, d) ";
  const std::string rest =
      " vt = Transpose<perm = [0, 2, 1, 3]>(v) o = MatMul(p, vt) y = Transpose<perm = [0, 2, 1, "
      "3]>(o)";
  const Shapes inputs = {
      {"q", {2, 5, 3, 8}}, {"k", {2, 5, 3, 8}}, {"v", {2, 5, 3, 8}}, {"mask", {5, 5}}};
  const GraphCase graph(scores + "p = Softmax(m)" + rest, inputs);
  EXPECT_THAT(CheckedSteps(graph), ElementsAre("KeyEnds", "Attention"));
  EXPECT_THAT(CheckedSteps(graph, "p"), Not(Contains("Attention")));
  EXPECT_THAT(CheckedSteps({scores + "p = Softmax<axis = 2>(m)" + rest, inputs}),
              Not(Contains("Attention")));
  EXPECT_THAT(CheckedSteps({scores + "p = LogSoftmax(m)" + rest, inputs}),
              Not(Contains("Attention")));
  EXPECT_THAT(CheckedSteps({scores + "n = Mul(m, c) p = Softmax(n)" + rest, inputs}),
              ElementsAre("Attention"));
}

TEST(FusionTest, AttentionReadsStackedAndSharedHeads) {
  const std::string rest =
      " kt = Transpose<perm = [0, 1, 3, 2]>(k) s = MatMul(q, kt) p = Softmax(s) y = MatMul(p, v)";
  EXPECT_THAT(
      CheckedSteps({"t = Transpose<perm = [2, 0, 3, 1, 4]>(x) a, b, c = Split<num_outputs = 3>(t) "
                    "z = Constant<value_ints = [0]>() q = Squeeze(a, z) k = Squeeze(b, z) v = "
                    "Squeeze(c, z)" +
                        rest,
                    {{"x", {2, 7, 3, 4, 8}}}}),
      ElementsAre("Attention"));
  const std::string shared =
      "wide = Constant<value_ints = [1, 3, 3, 1, 1]>() e = Expand(x, wide) "
      "flat = Constant<value_ints = [2, 9, 7, 16]>() k = Reshape(e, flat) v = Identity(k)";
  EXPECT_THAT(CheckedSteps({shared + rest, {{"x", {2, 3, 1, 7, 16}}, {"q", {2, 9, 1, 16}}}}),
              ElementsAre("Attention"));
  // Here the heads repeat as 0 1 2 0 1 2, not as 0 0 0 1 1 1.
  EXPECT_THAT(CheckedSteps({shared + rest, {{"x", {2, 1, 3, 7, 16}}, {"q", {2, 9, 1, 16}}}}),
              ElementsAre("Expand", "Attention"));
}

TEST(FusionTest, AttentionKeepsWhatAHiddenRowGives) {
  const std::string start = "s = MatMul(q, k) m = Add(s, mask) p = Softmax(m) n = IsNaN(p) ";
  const auto steps = [&](const std::string& rest) {
    GraphCase graph(start + rest, {{"q", {2, 4}}, {"k", {4, 3}}, {"v", {3, 5}}, {"mask", {2, 1}}});
    graph.inputs["mask"] = Floats({2, 1}, {0, -INFINITY});
    return CheckedSteps(graph);
  };
  EXPECT_THAT(steps("y = MatMul(p, v)"), Contains("Attention"));
  EXPECT_THAT(steps("z = Constant<value_float = 0.0>() g = Where(n, z, p) y = MatMul(g, v)"),
              Contains("Attention"));
  EXPECT_THAT(steps("z = Constant<value_float = 0.5>() g = Where(n, z, p) y = MatMul(g, v)"),
              Not(Contains("Attention")));
}

}  // namespace
}  // namespace sard::test
