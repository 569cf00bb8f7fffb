#include "hansa/backends/cpu/kernels/gaussian.h"

#include "hansa/backends/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "hansa/backends/cpu/kernels/gaussian.cc"
#include <hwy/foreach_target.h>

#include "hansa/backends/cpu/kernels/math-inl.h"
#include "hansa/backends/cpu/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hansa::kernels::HWY_NAMESPACE {
namespace {

static_assert(kNormalPairs % kLanes == 0);

HWY_INLINE Vector low_bits(hn::Vec<Ints> word) {
  return hn::ConvertTo(Floats(), hn::And(word, hn::Set(Ints(), 0x7fffffff)));
}

void normals_loop(const uint32_t* bits, size_t pairs, float* out) {
  const auto* words = reinterpret_cast<const int32_t*>(bits);
  for (size_t i = 0; i < pairs; i += kLanes) {
    const auto coarse = hn::LoadU(Ints(), words + i);
    const auto fine = hn::LoadU(Ints(), words + pairs + i);
    const auto turn = hn::LoadU(Ints(), words + 2 * pairs + i);

    const Vector uniform = hn::MulAdd(low_bits(coarse), splat(0x1p-31f),
                                      hn::MulAdd(low_bits(fine), splat(0x1p-62f), splat(0x1p-63f)));
    // The radius over the square root of two.
    const Vector radius = hn::Sqrt(magnitude(log(uniform)));

    // Within 45 degrees of zero, where the series are short.
    const Vector angle =
        hn::Mul(hn::ConvertTo(Floats(), turn), splat(std::numbers::pi_v<float> * 0x1p-33f));
    const Vector square = hn::Mul(angle, angle);
    const Vector sine = hn::Mul(
        angle, polynomial(square, 1.0f, -1.0f / 6, 1.0f / 120, -1.0f / 5040, 1.0f / 362880));
    const Vector cosine =
        polynomial(square, 1.0f, -1.0f / 2, 1.0f / 24, -1.0f / 720, 1.0f / 40320, -1.0f / 3628800);

    // These are turned by 45 degrees into the first quadrant. The two spare bits give the signs.
    store(hn::CopySign(hn::Mul(radius, hn::Sub(cosine, sine)), hn::BitCast(Floats(), coarse)),
          out + i);
    store(hn::CopySign(hn::Mul(radius, hn::Add(cosine, sine)), hn::BitCast(Floats(), fine)),
          out + pairs + i);
  }
}

}  // namespace
}  // namespace hansa::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hansa::kernels {

HWY_EXPORT(normals_loop);

void normals_from_bits(const uint32_t* bits, size_t pairs, float* out) {
  HWY_DYNAMIC_DISPATCH(normals_loop)(bits, pairs, out);
}

}  // namespace hansa::kernels
#endif
