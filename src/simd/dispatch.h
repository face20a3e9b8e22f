// Include this before Highway. It chooses the targets to compile, and calls the active one.
#pragma once

#include "simd/target.h"

// Tiles are arrays of vectors, which SVE's vectors of no fixed size cannot form.
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
#define HWY_DISABLE_PCLMUL_AES

// SARD_DISPATCH(Gemm)(task) calls the active target's Gemm. Highway's own dispatch would need its
// shared library at run time.
#if defined(__x86_64__)
#define SARD_DISPATCH(Function)                                                             \
  (::sard::simd::Pick(&HWY_STATIC_DISPATCH(Function), &N_SSE4::Function, &N_AVX2::Function, \
                      &N_AVX3::Function))
#else
#define SARD_DISPATCH(Function) HWY_STATIC_DISPATCH(Function)
#endif

namespace sard::simd {

template <class Function>
Function Pick(Function baseline, Function sse4, Function avx2, Function avx512) {
  switch (ActiveTarget()) {
    case Target::kSse4: return sse4;
    case Target::kAvx2: return avx2;
    case Target::kAvx512: return avx512;
    default: return baseline;
  }
}

}  // namespace sard::simd
