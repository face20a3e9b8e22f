#include "kernel/visible_keys.h"

#include <algorithm>

namespace sard::kernel {

using enum ops::Attention::Inputs;

VisibleKeys::VisibleKeys(const ops::Attention& op, const KernelContext& ctx)
    : op_(op),
      queries_(ctx.Input(kQuery).shape().end()[-2]),
      keys_(ctx.Input(kKey).shape().end()[-2]) {
  if (ctx.HasInput(kPastKey)) past_ = ctx.Input(kPastKey).shape()[2];
  keys_ += past_.value_or(0);
  const Tensor* mask = ctx.OptionalInput(kMask);
  if (op.pads_mask && mask && mask->rank() > 0) keys_ = std::min(keys_, mask->shape().back());
  if (ctx.HasInput(kValidLengths)) valid_lengths_ = ctx.Input(kValidLengths).data<int64_t>();
}

ops::KeyRange VisibleKeys::Of(int64_t sample, int64_t query) const {
  constexpr int64_t kLongest = int64_t{1} << 61;  // So that no sum below overflows.
  int64_t end = keys_, position = query + past_.value_or(0);
  if (valid_lengths_) {
    const int64_t length = std::clamp<int64_t>(valid_lengths_[sample], 0, kLongest);
    end = std::min(end, length);
    // In a cache that the caller keeps, the queries are the last of the valid tokens.
    if (!past_) position += length - queries_;
  }
  if (op_.keys_after) end = std::clamp<int64_t>(position + *op_.keys_after + 1, 0, end);
  return {op_.keys_before ? std::clamp<int64_t>(position - *op_.keys_before, 0, end) : 0, end};
}

}  // namespace sard::kernel
