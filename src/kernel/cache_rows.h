// GroupQueryAttention's caches, which may slide or hold codes, as rows of floats.
#pragma once

#include <cstddef>
#include <cstdint>

#include "ops/group_query_attention.h"
#include "sard/kernel_context.h"

namespace sard::kernel {

// The keys or the values. A plane is one head of one sample.
class CacheRows {
 public:
  using Op = ops::GroupQueryAttention;

  CacheRows(const Op& op, KernelContext& ctx, Op::Outputs present);

  // [batch, heads, rows, size], with rows for all that is left of the past and all new vectors.
  Shape shape() const { return shape_; }
  // `rows` has a plane's new vectors, after room for its past. This reads the past into that room,
  // rounds the new vectors as the cache does, and writes the plane of the present cache.
  void Update(int64_t plane, const Op::Tokens& tokens, float* rows) const;

 private:
  void Decode(const std::byte* row, const float* scales, float* vector) const;
  // `row` is null if the cache does not keep the vector.
  void Encode(float* vector, const float* scales, std::byte* row) const;

  int bits_;
  const Tensor* past_;
  Tensor* present_;
  Shape shape_;
  const float* scales_ = nullptr;
  int64_t scale_step_ = 0;
  int64_t row_bytes_;
};

}  // namespace sard::kernel
