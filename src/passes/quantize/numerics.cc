#include "passes/quantize/numerics.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace sard::passes {
namespace {

// A bin is a float's exponent and the first 6 bits of its fraction, from 2^-32 to 2^32.
constexpr int kDroppedBits = 23 - 6;
constexpr int32_t kFirstKey = (127 - 32) << 6;
constexpr int32_t kBinsPerSign = 64 << 6;
constexpr uint32_t kMagnitudeBits = 0x7fffffff;
constexpr uint32_t kExponentBits = 0x7f800000;

// Below this a scale's inverse, or its product with another, might not be a normal float.
constexpr float kLeastScale = 1e-20F;

// To the nearest, for magnitudes under 2^22. Unlike nearbyint, it is no call on plain x86-64.
float Nearest(float value) { return value + 0x1.8p23F - 0x1.8p23F; }

float Clamped(float value, float low, float high) {
  return value < low ? low : value > high ? high : value;
}

// Rounds each weight to a multiple of its step, of at most `limit`. Then it lowers, one weight at a
// time, the squared error of an output whose inputs are partly their own, partly their window's,
// and partly common to all.
void RoundBalanced(std::span<float> weights, const float* steps, int64_t taps, float limit) {
  constexpr float kWindowShare = 1;
  constexpr float kCommonShare = 0.25;
  const int64_t size = std::ssize(weights);
  float* const values = weights.data();
  std::vector<float> error_store(size);
  float* const errors = error_store.data();
  float total = 0;
  for (int64_t i = 0; i < size; ++i) {
    const float rounded = Nearest(values[i] / steps[i]) * steps[i];
    total += errors[i] = rounded - values[i];
    values[i] = rounded;
  }
  if (taps == 0) return;
  const float window_share = taps > 1 ? kWindowShare : 0;
  // The nearer a weight was to a tie, the less it costs to round it the other way.
  for (const float nearness : {0.45F, 0.35F, 0.2F}) {
    for (int64_t first = 0; first < size; first += taps) {
      float window = 0;
      for (int64_t i = first; i < first + taps; ++i) window += errors[i];
      for (int64_t i = first; i < first + taps; ++i) {
        if (std::abs(errors[i]) < nearness * steps[i]) continue;
        const float move = errors[i] > 0 ? -steps[i] : steps[i];
        const float slope = 2 * (errors[i] + window_share * window + kCommonShare * total);
        const float change = move * (slope + move * (1 + window_share + kCommonShare));
        if (change >= 0 || std::abs(values[i] + move) > limit) continue;
        values[i] += move;
        errors[i] += move;
        window += move;
        total += move;
      }
    }
  }
}

}  // namespace

Histogram::Histogram() : counts_(size_t{2} * kBinsPerSign) {}

bool Histogram::Add(std::span<const float> values) {
  int64_t* const counts = counts_.data();
  Interval range = range_;
  for (const float value : values) {
    const auto bits = std::bit_cast<uint32_t>(value);
    if ((bits & kExponentBits) == kExponentBits) return false;
    const int32_t key = static_cast<int32_t>((bits & kMagnitudeBits) >> kDroppedBits) - kFirstKey;
    const int32_t bin = key < 0 ? 0 : key < kBinsPerSign ? key : kBinsPerSign - 1;
    ++counts[value < 0 ? kBinsPerSign - 1 - bin : kBinsPerSign + bin];
    if (value < range.low) range.low = value;
    if (value > range.high) range.high = value;
  }
  range_ = range;
  return true;
}

std::vector<Histogram::Bin> Histogram::FilledBins() const {
  const auto edge = [&](int32_t index) {
    const int32_t bin = std::abs(index - kBinsPerSign);
    const float size = bin == 0 ? 0
                       : bin == kBinsPerSign
                           ? INFINITY
                           : std::bit_cast<float>((bin + kFirstKey) << kDroppedBits);
    return Clamped(index < kBinsPerSign ? -size : size, range_.low, range_.high);
  };
  std::vector<Bin> bins;
  for (int32_t i = 0; i < 2 * kBinsPerSign; ++i) {
    if (counts_[i] > 0) bins.push_back({edge(i), edge(i + 1), static_cast<double>(counts_[i])});
  }
  return bins;
}

Interval Histogram::Percentile(double percent) const {
  const std::vector<Bin> bins = FilledBins();
  if (bins.empty()) return range_;
  double tail = 0;
  for (const Bin& bin : bins) tail += bin.count * (100 - percent) / 200;
  const auto first_kept = [&](auto bin) {
    for (double left = tail; bin->count <= left; ++bin) left -= bin->count;
    return *bin;
  };
  const Interval kept = {std::min(first_kept(bins.begin()).low, 0.F),
                         std::max(first_kept(bins.rbegin()).high, 0.F)};
  // Where nearly all values are 0, the rest are the signal.
  return kept.high - kept.low > 0x1p-30F ? kept : range_;
}

Interval Histogram::LeastError() const {
  const std::vector<Bin> bins = FilledBins();
  const auto error_of = [&](Interval interval) {
    const double step = (double{interval.high} - interval.low) / 255;
    double error = 0;
    for (const Bin& bin : bins) {
      const double value = (double{bin.low} + bin.high) / 2;
      const double excess = value < 0 ? interval.low - value : value - interval.high;
      const double rounding = std::abs(value) < step / 2 ? value * value : step * step / 12;
      error += bin.count * (rounding + (excess > 0 ? excess * excess : 0));
    }
    return error;
  };
  constexpr int kCandidates = 32;
  Interval best = range_;
  double least = error_of(best);
  for (float Interval::* const end : {&Interval::high, &Interval::low, &Interval::high}) {
    Interval candidate = best;
    for (int i = kCandidates; i > 0 && range_.*end != 0; --i) {
      candidate.*end = range_.*end * (static_cast<float>(i) / kCandidates);
      if (const double error = error_of(candidate); error < least) {
        least = error;
        best = candidate;
      }
    }
  }
  return best;
}

void Moments::Add(const Tensor& values, int axis) {
  if (values.size() == 0) return;
  const int64_t channels = values.shape()[axis];
  const int64_t run = values.shape().Product(axis + 1, values.rank());
  sums_.resize(channels);
  squares_.resize(channels);
  ranges_.resize(channels);
  const float* value = values.data<float>();
  for (int64_t left = values.shape().Product(0, axis); left > 0; --left) {
    for (int64_t channel = 0; channel < channels; ++channel) {
      double sum = 0, square = 0;
      Interval range = ranges_[channel];
      for (const float* const end = value + run; value != end; ++value) {
        sum += *value;
        square += double{*value} * *value;
        if (*value < range.low) range.low = *value;
        if (*value > range.high) range.high = *value;
      }
      ranges_[channel] = range;
      sums_[channel] += sum;
      squares_[channel] += square;
    }
    count_ += static_cast<double>(run);
  }
}

std::vector<float> SmoothingFactors(const Moments& inputs) {
  constexpr float kLeastUseful = 2, kLargest = 16;
  std::vector<float> factors(inputs.channels());
  for (int64_t i = 0; i < inputs.channels(); ++i) {
    factors[i] = std::max(-inputs.Range(i).low, inputs.Range(i).high);
  }
  std::vector<float> sorted = factors;
  std::sort(sorted.begin(), sorted.end());
  const float median = sorted.empty() ? 0 : sorted[sorted.size() / 2];
  if (median == 0 || std::sqrt(sorted.back() / median) < kLeastUseful) return {};
  for (float& factor : factors) factor = Clamped(std::sqrt(factor / median), 1, kLargest);
  return factors;
}

float LargestMagnitude(std::span<const float> values) {
  uint32_t largest = 0;  // As integers, magnitudes keep their order, and NaNs come last.
  for (const float value : values) {
    const uint32_t bits = std::bit_cast<uint32_t>(value) & kMagnitudeBits;
    if (bits > largest) largest = bits;
  }
  return std::bit_cast<float>(largest);
}

float RoundToBytes(std::span<float> weights, int64_t taps, float least_scale) {
  const float scale = std::max({LargestMagnitude(weights) / 127, least_scale, kLeastScale});
  for (float& weight : weights) weight /= scale;
  RoundBalanced(weights, std::vector<float>(weights.size(), 1).data(), taps, 127);
  return scale;
}

void RoundToHalves(std::span<float> weights, int64_t taps) {
  std::vector<float> steps(weights.begin(), weights.end());
  for (float& step : steps) {
    const auto power = std::bit_cast<float>(std::bit_cast<uint32_t>(step) & kExponentBits);
    step = (power > 0x1p-14F ? power : 0x1p-14F) * 0x1p-10F;
  }
  RoundBalanced(weights, steps.data(), taps, 65504);
}

BlockGrid RoundToNibbles(std::span<float> weights, const float* importance) {
  const int64_t size = std::ssize(weights);
  float* const values = weights.data();
  const float unit = std::max(LargestMagnitude(weights), kLeastScale);
  Interval range;
  for (int64_t i = 0; i < size; ++i) {
    values[i] /= unit;
    if (values[i] < range.low) range.low = values[i];
    if (values[i] > range.high) range.high = values[i];
  }
  const float width = std::max(range.high - range.low, 1.F);
  BlockGrid best = {.scale = width / 15, .zero_point = 0};
  float best_gain = 0;
  // Each candidate spreads the range over another number of steps, and so picks the codes. Least
  // squares then give the scale for those codes, and how much of the weights' energy they keep.
  for (int candidate = 0; candidate < 16; ++candidate) {
    const float inverse = (14 + 0.25F * static_cast<float>(candidate)) / width;
    const float zero = Clamped(Nearest(-0.5F - (range.low + range.high) / 2 * inverse), -8, 7);
    float along = 0, energy = 0;
    for (int64_t i = 0; i < size; ++i) {
      const float code = Clamped(Nearest(values[i] * inverse), -8 - zero, 7 - zero);
      along += importance[i] * code * values[i];
      energy += importance[i] * code * code;
    }
    if (along * along > best_gain * energy) {
      best_gain = along * along / energy;
      best = {.scale = along / energy, .zero_point = static_cast<int>(zero)};
    }
  }
  for (int64_t i = 0; i < size; ++i) {
    values[i] =
        Clamped(Nearest(values[i] / best.scale) + static_cast<float>(best.zero_point), -8, 7);
  }
  best.scale *= unit;
  return best;
}

}  // namespace sard::passes
