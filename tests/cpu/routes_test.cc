// Each route of each kernel, at sizes that are worth cutting up for many threads.
#include <gmock/gmock.h>

#include "base/format.h"
#include "base/thread_pool.h"
#include "cpu/matrix/multiply.h"
#include "cpu/matrix/packed_weights.h"
#include "support/graph_case.h"

namespace sard::test {
namespace {

using ::testing::Contains;
using ::testing::StartsWith;

std::vector<std::string> Routes(Session& session) {
  std::vector<std::string> routes;
  for (const StepProfile& step : session.Profile()) routes.push_back(step.kernel);
  return routes;
}

// Around a product of q and k, which are x and w as bytes.
std::string Quantized(const std::string& product) {
  return "s = Constant<value = float {0.0078125}>() u = Constant<value = uint8 {128}>() "
         "i = Constant<value = int8 {0}>() q = QuantizeLinear(x, s, u) "
         "k = QuantizeLinear(w, s, i) y = " +
         product + "(q, k, u)";
}

TEST(RoutesTest, HaveTheSameBitsAtEveryPartition) {
  const std::string same = "y = Conv<pads = [1, 1, 1, 1]>(x, w)";
  const struct {
    const char* route;
    GraphCase graph;
  } cases[] = {
      {"gemm, f32", {"y = MatMul(x, w)", {{"x", {1, 1100}}}, {{"w", {1100, 330}}}}},
      {"gemm, f32", {"y = MatMul(x, w)", {{"x", {61, 130}}}, {{"w", {130, 100}}}}},
      {"joined gemm",
       {"a = MatMul(x, u) b = MatMul(x, v) c = MatMul(x, w) r = Relu(c) y = Concat<axis = 1>(a, b, "
        "r)",
        {{"x", {1, 600}}},
        {{"u", {600, 203}}, {"v", {600, 9}}, {"w", {600, 130}}}}},
      {"gated gemm",
       {"a = MatMul(x, v) s = Sigmoid(a) g = Mul(a, s) b = MatMul(x, w) y = Mul(g, b)",
        {{"x", {29, 120}}},
        {{"v", {120, 150}}, {"w", {120, 150}}}}},
      {"gemm", {"y = MatMul(x, w)", {{"x", {3, 40, 90}}, {"w", {3, 90, 70}}}}},
      {"Winograd 4x4", {same, {{"x", {1, 32, 22, 27}}}, {{"w", {80, 32, 3, 3}}}}},
      {"Winograd 1x4", {"y = Conv(x, w)", {{"x", {1, 64, 300}}}, {{"w", {80, 64, 7}}}}},
      {"convolution, f32", {same, {{"x", {1, 3, 40, 41}}}, {{"w", {24, 3, 3, 3}}}}},
      {"convolution, f32",
       {"y = Conv<group = 4>(x, w)", {{"x", {1, 16, 30, 30}}}, {{"w", {32, 4, 2, 2}}}}},
      {"1x1 and depthwise",
       {"a = Conv(x, v) b = Relu(a) y = Conv<group = 96, pads = [1, 1, 1, 1]>(b, w)",
        {{"x", {1, 16, 33, 30}}},
        {{"v", {96, 16, 1, 1}}, {"w", {96, 1, 3, 3}}}}},
      {"transposed convolution",
       {"y = ConvTranspose<strides = [2, 2]>(x, w)",
        {{"x", {1, 24, 17, 19}}},
        {{"w", {24, 10, 3, 3}}}}},
      {"transposed convolution, by patches",
       {"y = ConvTranspose<strides = [2, 2]>(x, w)",
        {{"x", {2, 24, 17, 19}}},
        {{"w", {24, 10, 2, 2}}}}},
      {"convolution, dot products", {same, {{"x", {1, 20, 40, 41}}}, {{"w", {1, 20, 3, 3}}}}},
      {"fast Fourier transform",
       {"s = Constant<value_int = 7>() y = STFT(x, s, w)", {{"x", {2, 900}}}, {{"w", {60}}}}},
      {"int8 gemm", {Quantized("MatMulInteger"), {{"x", {70, 256}}}, {{"w", {256, 200}}}}},
      {"int8 convolution",
       {Quantized("ConvInteger"), {{"x", {1, 32, 20, 21}}}, {{"w", {48, 32, 3, 3}}}}},
      {"int8 depthwise",
       {Quantized("ConvInteger<group = 40>"), {{"x", {1, 40, 31, 29}}}, {{"w", {40, 1, 3, 3}}}}},
      {"tiled attention", {"y = Attention<is_causal = 1>(x, x, x)", {{"x", {1, 3, 110, 16}}}}},
      {"tiled attention",
       {"y = Attention(x, w, w)", {{"x", {2, 6, 2, 24}}, {"w", {2, 2, 700, 24}}}}},
      {"recurrent",
       {"y = GRU<hidden_size = 150>(x, w, r)",
        {{"x", {3, 2, 8}}},
        {{"w", {1, 450, 8}}, {"r", {1, 450, 150}}}}},
      {"separable resize",
       {"s = Constant<value = float[4] {1, 1, 1.5, 2.5}>() y = Resize<mode = \"linear\">(x, , s)",
        {{"x", {1, 8, 30, 30}}}}},
      {"softmax", {"y = Softmax<axis = 1>(x)", {{"x", {2, 50, 300}}}}},
  };
  for (const auto& [route, graph] : cases) {
    SCOPED_TRACE(graph.text);
    Session alone(Program(graph.model, {.threads = 1}));
    const std::vector<Value> want = alone.Run(graph.inputs);
    EXPECT_TRUE(
        Near(want[0].tensor(), graph.Run({.backend = Backend::kReference})[0].tensor(), 2e-5));
    for (const auto& [name, value] : graph.inputs) alone.SetInput(name, value);
    EXPECT_THAT(Routes(alone), Contains(StartsWith(route)));
    for (int threads = 2; threads <= 64; ++threads) {
      SCOPED_TRACE(threads);
      ExpectSameBits(want, graph.Run({.threads = threads}));
    }
  }
}

TEST(RoutesTest, FollowTheShapesOfOneSession) {
  GraphCase graph("y = Conv<pads = [1, 1, 1, 1]>(x, w)", {}, {{"w", {64, 64, 3, 3}}});
  graph.model.graph.inputs.emplace_back(
      "x", ValueType(kFloat32, {1, 64, Dim::Symbol("h"), Dim::Symbol("w")}));
  Session session((Program(graph.model)));
  for (const int64_t size : {2, 24, 2}) {
    graph.inputs["x"] = RandomFloats({1, 64, size, size});
    session.SetInput("x", graph.inputs["x"]);
    EXPECT_THAT(Routes(session), Contains(StartsWith(size == 2 ? "convolution" : "Winograd")));
    EXPECT_TRUE(Near(session.Output(0).tensor(),
                     graph.Run({.backend = Backend::kReference})[0].tensor(), 2e-5));
  }
}

// Wide panels are too few for many threads, so one row may be cut between any two vectors.
TEST(RoutesTest, OneRowMayBeCutWithinAPanel) {
  ForEachTarget([] {
    constexpr int64_t kDepth = 1100, kColumns = 203;
    ThreadPool pool(1);
    const Tensor a = RandomFloats({kDepth}), b = RandomFloats({kDepth, kColumns});
    const auto weights = cpu::PackedWeights::FromRows(StoredTensor(b).data, kDepth, kColumns, pool);
    const auto in_pieces_of = [&](int64_t width) {
      Tensor c(kFloat32, {kColumns});
      const cpu::MatrixProduct product = {
          {a.data<float>(), kDepth, kDepth}, 1, weights.matrix(), {}, c.data<float>(), kColumns};
      for (int64_t at = 0; at < kColumns; at += width)
        MultiplyPart(simd::BestTile({}), product, {0, 1}, {at, std::min(at + width, kColumns)});
      return c;
    };
    for (const int vectors : {1, 2, 3, 7})
      EXPECT_TRUE(Identical(in_pieces_of(kColumns), in_pieces_of(vectors * simd::Lanes())));
  });
}

}  // namespace
}  // namespace sard::test
