// What the processor can do. Whatever depends on that asks here.
#pragma once

#include <cstdint>

namespace sard {

// Bytes for each core. The default is safe for any recent one.
struct CacheSizes {
  int64_t l2 = 512 << 10;
};

// A feature is set only if the system supports it too.
struct Processor {
  CacheSizes caches;
  // On x86.
  bool sse4 = false;
  bool avx2 = false;  // With FMA, F16C and BMI2.
  bool avx_vnni = false;
  bool avx512 = false;  // F, VL, DQ and BW.
  bool avx512_vnni = false;
  bool avx512_bf16 = false;
  // On Arm.
  bool dot_product = false;
  bool int8_matrix = false;
};

const Processor& ThisProcessor();

}  // namespace sard
