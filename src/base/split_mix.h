#pragma once

#include <cstdint>

namespace sard {

// The next 64 bits of the SplitMix64 generator, which is the same with every standard library.
inline uint64_t NextRandomBits(uint64_t& state) {
  uint64_t bits = state += 0x9E3779B97F4A7C15;
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
  return bits ^ bits >> 31;
}

}  // namespace sard
