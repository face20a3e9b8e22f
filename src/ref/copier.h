// Moving elements of any type. Real models run these kernels too, so they move whole rows.
#pragma once

#include <algorithm>
#include <cstring>
#include <string>

#include "ops/movement.h"
#include "ref/reference.h"

namespace sard::ref {

// CopyElements for a loop: it looks at the type once.
class Copier {
 public:
  Copier(const Tensor& source, Tensor& target)
      : source_(source.bytes()),
        target_(target.bytes()),
        width_(static_cast<int64_t>(ElementSize(target.type()))),
        strings_(target.type() == kString) {}

  void Copy(int64_t from, int64_t to, int64_t count = 1) const {
    const std::byte* source = source_ + from * width_;
    std::byte* target = target_ + to * width_;
    const int64_t bytes = count * width_;
    if (strings_) {
      ConvertElements(kString, source, kString, target, count);
    } else if (bytes == 4) {  // A size that the compiler knows becomes one instruction.
      std::memcpy(target, source, 4);
    } else if (bytes == 8) {
      std::memcpy(target, source, 8);
    } else if (bytes > 0) {
      std::memcpy(target, source, bytes);
    }
  }

 private:
  const std::byte* source_;
  std::byte* target_;
  int64_t width_;
  bool strings_;
};

// Sets a run of elements to the one element of `value`, or to zeros or empty strings if it is null.
void Fill(const Tensor* value, Tensor& target, int64_t first, int64_t count);
// Does nothing if both are the same memory.
void CopyAll(const Tensor& source, Tensor& target);

inline void CopyView(const Tensor& source, const ops::StridedView& view, Tensor& target) {
  CopyStrided(source, view.offset, view.extent, view.strides, target);
}

// Copies all of `part` into `whole`, from position `start` along the axis. Both agree on the
// others.
void CopyIntoAxis(const Tensor& part, int axis, int64_t start, Tensor& whole);
// The reverse: fills all of `part`, which has `length` positions along the axis.
void CopyFromAxis(const Tensor& whole, int axis, int64_t start, int64_t length, Tensor& part);

// These allocate their results.
Tensor SliceOf(const Tensor& whole, int axis, int64_t start, int64_t length);
Tensor SliceAt(const Tensor& whole, int axis, int64_t position);  // The axis goes.
// For one or more tensors. These check the axis, the shapes and the memory.
Tensor Concatenate(std::span<const Value> parts, int64_t axis, const StepContext& ctx);
Tensor Stack(std::span<const Value> parts, int64_t axis, const StepContext& ctx);

// An element of an input "sequence_lens", checked against the steps that there are.
int64_t LengthOfSample(const Tensor& lengths, int64_t sample, int64_t steps);

// Pads or crops `source` to the shape of `target`.
void CopyPadded(const Tensor& source, const ops::Pad::Amounts& amounts, ops::Pad::Mode mode,
                const Tensor* value, Tensor& target);

// A shape with one more axis, which is checked and may be negative.
Shape WithAxis(const Shape& shape, int64_t axis, int64_t size);
// Checks an axis that no shape rule has seen, and counts it from the front.
int CheckedAxis(int64_t axis, int rank);

}  // namespace sard::ref
