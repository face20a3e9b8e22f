// What the kernels of the neural network operators share. They hold whole tensors in double.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <vector>

#include "ref/reference.h"

namespace sard::ref {

using Doubles = std::vector<double>;

// The elements of an input, or `count` copies of `otherwise` if it is left out.
Doubles ValuesOr(const StepContext& ctx, int index, int64_t count, double otherwise = 0);
// The elements of a tensor that is seen under `shape` and then broadcast to `target`.
Doubles BroadcastValues(const Tensor& tensor, const Shape& shape, const Shape& target);
// The product of the sizes, once it is known that the session can hold that many doubles.
int64_t CheckRoom(const StepContext& ctx, std::initializer_list<int64_t> sizes);

// Writes an output that may be left out.
void AssignIfWanted(StepContext& ctx, int index, const Doubles& values);
// For an integer tensor, rounds to even and saturates first.
void AssignRounded(Tensor& tensor, Doubles values);
// The tensor with one more axis: of the two parts of a complex number, or else of size 1.
Tensor RealParts(const Tensor& tensor);

// Adds the product of a [rows, depth] and b [depth, columns] to c [rows, columns]. Rows of b and c
// lie `stride` apart.
template <class T>
void MultiplyAdd(const T* a, const T* b, T* c, int64_t rows, int64_t depth, int64_t columns,
                 int64_t stride) {
  for (int64_t row = 0; row < rows; ++row) {
    T* sums = c + row * stride;
    for (int64_t k = 0; k < depth; ++k) {
      const T factor = a[row * depth + k];
      const T* terms = b + k * stride;
      for (int64_t column = 0; column < columns; ++column) sums[column] += factor * terms[column];
    }
  }
}

double Dot(const double* a, const double* b, int64_t count);

// The pixels of an image that make up one interpolated value, and their weights.
class Stencil {
 public:
  struct Tap {
    int64_t index;
    double weight;
  };

  // Goes back to the one pixel of an image with no axes.
  void Reset() { taps_.assign(1, {0, 1}); }
  // Appends an axis. Taps outside it stand for zeros.
  void AddAxis(int64_t size, std::span<const Tap> along);
  // Appends an axis, with the two neighbours of `position`.
  void AddLinearAxis(int64_t size, double position);

  const std::vector<Tap>& taps() const { return taps_; }
  double Apply(const double* image, int64_t stride = 1) const;

 private:
  std::vector<Tap> taps_ = {{0, 1}};
  std::vector<Tap> spare_;
};

}  // namespace sard::ref
