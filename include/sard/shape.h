#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <vector>

#include "sard/export.h"

namespace sard {

// The sizes of a tensor's axes. It also serves for strides and indices, as it allocates nothing at
// ordinary ranks.
class SARD_API Shape {
 public:
  using value_type = int64_t;

  Shape() = default;
  Shape(std::initializer_list<int64_t> sizes) : Shape(std::span(sizes.begin(), sizes.size())) {}
  Shape(const std::vector<int64_t>& sizes) : Shape(std::span(sizes)) {}
  explicit Shape(std::span<const int64_t> sizes);
  static Shape Filled(int rank, int64_t size);

  int rank() const { return rank_; }
  int64_t* begin() { return spilled_.empty() ? local_.data() : spilled_.data(); }
  const int64_t* begin() const { return spilled_.empty() ? local_.data() : spilled_.data(); }
  int64_t* end() { return begin() + rank_; }
  const int64_t* end() const { return begin() + rank_; }
  int64_t& operator[](int axis) { return begin()[axis]; }
  int64_t operator[](int axis) const { return begin()[axis]; }
  int64_t back() const { return end()[-1]; }
  void push_back(int64_t size);

  // The product of the sizes of axes `first` up to `last`. Throws on overflow or a negative size.
  int64_t Product(int first, int last) const;
  int64_t NumElements() const { return Product(0, rank_); }
  Shape Slice(int first, int last) const;
  // Row-major strides, in elements.
  Shape Strides() const;
  std::vector<int64_t> ToVector() const { return {begin(), end()}; }

  bool operator==(const Shape& other) const;

 private:
  std::array<int64_t, 6> local_{};
  std::vector<int64_t> spilled_;
  int rank_ = 0;
};

SARD_API std::string ToString(const Shape& shape);  // "[1, 3, 224, 224]"

}  // namespace sard
