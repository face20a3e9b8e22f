// Operators that work on each element by itself.
#pragma once

#include "ops/operator.h"

namespace sard::ops {

struct Unary {
  enum class Fn {
    kAbs,
    kAcos,
    kAcosh,
    kAsin,
    kAsinh,
    kAtan,
    kAtanh,
    kBitwiseNot,
    kCeil,
    kCelu,
    kCos,
    kCosh,
    kElu,
    kErf,
    kExp,
    kExpm1,
    kFloor,
    kGelu,
    kGeluTanh,
    kHardSigmoid,
    kHardSwish,
    kIsInf,
    kIsNaN,
    kLeakyRelu,
    kLog,
    kLog1p,
    kMish,
    kNeg,
    kNot,
    kReciprocal,
    kRelu,
    kRound,
    kSelu,
    kShrink,
    kSigmoid,
    kSign,
    kSin,
    kSinh,
    kSoftplus,
    kSoftsign,
    kSqrt,
    kSwish,
    kTan,
    kTanh,
    kThresholdedRelu,
  };

  Fn fn;
  // The attributes of these names. Selu's gamma is `beta`. Shrink has its lambd and bias here, and
  // IsInf its detect_negative and detect_positive. HardSwish has 1/6 and 1/2.
  float alpha = 0;
  float beta = 0;

  static std::vector<Schema> Describe();
  static Unary Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const { ctx.CopyDims(0, 0); }
  void Propagate(ShapeContext& ctx) const;
};

struct Binary {
  enum class Fn {
    kAdd,
    kSub,
    kMul,
    kDiv,
    kPow,
    kMod,   // Takes the sign of the divisor.
    kFmod,  // Takes the sign of the dividend.
    kAnd,
    kOr,
    kXor,
    kShiftLeft,
    kShiftRight,
    kBitwiseAnd,
    kBitwiseOr,
    kBitwiseXor,
    kEqual,
    kGreater,
    kGreaterOrEqual,
    kLess,
    kLessOrEqual,
    kPRelu,
  };

  Fn fn;
  // Before opset 7: the axis of input 0 at which the axes of input 1 start. Without it, the last
  // axes line up, as in NumPy.
  std::optional<int64_t> legacy_axis = std::nullopt;
  // Whether the output must have the shape of input 0.
  bool keeps_shape = false;
  bool refuses_floats = false;  // As kMod does before opset 28.

  static std::vector<Schema> Describe();
  static Binary Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
  void Propagate(ShapeContext& ctx) const;

  // How many axes of size 1 input 1 needs at its end, so that it broadcasts as in NumPy.
  int TrailingOnes(int rank_a, int rank_b) const;
};

struct Variadic {
  enum class Fn { kMax, kMin, kSum, kMean };

  Fn fn;

  static std::vector<Schema> Describe();
  static Variadic Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
  void Propagate(ShapeContext& ctx) const;
};

struct Clip {
  // The bounds before opset 11. Since then they are the optional inputs 1 and 2.
  std::optional<float> min = std::nullopt;
  std::optional<float> max = std::nullopt;

  static Schema Describe();
  static Clip Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
  void Propagate(ShapeContext& ctx) const;
};

struct Where {
  static Schema Describe();
  static Where Parse(const OpNode& /*node*/) { return {}; }
  void Infer(ShapeContext& ctx) const;
  void Propagate(ShapeContext& ctx) const;
};

using ElementwiseOps = OpList<Unary, Binary, Variadic, Clip, Where>;

}  // namespace sard::ops
