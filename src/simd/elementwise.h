// Elementwise loops over blocks of rows. Strides count floats. An output may be one of the inputs.
#pragma once

#include <cmath>
#include <cstdint>

namespace sard::simd {

// A function of one float. `alpha` and `beta` are as in ONNX; for kClamp they are the bounds.
// kElu is also multiplied by `beta`, which makes it Selu.
struct Activation {
  enum Kind {
    kIdentity,
    kClamp,
    kAbs,
    kAtan,
    kCeil,
    kCos,
    kElu,
    kErf,
    kExp,
    kFloor,
    kGelu,
    kGeluTanh,
    kHalfPower,  // Unlike kSqrt, it is positive at -0 and at minus infinity.
    kHardSigmoid,
    kHardSwish,
    kLeakyRelu,
    kLog,
    kMish,
    kNeg,
    kReciprocal,
    kSigmoid,
    kSin,
    kSoftplus,
    kSoftsign,
    kSqrt,
    kSwish,
    kTanh,
  };

  Kind kind = kIdentity;
  float alpha = 0;
  float beta = 0;

  // Whether a kernel applies it in registers, by clamping to these bounds.
  bool IsClamp() const { return kind == kIdentity || kind == kClamp; }
  float low() const { return kind == kClamp ? alpha : -INFINITY; }
  float high() const { return kind == kClamp ? beta : INFINITY; }
};

enum class Arithmetic { kAdd, kSub, kMul, kDiv, kMax, kMin, kPRelu };

struct Operand {
  const float* data;
  int64_t stride = 0;
  bool repeats = false;  // Whether one element stands for its whole row.
};

struct Block {
  float* data;
  int64_t stride;
  int64_t rows;
  int64_t columns;
};

void Activate(const Activation& activation, Operand x, const Block& y);
void Combine(Arithmetic arithmetic, Operand a, Operand b, const Block& y);

// One step of a recurrent cell with the default activations. `gates` holds the sums before their
// activations, in ONNX's order, `size` for each gate. It is overwritten.
void LstmCell(float* gates, float* cell, float* hidden, int64_t size);

}  // namespace sard::simd
