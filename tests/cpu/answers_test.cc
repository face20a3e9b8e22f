// The tuned kernels against the contract in docs/answers.md, on each instruction set.
#include <cmath>
#include <numbers>

#include "base/format.h"
#include "support/graph_case.h"

namespace sard::test {
namespace {

Tensor Filled(const Shape& shape, float value) {
  return Floats(shape, std::vector<float>(shape.NumElements(), value));
}

void SetWeight(GraphCase& c, const std::string& name, const Tensor& tensor) {
  std::erase_if(c.model.graph.initializers, [&](const auto& old) { return old.name == name; });
  c.model.graph.initializers.emplace_back(tensor, name);
}

// Each element is judged by its own size, so that a huge one excuses no other.
void ExpectEachElementNear(const GraphCase& c, float relative, float absolute = 0) {
  SCOPED_TRACE(c.text);
  const auto want = c.Run({.backend = Backend::kReference})[0].tensor().ToVector<float>();
  ForEachTarget([&] {
    const Tensor alone = c.Run({.threads = 1})[0].tensor();
    EXPECT_TRUE(Identical(alone, c.Run({.threads = 3})[0].tensor()));
    const auto got = alone.ToVector<float>();
    for (size_t i = 0; i < want.size(); ++i) {
      if (std::isnan(want[i]) && std::isnan(got[i])) continue;
      if (got[i] == want[i] && (absolute > 0 || std::signbit(got[i]) == std::signbit(want[i])))
        continue;
      ASSERT_LT(std::abs(got[i] - want[i]), absolute + relative * std::abs(want[i]))
          << got[i] << " for " << want[i] << " at " << i;
    }
  });
}

TEST(AnswersTest, WinogradKeepsAValueToTheOutputsThatReadIt) {
  const GraphCase cases[] = {
      {"t = Conv<pads = [1, 1, 1, 1]>(x, w, b) n = Neg(r) s = Add(t, n) y = LeakyRelu(s)",
       {{"x", {1, 32, 14, 13}}, {"r", {1, 80, 14, 13}}},
       {{"w", {80, 32, 3, 3}}, {"b", {80}}}},
      {"t = Conv<pads = [4, 4]>(x, w) n = Neg(r) s = Add(t, n) y = LeakyRelu(s)",
       {{"x", {1, 64, 301}}, {"r", {1, 70, 301}}},
       {{"w", {70, 64, 9}}}}};
  for (GraphCase c : cases) {
    const Tensor clean = c.inputs["x"].tensor();
    for (const float odd : {NAN, INFINITY, 1e5F, -1e8F, 1e37F}) {
      std::vector<float> x = clean.ToVector<float>();
      x[0] = x[71] = x.back() = odd;
      c.inputs["x"] = Floats(clean.shape(), x);
      ExpectEachElementNear(c, 1e-4F, 5e-4F);
    }
  }
}

TEST(AnswersTest, WeightsThatWereChosenByHandGiveExactDifferences) {
  for (const Shape& kernel : {Shape{32, 32, 3, 3}, Shape{32, 32, 1, 9}}) {
    GraphCase c("y = Conv(x, w)", {{"x", {1, 32, 18, 90}}});
    std::vector<float> w(kernel.NumElements()), x = c.inputs["x"].tensor().ToVector<float>();
    for (int64_t map = 0; map < 32; ++map) {
      w[(map * 32 + map) * 9] = 1;
      w[(map * 32 + map) * 9 + 5] = -1;
    }
    for (float& value : x) value = 1.7e9F + value * 1e4F;
    SetWeight(c, "w", Floats(kernel, w));
    c.inputs["x"] = Floats({1, 32, 18, 90}, x);
    ExpectEachElementNear(c, 0);
  }
}

TEST(AnswersTest, AFeatureWithCodedWeightsOfZeroIsNotRead) {
  for (const ElementType type : {kUInt8, kUInt4}) {
    GraphCase c("d = DequantizeLinear(w, s, z) y = MatMul(x, d)", {{"x", {2, 64}}});
    std::vector<float> codes = RandomFloats({64, 20}).ToVector<float>(),
                       x = RandomFloats({2, 64}).ToVector<float>();
    for (float& code : codes) code = std::round(8 + 7 * code);
    std::fill_n(codes.begin() + 60, 20, 8);
    x[3] = 1e9;
    x[64 + 5] = INFINITY;
    SetWeight(c, "w", Tensor::Of({64, 20}, codes, type));
    SetWeight(c, "z", Tensor::Of<int>({}, {8}, type));
    SetWeight(c, "s", Filled({}, 0.1F));
    c.inputs["x"] = Floats({2, 64}, x);
    ExpectEachElementNear(c, 0, 1e-5F);
  }
}

TEST(AnswersTest, TheMeanOfEqualNumbersIsExact) {
  for (const int64_t length : {3, 41, 49, 257, 1000, 70001}) {
    for (const char* nodes :
         {"y = GlobalAveragePool(x)", "y = AveragePool<kernel_shape = [3]>(x)",
          "p = MaxPool<kernel_shape = [2]>(x) y = GlobalAveragePool(p)",
          "y = InstanceNormalization(x, s, b)",
          "p = MaxPool<kernel_shape = [2]>(x) y = InstanceNormalization(p, s, b)"}) {
      GraphCase c(nodes, {{"x", {1, 3, length}}}, {{"s", {3}}, {"b", {3}}});
      c.inputs["x"] = Filled({1, 3, length}, length % 2 ? 200.7F : 1);
      ExpectEachElementNear(c, 0);
    }
  }
}

TEST(AnswersTest, LongSumsDoNotDrift) {
  constexpr int64_t kLength = 1 << 19;
  for (const char* nodes : {"y = ReduceSum(x)", "y = ReduceL2(x)", "y = Softmax(x)"}) {
    GraphCase c(nodes, {{"x", {1, kLength}}});
    std::vector<float> x(kLength, 0.1F);
    x[0] = 0.4F;
    c.inputs["x"] = Floats({1, kLength}, x);
    ExpectEachElementNear(c, 1e-6F);
  }
  GraphCase product("y = MatMul(x, w)", {{"x", {1, kLength / 8}}});
  SetWeight(product, "w", Filled({kLength / 8, 64}, 0.1F));
  product.inputs["x"] = Filled({1, kLength / 8}, 1);
  ExpectEachElementNear(product, 2e-5F);
}

TEST(AnswersTest, FunctionsAreExactAtEasyPoints) {
  constexpr float kPi = std::numbers::pi_v<float>;
  const std::vector<float> ends = {0, -0.0F, INFINITY, -INFINITY, NAN};
  const std::pair<const char*, std::vector<float>> cases[] = {{"Cos(x)", {kPi, -kPi, 2 * kPi}},
                                                              {"Sin(x)", {kPi / 2, -kPi / 2}},
                                                              {"Tanh(x)", {30, -30}},
                                                              {"Erf(x)", {30, -30}},
                                                              {"Exp(x)", {}},
                                                              {"Relu(x)", {}},
                                                              {"Sigmoid(x)", {30, -200}},
                                                              {"Gelu(x)", {30, -30, 1e30F, -1e30F}},
                                                              {"Log(x)", {1, -1}},
                                                              {"Atan(x)", {}},
                                                              {"Elu(x)", {-200}},
                                                              {"Floor(x)", {0.5, -0.5}},
                                                              {"Ceil(x)", {0.5, -0.5}},
                                                              {"HardSigmoid(x)", {2.5, -2.5}},
                                                              {"Sqrt(x)", {49, 0.25, -1}},
                                                              {"Pow(x, half)", {49, 0.25, -1}}};
  for (auto [call, points] : cases) {
    points.insert(points.end(), ends.begin(), ends.end());
    GraphCase c(Format("y = {}", call), {{"x", {std::ssize(points)}}});
    SetWeight(c, "half", Filled({}, 0.5));
    c.inputs["x"] = Floats({std::ssize(points)}, points);
    ExpectEachElementNear(c, 0);
  }
}

TEST(AnswersTest, TheLogarithmOfATinyChanceIsFinite) {
  GraphCase c("p = Softmax(x) y = Log(p)", {{"x", {3}}});
  c.inputs["x"] = Floats({3}, {0, -92, -200});
  ExpectEachElementNear(c, 1e-5F);
}

}  // namespace
}  // namespace sard::test
