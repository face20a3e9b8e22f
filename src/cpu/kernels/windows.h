#pragma once

#include "cpu/kernels/convolution.h"

namespace sard::cpu {

// A convolution's windows, as the rows of a matrix that is read in place: for each output pixel,
// the window of the first group.
class Windows {
 public:
  Windows(const Convolution& conv, int64_t groups);

  // It takes the scratch memory, for the padded image and the offsets.
  simd::Rows Read(StepContext& ctx) const;

 private:
  int64_t channels_, depth_;
  bool pads_ = false, is_pointwise_ = false;
  Shape pads_begin_, padded_;
  Shape pixels_, pixel_steps_, taps_, tap_steps_;
  ScratchLayout scratch_;
  ScratchLayout::Part<float> image_ = {};
  ScratchLayout::Part<int64_t> tap_offsets_ = {}, row_offsets_ = {};
};

}  // namespace sard::cpu
