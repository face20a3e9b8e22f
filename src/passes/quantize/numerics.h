// The arithmetic of quantising: statistics of activations, and the rounding of weights.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "sard/tensor.h"

namespace sard::passes {

// It always holds 0, which padding needs to be exact.
struct Interval {
  float low = 0;
  float high = 0;
};

// Bins grow with the magnitude, as floats do. So one pass is enough, in any order, with no range
// known beforehand.
class Histogram {
 public:
  Histogram();

  // False if a value is not finite.
  bool Add(std::span<const float> values);

  Interval Range() const { return range_; }
  Interval Percentile(double percent) const;
  Interval LeastError() const;  // For 256 levels.

 private:
  struct Bin {
    float low, high;
    double count;
  };
  std::vector<Bin> FilledBins() const;  // In rising order.

  std::vector<int64_t> counts_;
  Interval range_;
};

// The mean, the mean square and the range of each channel of a layer's input.
class Moments {
 public:
  void Add(const Tensor& values, int axis);

  int64_t channels() const { return count_ > 0 ? std::ssize(sums_) : 0; }
  double count() const { return count_; }  // Of each channel's values.
  double Mean(int64_t channel) const { return sums_[channel] / count_; }
  double MeanSquare(int64_t channel) const { return squares_[channel] / count_; }
  Interval Range(int64_t channel) const { return ranges_[channel]; }

 private:
  std::vector<double> sums_;
  std::vector<double> squares_;
  std::vector<Interval> ranges_;
  double count_ = 0;
};

// In transformers, a few channels are far larger than the rest, and leave those few of the 256
// levels. Dividing each channel by its factor, and multiplying its weights by it, moves half of the
// imbalance to the weights. Empty if there is too little to gain.
std::vector<float> SmoothingFactors(const Moments& inputs);

// NaN if a value is.
float LargestMagnitude(std::span<const float> values);

// These round, in place, the weights of one output channel. Inputs are mostly correlated: through
// their mean, and more so under the `taps` weights of one window. So near ties are broken to make
// the errors cancel within each window and over the channel. With 0 taps, all go to the nearest.
//
// To whole numbers from -127 to 127. Returns their scale.
float RoundToBytes(std::span<float> weights, int64_t taps, float least_scale);
// To numbers that float16 holds.
void RoundToHalves(std::span<float> weights, int64_t taps);

struct BlockGrid {
  float scale;
  int zero_point;
};
// Rounds a block in place to whole numbers from -8 to 7, on the grid that gives the least squared
// error, each weighted by its `importance`.
BlockGrid RoundToNibbles(std::span<float> weights, const float* importance);

}  // namespace sard::passes
