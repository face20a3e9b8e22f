#include "ops/packing.h"

#include <algorithm>

#include "ref/reference.h"
#include "sard/cancel.h"

namespace sard::ref {
namespace {

// The bits of one row of words, which are little-endian.
class RowBits {
 public:
  RowBits(const Tensor& words, int axis, int64_t row)
      : split_(words.shape(), axis), row_(row), width_(BitWidth(words.type())) {}

  int64_t ByteOf(int64_t bit) const {
    return split_.At(row_, bit / width_) * (width_ / 8) + bit % width_ / 8;
  }

 private:
  AxisSplit split_;
  int64_t row_;
  int width_;
};

void Run(const ops::Pack& op, StepContext& ctx) {
  const Tensor& codes = ctx.Input(0);
  Tensor& words = ctx.Output(0);
  std::fill_n(words.bytes(), words.byte_size(), std::byte{0});
  const int axis = NormalizeAxis(op.axis, codes.rank());
  const AxisSplit split(codes.shape(), axis);
  const auto [radix, size, bits] = op.groups;
  for (int64_t row = 0; row < split.rows(); ++row) {
    CheckCancelled();
    const RowBits places(words, axis, row);
    for (int64_t first = 0, bit = 0; first < split.length; first += size) {
      uint64_t number = 0;
      for (int64_t k = std::min(first + size, split.length) - 1; k >= first; --k) {
        const int code = codes.data<uint8_t>()[split.At(row, k)];
        if (code >= radix) {
          Fail<RunError>("element {} of X is {}, which does not fit. Use codes from 0 to {}.",
                         split.At(row, k), code, radix - 1);
        }
        number = number * radix + code;
      }
      for (int k = 0; k < bits; ++k, ++bit) {
        words.bytes()[places.ByteOf(bit)] |= static_cast<std::byte>((number >> k & 1) << bit % 8);
      }
    }
  }
}
SARD_REFERENCE_KERNEL(Pack);

void Run(const ops::Unpack& op, StepContext& ctx) {
  const Tensor& words = ctx.Input(0);
  Tensor& codes = ctx.Output(0);
  const int axis = NormalizeAxis(op.axis, codes.rank());
  const AxisSplit split(codes.shape(), axis);
  const auto [radix, size, bits] = op.groups;
  for (int64_t row = 0; row < split.rows(); ++row) {
    CheckCancelled();
    const RowBits places(words, axis, row);
    for (int64_t first = 0, bit = 0; first < split.length; first += size) {
      uint64_t number = 0;
      for (int k = 0; k < bits; ++k, ++bit) {
        number |= (static_cast<uint64_t>(words.bytes()[places.ByteOf(bit)]) >> bit % 8 & 1) << k;
      }
      for (int64_t k = first; k < std::min(first + size, split.length); ++k, number /= radix) {
        codes.data<uint8_t>()[split.At(row, k)] = static_cast<uint8_t>(number % radix);
      }
    }
  }
}
SARD_REFERENCE_KERNEL(Unpack);

}  // namespace
}  // namespace sard::ref
