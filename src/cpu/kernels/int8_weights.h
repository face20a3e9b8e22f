#pragma once

#include <span>

#include "cpu/kernels/int8.h"

namespace sard::cpu {

// The weights of a product as signed bytes, in panels of [taps, steps, columns, bytes of a step].
// A tap is a row of the window, or one place in it if its columns are dilated.
class Int8Weights {
 public:
  // It also gives the epilogue its totals.
  Int8Weights(const Int8Product& op, const StoredTensor& source, Int8Epilogue& epilogue,
              ThreadPool& pool);

  int64_t step_size() const { return int64_t{form.panel} * form.per_step(); }
  int64_t panel_size() const { return taps * steps * step_size(); }
  // That of this column of this group.
  const int8_t* Panel(int64_t group, int64_t column) const {
    return data() + (group * panels_ + column / form.panel) * panel_size();
  }
  // As much of that size as there is from `start` on.
  std::span<const int8_t> From(const int8_t* start, int64_t size) const {
    return {start, static_cast<size_t>(std::clamp<int64_t>(Panel(groups, 0) - start, 0, size))};
  }
  // If some zero point is not 0: a panel whose first column is all ones, which sums the rows of A.
  const int8_t* Ones() const { return zeros.empty() ? nullptr : Panel(groups, 0); }

  simd::Int8Form form = simd::ActiveInt8Form(false);
  bool suits_winograd = false;  // If the image is large enough.
  int64_t groups = 1;
  int64_t channels = 0, columns = 0;  // Of one group.
  int64_t taps = 1, steps = 0;
  int64_t places_in_tap = 1;
  std::vector<int32_t> zeros;  // Of the signed bytes. Empty if all are 0.

 private:
  int8_t* data() const { return reinterpret_cast<int8_t*>(memory_.get()); }

  int64_t panels_ = 0;
  std::shared_ptr<std::byte> memory_;
};

}  // namespace sard::cpu
