// Working through tensors a chunk at a time, in buffers on the stack.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <type_traits>

#include "base/function_ref.h"
#include "sard/tensor.h"

namespace sard::ref {

inline constexpr int kChunkSize = 256;

// Elements `first` up to `first + size` of a tensor, in row-major order.
struct Chunk {
  int64_t first;
  int size;
};

void ForEachChunk(int64_t count, FunctionRef<void(Chunk)> visit);

// Calls `run` with a double, int64_t or uint64_t: the one that holds every value of `type`.
template <class Run>
void WithComputeType(ElementType type, const Run& run) {
  if (IsFloat(type)) return run(double{});
  return type == kUInt64 ? run(uint64_t{}) : run(int64_t{});
}

// Signed integers may not overflow, so their sums and products go through this type, which wraps.
template <class T>
using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;

// The larger and the smaller of two. NaN wins.
template <class T>
T Larger(T a, T b) {
  return a > b || std::isnan(a) ? a : b;
}
template <class T>
T Smaller(T a, T b) {
  return a < b || std::isnan(a) ? a : b;
}

// Says where the elements of a tensor of `shape` go when it is broadcast to `target`.
class Broadcast {
 public:
  Broadcast(const Shape& shape, const Shape& target);

  bool is_identity() const { return is_identity_; }
  // For each element of this chunk of the target, its position in the smaller tensor.
  void Positions(Chunk chunk, int64_t* positions) const;

 private:
  Shape extent_;  // The target, with neighbouring axes merged where they step evenly.
  Shape strides_;
  bool is_identity_;
};

// Copies the elements at `positions` to consecutive places. Strings are copied too.
void GatherElements(const Tensor& source, const int64_t* positions, int count, void* target);

// Reads a tensor as if it were broadcast, and converts it.
class ChunkReader {
 public:
  explicit ChunkReader(const Tensor& tensor) : ChunkReader(tensor, tensor.shape()) {}
  ChunkReader(const Tensor& tensor, const Shape& target)
      : ChunkReader(tensor, tensor.shape(), target) {}
  // Sees the tensor under `shape` first.
  ChunkReader(const Tensor& tensor, const Shape& shape, const Shape& target)
      : tensor_(&tensor), broadcast_(shape, target) {}

  template <class T>
  void Read(Chunk chunk, T* values) const {
    ReadAs(chunk, ElementTypeOf<T>(), values);
  }
  void ReadAs(Chunk chunk, ElementType type, void* values) const;
  const Broadcast& broadcast() const { return broadcast_; }

 private:
  const Tensor* tensor_;
  Broadcast broadcast_;
};

void WriteChunkFrom(ElementType type, const void* values, Chunk chunk, Tensor& tensor);
template <class T>
void WriteChunk(const T* values, Chunk chunk, Tensor& tensor) {
  WriteChunkFrom(ElementTypeOf<T>(), values, chunk, tensor);
}

// Rounds each value to the nearest that the float type holds.
void RoundTo(ElementType type, double* values, int count);

}  // namespace sard::ref
