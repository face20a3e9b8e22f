// The schemas of the elementwise operators, and the reading of their attributes.
#include <algorithm>
#include <array>

#include "ops/elementwise.h"

namespace sard::ops {
namespace {

// Unused places hold 0.
using VersionList = std::array<int, 5>;

// Version 1 of the operators that changed in opset 6 has an attribute that means nothing any more.
Schema Begin(std::string_view name, const VersionList& versions, std::string_view doc) {
  Schema schema(name, {versions.begin(), std::find(versions.begin(), versions.end(), 0)}, doc);
  if (versions[1] == 6) schema.Attr("consumed_inputs", AttrType::kInts, Before(6));
  return schema;
}

template <class Rows>
auto FnOf(const Rows& rows, const OpNode& node) {
  const auto matches = [&](const auto& row) { return row.name == node.op_type(); };
  return std::find_if(std::begin(rows), std::end(rows), matches)->fn;
}

constexpr int kNever = INT_MAX;

struct UnaryRow {
  std::string_view name;
  Unary::Fn fn;
  VersionList versions;
  bool named_x;  // The ports are X and Y, rather than input and output.
  unsigned mark;
  int marked_since;
  int bfloat16_since;
  std::string_view doc;
};

using enum Unary::Fn;
constexpr UnaryRow kUnaryRows[] = {
    {"Abs", kAbs, {1, 6, 13}, true, kDiff, 13, 13, "The absolute value."},
    {"Acos", kAcos, {7, 22}, false, kDiff, 0, 22, "The inverse cosine."},
    {"Acosh", kAcosh, {9, 22}, false, kDiff, 0, 22, "The inverse hyperbolic cosine."},
    {"Asin", kAsin, {7, 22}, false, kDiff, 0, 22, "The inverse sine."},
    {"Asinh", kAsinh, {9, 22}, false, kDiff, 0, 22, "The inverse hyperbolic sine."},
    {"Atan", kAtan, {7, 22}, false, kDiff, 0, 22, "The inverse tangent."},
    {"Atanh", kAtanh, {9, 22}, false, kDiff, 0, 22, "The inverse hyperbolic tangent."},
    {"BitwiseNot", kBitwiseNot, {18}, true, kNoDiff, 0, kNever, "Flips every bit."},
    {"Ceil", kCeil, {1, 6, 13}, true, kNoDiff, 13, 13, "Rounds up to a whole number."},
    {"Celu", kCelu, {12, 28}, true, kDiff, 0, 28, "Below 0, gives alpha * (exp(x / alpha) - 1)."},
    {"Cos", kCos, {7, 22}, false, kDiff, 0, 22, "The cosine."},
    {"Cosh", kCosh, {9, 22}, false, kDiff, 0, 22, "The hyperbolic cosine."},
    {"Elu", kElu, {1, 6, 22}, true, kDiff, 6, 22, "Below 0, gives alpha * (exp(x) - 1)."},
    {"Erf", kErf, {9, 13}, false, kDiff, 13, 13, "Gauss's error function."},
    {"Exp", kExp, {1, 6, 13}, false, kDiff, 13, 13, "e to the power of x."},
    {"Expm1", kExpm1, {29}, false, kDiff, 0, 0, "exp(x) - 1, with all its digits near 0."},
    {"Floor", kFloor, {1, 6, 13}, true, kNoDiff, 13, 13, "Rounds down to a whole number."},
    {"Gelu", kGelu, {20}, true, kDiff, 0, 0, "x times the standard normal distribution at x."},
    {"HardSigmoid", kHardSigmoid, {1, 6, 22}, true, kDiff, 6, 22, "alpha * x + beta, in [0, 1]."},
    {"HardSwish", kHardSwish, {14, 22}, true, kDiff, 0, 22, "x * clip(x / 6 + 1/2, 0, 1)."},
    {"IsInf", kIsInf, {10, 20}, true, kNoDiff, 0, 20, "Finds infinities of the chosen signs."},
    {"IsNaN", kIsNaN, {9, 13, 20}, true, kNoDiff, 13, 13, "Finds what is not a number."},
    {"LeakyRelu", kLeakyRelu, {1, 6, 16}, true, kDiff, 6, 16, "Scales negative values by alpha."},
    {"Log", kLog, {1, 6, 13}, false, kDiff, 13, 13, "The logarithm to base e."},
    {"Log1p", kLog1p, {29}, false, kDiff, 0, 0, "log(1 + x), with all its digits near 0."},
    {"Mish", kMish, {18, 22}, true, kDiff, 0, 22, "x * tanh(softplus(x))."},
    {"Neg", kNeg, {1, 6, 13}, true, kDiff, 13, 13, "Changes the sign."},
    {"Not", kNot, {1}, true, kNoDiff, 0, kNever, "Swaps true and false."},
    {"Reciprocal", kReciprocal, {1, 6, 13}, true, kDiff, 13, 13, "1 / x."},
    {"Relu", kRelu, {1, 6, 13, 14}, true, kDiff, 13, 13, "Turns negative values into 0."},
    {"Round", kRound, {11, 22}, true, kNoDiff, 0, 22, "The nearest whole number; ties go to even."},
    {"Selu", kSelu, {1, 6, 22}, true, kDiff, 6, 22, "Elu, scaled by gamma."},
    {"Shrink", kShrink, {9}, false, kDiff, 0, kNever, "0 within lambd of 0, else nearer by bias."},
    {"Sigmoid", kSigmoid, {1, 6, 13}, true, kDiff, 13, 13, "1 / (1 + exp(-x))."},
    {"Sign", kSign, {9, 13}, false, kNoDiff, 13, 13, "-1, 0 or 1, by the sign."},
    {"Sin", kSin, {7, 22}, false, kDiff, 0, 22, "The sine."},
    {"Sinh", kSinh, {9, 22}, false, kDiff, 0, 22, "The hyperbolic sine."},
    {"Softplus", kSoftplus, {1, 22}, true, kDiff, 0, 22, "log(1 + exp(x))."},
    {"Softsign", kSoftsign, {1, 22}, false, kDiff, 0, 22, "x / (1 + |x|)."},
    {"Sqrt", kSqrt, {1, 6, 13}, true, kDiff, 13, 13, "The square root."},
    {"Swish", kSwish, {24}, true, kDiff, 0, 0, "x * sigmoid(alpha * x)."},
    {"Tan", kTan, {7, 22}, false, kDiff, 0, 22, "The tangent."},
    {"Tanh", kTanh, {1, 6, 13}, false, kDiff, 13, 13, "The hyperbolic tangent."},
    {"ThresholdedRelu", kThresholdedRelu, {10, 22}, true, kDiff, 0, 22, "x above alpha, else 0."},
};

Schema DescribeUnary(const UnaryRow& row) {
  const bool tests = row.fn == kIsInf || row.fn == kIsNaN;
  const std::string_view type = tests ? "T1" : "T";
  const std::string_view input = row.named_x ? "X" : "input";
  const std::string_view output = row.named_x ? "Y" : "output";
  Schema schema = Begin(row.name, row.versions, row.doc);
  schema.Input(input, type)
      .Output(output, tests ? "T2" : "T")
      .Mark({input, output}, row.mark, Since(row.marked_since))
      .Allow(type, row.fn == kBitwiseNot ? kIntegerTypes
                   : row.fn == kNot      ? TypeSet(kBool)
                   : row.fn == kCelu     ? TypeSet(kFloat32)
                   : row.fn == kIsInf    ? TypeSet{kFloat32, kFloat64}
                                         : kFloatTypes)
      .Allow(type, kBFloat16, Since(row.bfloat16_since));
  if (tests) schema.Allow("T1", kFloat8Types | kFloat16, Since(20)).Allow("T2", kBool);
  switch (row.fn) {
    case kAbs: return schema.Allow("T", kIntegerTypes, Since(6));
    case kCelu: return schema.Attr("alpha", 1.0).Allow("T", kFloatTypes, Since(28));
    case kElu:
    case kSwish:
    case kThresholdedRelu: return schema.Attr("alpha", 1.0);
    case kErf: return schema.Allow("T", kIntegerTypes, Before(13));
    case kGelu: return schema.Attr("approximate", "none");
    case kHardSigmoid: return schema.Attr("alpha", 0.2).Attr("beta", 0.5);
    case kIsInf: return schema.Attr("detect_negative", 1).Attr("detect_positive", 1);
    case kLeakyRelu: return schema.Attr("alpha", 0.01);
    case kNeg: return schema.Allow("T", kSignedTypes, Since(6));
    case kRelu: return schema.Allow("T", kSignedTypes, Since(14));
    case kSelu:
      return schema.Attr("alpha", 1.6732, Before(6))
          .Attr("gamma", 1.0507, Before(6))
          .Attr("alpha", 1.6732631921768188, Since(6))
          .Attr("gamma", 1.0507010221481323, Since(6));
    case kShrink: return schema.Attr("bias", 0.0).Attr("lambd", 0.5).Allow("T", kIntegerTypes);
    case kSign: return schema.Allow("T", kIntegerTypes);
    default: return schema;
  }
}

struct BinaryRow {
  std::string_view name;
  Binary::Fn fn;
  VersionList versions;
  std::string_view doc;
};

using enum Binary::Fn;
constexpr BinaryRow kBinaryRows[] = {
    {"Add", kAdd, {1, 6, 7, 13, 14}, "A + B."},
    {"Sub", kSub, {1, 6, 7, 13, 14}, "A - B."},
    {"Mul", kMul, {1, 6, 7, 13, 14}, "A * B."},
    {"Div", kDiv, {1, 6, 7, 13, 14}, "A / B. Integers round towards 0."},
    {"Pow", kPow, {1, 7, 12, 13, 15}, "X to the power of Y."},
    {"Mod", kMod, {10, 13, 28}, "The remainder of A / B, with B's sign, or with fmod A's."},
    {"And", kAnd, {1, 7}, "Whether both are true."},
    {"Or", kOr, {1, 7}, "Whether at least one is true."},
    {"Xor", kXor, {1, 7}, "Whether exactly one is true."},
    {"BitShift", kShiftLeft, {11, 28}, "Moves the bits of X left or right by Y places."},
    {"BitwiseAnd", kBitwiseAnd, {18}, "The bits that are set in both."},
    {"BitwiseOr", kBitwiseOr, {18}, "The bits that are set in at least one."},
    {"BitwiseXor", kBitwiseXor, {18}, "The bits that are set in exactly one."},
    {"Equal", kEqual, {1, 7, 11, 13, 19}, "A == B."},
    {"Greater", kGreater, {1, 7, 9, 13}, "A > B."},
    {"GreaterOrEqual", kGreaterOrEqual, {12, 16}, "A >= B."},
    {"Less", kLess, {1, 7, 9, 13}, "A < B."},
    {"LessOrEqual", kLessOrEqual, {12, 16}, "A <= B."},
    {"PRelu", kPRelu, {1, 6, 7, 9, 16}, "Scales negative values by a tensor of slopes."},
};

Schema DescribeBinary(const BinaryRow& row) {
  Schema schema = Begin(row.name, row.versions, row.doc);
  if (row.versions[0] == 1 && row.fn != kPRelu) {
    schema.Attr("axis", AttrType::kInt, Before(7)).Attr("broadcast", 0, Before(7));
  }
  const auto same_type = [&](unsigned mark, int since) -> Schema& {
    return schema.Input("A", "T").Input("B", "T").Output("C", "T").Mark({"A", "B", "C"}, mark,
                                                                        Since(since));
  };
  const auto predicate = [&](int marked_since) -> Schema& {
    schema.Input("A", "T").Input("B", "T").Output("C", "T1").Allow("T1", kBool);
    return schema.Mark({"A", "B", "C"}, kNoDiff, Since(marked_since));
  };
  switch (row.fn) {
    case kPow:
      return schema.Input("X", "T")
          .Input("Y", "T", kSingle, Before(12))
          .Input("Y", "T1", kSingle, Since(12))
          .Output("Z", "T")
          .Mark({"X", "Y", "Z"}, kDiff, Since(13))
          .Allow("T", kFloatTypes)
          .Allow("T", kIndexTypes, Since(12))
          .Allow("T", kBFloat16, Since(13))
          .Allow("T1", kNumericTypes, Since(12))
          .Allow("T1", kBFloat16, Since(15));
    case kMod:
      return same_type(kSingle, 0)
          .Mark({"A", "C"}, kDiff, Since(13))
          .Mark({"B"}, kNoDiff, Since(13))
          .Attr("fmod", 0)
          .Allow("T", kNumericTypes)
          .Allow("T", kBFloat16, Since(13));
    case kAnd:
    case kOr:
    case kXor: return predicate(7).Allow("T", kBool);
    case kShiftLeft:
      return schema.Input("X", "T", kNoDiff)
          .Input("Y", "T", kNoDiff)
          .Output("Z", "T", kNoDiff)
          .RequiredAttr("direction", AttrType::kString)
          .Allow("T", kUnsignedTypes)
          .Allow("T", kSignedTypes, Since(28));
    case kBitwiseAnd:
    case kBitwiseOr:
    case kBitwiseXor: return same_type(kNoDiff, 0).Allow("T", kIntegerTypes);
    case kEqual:
      return predicate(13)
          .Allow("T", kIndexTypes | kBool)
          .Allow("T", kNumericTypes, Since(11))
          .Allow("T", kBFloat16, Since(13))
          .Allow("T", kString, Since(19));
    case kGreater:
    case kLess:
      return predicate(13)
          .Allow("T", kFloatTypes)
          .Allow("T", kIntegerTypes, Since(9))
          .Allow("T", kBFloat16, Since(13));
    case kGreaterOrEqual:
    case kLessOrEqual:
      return predicate(0).Allow("T", kNumericTypes).Allow("T", kBFloat16, Since(16));
    case kPRelu:
      return schema.Input("X", "T")
          .Input("slope", "T")
          .Output("Y", "T")
          .Mark({"X", "slope", "Y"}, kDiff, Since(9))
          .Allow("T", kFloatTypes)
          .Allow("T", kWideNumericTypes, Since(9))
          .Allow("T", kBFloat16, Since(16));
    default:
      return same_type(kDiff, 13)
          .Allow("T", kFloatTypes)
          .Allow("T", kWideNumericTypes, Since(6))
          .Allow("T", kBFloat16, Since(13))
          .Allow("T", kIntegerTypes, Since(14));
  }
}

constexpr struct {
  std::string_view name;
  Variadic::Fn fn;
  VersionList versions;
  std::string_view output;
  std::string_view doc;
} kVariadicRows[] = {
    {"Max", Variadic::Fn::kMax, {1, 6, 8, 12, 13}, "max", "The largest input at each place."},
    {"Min", Variadic::Fn::kMin, {1, 6, 8, 12, 13}, "min", "The smallest input at each place."},
    {"Sum", Variadic::Fn::kSum, {1, 6, 8, 13}, "sum", "Adds any number of tensors."},
    {"Mean", Variadic::Fn::kMean, {1, 6, 8, 13}, "mean", "Averages any number of tensors."},
};

}  // namespace

std::vector<Schema> Unary::Describe() {
  std::vector<Schema> schemas;
  for (const UnaryRow& row : kUnaryRows) schemas.push_back(DescribeUnary(row));
  return schemas;
}

Unary Unary::Parse(const OpNode& node) {
  switch (const Fn fn = FnOf(kUnaryRows, node)) {
    case kGelu: return {node.Choice("approximate", {"none", "tanh"}) == 0 ? kGelu : kGeluTanh};
    case kHardSwish: return {fn, 1.0F / 6, 0.5F};
    case kIsInf:
      return {fn, node.Int("detect_negative") != 0 ? 1.0F : 0.0F,
              node.Int("detect_positive") != 0 ? 1.0F : 0.0F};
    case kSelu: return {fn, node.Float("alpha"), node.Float("gamma")};
    case kShrink: return {fn, node.Float("lambd"), node.Float("bias")};
    default: return {fn, node.Float("alpha", 0), node.Float("beta", 0)};
  }
}

std::vector<Schema> Binary::Describe() {
  std::vector<Schema> schemas;
  for (const BinaryRow& row : kBinaryRows) schemas.push_back(DescribeBinary(row));
  return schemas;
}

Binary Binary::Parse(const OpNode& node) {
  Binary op{FnOf(kBinaryRows, node)};
  if (op.fn == kMod && node.Int("fmod") != 0) op.fn = kFmod;
  if (op.fn == kShiftLeft && node.Choice("direction", {"LEFT", "RIGHT"}) == 1) op.fn = kShiftRight;
  op.refuses_floats = op.fn == kMod && node.version() < 28;
  op.keeps_shape = node.version() < 7 || op.fn == kPRelu;
  if (node.Int("broadcast", 0) != 0 && node.Has("axis")) op.legacy_axis = node.Int("axis");
  if (op.fn == kPRelu && node.version() < 7) op.legacy_axis = 1;  // One slope for each channel.
  return op;
}

std::vector<Schema> Variadic::Describe() {
  std::vector<Schema> schemas;
  for (const auto& row : kVariadicRows) {
    schemas.push_back(Begin(row.name, row.versions, row.doc)
                          .Input("data_0", "T", kVariadic)
                          .Output(row.output, "T")
                          .Mark({"data_0", row.output}, kDiff, Since(13))
                          .Allow("T", kFloatTypes)
                          .Allow("T", kBFloat16, Since(13)));
    if (row.fn == Fn::kMax || row.fn == Fn::kMin) {
      schemas.back().Allow("T", kIntegerTypes, Since(12));
    }
  }
  return schemas;
}

Variadic Variadic::Parse(const OpNode& node) { return {FnOf(kVariadicRows, node)}; }

Schema Clip::Describe() {
  constexpr double kLargestFloat = 0x1.fffffep127;
  return Begin("Clip", {1, 6, 11, 12, 13}, "Raises each element to min, then lowers it to max.")
      .Input("input", "T")
      .Input("min", "T", kOptional, Since(11))
      .Input("max", "T", kOptional, Since(11))
      .Output("output", "T")
      .Mark({"input", "output"}, kDiff, Since(13))
      .Mark({"min", "max"}, kNoDiff, Since(13))
      .Attr("min", AttrType::kFloat, Before(6))
      .Attr("max", AttrType::kFloat, Before(6))
      .Attr("min", -kLargestFloat, Between(6, 11))
      .Attr("max", kLargestFloat, Between(6, 11))
      .Allow("T", kFloatTypes)
      .Allow("T", kIntegerTypes, Since(12))
      .Allow("T", kBFloat16, Since(13));
}

Clip Clip::Parse(const OpNode& node) {
  Clip op;
  if (node.Has("min")) op.min = node.Float("min");
  if (node.Has("max")) op.max = node.Float("max");
  return op;
}

Schema Where::Describe() {
  return Schema("Where", {9, 16}, "Takes X where the condition is true, and Y elsewhere.")
      .Input("condition", "B", kNoDiff)
      .Input("X", "T", kDiff)
      .Input("Y", "T", kDiff)
      .Output("output", "T", kDiff)
      .Allow("B", kBool)
      .Allow("T", kClassicTypes)
      .Allow("T", kBFloat16, Since(16));
}

}  // namespace sard::ops
