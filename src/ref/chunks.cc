#include "ref/chunks.h"

#include <array>

#include "base/memory_account.h"
#include "sard/cancel.h"
#include "tensor/convert.h"
#include "tensor/index.h"

namespace sard::ref {
namespace {

template <class Element>
void GatherAs(const Tensor& source, const int64_t* positions, int count, void* target) {
  const auto* from = reinterpret_cast<const Element*>(source.bytes());
  for (int i = 0; i < count; ++i) CopyElement(from[positions[i]], static_cast<Element*>(target)[i]);
}

}  // namespace

void ForEachChunk(int64_t count, FunctionRef<void(Chunk)> visit) {
  for (int64_t first = 0; first < count; first += kChunkSize) {
    CheckCancelled();
    visit({first, static_cast<int>(std::min<int64_t>(kChunkSize, count - first))});
  }
}

Broadcast::Broadcast(const Shape& shape, const Shape& target)
    : is_identity_(shape.NumElements() == target.NumElements()) {
  const Shape strides = BroadcastStrides(shape, target.rank());
  for (int axis = 0; axis < target.rank(); ++axis) {
    if (target[axis] == 1) continue;
    const int last = extent_.rank() - 1;
    if (last >= 0 && strides_[last] == strides[axis] * target[axis]) {
      extent_[last] *= target[axis];
      strides_[last] = strides[axis];
    } else {
      extent_.push_back(target[axis]);
      strides_.push_back(strides[axis]);
    }
  }
  if (extent_.rank() == 0) extent_ = strides_ = {1};
}

void Broadcast::Positions(Chunk chunk, int64_t* positions) const {
  const int last = extent_.rank() - 1;
  Shape index = extent_;
  for (int64_t axis = last, rest = chunk.first; axis >= 0; --axis) {
    index[axis] = rest % extent_[axis];
    rest /= extent_[axis];
  }
  const int64_t stride = strides_[last];
  for (int done = 0; done < chunk.size; NextIndex(index, extent_)) {
    const int64_t start = Offset(index, strides_);
    const int64_t run = std::min<int64_t>(chunk.size - done, extent_[last] - index[last]);
    for (int64_t i = 0; i < run; ++i) positions[done++] = start + i * stride;
    index[last] += run - 1;
  }
}

void GatherElements(const Tensor& source, const int64_t* positions, int count, void* target) {
  if (source.type() == kString) return GatherAs<std::string>(source, positions, count, target);
  switch (ElementSize(source.type())) {
    case 1: return GatherAs<std::array<char, 1>>(source, positions, count, target);
    case 2: return GatherAs<std::array<char, 2>>(source, positions, count, target);
    case 4: return GatherAs<std::array<char, 4>>(source, positions, count, target);
    case 8: return GatherAs<std::array<char, 8>>(source, positions, count, target);
    default: return GatherAs<std::array<char, 16>>(source, positions, count, target);
  }
}

void ChunkReader::ReadAs(Chunk chunk, ElementType type, void* values) const {
  const ElementType own = tensor_->type();
  if (broadcast_.is_identity()) {
    return ConvertElements(own, tensor_->bytes() + chunk.first * ElementSize(own), type, values,
                           chunk.size);
  }
  int64_t positions[kChunkSize];
  broadcast_.Positions(chunk, positions);
  if (own == type) return GatherElements(*tensor_, positions, chunk.size, values);
  uint64_t gathered[kChunkSize];  // Nothing wider converts.
  GatherElements(*tensor_, positions, chunk.size, gathered);
  ConvertElements(own, gathered, type, values, chunk.size);
}

void WriteChunkFrom(ElementType type, const void* values, Chunk chunk, Tensor& tensor) {
  ConvertElements(type, values, tensor.type(),
                  tensor.bytes() + chunk.first * ElementSize(tensor.type()), chunk.size);
}

void RoundTo(ElementType type, double* values, int count) {
  double narrow[kChunkSize];
  ConvertElements(kFloat64, values, type, narrow, count);
  ConvertElements(type, narrow, kFloat64, values, count);
}

}  // namespace sard::ref
