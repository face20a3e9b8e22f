// Weights that stay narrow, at sizes around their strips of 4 to 64 columns, their blocks, the 4
// rows that are decoded in registers and the 256 steps that are decoded into the cache.
#include "simd/narrow.h"

#include <gmock/gmock.h>

#include <bit>
#include <cmath>

#include "base/format.h"
#include "support/graph_case.h"

namespace sard::test {
namespace {

using Names = std::vector<std::string>;

// Integers that cover the type's range, or floats up to `size`.
void AddWeight(GraphCase& c, const std::string& name, ElementType type, const Shape& shape,
               float size = 1) {
  std::vector<float> values = RandomFloats(shape).ToVector<float>();
  for (float& value : values) value *= IsInteger(type) ? 1000 : size;
  c.model.graph.initializers.emplace_back(Tensor::Of(shape, values, type), name);
  c.text += Format(" {} {}{}", name, type, shape);
}

void SetInput(GraphCase& c, const std::string& name, const Tensor& value) {
  c.model.graph.inputs.emplace_back(name, ValueType::Of(value));
  c.inputs[name] = value;
}

Names Kernels(const GraphCase& c, Precision precision = Precision::kFp32) {
  Session session(Program(c.model, {.precision = precision, .threads = 1}));
  for (const auto& [name, value] : c.inputs) session.SetInput(name, value);
  Names kernels;
  for (const StepProfile& step : session.Profile()) {
    // A tile's size follows the processor.
    const std::string name = step.kernel.starts_with("gemm, ")
                                 ? step.kernel.substr(0, step.kernel.rfind(' '))
                                 : step.kernel;
    if (name != "view") kernels.push_back(step.tuned ? name : step.op_type + "*");
  }
  return kernels;
}

GraphCase NBitsCase(int64_t rows, int64_t depth, int64_t columns, int bits, int64_t block,
                    ElementType zeros, int accuracy = 0) {
  GraphCase c(Format("t = com.microsoft.MatMulNBits<K = {}, N = {}, bits = {}, block_size = {}, "
                     "accuracy_level = {}>(x, w, s, z, , b) u = Add(t, r) y = Relu(u)",
                     depth, columns, bits, block, accuracy),
              {{"x", {rows, depth}}, {"r", {rows, columns}}}, {{"b", {columns}}});
  c.model.opsets.push_back({"com.microsoft", 1});
  const int64_t blocks = (depth + block - 1) / block;
  AddWeight(c, "w", kUInt8, {columns, blocks, block * bits / 8});
  AddWeight(c, "s", kFloat32, {columns, blocks}, 1.0F / static_cast<float>(1 << bits));
  AddWeight(c, "z", zeros, {columns, zeros == kUInt8 ? (blocks * bits + 7) / 8 : blocks}, 3);
  return c;
}

TEST(NarrowGemmTest, MatMulNBitsTakesItsEpilogue) {
  const struct {
    int64_t rows, depth, columns, block;
  } cases[] = {{1, 1, 1, 16},    {1, 300, 70, 32},  {4, 131, 33, 128},
               {5, 300, 17, 16}, {7, 530, 65, 512}, {2, 530, 130, 256}};
  for (const int bits : {2, 4, 8}) {
    for (const auto& [rows, depth, columns, block] : cases) {
      const GraphCase c =
          NBitsCase(rows, depth, columns, bits, block, rows % 2 ? kUInt8 : kFloat32);
      c.ExpectMatchesReference();
      EXPECT_EQ(Kernels(c), Names{bits == 8 ? "gemm, 8-bit" : "gemm, 4-bit"});
    }
  }
}

TEST(NarrowGemmTest, AccuracyLevel4RoundsRowsToInt8) {
  for (const auto& [rows, block] : {std::pair{1, 16}, {3, 32}, {67, 128}}) {
    GraphCase c = NBitsCase(rows, 141, 70, 4, block, kUInt8, 4);
    c.ExpectTunedMatchesReference(2e-2);
    // Rows that int8 holds exactly, with the largest in each block, must lose nothing.
    std::vector<float> x = c.inputs["x"].tensor().ToVector<float>();
    for (size_t i = 0; i < x.size(); ++i) {
      x[i] = (i % 141 % 16 == 0 ? 127 : std::round(x[i] * 127)) / 64;
    }
    c.inputs["x"] = Floats({rows, 141}, x);
    c.ExpectMatchesReference();
  }
}

TEST(NarrowGemmTest, AnOutlierDoesNotCoarsenItsNeighbours) {
  for (const int64_t rows : {1, 6}) {
    GraphCase c = NBitsCase(rows, 141, 70, 4, 32, kUInt8, 4);
    std::vector<float> x(rows * 141, 1);
    for (int64_t row = 0; row < rows; ++row) x[row * 141 + 3] = x[row * 141 + 140 - row] = -300;
    c.inputs["x"] = Floats({rows, 141}, x);
    c.ExpectMatchesReference();
  }
}

TEST(NarrowGemmTest, JoinedProductsMayDifferInTheirCodes) {
  for (const int64_t rows : {1, 6}) {
    GraphCase c = NBitsCase(rows, 141, 70, 4, 32, kUInt8, 4);
    c.model.graph.nodes.resize(1);
    c.model.graph.outputs = {ValueInfo("t")};
    for (const int64_t columns : {40, 3}) {
      Model other = NBitsCase(rows, 141, columns, 4, 64, kUInt8, 4).model;
      const std::string suffix = std::to_string(c.model.graph.nodes.size());
      Node& node = c.model.graph.nodes.emplace_back(other.graph.nodes[0]);
      for (std::string& input : node.inputs) input += input.empty() || input == "x" ? "" : suffix;
      c.model.graph.outputs.emplace_back(node.outputs[0] += suffix);
      for (StoredTensor& weight : other.graph.initializers) {
        weight.name += suffix;
        c.model.graph.initializers.push_back(weight);
      }
    }
    std::vector<float> x(rows * 141, 1);
    x[100] = 500;
    c.inputs["x"] = Floats({rows, 141}, x);
    c.ExpectMatchesReference();
    EXPECT_THAT(Kernels(c), ::testing::ElementsAre(::testing::StartsWith("joined gemm")));
  }
}

TEST(NarrowGemmTest, TheLargestInt8SumsDoNotOverflow) {
  GraphCase c = NBitsCase(1, 128, 1, 4, 128, kUInt8, 4);
  c.model.graph.initializers[1] = {Tensor::Of({1, 1, 64}, std::vector<uint8_t>(64, 255)), "w"};
  c.model.graph.initializers[2] = {Floats({1, 1}, {1}), "s"};
  c.model.graph.initializers[3] = {Tensor(kUInt8, {1, 1}), "z"};
  c.inputs["x"] = Floats({1, 128}, std::vector<float>(128, 1));
  c.ExpectMatchesReference();
}

TEST(NarrowGemmTest, RowsOfZerosAndOfNanStayApart) {
  for (const int accuracy : {0, 4}) {
    GraphCase c = NBitsCase(2, 32, 5, 4, 16, kUInt8, accuracy);
    std::vector<float> x(64);
    x[40] = NAN;
    c.inputs["x"] = Tensor::Of({2, 32}, x);
    ForEachTarget([&] {
      const std::vector<float> y = c.Run({})[0].tensor().ToVector<float>();
      for (int i = 0; i < 10; ++i) EXPECT_EQ(std::isnan(y[i]), i >= 5);
    });
  }
}

TEST(NarrowGemmTest, DequantizeLinearInEverySpelling) {
  const struct {
    const char* nodes;
    Shape w, scales;
  } cases[] = {
      {"d = DequantizeLinear(w, s) y = MatMul(x, d)", {141, 35}, {}},
      {"d = DequantizeLinear(w, s, z) y = MatMul(x, d)", {141, 35}, {35}},
      {"d = DequantizeLinear<axis = 0, block_size = 24>(w, s, z) y = MatMul(x, d)",
       {141, 35},
       {6, 35}},
      {"d = DequantizeLinear<axis = 0>(w, s, z) y = Gemm<transB = 1>(x, d)", {35, 141}, {35}},
      {"d = DequantizeLinear<block_size = 32>(w, s, z) t = Transpose(d) y = MatMul(x, t)",
       {35, 141},
       {35, 5}},
  };
  for (const ElementType type : {kInt4, kUInt4, kInt8, kUInt8}) {
    for (const auto& [nodes, w, scales] : cases) {
      for (const int64_t rows : {1, 6}) {
        GraphCase c(nodes, {{"x", {rows, 141}}});
        AddWeight(c, "w", type, w);
        AddWeight(c, "s", kFloat32, scales, BitWidth(type) == 4 ? 0.1F : 0.005F);
        AddWeight(c, "z", type, scales);
        c.ExpectMatchesReference();
        EXPECT_EQ(Kernels(c), Names{Format("gemm, {}-bit", BitWidth(type))}) << c.text;
      }
    }
  }
}

TEST(NarrowGemmTest, BlocksThatCannotBePackedStillRun) {
  for (const auto& [attributes, scales] :
       {std::pair{"axis = 0, block_size = 5", Shape{4, 6}}, {"axis = 0", Shape{20}}}) {
    GraphCase c(Format("d = DequantizeLinear<{}>(w, s) y = MatMul(x, d)", attributes),
                {{"x", {2, 20}}}, {{"s", scales}});
    AddWeight(c, "w", kInt4, {20, 6});
    c.ExpectMatchesReference();
  }
}

TEST(NarrowGemmTest, HalfWeightsAreNotFolded) {
  for (const ElementType type : {kFloat16, kBFloat16}) {
    for (const bool transposed : {false, true}) {
      for (const int64_t rows : {3, 7}) {
        GraphCase c(Format("d = Cast<to = 1>(w) y = Gemm<transB = {}>(x, d, b)", int{transposed}),
                    {{"x", {rows, 261}}}, {{"b", {67}}});
        AddWeight(c, "w", type, transposed ? Shape{67, 261} : Shape{261, 67});
        c.ExpectMatchesReference();
        EXPECT_EQ(Kernels(c), Names{Format("gemm, {}", type)});
      }
    }
  }
}

TEST(NarrowGatherTest, ReadsOnlyTheRowsAskedFor) {
  for (const ElementType type : {kInt4, kUInt8}) {
    for (const auto& [attributes, scales] : {std::pair{"axis = 0", Shape{9}},
                                             {"axis = 1", Shape{21}},
                                             {"block_size = 8", Shape{9, 3}},
                                             {"axis = 0, block_size = 4", Shape{3, 21}}}) {
      GraphCase c(Format("d = DequantizeLinear<{}>(w, s, z) y = Gather(d, i)", attributes), {},
                  {{"s", scales}});
      AddWeight(c, "w", type, {9, 21});
      AddWeight(c, "z", type, scales);
      SetInput(c, "i", Tensor::Of<int64_t>({2, 2}, {8, 0, -4, 3}));
      c.ExpectMatchesReference();
      EXPECT_EQ(Kernels(c), Names{"quantised gather"});
      c.inputs["i"] = Tensor::Of<int64_t>({2, 2}, {8, 0, 9, 3});
      EXPECT_THROW(c.Run({}), RunError);
    }
  }
}

// Every 16-bit pattern, and the floats at and beside each tie between two of them.
TEST(HalfCastTest, AgreesWithTheReferenceToTheBit) {
  const auto expect_same = [](const Tensor& x, ElementType to) {
    GraphCase c(Format("y = Cast<to = {}>(x)", static_cast<int>(to)), {});
    SetInput(c, "x", x);
    EXPECT_EQ(Kernels(c), Names{"half cast"});
    const std::vector<float> want = x.Cast(to).ToVector<float>();
    ForEachTarget([&] {
      const std::vector<float> got = c.Run({})[0].tensor().ToVector<float>();
      for (size_t i = 0; i < want.size(); ++i) {
        if (std::isnan(got[i]) && std::isnan(want[i])) continue;
        ASSERT_EQ(std::bit_cast<uint32_t>(got[i]), std::bit_cast<uint32_t>(want[i])) << i;
      }
    });
  };
  for (const ElementType type : {kFloat16, kBFloat16}) {
    std::vector<uint16_t> patterns(65536 + 3);
    for (size_t i = 0; i < patterns.size(); ++i) patterns[i] = static_cast<uint16_t>(i);
    const Tensor halves = Tensor::View(type, {std::ssize(patterns)}, patterns.data());
    expect_same(halves, kFloat32);
    const std::vector<float> exact = halves.ToVector<float>();
    std::vector<float> floats = {65519.99F, 65520, 3.4e38F, std::bit_cast<float>(0x7F800001)};
    for (size_t i = 1; i < exact.size(); ++i) {
      const float tie = exact[i - 1] / 2 + exact[i] / 2;
      floats.insert(floats.end(), {std::nextafter(tie, 0.0F), tie, std::nextafter(tie, 2 * tie)});
    }
    expect_same(Tensor::Of({std::ssize(floats)}, floats), type);
  }
}

// The same graph, with inputs and weights of this type.
GraphCase InType(GraphCase c, ElementType type) {
  for (ValueInfo& input : c.model.graph.inputs) input.type.set_element_type(type);
  for (auto& [name, value] : c.inputs) value = value.tensor().Cast(type);
  for (StoredTensor& weight : c.model.graph.initializers) {
    weight = StoredTensor(weight.ToTensor().Cast(type), weight.name);
  }
  return c;
}

TEST(HalfGraphTest, FusesAsTheFloatGraphAndRoundsOnce) {
  const GraphCase cases[] = {
      {"t = MatMul(x, w) u = Add(t, b) v = Gelu(u) n = LayerNormalization(v, b) y = Add(n, v)",
       {{"x", {2, 3, 130}}},
       {{"w", {130, 140}}, {"b", {140}}}},
      {"t = Transpose<perm = [0, 1, 3, 2]>(k) s = MatMul(q, t) p = Softmax(s) y = MatMul(p, v)",
       {{"q", {1, 2, 5, 8}}, {"k", {1, 2, 7, 8}}, {"v", {1, 2, 7, 8}}}},
      {"t = Conv(x, w, b) u = Relu(t) y = MaxPool<kernel_shape = [2, 2]>(u)",
       {{"x", {1, 8, 6, 6}}},
       {{"w", {16, 8, 3, 3}}, {"b", {16}}}}};
  for (const ElementType type : {kFloat16, kBFloat16}) {
    for (const GraphCase& given : cases) {
      SCOPED_TRACE(given.text);
      const GraphCase half = InType(given, type), wide = InType(half, kFloat32);
      Names steps = half.Steps();
      EXPECT_EQ(std::erase(steps, "Cast"), given.inputs.size() + 1);
      EXPECT_EQ(steps, wide.Steps());
      const Tensor got = half.Run({})[0].tensor();
      ASSERT_EQ(got.type(), type);
      EXPECT_TRUE(Near(got.Cast(kFloat32), wide.Run({.backend = Backend::kReference})[0].tensor(),
                       type == kFloat16 ? 0x1p-10 : 0x1p-7));
    }
  }
}

TEST(HalfGraphTest, TiedTableStaysNarrow) {
  GraphCase c = InType(
      {"e = Gather(w, i) t = Transpose(w) y = MatMul(e, t)", {}, {{"w", {300, 64}}}}, kFloat16);
  SetInput(c, "i", Tensor::Of<int64_t>({2}, {299, 4}));
  EXPECT_EQ(Kernels(c), (Names{"gather", "half cast", "gemm, float16", "half cast"}));
  EXPECT_TRUE(Near(c.Run({})[0].tensor().Cast(kFloat32),
                   c.Run({.backend = Backend::kReference})[0].tensor().Cast(kFloat32), 0x1p-9));
}

TEST(HalfGraphTest, TheModelsOwnCastsAlwaysRound) {
  for (const char* nodes :
       {"h = Cast<to = 10>(x) y = Cast<to = 1>(h)",
        "h = Cast<to = 10>(x) r = Reciprocal(h) i = Equal(r, zero) y = Cast<to = 1>(i)",
        "f = Cast<to = 1>(one) m = Mul(f, x) h = Cast<to = 10>(m) i = IsInf(h) y = Cast<to = 1>(i)",
        "f = Cast<to = 1>(one) m = Mul(f, x) h = Cast<to = 10>(m) y = Cast<to = 1>(h)",
        "f = Cast<to=1>(one) m = Mul(f, x) h = Cast<to=10>(m) r = Relu(h) y = Cast<to=1>(r)"}) {
    GraphCase c(nodes, {});
    SetInput(c, "x", Tensor::Of<float>({3}, {1.0001F, 1e5F, 2049}));
    SetInput(c, "one", Tensor::Of<float>({1}, {1}, kFloat16));
    SetInput(c, "zero", Tensor::Of<float>({1}, {0}, kFloat16));
    EXPECT_TRUE(
        Identical(c.Run({})[0].tensor(), c.Run({.backend = Backend::kReference})[0].tensor()))
        << nodes;
  }
}

class Bf16Test : public testing::Test {
  void SetUp() override { simd::EmulateBf16(true); }
  void TearDown() override { simd::EmulateBf16(false); }
};

// The oracle is float arithmetic on operands that were rounded first, so the tolerance is float's.
TEST_F(Bf16Test, ProductsAndConvolutionsRoundTheirOperandsAlone) {
  const char* gemm = "t = MatMul(x, w) u = Add(t, b) y = Relu(u)";
  const GraphCase cases[] = {{gemm, {{"x", {5, 1}}}, {{"w", {1, 3}}, {"b", {3}}}},
                             {gemm, {{"x", {53, 77}}}, {{"w", {77, 130}}, {"b", {130}}}},
                             {"t = Gemm<transB = 1>(x, w, b) y = Gelu(t)",
                              {{"x", {7, 1031}}},
                              {{"w", {19, 1031}}, {"b", {19}}}},
                             {"y = Conv<strides = [2, 2], pads = [3, 3, 3, 3]>(x, w, b)",
                              {{"x", {1, 17, 12, 13}}},
                              {{"w", {17, 17, 7, 7}}, {"b", {17}}}},
                             {"y = Conv<group = 2, dilations = [2]>(x, w, b)",
                              {{"x", {2, 402, 9}}},
                              {{"w", {32, 201, 3}}, {"b", {32}}}}};
  for (const GraphCase& c : cases) {
    SCOPED_TRACE(c.text);
    GraphCase rounded = InType(InType(c, kBFloat16), kFloat32);
    rounded.model.graph.initializers[0] = c.model.graph.initializers[0];  // The bias stays.
    const Tensor want = rounded.Run({.backend = Backend::kReference})[0].tensor();
    ForEachTarget([&] {
      const Tensor got = c.Run({.precision = Precision::kBf16, .threads = 1})[0].tensor();
      EXPECT_TRUE(Near(got, want, 2e-5));
      EXPECT_TRUE(Identical(got, c.Run({.precision = Precision::kBf16, .threads = 3})[0].tensor()));
    });
  }
  EXPECT_EQ(Kernels(cases[0], Precision::kBf16), Names{"gemm, bf16 pairs"});
}

TEST_F(Bf16Test, TheBottlenecksOfInvertedResidualBlocksStayInFloat) {
  const auto is_rounded = [](const GraphCase& c) {
    return !Identical(c.Run({.precision = Precision::kBf16})[0].tensor(), c.Run({})[0].tensor());
  };
  const auto after_depthwise = [](int64_t maps) {
    return GraphCase("t = Conv<group = 32>(x, d) u = Relu(t) y = Conv(u, w)",
                     {{"x", {1, 32, 6, 6}}}, {{"d", {32, 1, 3, 3}}, {"w", {maps, 32, 1, 1}}});
  };
  EXPECT_FALSE(is_rounded(after_depthwise(16)));
  EXPECT_TRUE(is_rounded(after_depthwise(32)));
  EXPECT_FALSE(is_rounded(GraphCase(
      "m = GlobalAveragePool(x) e = Conv(m, s) g = Sigmoid(e) t = Mul(x, g) y = Conv(t, w)",
      {{"x", {1, 32, 6, 6}}}, {{"s", {32, 32, 1, 1}}, {"w", {16, 32, 1, 1}}})));
}

TEST(Bf16RefusalTest, SaysWhatIsMissing) {
  ForEachTarget([] {
    if (simd::HasBf16()) return;
    const GraphCase c("y = Relu(x)", {{"x", {1}}});
    EXPECT_THROW(c.Run({.precision = Precision::kBf16}), UnsupportedError);
  });
}

}  // namespace
}  // namespace sard::test
