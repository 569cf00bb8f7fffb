#include "hansa/backends/cpu/kernels/targets.h"
#include "hansa/backends/cpu/kernels/tile_kernel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "hansa/backends/cpu/kernels/tile_float.cc"
#include <hwy/foreach_target.h>

#include "hansa/backends/cpu/kernels/multiply-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hansa::kernels::HWY_NAMESPACE {
namespace {

#include "hansa/backends/cpu/kernels/tile_loops-inl.h"

struct FloatUnit {
  using Vector = HWY_NAMESPACE::Vector;
  static constexpr size_t kRows = kRegisters * 3 / 8;
  static constexpr size_t kLanes = HWY_NAMESPACE::kLanes;

  static HWY_INLINE Vector zero() { return zeros(); }
  static HWY_INLINE Vector load(const float* from) { return HWY_NAMESPACE::load(from); }
  static HWY_INLINE Vector splat(const float* from) { return HWY_NAMESPACE::splat(*from); }
  static HWY_INLINE Vector add_product(Vector sum, Vector a, Vector b) {
    HWY_NAMESPACE::add_product(sum, a, b);
    return sum;
  }
  static HWY_INLINE void store(Vector sum, float* to) { HWY_NAMESPACE::store(sum, to); }
};

TileKernel find_tile() { return vector_kernel<FloatUnit>(1); }

}  // namespace
}  // namespace hansa::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hansa::kernels {

HWY_EXPORT(find_tile);

TileKernel float_tile() { return HWY_DYNAMIC_DISPATCH(find_tile)(); }

}  // namespace hansa::kernels
#endif
