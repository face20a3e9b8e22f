// Reading narrow weights from a file, and packing them.
#include "cpu/matrix/coding.h"

#include <bit>
#include <numeric>

#include "base/late_bytes.h"
#include "cpu/matrix/packed_weights.h"
#include "cpu/matrix/weight_memory.h"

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
          .has_short_scales = coding.bits <= 8 && source.ScalesAreBFloat16(),
          .may_round = options.may_round,
          .block = block >= depth ? kLargest : static_cast<int>(std::gcd(block, kLargest)),
          .width = int64_t{NarrowLayout::kStripVectors} * simd::Lanes(),
          .depth = RoundUp(depth, NarrowLayout::kDepthUnit)};
}

// The byte of a header at which a column's scale lies, and how many of its low bytes are left out.
struct ScalePlace {
  ScalePlace(const NarrowLayout& layout, int64_t column) : offset(4 * column) {
    if (!layout.has_short_scales) return;
    const int64_t lanes = layout.width / NarrowLayout::kStripVectors,
                  vector = column >> std::countr_zero<uint64_t>(lanes);
    offset = 4 * (vector / 2 * lanes + (column & (lanes - 1))) + vector % 2 * 2;
    skipped = 2;
  }

  int64_t offset, skipped = 0;
};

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

  // A block starts at the first step.
  void Pack(float* strip, int64_t first, int64_t last) const {
    float* const end = strip + layout_.Offset(last == depth_ ? layout_.depth : last);
    strip += layout_.Offset(first);
    std::fill(strip, end, 0.0F);
    const int steps = NarrowLayout::StepsInWord(layout_.format);
    for (int64_t k = first; k < last; k += steps, strip += layout_.width) {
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
    float* zeros = header + layout_.ScalesSize();
    const int64_t lanes = layout_.width / NarrowLayout::kStripVectors;
    for (int64_t i = 0; i < count_; ++i) {
      const int64_t row = (options_.transposed ? first_ + i : k) / coding.block_rows;
      const int64_t column = (options_.transposed ? k : first_ + i) / coding.block_columns;
      const float scale = source_.Scale(row, column);
      const ScalePlace place(layout_, i);
      std::memcpy(reinterpret_cast<char*>(header) + place.offset,
                  reinterpret_cast<const char*>(&scale) + place.skipped,
                  sizeof(float) - place.skipped);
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

// The header of the block that has this step, from this column on.
const float* HeaderAt(const Matrix& matrix, int64_t step, int64_t column) {
  const NarrowLayout& layout = matrix.narrow;
  return matrix.Panel(column / layout.width) + layout.Offset(step & -layout.block);
}

uint32_t CodeAt(const Matrix& matrix, int64_t step, int64_t column) {
  const NarrowLayout& layout = matrix.narrow;
  const int steps = NarrowLayout::StepsInWord(layout.format), bits = 32 / steps;
  const float* word = HeaderAt(matrix, step, column) + layout.HeaderSize() + column % layout.width +
                      (step & (layout.block - 1)) / steps * layout.width;
  uint32_t code = 0;
  if (layout.format == Narrow::kFloat16) {
    const int64_t lane = column % layout.width;
    std::memcpy(&code,
                reinterpret_cast<const char*>(word - lane) + 2 * (step % 2 * layout.width + lane),
                2);
    return code;
  }
  std::memcpy(&code, word, sizeof code);
  return code >> step % steps * bits & ((1U << bits) - 1);
}

// Floats that were rounded cannot be read back, and nor can the padding of rows.
void ReadBackCodes(const CodedMatrix& source, const NarrowOptions& options,
                   const PackedWeights& packed) {
  const Coding& coding = source.coding();
  const int64_t row_bits = coding.columns * coding.bits;
  if (coding.bits > 16 || options.items * options.taps > 1) return;
  const bool transposed = options.transposed;
  const uint32_t sign = source.signs() & ((1U << coding.bits) - 1);
  const auto codes = [=](int64_t row, char* target) {
    uint32_t word = 0;
    for (int64_t i = 0, bits = 0; i < coding.columns; ++i) {
      word |= (CodeAt(packed.matrix(), transposed ? i : row, transposed ? row : i) ^ sign) << bits;
      for (bits += coding.bits; bits >= 8; bits -= 8, word >>= 8) {
        *target++ = static_cast<char>(word);
      }
    }
  };
  if (coding.stride == coding.columns && row_bits % 8 == 0) {
    ReadBackFromPacked(source.codes(), coding.rows, row_bits / 8, codes);
  }
  if (!NarrowLayout::HasCodes(packed.matrix().narrow.format)) return;
  const int64_t across = DivideUp(coding.columns, coding.block_columns);
  const auto scales = [=](int64_t block_row, char* target) {
    const int64_t row = block_row * coding.block_rows;
    for (int64_t block = 0; block < across; ++block, target += sizeof(float)) {
      const int64_t i = block * coding.block_columns;
      const Matrix& matrix = packed.matrix();
      const int64_t column = transposed ? row : i;
      const auto* header =
          reinterpret_cast<const char*>(HeaderAt(matrix, transposed ? i : row, column));
      const ScalePlace place(matrix.narrow, column % matrix.narrow.width);
      std::copy_n(header + place.offset, sizeof(float) - place.skipped,
                  std::fill_n(target, place.skipped, '\0'));
    }
  };
  ReadBackFromPacked(source.scales(), DivideUp(coding.rows, coding.block_rows),
                     across * static_cast<int64_t>(sizeof(float)), scales);
}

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
  if (scales) given_scales_ = scales->data;
  scales_ = given_scales_.Loaded();
  if (zero_points) {
    zero_points_ = zero_points->data.Loaded();
    zero_type_ = zero_points->type;
  }
}

float CodedMatrix::ZeroPoint(int64_t row, int64_t column) const {
  if (zero_type_ == kUndefined) return static_cast<float>(coding_.default_zero);
  if (zero_type_ == kFloat32)
    return Read<float>(zero_points_.data(), row * blocks_across_ + column);
  const int64_t padded = (blocks_across_ + coding_.zero_multiple - 1) & -coding_.zero_multiple;
  return static_cast<float>(SmallCode(zero_points_.data(), (row * padded + column) * coding_.bits));
}

bool CodedMatrix::ScalesAreBFloat16() const {
  for (int64_t i = 0; i < std::ssize(scales_) / 4; ++i) {
    if (Read<uint16_t>(scales_.data(), 2 * i) != 0) return false;
  }
  return true;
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

void CodedMatrix::LoadCodes(ThreadPool& pool) {
  codes_ = LoadOnThreads(codes_, pool);
  part_ = codes_.data();
}

CodedMatrix CodedMatrix::WithCodes(const char* bytes, int64_t offset) const {
  CodedMatrix part = *this;
  part.part_ = bytes;
  part.part_offset_ = offset;
  return part;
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
  PackedWeights packed(options.items, Matrix(depth, columns, LayoutFor(source, options, depth)),
                       pool);
  const int64_t width = packed.matrix_.panel_width;
  // A piece is some of the source's rows: whole strips, or else whole blocks of every strip.
  const int64_t rows = coding.rows / options.items, row_bits = coding.stride * coding.bits;
  const int64_t step = PieceReader::LinesInPiece(
      rows, DivideUp(row_bits, 8), options.transposed ? width : packed.matrix_.narrow.block);
  const int64_t pieces = DivideUp(rows, step);
  PieceReader reader(source.codes(), pool);
  pool.For(options.items * pieces, [&](int64_t task, int thread) {
    const int64_t item = task / pieces, first = task % pieces * step;
    const int64_t last = std::min(first + step, rows), start = (item * rows + first) * row_bits / 8;
    const int64_t end = DivideUp((item * rows + last) * row_bits, 8);
    const CodedMatrix part = source.WithCodes(reader.Read(start, end - start, thread), start);
    const Matrix matrix = packed.matrix_.Item(item);
    const auto pack = [&](int64_t strip, int64_t first_step, int64_t last_step) {
      StripPacker(part, options, matrix, item * columns + strip * width, matrix.Columns(strip))
          .Pack(matrix.Panel(strip), first_step, last_step);
    };
    if (options.transposed) {
      for (int64_t strip = first / width; strip * width < last; ++strip) pack(strip, 0, depth);
    } else {
      for (int64_t strip = 0; strip < matrix.panels(); ++strip) pack(strip, first, last);
    }
  });
  ReadBackCodes(source, options, packed);
  return packed;
}

}  // namespace sard::cpu
