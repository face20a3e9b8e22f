// The loops of attention that are not matrix products. Strides count floats.
#pragma once

#include <cstdint>

#include "simd/gemm.h"

namespace sard::simd {

// The keys or the values of one head, read in place.
struct Vectors {
  const float* data;
  int64_t stride;
  int64_t count;
  int64_t size;
  Upcoming upcoming = {};
};

inline void Fetch(const Vectors& vectors) {
  for (int64_t j = 0; j < vectors.count; ++j) {
    for (int64_t at = 0; at < vectors.size; at += 16)
      __builtin_prefetch(vectors.data + j * vectors.stride + at, 0, 2);
  }
}

// scores[j] = dot(query, key j)
void ScoreKeys(const float* query, const Vectors& keys, float* scores);
// y += the sum over j of weights[j] * value j
void MixValues(const float* weights, const Vectors& values, float* y);

// One step of a softmax that sees its rows a part at a time. Each score becomes e^(score - peak),
// where `peaks` and `totals` follow the largest score and the sum so far. `decays` gets the factors
// for what earlier steps have summed. Peaks start finite. Each row, and each array, has room for
// whole vectors.
void Exponentiate(const Block& scores, float* peaks, float* totals, float* decays);

// y = x times a factor for each row. The rows of one head are too short and too far apart for the
// hardware to foresee, so this fetches ahead.
void ScaleRows(Operand x, Operand factors, const Block& y);
// The same with a division, which gives the mean of equal numbers exactly.
void DivideRows(Operand x, Operand divisors, const Block& y);

bool AreFinite(const Block& x);

// x[j] = fill wherever flags[j] is `when`.
void FillWhere(const bool* flags, bool when, float fill, float* x, int64_t size);

// Turns each pair (x[i], x[pairs + i]). The second of a pair reads the tables `offset` further on.
void RotateHalves(const float* x, const float* cosines, const float* sines, int64_t offset,
                  float* y, int64_t pairs);

}  // namespace sard::simd
