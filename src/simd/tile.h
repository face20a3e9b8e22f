// A tile is the innermost loop of a matrix product: a block of sums that stays in registers. It
// knows the instructions, and nothing of caches or threads. cpu/matrix/multiply.h knows those.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace sard::simd {

// A step is one element of a row of A, times one row of B.
struct Tile {
  // For the profile, such as "f32 6x16".
  std::string Label() const {
    return std::string(name) + ' ' + std::to_string(rows) + 'x' + std::to_string(columns);
  }

  std::string_view name;
  int rows, columns;
  int depth = 1;  // The steps that one instruction takes.
  // It takes at most this many steps at a time, in multiples of `block_unit`.
  int64_t block_depth, block_unit;
  // And this many rows. With 0, as many as suit the cache.
  int64_t block_rows = 0;
};

}  // namespace sard::simd
