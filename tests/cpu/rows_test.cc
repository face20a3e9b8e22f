// Elementwise chains, reductions, normalisation and copies, at sizes around their vectors and
// blocks.
#include <cmath>

#include "base/format.h"
#include "support/graph_case.h"

namespace sard::test {
namespace {

constexpr int64_t kLengths[] = {1, 3, 4, 7, 8, 9, 15, 16, 17, 31, 33, 64, 65, 1023, 1025};

TEST(ChainTest, FunctionsAreAccurateEverywhere) {
  std::vector<float> points = {0, INFINITY, -INFINITY, NAN, 1e30F, -1e30F, 88.7F, 89, -87, -100};
  for (int step = -600; step < 300; ++step) {
    points.push_back(std::exp2(static_cast<float>(step) / 47));
    points.push_back(-points.back());
  }
  const Shape shape = {std::ssize(points)};
  for (const std::string op :
       {"Abs",         "Ceil",      "Elu",       "Erf",
        "Exp",         "Floor",     "Gelu",      "Gelu<approximate = \"tanh\">",
        "HardSigmoid", "HardSwish", "LeakyRelu", "Neg",
        "Reciprocal",  "Relu",      "Sigmoid",   "Sqrt",
        "Tanh",        "Atan",      "Cos",       "Log",
        "Mish",        "Selu",      "Sin",       "Softplus",
        "Softsign"}) {
    GraphCase function("y = " + op + "(x)", {{"x", shape}});
    function.inputs["x"] = Floats(shape, points);
    EXPECT_EQ(function.Steps(), std::vector<std::string>{"Elementwise"});
    const auto want = function.Run({.backend = Backend::kReference})[0].tensor().ToVector<float>();
    // These subtract nearly equal numbers in their tails, where only the absolute error is small.
    const float floor = op.starts_with("Gelu") || op.starts_with("Hard") ? 3e-7F : 1e-37F;
    ForEachTarget([&] {
      const auto got = function.Run({})[0].tensor().ToVector<float>();
      for (size_t i = 0; i < points.size(); ++i) {
        if (got[i] == want[i] || (std::isnan(got[i]) && std::isnan(want[i]))) continue;
        const float relative = op == "Sigmoid" ? 5e-7F * (1 + std::abs(points[i]) / 4) : 5e-7F;
        ASSERT_NEAR(got[i], want[i], floor + relative * std::abs(want[i]))
            << op << " of " << points[i];
      }
    });
  }
}

TEST(ChainTest, LengthsAndBroadcasts) {
  const char* nodes =
      "a = Mul(x, s) b = Sub(a, z) c = Tanh(b) d = Max(c, a, z) e = PRelu(d, s) f = Exp(x) y = "
      "Div(e, f)";
  for (const int64_t length : kLengths) {
    GraphCase(nodes, {{"x", {3, length}}, {"s", {length}}, {"z", {3, 1}}})
        .ExpectTunedMatchesReference();
  }
  GraphCase(nodes, {{"x", {}}, {"s", {}}, {"z", {}}}).ExpectTunedMatchesReference();
  GraphCase(nodes, {{"x", {4, 1, 30, 1, 70}}, {"s", {1}}, {"z", {5, 1, 3, 1}}})
      .ExpectTunedMatchesReference();
}

TEST(RowTest, SoftmaxNormalisationAndReductions) {
  for (const int64_t length : kLengths) {
    for (const char* nodes : {"y = Softmax(x)", "y = LogSoftmax(x)", "y = Softmax<axis = 0>(x)",
                              "y = LayerNormalization(x, s, b)", "y = RMSNormalization(x, s)"}) {
      GraphCase(nodes, {{"x", {5, length}}}, {{"s", {length}}, {"b", {length}}})
          .ExpectTunedMatchesReference();
    }
    for (const char* op :
         {"ReduceSum", "ReduceMean", "ReduceSumSquare", "ReduceMax", "ReduceMin"}) {
      const std::string nodes = Format("axes = Constant<value_ints = [1]>() y = {}(x, axes)", op);
      for (const Shape& shape : {Shape{4, length}, Shape{2, 3, length}, Shape{2, length, 3}}) {
        GraphCase(nodes, {{"x", shape}}).ExpectTunedMatchesReference();
      }
    }
  }
}

TEST(RowTest, GroupsOfChannels) {
  for (const char* op : {"InstanceNormalization", "GroupNormalization<num_groups = 3>"}) {
    GraphCase(Format("y = {}(x, s, b)", op), {{"x", {2, 6, 5, 7}}}, {{"s", {6}}, {"b", {6}}})
        .ExpectTunedMatchesReference();
  }
  GraphCase("p = Abs(v) y = BatchNormalization(x, s, b, m, p)", {{"x", {2, 6, 5}}},
            {{"s", {6}}, {"b", {6}}, {"m", {6}}, {"v", {6}}})
      .ExpectTunedMatchesReference();
}

TEST(PoolTest, WindowsAndChannels) {
  for (const char* op :
       {"MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>",
        "MaxPool<kernel_shape = [2, 3], dilations = [2, 1], strides = [3, 2], ceil_mode = 1>",
        "AveragePool<kernel_shape = [3, 2], pads = [2, 1, 0, 1]>",
        ("AveragePool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1], "
         "count_include_pad = 1, ceil_mode = 1>"),
        "GlobalAveragePool", "GlobalMaxPool"}) {
    for (const int64_t channels : {1, 8, 19, 64, 70}) {
      GraphCase pool(Format("y = {}(x)", op), {{"x", {2, channels, 10, 9}}});
      pool.inputs["x"].tensor().data<float>()[40] = NAN;
      pool.ExpectTunedMatchesReference();
    }
  }
}

TEST(ResizeTest, ModesInBothLayouts) {
  for (const char* mode : {"mode = \"nearest\"", "mode = \"linear\"", "mode = \"cubic\"",
                           "mode = \"linear\", antialias = 1"}) {
    for (const char* size : {"14, 33", "4, 5", "3, 70"}) {
      const std::string resize =
          Format("sizes = Constant<value_ints = [{}]>() r = Resize<axes = [2, 3], {}>", size, mode);
      GraphCase(resize + "(x, , , sizes) y = Neg(r)", {{"x", {2, 3, 7, 9}}})
          .ExpectTunedMatchesReference();
      GraphCase("c = Conv(x, w) " + resize + "(c, , , sizes) y = Neg(r)", {{"x", {2, 3, 7, 9}}},
                {{"w", {37, 3, 1, 1}}})
          .ExpectTunedMatchesReference();
    }
  }
}

TEST(CopyTest, EveryKind) {
  for (const Shape& shape : {Shape{2, 3, 4}, Shape{1, 67, 5}, Shape{3, 130, 131}}) {
    for (const char* nodes :
         {"y = Transpose<perm = [0, 2, 1]>(x)", "y = Transpose<perm = [1, 0, 2]>(x)",
          "y = Transpose(x)", "n = Neg(x) y = Concat<axis = 1>(x, n, x)",
          "a, y = Split<axis = 2, num_outputs = 2>(x)",
          "i = Constant<value_ints = [-1, 0, 2, 0]>() y = Gather<axis = 1>(x, i)",
          "s = Constant<value_ints = [2, 1, 1, 1]>() y = Expand(x, s)",
          ("a = Constant<value_ints = [-1]>() b = Constant<value_ints = [0]>() y = Slice(x, a, b, "
           "a, a)")}) {
      GraphCase(nodes, {{"x", shape}}).ExpectTunedMatchesReference(0);
    }
  }
}

}  // namespace
}  // namespace sard::test
