// Loops that combine the elements of a row, or of a window of rows.
#pragma once

#include <cstdint>

namespace sard::simd {

enum class Reduction { kSum, kSumSquare, kMax, kMin };

float ReduceRow(Reduction reduction, const float* x, int64_t size);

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
// y[c] = scale * the reduction of channel c over the window, which is not empty.
void ReduceWindow(Reduction reduction, const Window& window, float scale, float* y,
                  int64_t channels);

// For each channel of [pixels, channels]: its mean, and the sum of its squared distances from that.
void ChannelMoments(const float* x, int64_t pixels, int64_t channels, float* means, float* squares);

// y = e^(x - peak), where `peak` is the largest x. Returns the sum of y.
float ExpRow(const float* x, float peak, float* y, int64_t size);

// The row's mean, which is taken as 0 unless `centred`, and 1 / sqrt(variance + epsilon) about it.
struct Moments {
  float mean;
  float inverse_deviation;
};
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
