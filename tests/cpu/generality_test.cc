// The ways in which exporters spell layers, and the unusual forms of each, on the tuned path.
#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <tuple>

#include "base/format.h"
#include "sard/text.h"
#include "support/graph_case.h"

namespace sard::test {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::ElementsAreArray;
using ::testing::Not;
using Names = std::vector<std::string>;

std::string Ints(const char* name, const std::string& list) {
  return Format(" {} = Constant<value_ints = [{}]>() ", name, list);
}

Names CheckedSteps(const GraphCase& graph) {
  graph.ExpectTunedMatchesReference();
  return graph.Steps();
}

// `nodes` make b, with `channels` channels, from a, which is [2, 12, 6, 10]. Gives the steps that
// they take between two convolutions, with the sizes known and with them open.
void ExpectBetweenConvolutions(const std::string& nodes, const Names& want, int64_t channels = 12,
                               Shapes weights = {}, int opset = 23) {
  weights["w1"] = {12, 3, 1, 1};
  weights["w2"] = {2, channels, 1, 1};
  GraphCase graph("a = Conv(x, w1) " + nodes + " y = Conv(b, w2)", {{"x", {2, 3, 6, 10}}}, weights);
  graph.model.opsets[0].version = opset;
  Names steps = {"Transpose", "Conv"};
  steps.insert(steps.end(), want.begin(), want.end());
  steps.insert(steps.end(), {"Conv", "ChannelsFirst"});
  EXPECT_THAT(CheckedSteps(graph), ElementsAreArray(steps)) << nodes;

  graph.model.graph.inputs[0] = ParseText<Graph>("g (float[n, 3, h, w] x) => () {}").inputs[0];
  graph.ExpectMatchesReference();
}

TEST(LayoutTest, SlicesAndPadsStayChannelsLast) {
  ExpectBetweenConvolutions(Ints("s", "2, -1") + Ints("e", "9, -99") + Ints("on", "1, -1") +
                                Ints("by", "1, -2") + "b = Slice(a, s, e, on, by)",
                            {"Slice"}, 7);
  ExpectBetweenConvolutions("b = Slice<starts = [0, 1, 2], ends = [2, 5, 4]>(a)", {"Slice"}, 4, {},
                            9);
  for (const char* mode : {"reflect", "edge", "wrap", "constant"}) {
    ExpectBetweenConvolutions(
        Ints("p", "0, 1, 2, -1, 0, 2, 3, 4") + Format("b = Pad<mode = \"{}\">(a, p)", mode),
        {"Pad"}, 15);
  }
  ExpectBetweenConvolutions("b = Pad<pads = [0, 0, 1, 0, 0, 0, 2, 3], value = 1.5>(a)", {"Pad"}, 12,
                            {}, 9);
}

TEST(LayoutTest, ShufflesAreOneCopy) {
  for (const std::string mode : {"DCR", "CRD"}) {
    ExpectBetweenConvolutions("b = DepthToSpace<blocksize = 2, mode = \"" + mode + "\">(a)",
                              {"Shuffle"}, 3);
  }
  ExpectBetweenConvolutions("b = SpaceToDepth<blocksize = 2>(a)", {"Shuffle"}, 48);
  const auto spelled = [](const char* split, const char* perm, const char* join) {
    return Ints("s", split) + Ints("j", join) +
           Format("p = Reshape(a, s) t = Transpose<perm = [{}]>(p) b = Reshape(t, j)", perm);
  };
  ExpectBetweenConvolutions(spelled("0, 3, 4, 6, 10", "0, 2, 1, 3, 4", "0, -1, 6, 10"),
                            {"Shuffle"});
  ExpectBetweenConvolutions(spelled("-1, 3, 2, 2, 6, 10", "0, 1, 4, 2, 5, 3", "-1, 3, 12, 20"),
                            {"Shuffle"}, 3);
  ExpectBetweenConvolutions(spelled("0, 0, 3, 2, 5, 2", "0, 1, 3, 5, 2, 4", "0, 48, 3, 5"),
                            {"Shuffle"}, 48);
  // These parts straddle the axes.
  ExpectBetweenConvolutions(spelled("2, 8, 9, 10", "0, 2, 1, 3", "2, 12, 6, 10"),
                            {"ChannelsFirst", "Transpose", "Transpose"});
}

TEST(LayoutTest, EverySpellingOfANormalizationIsTwoPasses) {
  const Shapes flat = {{"g", {12}}, {"h", {12}}}, tall = {{"g", {12, 1, 1}}, {"h", {12, 1, 1}}};
  const Names scaled = {"Moments", "Elementwise", "Elementwise"}, bare = {"Moments", "Elementwise"};
  ExpectBetweenConvolutions("b = InstanceNormalization(a, g, h)", scaled, 12, flat);
  ExpectBetweenConvolutions("n = GroupNormalization<num_groups = 3>(a, g, h) b = Relu(n)", scaled,
                            12, flat);
  ExpectBetweenConvolutions(
      Ints("s", "0, 2, -1") +
          "one = Constant<value_floats = [1.0, 1.0]>() zero = Constant<value_floats = [0.0, "
          "0.0]>() "
          "r = Reshape(a, s) n = InstanceNormalization(r, one, zero) back = Shape(a) "
          "u = Reshape(n, back) m = Mul(u, g) b = Add(m, h)",
      bare, 12, tall, 13);
  const std::string formula =
      "m = ReduceMean(a, on) d = Sub(a, m) q = Mul(d, d) v = ReduceMean(q, on) "
      "e = Constant<value_float = 0.001>() p = Add(v, e) r = Sqrt(p) n = Div(d, r) k = Mul(n, g) "
      "b = Add(k, h)";
  ExpectBetweenConvolutions(Ints("on", "2, 3") + formula, bare, 12, tall);
  ExpectBetweenConvolutions(Ints("on", "1") + formula, {"LayerNormalization"}, 12, tall);
  ExpectBetweenConvolutions(
      "t = Transpose<perm = [0, 2, 3, 1]>(a) n = LayerNormalization(t, g, h) "
      "u = Transpose<perm = [0, 3, 1, 2]>(n) b = Add(u, a)",
      {"LayerNormalization", "Elementwise"}, 12, flat);
}

TEST(LayoutTest, MomentsJoinPiecesAndSurviveALargeMean) {
  for (const int64_t channels : {1, 5, 40, 136}) {
    const GraphCase graph(
        "far = Constant<value_float = 50.0>() t = Transpose<perm = [0, 2, 1]>(x) a = Add(t, far) "
        "n = InstanceNormalization(a, g, h) y = Transpose<perm = [0, 2, 1]>(n)",
        {{"x", {2, 300, channels}}}, {{"g", {channels}}, {"h", {channels}}});
    EXPECT_THAT(CheckedSteps(graph), Contains("Moments"));
  }
}

TEST(LayoutTest, TokensAndChannelsNeedNoTurn) {
  ExpectBetweenConvolutions(
      Ints("s", "0, 12, -1") + Ints("back", "0, 12, 6, 10") +
          "f = Reshape(a, s) t = Transpose<perm = [0, 2, 1]>(f) m = MatMul(t, w) "
          "u = Transpose<perm = [0, 2, 1]>(m) b = Reshape(u, back)",
      {"Gemm"}, 12, {{"w", {12, 12}}});
  ExpectBetweenConvolutions("b = Softmax<axis = 1>(a)", {"Softmax"});
  ExpectBetweenConvolutions(Ints("on", "2") +
                                "r = ReduceMax<keepdims = 1>(a, on) "
                                "s = Squeeze(r, on) t = Sin(s) b = Unsqueeze(t, on)",
                            {"Reduce", "Elementwise"});
  ExpectBetweenConvolutions("c = Less(g, h) b = Where(c, a, h)", {"Where"}, 12,
                            {{"g", {6, 10}}, {"h", {12, 1, 10}}});
  for (const char* last : {"y = ArgMax<axis = 1>(a)", "y = ArgMin<axis = -3, keepdims = 0>(a)"}) {
    EXPECT_THAT(
        CheckedSteps(
            {std::string("a = Conv(x, w) ") + last, {{"x", {2, 3, 4, 5}}}, {{"w", {9, 3, 1, 1}}}}),
        Not(Contains("ChannelsFirst")));
  }
}

TEST(LayoutTest, AnInputIsTurnedOnceAndUnitAxesMoveForNothing) {
  EXPECT_THAT(CheckedSteps({"a = Conv(x, w) b = MaxPool<kernel_shape = [1, 2], pads = [0, 1, 0, "
                            "0]>(x) y = Mul(a, b)",
                            {{"x", {1, 3, 4, 5}}},
                            {{"w", {3, 3, 1, 1}}}}),
              Contains("Transpose").Times(1));
  EXPECT_THAT(CheckedSteps({"y = Conv(x, w)", {{"x", {2, 1, 9}}}, {{"w", {1, 1, 3}}}}),
              ElementsAre("Conv"));
}

TEST(WindowTest, LongSignalsOfEveryKernelAndDilation) {
  for (const int64_t kernel : {2, 3, 4, 5, 7, 11}) {
    const int64_t dilation = kernel % 3 + 1, channels = kernel == 5 ? 133 : 75;
    GraphCase(Format("c = Conv<dilations = [{}], pads = [{}, 1]>(x, w, b) y = LeakyRelu(c)",
                     dilation, kernel),
              {{"x", {kernel % 2 + 1, channels, kernel == 7 ? 531 : 170}}},
              {{"w", {kernel == 3 ? 64 : 37, channels, kernel}}, {"b", {kernel == 3 ? 64 : 37}}})
        .ExpectTunedMatchesReference();
  }
  for (const bool across : {true, false}) {
    GraphCase(Format("r = Tanh(x) c = Conv<pads = [{}]>(x, w) s = Add(c, r) y = Relu(s)",
                     across ? "0, 3, 0, 3" : "3, 0, 3, 0"),
              {{"x", {1, 48, across ? 5 : 41, across ? 41 : 5}}},
              {{"w", {48, 48, across ? 1 : 7, across ? 7 : 1}}})
        .ExpectTunedMatchesReference();
  }
}

TEST(WindowTest, GroupsAndVolumes) {
  const struct {
    const char* node;
    Shape x, w;
  } cases[] = {
      {"ConvTranspose<group = 37, strides = [2], pads = [1, 1], output_padding = [1]>",
       {2, 37, 70},
       {37, 1, 3}},
      {"ConvTranspose<group = 5, strides = [3, 2], dilations = [2, 1]>",
       {1, 5, 4, 6},
       {5, 1, 2, 4}},
      {"ConvTranspose<group = 3, strides = [2, 2], pads = [1, 0, 2, 1]>",
       {2, 6, 5, 7},
       {6, 9, 4, 3}},
      {"ConvTranspose<group = 4, strides = [3]>", {1, 4, 9}, {4, 2, 2}},
      {"ConvTranspose<strides = [2, 1, 2], dilations = [1, 2, 3]>",
       {2, 3, 3, 4, 5},
       {3, 10, 3, 2, 2}},
      {"Conv<group = 41, pads = [1, 1, 1, 1, 0, 1], strides = [1, 2, 1]>",
       {2, 41, 3, 5, 4},
       {41, 1, 3, 3, 3}},
      {"Conv<group = 3, pads = [1, 1, 1, 1]>", {2, 12, 17, 19}, {12, 4, 3, 3}},
      {"Conv<group = 9>", {1, 9, 2, 3, 2}, {9, 1, 1, 1, 1}},
      {"Conv<group = 6, pads = [1, 1, 1, 1]>", {2, 6, 5, 9}, {18, 1, 3, 3}},
  };
  for (const auto& [node, x, w] : cases) {
    GraphCase(Format("c = {}(x, w) y = Tanh(c)", node), {{"x", x}}, {{"w", w}})
        .ExpectTunedMatchesReference();
  }
  for (const char* pool : {"MaxPool<dilations = [2, 1, 1]", "AveragePool<count_include_pad = 1",
                           "AveragePool<ceil_mode = 1"}) {
    GraphCase(Format("y = {}, kernel_shape = [2, 3, 2], strides = [2, 1, 2], pads = [1, 1, 0, 0, "
                     "1, 1]>(x)",
                     pool),
              {{"x", {2, 11, 6, 4, 5}}})
        .ExpectTunedMatchesReference();
  }
}

TEST(WindowTest, AGateJoinsOnlyAPointwiseConvolution) {
  const auto steps = [](int64_t size, int64_t kernel) {
    return CheckedSteps(
        {"a = Conv(x, w) r = Conv(x, v) g = GlobalMaxPool(a) m = Mul(g, a) "
         "c = Conv<auto_pad = \"SAME_UPPER\">(m, p) y = Add(c, r)",
         {{"x", {2, 3, size, size}}},
         {{"w", {13, 3, 1, 1}}, {"v", {21, 3, 1, 1}}, {"p", {21, 13, kernel, kernel}}}});
  };
  EXPECT_THAT(steps(3, 1), Not(Contains("Elementwise")));
  EXPECT_THAT(steps(9, 1), Not(Contains("Elementwise")));
  EXPECT_THAT(steps(9, 3), Contains("Elementwise"));
}

TEST(WindowTest, StftOfAnyFrameWithoutALargePrime) {
  for (const int64_t length : {1, 2, 3, 8, 20, 21, 32, 98, 122, 360, 400}) {
    const std::string sizes =
        Format("step = Constant<value_int = 5>() frame = Constant<value_int = {}>() ", length);
    for (const GraphCase& graph :
         {GraphCase(sizes + "y = STFT(x, step, w)", {{"x", {2, length + 93, 1}}, {"w", {length}}}),
          GraphCase(sizes + "y = STFT<onesided = 0>(x, step, \"\", frame)",
                    {{"x", {2, length + 21}}}),
          GraphCase(sizes + "y = STFT<onesided = 0>(x, step, w)", {{"x", {1, length + 50, 2}}},
                    {{"w", {length}}})}) {
      EXPECT_THAT(CheckedSteps(graph), ElementsAre("STFT")) << length;
    }
  }
  EXPECT_THAT(GraphCase("step = Constant<value_int = 5>() y = STFT(x, step, w)",
                        {{"x", {1, 99}}, {"w", {67}}})
                  .Steps(),
              ElementsAre("STFT*"));
}

// A vocoder takes the phase of every bin, even of those that hold only the window's rounding.
TEST(WindowTest, TheWeakBinsOfAConstantSignalKeepTheirDigits) {
  for (const int64_t length : {20, 400}) {
    GraphCase graph("step = Constant<value_int = 5>() y = STFT(x, step, w)",
                    {{"x", {9, length}}, {"w", {length}}});
    float *x = graph.inputs["x"].tensor().data<float>(),
          *w = graph.inputs["w"].tensor().data<float>();
    for (int64_t i = 0; i < 9 * length; ++i) x[i] = x[i / length * length];
    for (int64_t i = 0; i < length; ++i)
      w[i] = static_cast<float>(0.5 - 0.5 * std::cos(2 * std::numbers::pi * i / length));
    const auto want = graph.Run({.backend = Backend::kReference})[0].tensor().ToVector<double>();
    ForEachTarget([&] {
      const auto got = graph.Run({})[0].tensor().ToVector<double>();
      for (size_t i = 0; i < got.size(); ++i)
        ASSERT_NEAR(got[i], want[i], 1e-6 * std::abs(want[i]) + 1e-12) << i;
    });
  }
}

TEST(WindowTest, ANanReachesOnlyItsOwnFrames) {
  GraphCase graph("step = Constant<value_int = 8>() y = STFT(x, step, w)", {{"x", {1, 160}}},
                  {{"w", {16}}});
  graph.inputs["x"].tensor().data<float>()[43] = NAN;
  ForEachTarget([&] {
    const std::vector<float> y = graph.Run({})[0].tensor().ToVector<float>();
    for (size_t i = 0; i < y.size(); ++i)
      ASSERT_EQ(std::isnan(y[i]), i / 18 == 4 || i / 18 == 5) << i;
  });
}

TEST(WindowTest, ConvolutionsWithFewMaps) {
  for (const int64_t maps : {1, 2, 3}) {
    CheckedSteps({"y = Conv<strides = [2]>(x, w, b)",
                  {{"x", {2, 1, 333}}},
                  {{"w", {maps, 1, 131}}, {"b", {maps}}}});
    CheckedSteps({"c = Conv<pads = [1, 1, 1, 1]>(x, w) s = Add(c, r) y = Sigmoid(s)",
                  {{"x", {1, 33, 5, 7}}, {"r", {1, maps, 5, 7}}},
                  {{"w", {maps, 33, 3, 3}}}});
    CheckedSteps(
        {"y = Conv<dilations = [1, 2]>(x, w)", {{"x", {1, 40, 4, 9}}}, {{"w", {maps, 40, 2, 3}}}});
    CheckedSteps({"y = Conv(x, w)", {{"x", {1, 200, 3, 3}}}, {{"w", {maps, 200, 1, 1}}}});
  }
}

TEST(WindowTest, TransposedConvolutionsWhosePatchesDoNotOverlap) {
  for (const int64_t maps : {1, 2, 5, 24}) {
    CheckedSteps(
        {"y = ConvTranspose<strides = [3]>(x, w)", {{"x", {2, 6, 101}}}, {{"w", {6, maps, 3}}}});
    CheckedSteps({"y = ConvTranspose<strides = [3, 2]>(x, w, b)",
                  {{"x", {2, 7, 9, 13}}},
                  {{"w", {7, maps, 3, 2}}, {"b", {maps}}}});
    CheckedSteps({"y = ConvTranspose<strides = [2, 3, 1]>(x, w)",
                  {{"x", {2, 4, 3, 2, 5}}},
                  {{"w", {4, maps, 2, 3, 1}}}});
  }
}

TEST(ClassicalTest, ProductsOfDoubles) {
  const std::string wide = "a = Cast<to = 11>(x) v = Cast<to = 11>(w) c = Cast<to = 11>(b) ";
  for (const int64_t rows : {1, 5, 51}) {
    for (const auto& [nodes, w, b] :
         {std::tuple<std::string, Shape, Shape>{
              "p = MatMul(a, v) q = Div(p, c) y = Relu(q)", {300, 37}, {37}},
          {"y = Gemm(a, v, c)", {300, 48}, {48}},
          {"y = Gemm<transB = 1, beta = 0.5>(a, v, c)", {19, 300}, {rows, 1}}}) {
      const GraphCase graph(wide + nodes, {{"x", {rows, 300}}, {"w", w}, {"b", b}});
      graph.ExpectMatchesReference(1e-12);
      EXPECT_THAT(graph.Steps(),
                  Not(Contains(::testing::AnyOf("Gemm*", "MatMul*", "Relu*", "Div*"))));
    }
  }
}

TEST(ClassicalTest, ScalersAndNormalizers) {
  for (const std::string nodes : {"y = ai.onnx.ml.Normalizer<norm = \"L1\">(x)",
                                  "y = ai.onnx.ml.Normalizer<norm = \"L2\">(x)",
                                  "y = ai.onnx.ml.Normalizer<norm = \"MAX\">(x)",
                                  "y = ai.onnx.ml.Scaler<offset = [0.25], scale = [3.0]>(x)"}) {
    for (const int64_t size : {3, 45}) {
      GraphCase graph(nodes, {{"x", {7, size}}});
      graph.model.opsets.push_back({"ai.onnx.ml", 1});
      std::fill_n(graph.inputs["x"].tensor().data<float>(), size, 0.0F);
      CheckedSteps(graph);
    }
  }
}

TEST(ClassicalTest, ShortRowsAreReducedInASubgraphToo) {
  for (const int64_t size : {2, 30}) {
    CheckedSteps({Ints("axes", "-1") + "y = ReduceSumSquare(x, axes)", {{"x", {3, 37, size}}}});
    const GraphCase scan(Ints("axes", "-1") + R"(s, y = Scan(x, w) <num_scan_inputs = 1, body =
        b (float all, float one) => (float same, float far) {
          same = Identity(all) gap = Sub(all, one) far = ReduceSumSquare<keepdims = 0>(gap, axes) }>)",
                         {{"x", {9, size}}}, {{"w", {5, size}}});
    scan.ExpectMatchesReference();
    EXPECT_THAT(scan.Steps(), Contains("ReduceSumSquare"));
  }
}

TEST(MovementTest, CopiesOfEveryShape) {
  const Shapes x = {{"x", {3, 8, 14, 70}}};
  for (const std::string& nodes :
       {Ints("n", "2, 1, 3, 2") + "y = Tile(x, n)",
        Ints("p", "1, 0, -2, 0, 0, 9, 20, 0") + "y = Pad<mode = \"reflect\">(x, p)",
        Ints("p", "0, 0, 3, -80, 0, 0, 1, 90") +
            "v = Constant<value_float = 2.0>() y = Pad(x, p, v)",
        Ints("p", "0, 0, 0, 3, 0, 0, 0, -4") + "y = Pad<mode = \"edge\">(x, p)",
        Ints("i", "69, -70, 3, 3") + "y = Gather<axis = 3>(x, i)",
        Ints("s", "-1, -1") + Ints("e", "-99, -99") + Ints("on", "1, 3") + Ints("by", "-3, -1") +
            "y = Slice(x, s, e, on, by)",
        std::string("y = DepthToSpace<blocksize = 2>(x)"),
        std::string("y = SpaceToDepth<blocksize = 7>(x)"),
        std::string("y = Transpose<perm = [3, 2, 1, 0]>(x)")}) {
    GraphCase(nodes, x).ExpectTunedMatchesReference(0);
  }
  EXPECT_THAT(
      CheckedSteps({Ints("cut", "-3") + Ints("start", "0") + Ints("end", "999") + Ints("on", "2") +
                        "a = Slice(x, cut, end, on) b = Slice(x, start, cut, on) "
                        "y = Concat<axis = 2>(a, b)",
                    x}),
      ElementsAre("Gather"));
}

TEST(ReductionTest, NormsScatteredAxesPlacesAndRunningSums) {
  const Shapes x = {{"x", {3, 5, 4, 70}}};
  for (const char* op : {"ReduceL1", "ReduceL2", "ReduceMean", "ReduceMax", "ReduceSumSquare"}) {
    for (const char* axes : {"-1", "0, 2, 3", "3, 1"}) {
      GraphCase(
          Ints("on", axes) + Format("y = {}<keepdims = {}>(x, on)", op, axes[0] == '3' ? 1 : 0), x)
          .ExpectTunedMatchesReference();
    }
  }
  for (const int axis : {0, 2, 3}) {
    for (const char* op : {"ArgMax<select_last_index = 1", "ArgMin<keepdims = 0"}) {
      // Flooring makes ties, and the root of a negative number is NaN.
      for (const char* values : {"Floor", "Sqrt"})
        GraphCase(Format("v = {}(x) y = {}, axis = {}>(v)", values, op, axis), x)
            .ExpectTunedMatchesReference(0);
    }
    GraphCase(
        Format("on = Constant<value_int = {}>() y = CumSum<reverse = {}, exclusive = {}>(x, on)",
               axis, axis % 2, axis / 2),
        x)
        .ExpectTunedMatchesReference();
  }
}

TEST(MaskTest, ComparisonsLogicCastsAndChoicesBroadcast) {
  const std::string nodes =
      "many = Constant<value_float = 5.0>() s = Mul(a, many) t = Mul(b, many) i = Cast<to = 7>(s) "
      "j = Cast<to = 7>(t) k = Mul(i, j) l = Sub(k, i) m = GreaterOrEqual(l, j) n = Less(a, b) "
      "o = Not(n) p = Xor(m, o) q = Cast<to = 6>(l) r = Cast<to = 9>(q) u = And(p, r) "
      "v = Where(u, i, j) f = Cast<to = 1>(v) y = Where(m, f, a)";
  const std::pair<Shape, Shape> cases[] = {{{}, {}},           {{1500}, {1}},
                                           {{70, 1}, {37}},    {{2, 1, 1100}, {3, 1}},
                                           {{5, 400, 3}, {3}}, {{4, 1, 9, 1}, {3, 1, 130}}};
  for (const auto& [a, b] : cases)
    GraphCase(nodes, {{"a", a}, {"b", b}}).ExpectTunedMatchesReference(0);
  for (const int to : {6, 7, 9}) {
    GraphCase cast(Format("y = Cast<to = {}>(x)", to), {{"x", {7}}});
    cast.inputs["x"] = Floats({7}, {NAN, INFINITY, -3e9F, 0x1p31F, 1e30F, -0.9F, -0.0F});
    cast.ExpectTunedMatchesReference(0);
  }
}

TEST(ChainTest, SnakeMishAndPowersAreOnePass) {
  const Shapes x = {{"x", {2, 9, 50}}}, alpha = {{"a", {9, 1}}};
  for (const char* nodes :
       {"two = Constant<value_float = 2.0>() m = Mul(x, a) s = Sin(m) p = Pow(s, two) "
        "d = Div(p, a) y = Add(x, d)",
        "s = Softplus(x) t = Tanh(s) y = Mul(t, x)",
        "e = Exp(x) h = Constant<value_float = -0.5>() y = Pow(e, h)",
        "e = Exp(x) h = Constant<value_float = -4.0>() y = Pow(e, h)"}) {
    EXPECT_THAT(CheckedSteps({nodes, x, alpha}), ElementsAre("Elementwise"));
  }
}

TEST(ChainTest, SinesOfLargeAnglesKeepTheirAbsoluteError) {
  std::vector<float> angles;
  for (int step = 0; step < 3000; ++step)
    angles.push_back(std::exp2(static_cast<float>(step) / 120) * (step % 2 ? 1.0F : -1.0F));
  for (const std::string op : {"Sin", "Cos"}) {
    GraphCase graph("y = " + op + "(x)", {{"x", {3000}}});
    graph.inputs["x"] = Floats({3000}, angles);
    graph.ExpectTunedMatchesReference(3e-7);
  }
}

TEST(RecurrentTest, SequencesMayDifferInLength) {
  for (const auto& [op, gates] : {std::pair("LSTM", 4), std::pair("GRU", 3)}) {
    GraphCase graph(
        Format("n = Constant<value = int32[4] {{5, 0, 2, 4}}>() y, last = {}<hidden_size = 9, "
               "direction = \"bidirectional\">(x, w, r, \"\", n, h)",
               op),
        {{"x", {5, 4, 3}}, {"h", {2, 4, 9}}}, {{"w", {2, gates * 9, 3}}, {"r", {2, gates * 9, 9}}});
    graph.model.graph.outputs.emplace_back("last");
    graph.ExpectTunedMatchesReference();
  }
}

}  // namespace
}  // namespace sard::test
