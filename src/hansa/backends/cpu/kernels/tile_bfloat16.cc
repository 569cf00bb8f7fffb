// The tile kernels on AVX512-BF16 and on AMX, for which this Highway has no operations.
#include "hansa/backends/cpu/kernels/tile_kernel.h"

#include "hansa/backends/cpu/kernels/targets.h"

#ifdef __x86_64__
#include <cpuid.h>
#include <hwy/targets.h>
#include <immintrin.h>

#include <array>
#include <cstdint>

#include "hansa/base/system.h"

HWY_PUSH_ATTRIBUTES("avx512f,avx512bw,avx512vl,avx512bf16")
namespace hansa::kernels {
namespace {

#include "hansa/backends/cpu/kernels/tile_loops-inl.h"

struct PairUnit {
  using Vector = __m512;
  static constexpr size_t kRows = 12;
  static constexpr size_t kLanes = 16;

  static HWY_INLINE Vector zero() { return _mm512_setzero_ps(); }
  static HWY_INLINE Vector load(const float* from) { return _mm512_loadu_ps(from); }
  static HWY_INLINE Vector splat(const float* from) { return _mm512_set1_ps(*from); }
  static HWY_INLINE Vector add_product(Vector sum, Vector a, Vector b) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
  }
  static HWY_INLINE void store(Vector sum, float* to) { _mm512_storeu_ps(to, sum); }
};

/// GCC's own forms of these instructions do not tell it which memory they touch.
struct MatrixUnit {
  struct alignas(64) Configuration {
    uint8_t palette = 1;
    std::array<uint8_t, 15> reserved{};
    std::array<uint16_t, 16> row_bytes{64, 64, 64, 64, 64, 64, 64, 64};
    std::array<uint8_t, 16> rows{16, 16, 16, 16, 16, 16, 16, 16};
  };

  static void enter() {
    static constexpr Configuration kConfiguration;
    asm volatile("ldtilecfg %0" ::"m"(kConfiguration));
  }
  static void leave() { asm volatile("tilerelease"); }

  template <int kTo>
  static HWY_INLINE void zero() {
    asm volatile("tilezero %%tmm%c0" ::"i"(kTo));
  }
  template <int kTo>
  static HWY_INLINE void load(const float* from, size_t stride) {
    asm volatile("tileloadd (%0,%1,1), %%tmm%c2" ::"r"(from), "r"(stride), "i"(kTo) : "memory");
  }
  template <int kSum, int kA, int kB>
  static HWY_INLINE void add_product() {
    asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" ::"i"(kSum), "i"(kA), "i"(kB));
  }
  template <int kFrom>
  static HWY_INLINE void store(float* to, size_t stride) {  // NOLINT(*-non-const-parameter)
    asm volatile("tilestored %%tmm%c2, (%0,%1,1)" ::"r"(to), "r"(stride), "i"(kFrom) : "memory");
  }
};

constexpr TileKernel kPairKernel = vector_kernel<PairUnit>(2);
constexpr TileKernel kMatrixKernel = matrix_kernel<MatrixUnit>();

}  // namespace
}  // namespace hansa::kernels
HWY_POP_ATTRIBUTES

namespace hansa::kernels {
namespace {

std::optional<TileKernel> find_tile() {
  if ((hwy::SupportedTargets() & HWY_AVX3) == 0) return std::nullopt;
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  __cpuid_count(7, 0, eax, ebx, ecx, edx);
  constexpr unsigned kAmxBf16 = 1U << 22, kAmxTile = 1U << 24;
  const bool has_matrices = (edx & kAmxBf16) != 0 && (edx & kAmxTile) != 0;
  if (has_matrices && claim_matrix_registers()) return kMatrixKernel;
  if (eax < 1) return std::nullopt;
  __cpuid_count(7, 1, eax, ebx, ecx, edx);
  constexpr unsigned kAvx512Bf16 = 1U << 5;
  return (eax & kAvx512Bf16) != 0 ? std::optional(kPairKernel) : std::nullopt;
}

}  // namespace

std::optional<TileKernel> bfloat16_tile() {
  static const std::optional<TileKernel> tile = find_tile();
  return tile;
}

}  // namespace hansa::kernels
#else
std::optional<hansa::kernels::TileKernel> hansa::kernels::bfloat16_tile() { return std::nullopt; }
#endif
