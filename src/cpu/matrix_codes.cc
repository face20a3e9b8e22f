// Reading narrow weights from a file, and packing them.
#include <numeric>

#include "cpu/coding.h"
#include "cpu/packed_weights.h"

namespace sard::cpu {
namespace {

using simd::Narrow;
using simd::NarrowLayout;
using Zeros = NarrowLayout::Zeros;

NarrowLayout LayoutFor(const CodedMatrix& source, const NarrowOptions& options, int64_t depth) {
  const Coding& coding = source.coding();
  // Larger blocks repeat their scale, which keeps the sums short that a zero point is taken from.
  const int64_t block = options.transposed ? coding.block_columns : coding.block_rows;
  constexpr int kLargest = NarrowLayout::kLargestBlock;
  return {.format = coding.bits <= 4   ? Narrow::kCodes4
                    : coding.bits == 8 ? Narrow::kCodes8
                                       : HalfFormat(source.type()),
          .zeros = source.zero_type() == kUndefined ? Zeros::kShared
                   : IsFloat(source.zero_type())    ? Zeros::kFloats
                                                    : Zeros::kBytes,
          .shared_zero = static_cast<float>(coding.default_zero),
          .may_round = options.may_round,
          .block = block >= depth ? kLargest : static_cast<int>(std::gcd(block, kLargest)),
          .width = int64_t{NarrowLayout::kStripVectors} * simd::Lanes(),
          .depth = RoundUp(depth, NarrowLayout::kDepthUnit)};
}

// Fills one strip, whose columns are the source's from `first`.
class StripPacker {
 public:
  StripPacker(const CodedMatrix& source, const NarrowOptions& options, const Matrix& matrix,
              int64_t first, int64_t count)
      : source_(source),
        options_(options),
        layout_(matrix.narrow),
        depth_(matrix.depth),
        first_(first),
        count_(count) {}

  void Pack(float* strip) const {
    std::fill_n(strip, layout_.Offset(layout_.depth), 0.0F);
    const int steps = NarrowLayout::StepsInWord(layout_.format);
    for (int64_t k = 0; k < depth_; k += steps, strip += layout_.width) {
      if ((k & (layout_.block - 1)) == 0 && layout_.HeaderSize() > 0) {
        PackHeader(k, strip);
        strip += layout_.HeaderSize();
      }
      PackLine(k, steps, reinterpret_cast<std::byte*>(strip));
    }
  }

 private:
  void PackHeader(int64_t k, float* header) const {
    const Coding& coding = source_.coding();
    float* zeros = header + layout_.width;
    const int64_t lanes = layout_.width / NarrowLayout::kStripVectors;
    for (int64_t i = 0; i < count_; ++i) {
      const int64_t row = (options_.transposed ? first_ + i : k) / coding.block_rows;
      const int64_t column = (options_.transposed ? k : first_ + i) / coding.block_columns;
      header[i] = source_.Scale(row, column);
      const float zero = source_.ZeroPoint(row, column);
      if (layout_.zeros == Zeros::kBytes) {
        reinterpret_cast<uint8_t*>(zeros + i % lanes)[i / lanes] = static_cast<uint8_t>(zero);
      } else if (layout_.zeros == Zeros::kFloats) {
        zeros[i] = zero;
      }
    }
  }

  void PackLine(int64_t k, int steps, std::byte* line) const {
    uint32_t words[simd::kWidestPanel] = {};
    const Coding& coding = source_.coding();
    const int bits = 32 / steps;
    if (options_.transposed && options_.taps == 1 && coding.bits == bits &&
        coding.stride * bits % 8 == 0 && k + steps <= depth_) {
      for (int64_t i = 0; i < count_; ++i) words[i] = source_.Word(first_ + i, k);
    } else {
      const int64_t channels = depth_ / options_.taps;
      for (int64_t step = k; step < std::min(k + steps, depth_); ++step) {
        const int64_t at = step % channels * options_.taps + step / channels;
        for (int64_t i = 0; i < count_; ++i) {
          const uint32_t code =
              options_.transposed ? source_.Code(first_ + i, at) : source_.Code(at, first_ + i);
          words[i] |= code << (step - k) * bits;
        }
      }
    }
    if (layout_.format != Narrow::kFloat16) {
      std::memcpy(line, words, count_ * sizeof(uint32_t));
      return;
    }
    for (int64_t i = 0; i < count_; ++i) {
      const auto* halves = reinterpret_cast<const std::byte*>(&words[i]);
      std::memcpy(line + 2 * i, halves, 2);
      std::memcpy(line + 2 * (layout_.width + i), halves + 2, 2);
    }
  }

  const CodedMatrix& source_;
  const NarrowOptions& options_;
  NarrowLayout layout_;
  int64_t depth_, first_, count_;
};

}  // namespace

CodedMatrix::CodedMatrix(const Coding& coding, const StoredTensor& codes,
                         const StoredTensor* scales, const StoredTensor* zero_points)
    : coding_(coding),
      type_(codes.type),
      blocks_across_(DivideUp(coding.columns, coding.block_columns)),
      codes_(codes.data) {
  for (int bit = coding.bits - 1; IsSignedInteger(type_) && bit < 32; bit += coding.bits) {
    signs_ |= 1U << bit;
  }
  if (IsSignedInteger(type_)) coding_.default_zero += 1 << (coding.bits - 1);
  if (scales) scales_ = scales->data;
  if (zero_points) {
    zero_points_ = zero_points->data;
    zero_type_ = zero_points->type;
  }
}

float CodedMatrix::ZeroPoint(int64_t row, int64_t column) const {
  if (zero_type_ == kUndefined) return static_cast<float>(coding_.default_zero);
  if (zero_type_ == kFloat32) return Read<float>(zero_points_, row * blocks_across_ + column);
  const int64_t padded = (blocks_across_ + coding_.zero_multiple - 1) & -coding_.zero_multiple;
  return static_cast<float>(SmallCode(zero_points_, row * padded + column));
}

void CodedMatrix::DecodeRow(int64_t row, float* values) const {
  const int64_t block_row = row / coding_.block_rows;
  for (int64_t block = 0, column = 0; column < coding_.columns; ++block) {
    const float scale = Scale(block_row, block), zero = ZeroPoint(block_row, block);
    const int64_t end = column + std::min(coding_.block_columns, coding_.columns - column);
    for (; column < end; ++column) {
      values[column] = (static_cast<float>(Code(row, column)) - zero) * scale;
    }
  }
}

void CodedMatrix::ReleasePages() const {
  constexpr size_t kWorthACall = 64 << 10;
  for (const Bytes* bytes : {&codes_, &scales_, &zero_points_}) {
    if (bytes->size() >= kWorthACall) bytes->ReleasePages();
  }
}

void GatherRows::Infer(ShapeContext& ctx) const {
  if (!ctx.HasRank(kIndices)) return;
  Dims dims = ctx.Input(kIndices).dims();
  dims.emplace_back(coding.columns);
  ctx.SetDims(0, std::move(dims));
}

PackedWeights PackedWeights::FromCodes(const CodedMatrix& source, const NarrowOptions& options,
                                       ThreadPool& pool) {
  const Coding& coding = source.coding();
  const int64_t depth = options.transposed ? coding.columns : coding.rows;
  const int64_t columns = (options.transposed ? coding.rows : coding.columns) / options.items;
  PackedWeights packed(options.items, Matrix(depth, columns, LayoutFor(source, options, depth)));
  const Matrix first = packed.Borrow(pool).matrix;
  const int64_t strips = first.panels(), width = first.panel_width;
  pool.ForRanges(options.items * strips, depth * width, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t item = task / strips, strip = task % strips;
      const Matrix matrix = first.Item(item);
      StripPacker(source, options, matrix, item * columns + strip * width, matrix.Columns(strip))
          .Pack(matrix.Strip(strip));
    }
  });
  source.ReleasePages();
  return packed;
}

}  // namespace sard::cpu
