// Matrices as a file holds them, in 16-bit floats or in codes with scales.
#pragma once

#include <cstdint>
#include <cstring>

#include "base/thread_pool.h"
#include "sard/shape_context.h"
#include "sard/stored_tensor.h"
#include "simd/narrow.h"

namespace sard::cpu {

inline bool IsHalf(ElementType type) { return type == kFloat16 || type == kBFloat16; }
inline simd::Narrow HalfFormat(ElementType type) {
  return type == kFloat16 ? simd::Narrow::kFloat16 : simd::Narrow::kBFloat16;
}

// An element is (code - zero point) * scale. Blocks, of any height and width, share those two.
struct Coding {
  int bits;  // From 16 up, the elements are floats and there are no scales.
  int64_t rows;
  int64_t columns;
  int64_t stride = columns;  // In codes, from row to row.
  int64_t block_rows = rows;
  int64_t block_columns = columns;
  // Integer zero points are packed as the codes are. A row of them is padded to a multiple of this.
  int zero_multiple = 1;
  int default_zero = 0;
};

// Reads such a matrix. Signed codes and their zero points are raised to be unsigned.
class CodedMatrix {
 public:
  CodedMatrix(const Coding& coding, const StoredTensor& codes, const StoredTensor* scales = nullptr,
              const StoredTensor* zero_points = nullptr);

  const Coding& coding() const { return coding_; }
  ElementType type() const { return type_; }
  ElementType zero_type() const { return zero_type_; }  // kUndefined if all have the default.
  // As they were given, which may not be in memory.
  const Bytes& codes() const { return codes_; }
  const Bytes& scales() const { return given_scales_; }
  uint32_t signs() const { return signs_; }  // The bits that were flipped in a word of codes.

  // Codes can be read only after one of these: all of them, or those in `bytes`, which hold the
  // part that starts at `offset`.
  void LoadCodes(ThreadPool& pool);
  CodedMatrix WithCodes(const char* bytes, int64_t offset) const;

  // A float32 is rounded to bfloat16.
  uint32_t Code(int64_t row, int64_t column) const {
    const int64_t bit = BitOf(row, column);
    if (coding_.bits <= 8) return SmallCode(part_, bit);
    if (coding_.bits == 16) return Read<uint16_t>(part_, bit >> 4);
    const auto bits = Read<uint32_t>(part_, bit >> 5);
    const bool is_nan = (bits & 0x7FFFFFFF) > 0x7F800000;
    return is_nan ? bits >> 16 | 0x40 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
  }
  // The next 32 bits of codes, which must start on a byte.
  uint32_t Word(int64_t row, int64_t column) const {
    uint32_t word = 0;
    std::memcpy(&word, part_ + BitOf(row, column) / 8, 4);
    return word ^ signs_;
  }
  // These count blocks.
  float Scale(int64_t row, int64_t column) const {
    return Read<float>(scales_.data(), row * blocks_across_ + column);
  }
  float ZeroPoint(int64_t row, int64_t column) const;
  bool ScalesAreBFloat16() const;

  void DecodeRow(int64_t row, float* values) const;

 private:
  template <class T>
  static T Read(const char* bytes, int64_t place) {
    T value;
    std::memcpy(&value, bytes + place * sizeof(T), sizeof(T));
    return value;
  }
  int64_t BitOf(int64_t row, int64_t column) const {
    return (row * coding_.stride + column) * coding_.bits - 8 * part_offset_;
  }
  uint32_t SmallCode(const char* bytes, int64_t bit) const {
    return (Read<uint8_t>(bytes, bit >> 3) ^ signs_) >> (bit & 7) & ((1U << coding_.bits) - 1);
  }

  Coding coding_;
  ElementType type_;
  ElementType zero_type_ = kUndefined;
  uint32_t signs_ = 0;  // The sign bit of each code in a word.
  int64_t blocks_across_;
  Bytes codes_, given_scales_, scales_, zero_points_;
  const char* part_ = nullptr;
  int64_t part_offset_ = 0;
};

// Gather along axis 0 of a constant table of codes.
struct GatherRows {
  enum Inputs { kCodes, kIndices, kScales, kZeroPoints };

  Coding coding;
  bool pads = false;  // Whether an index that is out of range gives zeros.

  void Infer(ShapeContext& ctx) const;
};

}  // namespace sard::cpu
