#include "kernel/cache_rows.h"

#include <algorithm>
#include <cmath>

#include "tensor/convert.h"

namespace sard::kernel {
namespace {

constexpr int kNibbleZero = 8;

}  // namespace

CacheRows::CacheRows(const Op& op, KernelContext& ctx, Op::Outputs present)
    : bits_(op.cache_bits), present_(ctx.OptionalOutput(present)) {
  const int which = present - Op::kPresentKey;
  past_ = ctx.OptionalInput(Op::kPastKey + which);
  const Tensor& query = ctx.Input(Op::kQuery);
  const int64_t heads = op.query_heads + (ctx.HasInput(Op::kKey) ? 0 : 2 * op.key_heads);
  const int64_t size = query.shape()[2] / heads;
  const int64_t rows = std::clamp<int64_t>(ctx.Input(Op::kTotalLength).data<int32_t>()[0], 0,
                                           (past_ ? past_->shape()[2] : 0) + query.shape()[1]);
  shape_ = {query.shape()[0], op.key_heads, rows, size};
  row_bytes_ = size * (bits_ != 0 ? bits_ : BitWidth(query.type())) / 8;
  if (bits_ == 0) return;
  scales_ = ctx.Input(Op::kKeyScale + which).data<float>();
  scale_step_ = op.per_channel[which] ? 1 : 0;
}

void CacheRows::Update(int64_t plane, const Op::Tokens& tokens, float* rows) const {
  const int64_t size = shape_[3], old = tokens.past - tokens.past_origin;
  const int64_t dropped = tokens.present_origin - tokens.past_origin;
  const float* scales = scales_ ? scales_ + plane % shape_[1] * size * scale_step_ : nullptr;
  const std::byte* past = past_ ? past_->bytes() + plane * past_->shape()[2] * row_bytes_ : nullptr;
  for (int64_t row = 0; row < old; ++row)
    Decode(past + row * row_bytes_, scales, rows + row * size);
  std::byte* present = nullptr;
  if (present_) {
    const int64_t capacity = present_->shape()[2], kept = std::max<int64_t>(old - dropped, 0);
    present = present_->bytes() + plane * capacity * row_bytes_;
    if (kept > 0) std::copy_n(past + dropped * row_bytes_, kept * row_bytes_, present);
    std::fill_n(present + kept * row_bytes_, (capacity - kept) * row_bytes_, std::byte{0});
  }
  for (int64_t row = old; row < old + tokens.fresh; ++row) {
    const bool is_kept = present && row >= dropped;
    Encode(rows + row * size, scales, is_kept ? present + (row - dropped) * row_bytes_ : nullptr);
  }
}

void CacheRows::Decode(const std::byte* row, const float* scales, float* vector) const {
  const int64_t size = shape_[3];
  if (bits_ == 0) return ConvertElements(past_->type(), row, kFloat32, vector, size);
  for (int64_t i = 0; i < size; ++i) {
    const int code = bits_ == 8 ? static_cast<int8_t>(row[i])
                                : (static_cast<int>(row[i / 2]) >> (i % 2 * 4) & 15) - kNibbleZero;
    vector[i] = static_cast<float>(code) * scales[i * scale_step_];
  }
}

void CacheRows::Encode(float* vector, const float* scales, std::byte* row) const {
  const int64_t size = shape_[3];
  if (bits_ == 0) {
    if (row) ConvertElements(kFloat32, vector, present_->type(), row, size);
    return;
  }
  const float bound = bits_ == 8 ? 128 : kNibbleZero;
  for (int64_t i = 0; i < size; ++i) {
    const float scale = scales[i * scale_step_];
    // NaN becomes the largest code, as in ONNX Runtime.
    const float code = std::fmax(std::fmin(std::nearbyint(vector[i] / scale), bound - 1), -bound);
    vector[i] = code * scale;
    if (!row) continue;
    if (bits_ == 8) {
      row[i] = static_cast<std::byte>(static_cast<int>(code));
    } else {
      row[i / 2] |= static_cast<std::byte>((static_cast<int>(code) + kNibbleZero) << (i % 2 * 4));
    }
  }
}

}  // namespace sard::kernel
