#include "sard/dim.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <random>

#include "sard/value_type.h"

namespace sard {
namespace {

Dim D(std::string_view text) { return Dim::Parse(text); }

TEST(DimTest, TakesCanonicalForms) {
  const std::pair<const char*, const char*> cases[] = {
      {"(h + 2 - 3)//2 + 1", "(h + 1)//2"},
      {"((h + 1)//2 + 1)//2", "(h + 3)//4"},
      {"(4*h + 2*w + 3)//2", "2*h + w + 1"},
      {"(2*h + 1)//4", "h//2"},
      {"-(-h//8)", "(h + 7)//8"},
      {"h + -h%8", "8*((h + 7)//8)"},
      {"6*n*m//(2*n)", "3*m"},
      {"64*b*(p + s)//(b*p + b*s)", "64"},
      {"a*b//(a*c)", "b//c"},
      {"a*b%a", "0"},
      {"(a + b)*(a - b)", "a*a - b*b"},
      {"512 - n", "512 - n"},
      {"-(n//2)", "-(n//2)"},
      {"min(n, 9223372036854775807)", "n"},
      {"min(n*m, 9223372036854775807)", "m*n"},
      {"max(n - 9223372036854775807, 0)", "0"},
      {"max(0, min(512, n))", "min(n, 512)"},
      {"min(min(n, 512), n, 600)", "min(n, 512)"},
      {"min(p, p + s)", "p"},
      {"max(n - n//2, 0)", "n - n//2"},
      {"min(n%4, 3)", "n - 4*(n//4)"},
      {"-7//2", "-4"},
      {"7%-2", "-1"},
  };
  for (const auto& [text, canonical] : cases) EXPECT_EQ(ToString(D(text)), canonical) << text;
}

TEST(DimTest, OtherTextIsOneSymbol) {
  const std::string deep = std::string(5000, '(') + "n" + std::string(5000, ')');
  for (const std::string text : {"batch size", "n +", "n/2", "n//0", "min(n)", "2n", "n**2", "",
                                 "99999999999999999999", deep.c_str()}) {
    EXPECT_EQ(D(text), Dim::Symbol(text)) << text;
  }
  EXPECT_EQ(ToString(Dim::Symbol("a + b") * 2), "2*(a + b)");
}

TEST(DimTest, WhatCannotBeWrittenIsUnknown) {
  EXPECT_TRUE((Dim(INT64_MAX) + 1).has_unknown());
  EXPECT_TRUE((D("n") * INT64_MAX * 2).has_unknown());
  EXPECT_TRUE(FloorDiv(INT64_MIN, -1).has_unknown());
  EXPECT_TRUE(Mod(D("n"), 0).has_unknown());
  EXPECT_EQ(CeilDiv(INT64_MAX, 2), Dim(int64_t{1} << 62));
  Dim power = D("a + b + c");
  for (int i = 0; i < 100; ++i) power = power * power;
  EXPECT_TRUE(power.has_unknown());
  EXPECT_NE(Dim::Unknown(), Dim::Unknown());
}

TEST(DimTest, Broadcasts) {
  EXPECT_EQ(BroadcastDim(D("min(seq, 512)"), D("seq")), D("seq"));
  EXPECT_EQ(BroadcastDim(D("n"), 7), Dim(7));
  EXPECT_EQ(BroadcastDim(0, D("n")), Dim(0));
  EXPECT_EQ(BroadcastDim(D("n"), D("2*m")), D("2*m"));
  EXPECT_EQ(BroadcastDim(2, 3), std::nullopt);
  EXPECT_EQ(BroadcastDim(D("2*n"), 3), std::nullopt);
  const Dim both = BroadcastDim(D("a"), D("b")).value();
  EXPECT_EQ(ToString(both), "min(a*b, max(a, b))");
  EXPECT_EQ(BroadcastDim(both, D("a")), both);
  EXPECT_EQ(BroadcastDim(D("b"), both), both);
}

// An expression, and its values by plain arithmetic at every a and b from 0 to kSide - 1.
constexpr int kSide = 6;
struct Sample {
  Dim dim;
  std::array<int64_t, size_t{kSide} * kSide> values{};
};

int64_t Floor(int64_t x, int64_t y) {
  return static_cast<int64_t>(std::floor(static_cast<double>(x) / static_cast<double>(y)));
}

Sample Draw(std::mt19937& random, int depth) {
  Sample sample;
  if (depth == 0 || random() % 5 == 0) {
    const auto leaf = random() % 4;
    const int64_t number = static_cast<int64_t>(random() % 12) - 3;
    sample.dim = leaf == 0 ? D("a") : leaf == 1 ? D("b") : Dim(number);
    for (int i = 0; i < kSide * kSide; ++i) {
      sample.values[i] = leaf == 0 ? i / kSide : leaf == 1 ? i % kSide : number;
    }
    return sample;
  }
  const Sample x = Draw(random, depth - 1), y = Draw(random, depth - 1);
  const bool may_divide = std::count(y.values.begin(), y.values.end(), 0) == 0;
  const auto operation = random() % (may_divide ? 9 : 5);
  const Dim& p = x.dim;
  const Dim& q = y.dim;
  sample.dim = operation == 0   ? p + q
               : operation == 1 ? p - q
               : operation == 2 ? p * q
               : operation == 3 ? Min(p, q)
               : operation == 4 ? Max(p, q)
               : operation == 5 ? Mod(p, q)
                                : FloorDiv(p, q);
  for (int i = 0; i < kSide * kSide; ++i) {
    const int64_t u = x.values[i], v = y.values[i], quotient = may_divide ? Floor(u, v) : 0;
    const int64_t results[] = {
        u + v, u - v, u * v, std::min(u, v), std::max(u, v), u - v * quotient, quotient};
    sample.values[i] = results[std::min<size_t>(operation, 6)];
  }
  return sample;
}

Dim At(const Dim& dim, int point) {
  static const Dim a = D("a");
  return dim.Substitute([&](const Dim& name) { return name == a ? point / kSide : point % kSide; });
}

TEST(DimTest, SimplifyingKeepsValuesBoundsAndText) {
  std::mt19937 random(1);
  for (int round = 0; round < 1500; ++round) {
    const Sample x = Draw(random, 4);
    if (x.dim.has_unknown()) continue;
    SCOPED_TRACE(ToString(x.dim));
    const Dim reread = D(ToString(x.dim));
    const int64_t low = x.dim.LowerBound(), high = x.dim.UpperBound();
    for (int point = round % 5; point < kSide * kSide; point += 5) {
      ASSERT_EQ(At(x.dim, point), Dim(x.values[point])) << point;
      ASSERT_EQ(At(reread, point), Dim(x.values[point])) << point;
    }
    ASSERT_LE(low, *std::min_element(x.values.begin(), x.values.end()));
    ASSERT_GE(high, *std::max_element(x.values.begin(), x.values.end()));
  }
}

TEST(DimTest, ClaimsAboutTwoSizesAreNeverFalse) {
  std::mt19937 random(2);
  for (int round = 0; round < 3000; ++round) {
    const Sample x = Draw(random, 2), y = Draw(random, 2);
    SCOPED_TRACE(ToString(Dims{x.dim, y.dim}));
    const bool ordered = SurelyLessEqual(x.dim, y.dim), differ = SurelyDifferent(x.dim, y.dim);
    const std::optional<Dim> both = BroadcastDim(x.dim, y.dim);
    for (int point = 0; point < kSide * kSide; ++point) {
      const int64_t u = x.values[point], v = y.values[point];
      ASSERT_FALSE(ordered && u > v);
      ASSERT_FALSE(differ && u == v);
      if (u < 0 || v < 0 || (u != v && u != 1 && v != 1)) continue;
      ASSERT_TRUE(both);
      ASSERT_EQ(At(*both, point), Dim(u == 1 ? v : u)) << ToString(*both) << " at " << point;
    }
  }
}

TEST(ValueTypeTest, MergesAndUnites) {
  const ValueType a(kFloat32, {D("n"), 3}), b(kUndefined, {2, Dim::Unknown()});
  EXPECT_EQ(ToString(Merge(a, b).value()), "float[2, 3]");
  EXPECT_EQ(ToString(Union(a, {kFloat32, {2, 3}}).value()), "float[?, 3]");
  EXPECT_EQ(ToString(Union(ValueType::Sequence(a), {}).value()), "seq(float[...])");
  EXPECT_FALSE(Merge(a, {kFloat32, {2, 4}}));
  EXPECT_FALSE(Merge(a, ValueType::Optional(a)));
  EXPECT_FALSE(Union(a, ValueType(kInt64)));
}

}  // namespace
}  // namespace sard
