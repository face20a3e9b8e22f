// Where the tokens of attention lie, for the kernels of any back end. These check the elements of
// inputs that the shape rules do not read.
#pragma once

#include "ops/group_query_attention.h"
#include "sard/kernel_context.h"

namespace sard::kernel {

// For RotaryEmbedding: a token's row in the caches.
int64_t RotaryRow(const KernelContext& ctx, int64_t sample, int64_t token);

// For GroupQueryAttention: a sample's tokens, and the row of kCosines and kSines for a new one.
ops::GroupQueryAttention::Tokens TokensOf(const ops::GroupQueryAttention& op,
                                          const KernelContext& ctx, int64_t sample);
int64_t PositionOf(const KernelContext& ctx, int64_t sample,
                   const ops::GroupQueryAttention::Tokens& tokens, int64_t token);

}  // namespace sard::kernel
