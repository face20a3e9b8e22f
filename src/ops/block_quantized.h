// The com.microsoft operators whose weights are quantised in blocks. Codes narrower than a byte
// fill it from its low bits up.
#pragma once

#include "base/arithmetic.h"
#include "ops/operator.h"

namespace sard::ops {

// A * B' + bias, where B is [columns, depth], and each block along the depth has its own scale.
struct MatMulNBits {
  enum Inputs { kA, kB, kScales, kZeroPoints, kGroups, kBias };

  int64_t depth;
  int64_t columns;
  int bits;
  int64_t block_size;
  bool may_round;  // Whether the file lets A be quantised too, to as few as 8 bits.

  int64_t blocks() const { return DivideUp(depth, block_size); }
  // For each column, counting the padding.
  int64_t codes() const { return blocks() * block_size; }
  int64_t packed_zero_points() const { return RoundUp(blocks(), 8 / bits); }

  static Schema Describe();
  static MatMulNBits Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
  Dim Flops(const ShapeContext& ctx) const;
};

// Gather and DequantizeLinear in one. An index that is out of range gives zeros.
struct GatherBlockQuantized {
  enum Inputs { kData, kIndices, kScales, kZeroPoints };

  int64_t gather_axis;
  int64_t quantize_axis;
  int64_t block_size;  // 0 for the whole axis.
  int bits;

  // Only uint8 holds several codes in an element, along the last axis.
  int CodesPerElement(ElementType type) const { return type == kUInt8 ? 8 / bits : 1; }
  int DefaultZeroPoint(ElementType type) const { return type == kUInt8 ? 1 << (bits - 1) : 0; }

  static Schema Describe();
  static GatherBlockQuantized Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
};

using BlockQuantizedOps = OpList<MatMulNBits, GatherBlockQuantized>;

}  // namespace sard::ops
