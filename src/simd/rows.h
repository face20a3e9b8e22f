// Loops that combine the elements of a row, or of a window of rows.
#pragma once

#include <cfloat>
#include <cmath>
#include <cstdint>

namespace sard::simd {

// Sums are made in double. So long ones do not drift, and the mean of equal numbers is exact.
enum class Reduction { kSum, kSumSquare, kMax, kMin };

double ReduceRow(Reduction reduction, const float* x, int64_t size);
// y[i] = scale * the reduction of row i.
void ReduceRows(Reduction reduction, const float* x, int64_t rows, int64_t size, double scale,
                float* y);

// The pixels of a channels-last window. Strides count floats.
struct Window {
  const float* data;
  int64_t rows;
  int64_t row_stride;
  int64_t columns;
  int64_t column_stride;
  int64_t planes = 1;
  int64_t plane_stride = 0;
};
// y[c] = the reduction of channel c over the window, times `scale` if it is a sum.
void ReduceWindow(Reduction reduction, const Window& window, double scale, float* y,
                  int64_t channels);

// For each channel of [pixels, channels]: the sums of its distances from `origins`, and of their
// squares. Measuring from one of the elements keeps a variance from cancelling.
void SumDistances(const float* x, int64_t pixels, int64_t channels, const float* origins,
                  double* sums, double* squares);

// y = kExpScale * e^(x - peak), where `peak` is the largest x. Returns the sum of y. The factor
// keeps the smallest results, which would otherwise be subnormal.
inline constexpr double kExpScale = 0x1p32;
double ExpRow(const float* x, float peak, float* y, int64_t size);

// The row's mean, which is taken as 0 unless `centred`, and 1 / sqrt(variance + epsilon) about it.
struct Moments {
  float mean;
  float inverse_deviation;
};
// From the sums of `count` distances from `origin`, and of their squares.
inline Moments MomentsOf(double origin, double sum, double squares, int64_t count, float epsilon) {
  const double shift = sum / static_cast<double>(count), spread = squares - sum * shift;
  // The operators sum their squares in float, where they may overflow.
  const double variance = spread > FLT_MAX ? INFINITY : spread / static_cast<double>(count);
  return {static_cast<float>(origin + shift),
          static_cast<float>(1 / std::sqrt(variance + epsilon))};
}
Moments RowMoments(const float* x, int64_t size, bool centred, float epsilon);
// y = (x - mean) * inverse_deviation * scale + bias. `bias` may be null.
void NormalizeRow(const float* x, Moments moments, const float* scale, const float* bias, float* y,
                  int64_t size);

// y = the sum over k of weights[k] * rows[k].
void BlendRows(const float* const* rows, const float* weights, int64_t count, float* y,
               int64_t size);

// y = bias + the sum over k of the rows at x + x_offsets[k] and w + w_offsets[k], multiplied.
void SumProducts(const float* x, const int64_t* x_offsets, const float* w, const int64_t* w_offsets,
                 int64_t count, const float* bias, float* y, int64_t size);

}  // namespace sard::simd
