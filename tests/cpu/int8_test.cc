// Quantised graphs. Scales are powers of two, so the cpu back end must match the reference exactly,
// ties included.
#include <gmock/gmock.h>

#include <cmath>
#include <cstdlib>

#include "base/format.h"
#include "simd/int8_products.h"
#include "support/graph_case.h"

namespace sard::test {
namespace {

using Steps = std::vector<std::string>;

constexpr std::pair<ElementType, ElementType> kTypePairs[] = {
    {kUInt8, kInt8}, {kInt8, kInt8}, {kUInt8, kUInt8}, {kInt8, kUInt8}};

// `place` runs from 0 for the lowest byte to 255 for the highest.
int ByteAt(ElementType type, int place) { return place - (type == kInt8 ? 128 : 0); }

Tensor RandomBytes(ElementType type, const Shape& shape) {
  std::vector<int> values;
  for (const float value : RandomFloats(shape).ToVector<float>())
    values.push_back(ByteAt(type, static_cast<int>((value + 1) * 128) % 256));
  return Tensor::Of(shape, values, type);
}

Tensor Filled(ElementType type, const Shape& shape, int place) {
  return Tensor::Of(shape, std::vector<int>(shape.NumElements(), ByteAt(type, place)), type);
}

// Each is 2 to the power, or twice that.
Tensor Scales(const Shape& shape, int power) {
  std::vector<float> values = RandomFloats(shape).ToVector<float>();
  for (float& value : values) value = std::ldexp(1.0F, power + (shape.rank() > 0 && value > 0));
  return Floats(shape, values);
}

using Tensors = std::map<std::string, Tensor>;

GraphCase Case(const std::string& nodes, const Tensors& inputs, const Tensors& constants) {
  GraphCase graph(nodes, {});
  for (const auto& [name, tensor] : inputs) {
    graph.model.graph.inputs.emplace_back(name, ValueType::Of(tensor));
    graph.inputs[name] = tensor;
    graph.text += Format(" {}: {}{}", name, tensor.type(), tensor.shape());
  }
  for (const auto& [name, tensor] : constants) {
    graph.model.graph.initializers.emplace_back(tensor, name);
    graph.text += Format(" {}: {}{}", name, tensor.type(), tensor.shape());
  }
  return graph;
}

void ExpectExact(const GraphCase& graph, const Steps& steps = {}) {
  graph.ExpectTunedMatchesReference(0);
  if (!steps.empty()) {
    EXPECT_EQ(graph.Steps(), steps) << graph.text;
  }
}

TEST(Int8GemmTest, SizesAroundTheTile) {
  int i = 0;
  for (const int64_t rows : {1, 2, 3, 5, 6, 11, 25, 250}) {
    for (const int64_t columns : {1, 8, 9, 24, 33, 70}) {
      const auto [a, b] = kTypePairs[i % 4];
      const int64_t depth = ++i % 19 + 1;
      ExpectExact(Case("y = MatMulInteger(x, w, xz, wz)",
                       {{"x", RandomBytes(a, {rows, depth})}, {"xz", RandomBytes(a, {})}},
                       {{"w", RandomBytes(b, {depth, columns})},
                        {"wz", i % 3 ? Filled(b, {}, 128) : RandomBytes(b, {columns})}}));
    }
  }
}

// scripts/test-arm says which tile an emulated processor must get.
TEST(Int8GemmTest, TheProfileNamesTheTile) {
  const GraphCase graph = Case("y = MatMulInteger(x, w)", {{"x", RandomBytes(kUInt8, {9, 64})}},
                               {{"w", RandomBytes(kInt8, {64, 20})}});
  Session session((Program(graph.model)));
  session.SetInput("x", graph.inputs.at("x"));
  const char* expected = std::getenv("SARD_EXPECTED_TILE");
  EXPECT_THAT(session.Profile().back().kernel,
              ::testing::StartsWith(
                  Format("int8 gemm, {} ", expected ? expected : simd::BestByteTile(true).name)));
}

TEST(Int8GemmTest, DeepAndShared) {
  for (const Shape& sizes : {Shape{7, 129, 70}, Shape{1, 1100, 300}, Shape{150, 515, 40},
                             Shape{97, 384, 256}, Shape{96, 1088, 288}}) {
    for (const int zero : {128, 3}) {
      ExpectExact(Case(
          "y = MatMulInteger(x, w, , wz)", {{"x", RandomBytes(kUInt8, {1, sizes[0], sizes[1]})}},
          {{"w", RandomBytes(kInt8, {sizes[1], sizes[2]})}, {"wz", Filled(kInt8, {}, zero)}}));
    }
  }
}

TEST(Int8Test, ExtremesDoNotSaturate) {
  for (const auto& [a, b] : kTypePairs) {
    for (const int x : {0, 255}) {
      for (const int w : {0, 255}) {
        const auto expect = [&, a = a, b = b](const char* node, const Shape& input,
                                              const Shape& weights, int weight_zero) {
          ExpectExact(Case(node, {{"x", Filled(a, input, x)}},
                           {{"w", Filled(b, weights, w)},
                            {"xz", Filled(a, {}, 255 - x)},
                            {"wz", Filled(b, {}, weight_zero)}}));
        };
        expect("y = MatMulInteger(x, w, xz, wz)", {7, 600}, {600, 9}, 255 - w);
        expect("y = ConvInteger<group = 17>(x, w, xz, wz)", {1, 17, 4, 4}, {17, 1, 3, 3}, 255 - w);
        expect("y = ConvInteger<group = 17>(x, w, xz, wz)", {1, 17, 4, 9}, {17, 1, 3, 3}, 128);
        // These sums are too large for Winograd's transform to take at once.
        if (a == b) expect("y = ConvInteger(x, w, xz, wz)", {1, 256, 10, 10}, {2, 256, 3, 3}, 128);
      }
    }
  }
}

TEST(Int8Test, NoPairOfInputsSaturates) {
  std::vector<int> pairs;
  for (int i = 0; i < 1 << 16; ++i) pairs.insert(pairs.end(), {i / 256, i % 256});
  const Tensor x = Tensor::Of({1 << 15, 4}, pairs, kUInt8);
  const Tensor w =
      Tensor::Of({4, 2}, std::vector{-128, 127, -128, 127, -128, 127, -128, 127}, kInt8);
  for (const int zero : {0, 140, 255}) {
    ExpectExact(Case("y = MatMulInteger(x, w, z)", {{"x", x}},
                     {{"w", w}, {"z", Filled(kUInt8, {}, zero)}}));
  }
}

TEST(Int8ConvTest, Geometries) {
  const struct {
    const char* attributes;
    Shape x, w;
  } cases[] = {
      {"group = 1", {2, 9, 5, 7}, {17, 9, 1, 1}},
      {"strides = [2, 2]", {1, 16, 9, 8}, {24, 16, 1, 1}},
      {"strides = [2, 3], pads = [1, 2, 0, 1]", {1, 4, 9, 8}, {5, 4, 1, 1}},
      {"strides = [2, 2], pads = [3, 3, 3, 3]", {1, 3, 40, 41}, {16, 3, 7, 7}},
      {"dilations = [2, 3], pads = [1, 0, 2, 3]", {2, 5, 9, 11}, {7, 5, 3, 2}},
      {"group = 3, auto_pad = \"SAME_LOWER\"", {2, 12, 6, 7}, {15, 4, 2, 4}},
      {"group = 2", {2, 6, 3, 3}, {40, 3, 1, 1}},
      {"group = 4", {1, 4, 6, 7}, {8, 1, 3, 3}},
      {"pads = [9, 9, 9, 9]", {1, 2, 2, 2}, {3, 2, 2, 2}},
      {"strides = [2, 2]", {1, 200, 5, 5}, {20, 200, 3, 3}},
      {"dilations = [3], pads = [9, 9]", {2, 10, 300}, {6, 10, 7}},
      // Winograd's.
      {"pads = [1, 1, 1, 1]", {2, 32, 7, 7}, {35, 32, 3, 3}},
      {"pads = [1, 0, 0, 1]", {1, 32, 31, 34}, {8, 32, 3, 3}},
      {"group = 2", {1, 320, 9, 10}, {10, 160, 3, 3}},
      {"group = 1", {1, 32, 6, 210}, {3, 32, 3, 3}},
      // Depthwise.
      {"group = 40, pads = [1, 1, 1, 1]", {2, 40, 9, 37}, {40, 1, 3, 3}},
      {"group = 150, strides = [2, 2], pads = [1, 1, 1, 1]", {1, 150, 14, 13}, {150, 1, 3, 3}},
      {"group = 79, strides = [2, 2], pads = [0, 1, 1, 0]", {1, 79, 5, 140}, {79, 1, 3, 3}},
      {"group = 16, pads = [2, 2, 2, 2]", {1, 16, 30, 23}, {16, 1, 5, 5}},
      {"group = 80, strides = [2, 2], pads = [2, 9, 2, 2]", {1, 80, 6, 15}, {80, 1, 4, 5}},
      {"group = 21, dilations = [2, 3], auto_pad = \"SAME_UPPER\"", {1, 21, 8, 9}, {21, 1, 2, 4}},
      {"group = 18, strides = [4, 3], pads = [2, 7, 2, 2]", {1, 18, 40, 9}, {18, 1, 7, 7}},
      {"group = 3, strides = [4, 3], pads = [2, 7, 2, 2]", {1, 3, 40, 9}, {3, 1, 5, 5}},
      {"group = 11, dilations = [2, 3], auto_pad = \"SAME_UPPER\"", {1, 11, 8, 5}, {11, 1, 2, 4}},
      {"group = 8, strides = [3, 3]", {1, 8, 7, 7}, {8, 1, 1, 1}},
      {"group = 17, pads = [6, 0]", {2, 17, 70}, {17, 1, 7}},
  };
  int i = 0;
  for (const auto& c : cases) {
    for (const bool symmetric : {true, false}) {
      const auto [a, b] = kTypePairs[i++ / 2 % 4];
      ExpectExact(Case(Format("y = ConvInteger<{}>(x, w, xz, wz)", c.attributes),
                       {{"x", RandomBytes(a, c.x)}},
                       {{"w", RandomBytes(b, c.w)},
                        {"xz", RandomBytes(a, {})},
                        {"wz", symmetric ? Filled(b, {}, 128) : RandomBytes(b, {c.w[0]})}}));
    }
  }
}

// "name = op" with its result quantised by the parameters `by`, and dequantised into `name`.
std::string Through(const std::string& name, const std::string& op, const std::string& by) {
  return Format(
      "{0}f = {1} {0}q = QuantizeLinear({0}f, {2}s, {2}z) {0} = DequantizeLinear({0}q, {2}s, "
      "{2}z) ",
      name, op, by);
}

// Activations are quantised by a, b or c. The weights are w, the depthwise d and the matrix m.
GraphCase Static(const std::string& nodes, ElementType x, ElementType w, int64_t channels) {
  return Case(
      "w = DequantizeLinear<axis = 0>(wq, ws, wz) d = DequantizeLinear<axis = 0>(dq, ws, wz) "
      "m = DequantizeLinear<axis = 1>(mq, ws, wz) bias = DequantizeLinear(biasq, biass) " +
          Through("t", "Identity(x)", "a") + nodes,
      {{"x", RandomFloats({2, channels, 6, 7})}},
      {{"wq", RandomBytes(w, {channels, channels, 1, 1})},
       {"dq", RandomBytes(w, {channels, 1, 3, 3})},
       {"mq", RandomBytes(w, {channels, channels})},
       {"ws", Scales({channels}, -9)},
       {"wz", Filled(w, {channels}, w == kInt8 ? 128 : 120)},
       {"biasq", RandomBytes(kInt8, {channels}).Cast(kInt32)},
       {"biass", Scales({}, -8)},
       {"as", Scales({}, -7)},
       {"az", Filled(x, {}, 131)},
       {"bs", Scales({}, -6)},
       {"bz", Filled(x, {}, 100)},
       {"cs", Scales({}, -5)},
       {"cz", Filled(w, {}, 7)},
       {"low", Floats({}, {-0.1F})},
       {"high", Floats({}, {0.7F})}});
}

TEST(Int8FusionTest, BytesStayChannelsLastBetweenLayers) {
  for (const auto& [x, w] : kTypePairs) {
    for (const int64_t channels : {5, 24, 72}) {
      const std::string depthwise =
          Format("Conv<group = {}, pads = [1, 1, 1, 1]>(u, d, bias)", channels);
      ExpectExact(Static("p = Conv(t, w, bias) " + Through("u", "Clip(p, low, high)", "b") +
                             Through("v", depthwise, "a") + Through("r", "Conv(v, w)", "b") +
                             "s = Add(t, r) " + Through("e", "Relu(s)", "c") +
                             Through("g",
                                     "MaxPool<kernel_shape = [3, 2], strides = [2, 1], "
                                     "pads = [1, 1, 1, 0]>(e)",
                                     "c") +
                             Through("y", "Concat<axis = 1>(g, g)", "c"),
                         x, w, channels),
                  {"Transpose", "QuantizeLinear", "Int8Conv", "Int8Conv", "Int8Conv", "Int8Pool",
                   "Concat", "DequantizeLinear", "ChannelsFirst"});
    }
  }
}

TEST(Int8FusionTest, OtherOperatorsRunAsFloatsBetween) {
  for (const auto& [x, w] : kTypePairs) {
    ExpectExact(Static(Through("u", "Conv(t, w)", "b") + Through("v", "Relu(u)", "a") +
                           Through("p", "Mul(v, t)", "b") + Through("g", "GlobalMaxPool(p)", "a") +
                           Through("h", "Flatten(g)", "a") +
                           Through("k", "Gemm<alpha = 2.0, beta = 0.5>(h, m, bias)", "c") +
                           "y = MatMul(k, m)",
                       x, w, 19));
  }
}

TEST(Int8FusionTest, FunctionsOfOneByteAreLookedUp) {
  for (const auto& [x, w] : kTypePairs) {
    const Steps steps = {"QuantizeLinear", "Int8Lookup", "DequantizeLinear"};
    ExpectExact(Static(Through("s", "Sigmoid(t)", "c") + Through("y", "Mul(t, s)", "a"), x, w, 19),
                steps);
    ExpectExact(Static("p = Sub(high, t) q = Clip(p, low, high) r = Div(t, q) " +
                           Through("u", "Log(r)", "b") + Through("y", "Sin(u)", "a"),
                       x, w, 19),
                steps);
    ExpectExact(Static(Through("y", "Identity(t)", "c"), x, w, 1), steps);
  }
}

TEST(Int8FusionTest, ChainsReadAndWriteBytes) {
  for (const auto& [x, w] : kTypePairs) {
    for (const int64_t channels : {5, 72}) {
      ExpectExact(Static(Through("u", "Neg(x)", "c") + "p = Mul(t, u) " +
                             Through("v", "Add(p, x)", "b") + "y = Max(v, t)",
                         x, w, channels),
                  {"QuantizeLinear", "Int8Elementwise", "Int8Elementwise", "Int8Elementwise"});
      // A gate is smaller than the image, and stays float.
      ExpectExact(Static(Through("u", "Conv(t, w)", "b") + Through("g", "GlobalMaxPool(u)", "a") +
                             Through("y", "Mul(u, g)", "a"),
                         x, w, channels));
    }
  }
}

TEST(Int8FusionTest, AnImageIsAveragedAsBytes) {
  for (const auto& [x, w] : kTypePairs) {
    for (const int64_t channels : {5, 75}) {
      const GraphCase graph = Case(
          "t = DequantizeLinear(x, s, z) u = Transpose<perm = [0, 3, 1, 2]>(t) y = "
          "GlobalAveragePool(u)",
          {{"x", RandomBytes(x, {2, 16, 32, channels})}},
          {{"s", Scales({}, -4)}, {"z", Filled(x, {}, 9)}});
      ExpectExact(graph);
      EXPECT_THAT(graph.Steps(), testing::Contains("Int8Mean"));
    }
  }
}

TEST(Int8FusionTest, ScalesAlongTheDepthAreNotTakenOutOfTheSums) {
  const GraphCase graph = Static(Through("g", "GlobalMaxPool(t)", "a") +
                                     Through("h", "Flatten(g)", "a") + "y = Gemm<transB = 1>(h, m)",
                                 kUInt8, kInt8, 8);
  graph.ExpectMatchesReference(0);
}

TEST(Int8FusionTest, QLinearOperators) {
  for (const auto& [x, w] : kTypePairs) {
    Tensors constants = {{"xs", Scales({}, -7)},        {"xz", RandomBytes(x, {})},
                         {"ws", Scales({20}, -8)},      {"wz", RandomBytes(w, {20})},
                         {"ys", Scales({}, -4)},        {"yz", Filled(x, {}, 90)},
                         {"w", RandomBytes(w, {9, 20})}};
    ExpectExact(Case("y = QLinearMatMul(x, xs, xz, w, ws, wz, ys, yz)",
                     {{"x", RandomBytes(x, {2, 5, 9})}}, constants),
                {"Int8Gemm"});
    ExpectExact(Case("y = QLinearMatMul(x, xs, xz, x, xs, xz, ys, yz)",
                     {{"x", RandomBytes(x, {2, 9, 9})}}, constants));
    constants["w"] = RandomBytes(w, {20, 3, 2, 2});
    constants["b"] = RandomBytes(kInt8, {20}).Cast(kInt32);
    ExpectExact(Case("y = QLinearConv(x, xs, xz, w, ws, wz, ys, yz, b)",
                     {{"x", RandomBytes(x, {1, 3, 6, 5})}}, constants),
                {"Transpose", "Int8Conv", "ChannelsFirst"});
  }
}

// Symmetric weights and byte results, which are rounded without storing the sums.
TEST(Int8FusionTest, QLinearGeometries) {
  int i = 0;
  const auto expect = [&](const std::string& attributes, const Shape& x, const Shape& w) {
    const auto [a, b] = kTypePairs[i++ % 4];
    ExpectExact(Case(Format("y = QLinearConv<{}>(x, xs, xz, w, ws, wz, ys, yz, b)", attributes),
                     {{"x", RandomBytes(a, x)}},
                     {{"w", RandomBytes(b, w)},
                      {"b", RandomBytes(kInt8, {w[0]}).Cast(kInt32)},
                      {"xs", Scales({}, -7)},
                      {"xz", RandomBytes(a, {})},
                      {"ws", Scales({w[0]}, -8)},
                      {"wz", Filled(b, {}, 128)},
                      {"ys", Scales({}, -5)},
                      {"yz", RandomBytes(a, {})}}));
  };
  for (const int64_t maps : {1, 8, 16, 17, 32, 33, 56, 64, 81, 144}) {
    for (const int64_t pixels : {1, 2, 5, 9, 15})
      expect("group = 1", {1, 4 * pixels + maps % 2, 1, pixels},
             {maps, 4 * pixels + maps % 2, 1, 1});
    expect("strides = [2, 3], group = 2", {2, 16, 9, 8}, {2 * maps, 8, 1, 1});
    expect("strides = [2, 1], pads = [1, 1, 1, 0]", {1, 3, 7, 6}, {maps, 3, 3, 3});
    if (maps == 1) continue;
    for (const char* window : {"pads = [1, 1, 1, 1]", "strides = [2, 2], pads = [1, 1, 0, 1]",
                               "dilations = [2, 1], pads = [0, 4, 3, 0]"}) {
      expect(Format("group = {}, {}", maps, window), {2, maps, 7, 2 + maps % 7}, {maps, 1, 3, 3});
    }
    expect(Format("group = {}, strides = [1, 2]", maps), {1, maps, 3, 8}, {maps, 1, 2, 3});
  }
  expect("group = 40, pads = [1, 1]", {2, 40, 1300}, {40, 1, 3});
  expect("group = 48, pads = [1, 1, 1, 1]", {1, 48, 41, 150}, {48, 1, 3, 3});
  for (const int64_t maps : {70, 88}) {
    expect("group = 1", {1, 12, 23, 23}, {maps, 12, 1, 1});
    expect("strides = [2, 1], pads = [1, 2, 3, 0]", {2, 20, 13, 11}, {maps, 20, 1, 1});
  }
  for (const int64_t depth : {1024, 1028}) expect("group = 1", {1, depth, 1, 7}, {24, depth, 1, 1});
}

TEST(Int8FusionTest, ResultsPastTheRangeOfAnInt32Saturate) {
  for (const int power : {-15, -30, -45}) {
    ExpectExact(Case("y = QLinearMatMul(x, s, xz, w, s, wz, ys, xz)",
                     {{"x", RandomBytes(kUInt8, {7, 12})}},
                     {{"w", RandomBytes(kInt8, {12, 20})},
                      {"s", Scales({}, -7)},
                      {"xz", Filled(kUInt8, {}, 100)},
                      {"wz", Filled(kInt8, {}, 128)},
                      {"ys", Scales({}, power)}}));
  }
}

TEST(Int8FusionTest, AProductMayAddItsOwnInput) {
  for (const int64_t channels : {8, 16, 28, 88, 132}) {
    ExpectExact(Static(Through("u", "Conv(t, w, bias)", "b") + Through("y", "Add(u, t)", "c"),
                       kUInt8, kInt8, channels));
  }
}

TEST(Int8FusionTest, DynamicQuantisation) {
  const std::string head = "q, s, z = DynamicQuantizeLinear(x) k = Mul(s, ws) ";
  const std::string scaled = " f = Cast<to = 1>(i) p = Mul(f, k) u = Add(b, p) ";
  const GraphCase dense =
      Case(head + "i = MatMulInteger(q, w, z, wz)" + scaled + "v = Add(u, r) y = Gelu(v)",
           {{"x", RandomFloats({2, 9, 50})}, {"r", RandomFloats({2, 9, 37})}},
           {{"w", RandomBytes(kInt8, {50, 37})},
            {"wz", Filled(kInt8, {37}, 128)},
            {"ws", Scales({37}, -9)},
            {"b", RandomFloats({37})}});
  dense.ExpectMatchesReference();
  EXPECT_EQ(dense.Steps(), (Steps{"DynamicQuantizeLinear", "Int8Gemm"}));
  const GraphCase conv =
      Case(head + "i = ConvInteger<pads = [1, 1]>(q, w, z, wz)" + scaled + "y = LeakyRelu(u)",
           {{"x", RandomFloats({1, 6, 50})}},
           {{"w", RandomBytes(kUInt8, {10, 6, 3})},
            {"wz", Filled(kUInt8, {}, 117)},
            {"ws", Scales({}, -9)},
            {"b", RandomFloats({1, 10, 1})}});
  conv.ExpectMatchesReference();
  EXPECT_EQ(conv.Steps(),
            (Steps{"Transpose", "DynamicQuantizeLinear", "Int8Conv", "ChannelsFirst"}));
}

TEST(Int8FusionTest, TheUpperOfTwoCrossedBoundsWins) {
  ExpectExact(Case("d = DequantizeLinear(x, s) v = DequantizeLinear(w, s) m = MatMul(d, v) "
                   "c = Clip(m, low, high) y = QuantizeLinear<output_dtype = 3>(c, s)",
                   {{"x", RandomBytes(kInt8, {5, 64})}},
                   {{"w", RandomBytes(kInt8, {64, 20})},
                    {"s", Scales({}, -4)},
                    {"low", Floats({}, {1})},
                    {"high", Floats({}, {-1})}}),
              {"Int8Gemm"});
}

TEST(Int8FusionTest, ASumIsShiftedBeforeItIsScaled) {
  ExpectExact(Case("i = MatMulInteger(x, w) f = Cast<to = 1>(i) d = Add(f, b) y = Mul(d, k)",
                   {{"x", Filled(kUInt8, {2, 64}, 255)}},
                   {{"w", Filled(kUInt8, {64, 8}, 255)},
                    {"b", Floats({}, {1 - 64 * 255 * 255})},
                    {"k", Floats({}, {0.1F})}}));
}

TEST(Int8Test, AProductOfTwoInputsIsExactAtAnyDepth) {
  for (const auto& [a, b] : kTypePairs) {
    for (const int64_t depth : {1, 258, 259, 4000}) {
      ExpectExact(Case("y = MatMulInteger(a, b, z)",
                       {{"a", RandomBytes(a, {2, 3, depth})}, {"b", RandomBytes(b, {2, depth, 5})}},
                       {{"z", Filled(a, {}, 3)}}));
    }
  }
}

TEST(Int8FusionTest, ATableStaysBytes) {
  ExpectExact(Case("t = Gather(table, i) y = DequantizeLinear(t, s)", {{"i", Int64s({2}, {7, -1})}},
                   {{"table", RandomBytes(kInt8, {20, 33})}, {"s", Scales({}, -3)}}),
              {"Gather", "DequantizeLinear"});
}

TEST(Int8Test, QuantisesOddValuesAsTheReferenceDoes) {
  std::vector<float> values = {NAN, INFINITY, -INFINITY, 3e38F, -3e38F, 1e-40F, -0.0F};
  for (int i = -600; i < 600; ++i) values.push_back(static_cast<float>(i) * 0.05F);
  for (const ElementType type : {kUInt8, kInt8}) {
    ExpectExact(Case("y = QuantizeLinear(x, s, z)", {{"x", Floats({std::ssize(values)}, values)}},
                     {{"s", Floats({}, {0.1F})}, {"z", Filled(type, {}, 77)}}));
  }
  for (const Tensor& x : {Floats({0}, {}), Floats({3}, {0, 0, 0}), Floats({2}, {-1, -3}),
                          Floats({3}, {NAN, 2, -1}), RandomFloats({70001})}) {
    ExpectExact(
        Case("q, s, z = DynamicQuantizeLinear(x) y = DequantizeLinear(q, s, z)", {{"x", x}}, {}));
  }
}

}  // namespace
}  // namespace sard::test
