// Matrix products, convolutions, attention and recurrent layers, at sizes around their tiles: 6
// rows, vectors of 4, 8 or 16, panels of 8, 16 or 64, and a depth block of 512.
#include "base/format.h"
#include "support/graph_case.h"

namespace sard::test {
namespace {

TEST(GemmTest, SizesAroundTheTile) {
  for (const int64_t rows : {1, 2, 5, 6, 7, 9, 10, 13}) {
    for (const int64_t columns : {1, 7, 8, 16, 17, 48, 64, 65, 150}) {
      GraphCase("t = MatMul(x, w) u = Add(t, b) v = Add(u, r) y = Relu(v)",
                {{"x", {rows, 7}}, {"r", {rows, columns}}}, {{"w", {7, columns}}, {"b", {columns}}})
          .ExpectTunedMatchesReference();
    }
  }
}

TEST(GemmTest, DepthsAroundTheBlock) {
  for (const int64_t depth : {1, 3, 4, 511, 512, 513, 1100}) {
    for (const int64_t rows : {1, 8}) {
      GraphCase("t = Gemm<transB = 1>(x, w, b) y = Gelu(t)", {{"x", {rows, depth}}},
                {{"w", {83, depth}}, {"b", {83}}})
          .ExpectTunedMatchesReference();
    }
  }
}

TEST(GemmTest, LargeEnoughToShareByRowsAndByColumns) {
  GraphCase("y = MatMul(x, w)", {{"x", {2, 350, 40}}}, {{"w", {40, 50}}})
      .ExpectTunedMatchesReference();
  GraphCase("y = MatMul(x, w)", {{"x", {20, 70}}}, {{"w", {70, 700}}})
      .ExpectTunedMatchesReference();
  GraphCase("y = MatMul(x, w)", {{"x", {300}}}, {{"w", {300, 1000}}}).ExpectTunedMatchesReference();
}

TEST(GemmTest, EveryAttribute) {
  GraphCase("y = Gemm<transA = 1, transB = 1, alpha = 0.5, beta = 2.0>(a, b, c)",
            {{"a", {9, 7}}, {"b", {20, 9}}, {"c", {7, 1}}})
      .ExpectTunedMatchesReference();
}

TEST(MatMulTest, BroadcastsBatches) {
  const std::pair<Shape, Shape> cases[] = {
      {{2, 1, 7, 5}, {3, 5, 19}}, {{5}, {2, 5, 9}}, {{2, 7, 5}, {5}},          {{5}, {5}},
      {{3, 7, 5}, {1, 5, 9}},     {{4, 0}, {0, 3}}, {{4, 60, 70}, {4, 70, 80}}};
  for (const auto& [a, b] : cases)
    GraphCase("y = MatMul(a, b)", {{"a", a}, {"b", b}}).ExpectTunedMatchesReference();
}

TEST(ConvTest, Geometries) {
  const struct {
    const char* attributes;
    Shape x, w;
  } cases[] = {
      {"group = 1", {2, 9, 5, 7}, {17, 9, 1, 1}},
      {"strides = [2, 2]", {1, 16, 9, 8}, {24, 16, 1, 1}},
      {"strides = [2, 2], pads = [3, 3, 3, 3]", {1, 3, 20, 21}, {16, 3, 7, 7}},
      {"dilations = [2, 3], pads = [1, 0, 2, 3]", {2, 5, 9, 11}, {7, 5, 3, 2}},
      {"group = 3, auto_pad = \"SAME_LOWER\"", {1, 12, 6, 7}, {15, 4, 2, 4}},
      {"group = 4", {1, 4, 6, 6}, {8, 1, 3, 3}},
      {"strides = [2], pads = [1, 1]", {2, 200, 19}, {20, 200, 3}},
      {"strides = [1, 2, 1], pads = [1, 1, 0, 1, 0, 1]", {1, 3, 4, 6, 5}, {9, 3, 3, 2, 3}},
      {"group = 1", {1, 130, 5, 5}, {9, 130, 5, 5}},
  };
  for (const auto& c : cases) {
    GraphCase(Format("t = Conv<{}>(x, w, b) y = LeakyRelu(t)", c.attributes), {{"x", c.x}},
              {{"w", c.w}, {"b", {c.w[0]}}})
        .ExpectTunedMatchesReference();
  }
}

TEST(ConvTest, WinogradAroundItsTilesAndBlocks) {
  const struct {
    int pad;
    Shape x;
    int64_t maps;
  } cases[] = {{1, {1, 32, 12, 12}, 48},
               {1, {2, 32, 13, 15}, 32},
               {0, {1, 144, 13, 16}, 80},
               {2, {1, 32, 41, 45}, 32}};
  for (const auto& c : cases) {
    const Shape y = {c.x[0], c.maps, c.x[2] + 2 * c.pad - 2, c.x[3] + 2 * c.pad - 2};
    for (const char* activation : {"Relu", "HardSwish"}) {
      GraphCase(Format("t = Conv<pads = [{0}, {0}, {0}, {0}]>(x, w, b) u = Add(t, r) y = {1}(u)",
                       c.pad, activation),
                {{"x", c.x}, {"r", y}}, {{"w", {c.maps, c.x[1], 3, 3}}, {"b", {c.maps}}})
          .ExpectTunedMatchesReference();
    }
  }
}

TEST(DepthwiseTest, WidthsAroundTheStrip) {
  const struct {
    int64_t kernel, stride, dilation;
  } windows[] = {{3, 1, 1}, {3, 2, 1}, {5, 1, 1}, {5, 2, 1},
                 {7, 1, 1}, {3, 1, 2}, {5, 1, 2}, {2, 3, 1}};
  for (const auto& [kernel, stride, dilation] : windows) {
    for (const auto& [channels, width] :
         {std::pair<int64_t, int64_t>{3, 6}, {16, 7}, {21, 15}, {70, 22}}) {
      const std::string conv = Format(
          "Conv<group = {0}, strides = [{1}, {1}], dilations = [{2}, {2}], pads = [{3}, {3}, {3}, "
          "{3}]>",
          channels, stride, dilation, kernel / 2 * dilation);
      const Shapes weights = {{"w", {channels, 1, kernel, kernel}},
                              {"b", {channels}},
                              {"e", {channels, 5, 1, 1}},
                              {"c", {channels}}};
      GraphCase("t = " + conv + "(x, w, b) y = Relu(t)", {{"x", {2, channels, 9, width}}}, weights)
          .ExpectTunedMatchesReference();
      GraphCase("u = Conv(x, e, c) v = Tanh(u) t = " + conv + "(v, w) y = Sigmoid(t)",
                {{"x", {1, 5, 9, width}}}, weights)
          .ExpectTunedMatchesReference();
    }
  }
}

TEST(DepthwiseTest, TallImagesAndSignals) {
  GraphCase("y = Conv<group = 2, pads = [1, 1, 1, 1]>(x, w)", {{"x", {1, 2, 90, 200}}},
            {{"w", {2, 1, 3, 3}}})
      .ExpectTunedMatchesReference();
  GraphCase("y = Conv<group = 9, pads = [4, 0]>(x, w)", {{"x", {2, 9, 30}}}, {{"w", {9, 1, 5}}})
      .ExpectTunedMatchesReference();
}

TEST(ConvTransposeTest, Geometries) {
  GraphCase(
      "y = ConvTranspose<strides = [2, 3], pads = [1, 0, 0, 1], dilations = [1, 2], output_padding "
      "= [1, 2]>(x, w, b)",
      {{"x", {2, 5, 6, 7}}}, {{"w", {5, 19, 3, 2}}, {"b", {19}}})
      .ExpectTunedMatchesReference();
  GraphCase("y = ConvTranspose<strides = [8], pads = [4, 4]>(x, w)", {{"x", {1, 6, 20}}},
            {{"w", {6, 33, 16}}})
      .ExpectTunedMatchesReference();
}

TEST(AttentionTest, SizesAroundTheBlocks) {
  const struct {
    int64_t queries, keys, features, values;
  } cases[] = {{1, 1, 1, 1},  {1, 37, 20, 16},  {3, 16, 32, 64},
               {4, 17, 7, 9}, {73, 65, 16, 24}, {5, 600, 8, 8}};
  for (const auto& [queries, keys, features, values] : cases) {
    const GraphCase attention(
        "t = Transpose<perm = [0, 1, 3, 2]>(k) s = MatMul(q, t) m = Add(s, mask) p = Softmax(m) y "
        "= MatMul(p, v)",
        {{"q", {2, 3, queries, features}},
         {"k", {2, 1, keys, features}},
         {"v", {1, 3, keys, values}},
         {"mask", {2, 1, 1, keys}}});
    attention.ExpectTunedMatchesReference();
  }
}

TEST(RecurrentTest, EveryKindAndDirection) {
  const struct {
    const char* op;
    int64_t gates;
    const char* attributes;
  } kinds[] = {
      {"RNN", 1, ""}, {"GRU", 3, ""}, {"GRU", 3, ", linear_before_reset = 1"}, {"LSTM", 4, ""}};
  for (const auto& [op, gates, attributes] : kinds) {
    for (const std::string direction : {"forward", "reverse", "bidirectional"}) {
      for (const auto& [batch, size] : {std::pair<int64_t, int64_t>{1, 7}, {7, 16}, {1, 150}}) {
        const int64_t count = direction == "bidirectional" ? 2 : 1;
        GraphCase layer(
            Format("y, last = {}<hidden_size = {}, direction = \"{}\"{}>(x, w, r, b, , h)", op,
                   size, direction, attributes),
            {{"x", {3, batch, 5}}, {"h", {count, batch, size}}},
            {{"w", {count, gates * size, 5}},
             {"r", {count, gates * size, size}},
             {"b", {count, 2 * gates * size}}});
        layer.model.graph.outputs.emplace_back("last");
        layer.ExpectTunedMatchesReference(
            1e-4);  // Each step magnifies the rounding of the one before.
      }
    }
  }
}

}  // namespace
}  // namespace sard::test
