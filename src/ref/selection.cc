#include "ops/selection.h"

#include <cmath>
#include <numeric>

#include "base/arithmetic.h"
#include "ref/copier.h"
#include "sard/cancel.h"

namespace sard::ref {
namespace {

// A complex tensor as twice as many floats. Any other stays as it is.
Tensor RealParts(const Tensor& tensor) {
  if (tensor.type() != kComplex64 && tensor.type() != kComplex128) return tensor;
  return Tensor::View(tensor.type() == kComplex64 ? kFloat32 : kFloat64, {tensor.size(), 2},
                      const_cast<std::byte*>(tensor.bytes()));
}

void Run(const ops::NonZero&, StepContext& ctx) {
  const Tensor& input = ctx.Input(0);
  const Tensor truth = input.type() == kString ? Tensor() : RealParts(input).Cast(kBool);
  const auto is_set = [&](int64_t i) {
    if (input.type() == kString) return !input.data<std::string>()[i].empty();
    const bool* parts = truth.data<bool>();
    return truth.size() == input.size() ? parts[i] : parts[2 * i] || parts[2 * i + 1];
  };
  int64_t count = 0;
  for (int64_t i = 0; i < input.size(); ++i) count += is_set(i);
  int64_t* column = ctx.AllocateOutput(0, {input.rank(), count}).data<int64_t>();
  Shape index = Shape::Filled(input.rank(), 0);
  for (int64_t i = 0, found = 0; i < input.size(); ++i, NextIndex(index, input.shape())) {
    if (!is_set(i)) continue;
    for (int axis = 0; axis < input.rank(); ++axis) column[axis * count + found] = index[axis];
    ++found;
  }
}
SARD_REFERENCE_KERNEL(NonZero);

// Input 0 as the slices that Compress and Unique choose from.
struct Slices {
  Slices(const Tensor& input, std::optional<int64_t> given_axis)
      : tensor(given_axis ? input : input.Reshaped({input.size()})),
        axis(NormalizeAxis(given_axis.value_or(0), tensor.rank())),
        split(tensor.shape(), axis) {}

  void Output(const std::vector<int64_t>& chosen, StepContext& ctx) const {
    Shape shape = tensor.shape();
    shape[axis] = std::ssize(chosen);
    Tensor& output = ctx.AllocateOutput(0, shape);
    const Copier copier(tensor, output);
    for (int64_t outer = 0, to = 0; to < output.size(); ++outer) {
      for (const int64_t slice : chosen) {
        copier.Copy((outer * split.length + slice) * split.inner, to, split.inner);
        to += split.inner;
      }
    }
  }

  Tensor tensor;
  int axis;
  AxisSplit split;
};

void Run(const ops::Compress& op, StepContext& ctx) {
  const Slices slices(ctx.Input(0), op.axis);
  std::vector<int64_t> chosen;
  for (int64_t i = 0; i < ctx.Input(1).size(); ++i) {
    if (ctx.Input(1).bytes()[i] != std::byte{0}) chosen.push_back(i);
  }
  if (!chosen.empty() && chosen.back() >= slices.split.length) {
    Fail<RunError>("condition[{}] is true, but there are only {} to choose from. Shorten it.",
                   chosen.back(), slices.split.length);
  }
  slices.Output(chosen, ctx);
}
SARD_REFERENCE_KERNEL(Compress);

// Orders the elements of a tensor of any type. All NaNs are equal, and come last.
class ElementOrder {
 public:
  explicit ElementOrder(const Tensor& tensor) {
    if (tensor.type() == kString) {
      strings_ = tensor.data<std::string>();
    } else if (IsInteger(tensor.type()) || tensor.type() == kBool) {
      integers_ = tensor.ToVector<uint64_t>();
      if (!IsSignedInteger(tensor.type())) return;
      for (uint64_t& value : integers_) value ^= uint64_t{1} << 63;  // Negative ones come first.
    } else {
      floats_ = RealParts(tensor).ToVector<double>();
      parts_ = std::ssize(floats_) == tensor.size() ? 1 : 2;
    }
  }

  // Negative, zero or positive.
  int Compare(int64_t a, int64_t b) const {
    if (strings_) return strings_[a].compare(strings_[b]);
    if (!integers_.empty()) return (integers_[a] > integers_[b]) - (integers_[a] < integers_[b]);
    for (int part = 0; part < parts_; ++part) {
      const double x = floats_[a * parts_ + part], y = floats_[b * parts_ + part];
      if (const int order = (x > y) - (x < y) + std::isnan(x) - std::isnan(y)) return order;
    }
    return 0;
  }

 private:
  const std::string* strings_ = nullptr;
  std::vector<uint64_t> integers_;
  std::vector<double> floats_;
  int parts_ = 1;
};

void Run(const ops::Unique& op, StepContext& ctx) {
  const Slices slices(ctx.Input(0), op.axis);
  const AxisSplit& split = slices.split;
  ctx.CheckMemory(CheckedMul(split.length, 5 * sizeof(int64_t)));
  const ElementOrder elements(slices.tensor);
  const auto compare = [&](int64_t a, int64_t b) {
    for (int64_t row = 0; row < split.rows(); ++row) {
      if (const int order = elements.Compare(split.At(row, a), split.At(row, b))) return order;
    }
    return 0;
  };
  std::vector<int64_t> order(split.length);
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(), [&](int64_t a, int64_t b) {
    const int difference = compare(a, b);
    return difference != 0 ? difference < 0 : a < b;
  });

  std::vector<int64_t> firsts, first_of(split.length);
  for (const int64_t slice : order) {
    if (firsts.empty() || compare(firsts.back(), slice) != 0) firsts.push_back(slice);
    first_of[slice] = firsts.back();
  }
  if (!op.sorted) std::sort(firsts.begin(), firsts.end());
  std::vector<int64_t> place(split.length), counts(firsts.size());
  for (int64_t i = 0; i < std::ssize(firsts); ++i) place[firsts[i]] = i;
  for (int64_t slice = 0; slice < split.length; ++slice) {
    place[slice] = place[first_of[slice]];
    ++counts[place[slice]];
  }
  slices.Output(firsts, ctx);
  if (ctx.HasOutput(1)) ctx.AllocateOutput(1, {std::ssize(firsts)}).Assign(firsts);
  if (ctx.HasOutput(2)) ctx.Output(2).Assign(place);
  if (ctx.HasOutput(3)) ctx.AllocateOutput(3, {std::ssize(counts)}).Assign(counts);
}
SARD_REFERENCE_KERNEL(Unique);

// In float, as the threshold is: an overlap that equals it as a float must not count as above it.
struct Box {
  Box(const float* numbers, bool centered) {
    for (int axis = 0; axis < 2; ++axis) {
      const float a = numbers[axis], b = numbers[axis + 2];
      low[axis] = centered ? a - b / 2 : std::min(a, b);
      high[axis] = centered ? a + b / 2 : std::max(a, b);
    }
  }

  float Area() const { return (high[0] - low[0]) * (high[1] - low[1]); }
  float IntersectionOverUnion(const Box& other) const {
    float shared = 1;
    for (int axis = 0; axis < 2; ++axis) {
      shared *= std::max(
          std::min(high[axis], other.high[axis]) - std::max(low[axis], other.low[axis]), 0.0F);
    }
    return shared > 0 ? shared / (Area() + other.Area() - shared) : 0;
  }

  float low[2];
  float high[2];
};

void Run(const ops::NonMaxSuppression& op, StepContext& ctx) {
  const Shape& shape = ctx.Input(1).shape();
  const int64_t num_classes = shape[1], num_boxes = shape[2];
  const int64_t limit = ctx.HasInput(2) ? ctx.Input(2).At<int64_t>(0) : 0;
  const float max_overlap = ctx.HasInput(3) ? ctx.Input(3).At<float>(0) : 0;
  if (!(max_overlap >= 0 && max_overlap <= 1)) {
    Fail<RunError>("iou_threshold is {}. Use a value from 0 to 1.", max_overlap);
  }
  const bool filters = ctx.HasInput(4);
  const float threshold = filters ? ctx.Input(4).At<float>(0) : 0;
  std::vector<int64_t> selected, candidates;
  std::vector<Box> kept;
  for (int64_t row = 0; row * num_boxes < ctx.Input(1).size(); ++row) {
    const int64_t sample = row / num_classes;
    const float* scores = ctx.Input(1).data<float>() + row * num_boxes;
    const float* boxes = ctx.Input(0).data<float>() + sample * num_boxes * 4;
    candidates.clear();
    for (int64_t i = 0; i < num_boxes; ++i) {
      if (filters ? scores[i] > threshold : !std::isnan(scores[i])) candidates.push_back(i);
    }
    // A heap, as the limit is often reached long before the candidates run out.
    const auto later = [scores](int64_t a, int64_t b) {
      return scores[a] < scores[b] || (scores[a] == scores[b] && a > b);
    };
    std::make_heap(candidates.begin(), candidates.end(), later);
    for (kept.clear(); !candidates.empty() && std::ssize(kept) < limit; candidates.pop_back()) {
      CheckCancelled();
      std::pop_heap(candidates.begin(), candidates.end(), later);
      const Box box(boxes + candidates.back() * 4, op.centered);
      const auto hides = [&](const Box& other) {
        return box.IntersectionOverUnion(other) > max_overlap;
      };
      if (std::any_of(kept.begin(), kept.end(), hides)) continue;
      kept.push_back(box);
      selected.insert(selected.end(), {sample, row % num_classes, candidates.back()});
    }
  }
  ctx.AllocateOutput(0, {std::ssize(selected) / 3, 3}).Assign(selected);
}
SARD_REFERENCE_KERNEL(NonMaxSuppression);

}  // namespace
}  // namespace sard::ref
