// Products and depthwise convolution whose sums become bytes while they are still in registers.
// A tile, its constants and the rounding fit together only in the 32 registers of AVX-512.
#pragma once

#include "simd/int8_depthwise.h"
#include "simd/int8_rows.h"

namespace sard::simd {

inline constexpr int64_t kFusedColumns = 64;

// Whether the loops below can run. Their epilogue must give bytes, and its floats must fit an int32
// before they are clamped.
bool HasFusedInt8();

// For at most kFusedColumns, in neighbouring panels. `upcoming` is fetched meanwhile.
void MultiplyToBytes(const StagedRows& a, const int8_t* panels, int64_t panel_size,
                     const SumsEpilogue& epilogue, const Placement& place,
                     std::span<const int8_t> upcoming);

// For all channels of some whole lines or a part of one, with no residual. The window is 3 wide and
// one step tall, and has a stride of 1 or 2 and no dilation along the line. `line.rows` goes on to
// the later lines, and the weights are readable for kFusedColumns past their end.
void ConvolveDepthwiseToBytes(const DepthwiseLine& line, int64_t lines,
                              const SumsEpilogue& epilogue, int64_t first_pixel);

}  // namespace sard::simd
