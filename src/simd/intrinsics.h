// The intrinsics of x86, for loops that are written for one instruction set and not with Highway.
#pragma once

#include <hwy/base.h>

// GCC 12 warns of the undefined vectors in its own header.
HWY_DIAGNOSTICS(push)
#if !HWY_COMPILER_CLANG
#pragma GCC diagnostic ignored "-Wuninitialized"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#if defined(__x86_64__)
#include <immintrin.h>
#endif
HWY_DIAGNOSTICS(pop)

#define SARD_UNROLL _Pragma("GCC unroll 32")
