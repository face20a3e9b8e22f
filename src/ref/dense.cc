#include "ref/dense.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/arithmetic.h"
#include "ref/chunks.h"

namespace sard::ref {

Doubles ValuesOr(const StepContext& ctx, int index, int64_t count, double otherwise) {
  return ctx.HasInput(index) ? ctx.Input(index).ToVector<double>() : Doubles(count, otherwise);
}

Doubles BroadcastValues(const Tensor& tensor, const Shape& shape, const Shape& target) {
  Doubles values(target.NumElements());
  if (values.empty()) return values;
  const ChunkReader reader(tensor, tensor.size() == 1 ? Shape() : shape, target);
  ForEachChunk(std::ssize(values), [&](Chunk chunk) { reader.Read(chunk, &values[chunk.first]); });
  return values;
}

int64_t CheckRoom(const StepContext& ctx, std::initializer_list<int64_t> sizes) {
  const int64_t count = Shape(sizes).NumElements();
  ctx.CheckMemory(CheckedMul(count, sizeof(double)));
  return count;
}

void AssignIfWanted(StepContext& ctx, int index, const Doubles& values) {
  if (ctx.HasOutput(index)) ctx.Output(index).Assign(values);
}

void AssignRounded(Tensor& tensor, Doubles values) {
  if (IsInteger(tensor.type())) {
    const bool is_signed = IsSignedInteger(tensor.type());
    const double limit = std::ldexp(1, BitWidth(tensor.type()) - (is_signed ? 1 : 0));
    for (double& value : values) {
      value = std::clamp(std::nearbyint(value), is_signed ? -limit : 0, limit - 1);
    }
  }
  tensor.Assign(values);
}

Tensor RealParts(const Tensor& tensor) {
  const ElementType part = tensor.type() == kComplex64    ? kFloat32
                           : tensor.type() == kComplex128 ? kFloat64
                                                          : tensor.type();
  Shape shape = tensor.shape();
  shape.push_back(part == tensor.type() ? 1 : 2);
  Tensor shared = tensor;
  return Tensor::View(part, shape, shared.bytes(), tensor.owner());
}

double Dot(const double* a, const double* b, int64_t count) {
  double sum = 0;
  for (int64_t i = 0; i < count; ++i) sum += a[i] * b[i];
  return sum;
}

void Stencil::AddAxis(int64_t size, std::span<const Tap> along) {
  spare_.clear();
  for (const Tap& outer : taps_) {
    const auto first = std::ssize(spare_);
    for (const Tap& tap : along) {
      if (tap.index < 0 || tap.index >= size || tap.weight == 0) continue;
      const int64_t index = outer.index * size + tap.index;
      // Merging taps on the same pixel keeps the stencil no larger than the image.
      auto same = std::find_if(spare_.begin() + first, spare_.end(),
                               [&](const Tap& other) { return other.index == index; });
      if (same == spare_.end()) same = spare_.insert(same, {index, 0});
      same->weight += outer.weight * tap.weight;
    }
  }
  taps_.swap(spare_);
}

void Stencil::AddLinearAxis(int64_t size, double position) {
  if (!(position > -1 && position < static_cast<double>(size))) return taps_.clear();
  const double below = std::floor(position);
  const auto index = static_cast<int64_t>(below);
  AddAxis(size,
          std::array<Tap, 2>{{{index, 1 - (position - below)}, {index + 1, position - below}}});
}

double Stencil::Apply(const double* image, int64_t stride) const {
  double sum = 0;
  for (const Tap& tap : taps_) sum += tap.weight * image[tap.index * stride];
  return sum;
}

}  // namespace sard::ref
