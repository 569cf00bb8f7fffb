// Chooses the instruction sets that the kernels are compiled for. Include it before Highway.
#pragma once

// Few CPUs stop at SSE, AVX3_DL adds nothing for floats, and the kernels keep vectors in arrays,
// which rules out the targets whose vectors have no fixed size.
#define HWY_DISABLED_TARGETS \
  (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)

/// Unrolls a loop of constant length fully, so that the arrays it indexes live in registers.
/// Under a sanitizer they stay in memory anyway, and the unrolled checks take minutes to compile.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define HANSA_UNROLL
#else
#define HANSA_UNROLL _Pragma("GCC unroll 32")
#endif
