#include <algorithm>

#include "hansa/backends/cpu/kernels/pooled_conv.h"
#include "hansa/backends/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "hansa/backends/cpu/kernels/pool_choices.cc"
#include <hwy/foreach_target.h>

#include "hansa/backends/cpu/kernels/choices-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hansa::kernels::HWY_NAMESPACE {
namespace {

/// Calls `body(the window's four offsets, pooled offset, lanes)` for each vector of channels.
template <typename Body>
HWY_INLINE void for_each_window(const ImageSizes& sizes, const Body body) {
  const size_t height = sizes.height, width = sizes.width;
  const size_t batch = sizes.batch, pixel = sizes.channels, line = width * pixel;
  // Part of a vector is slow to store. With few channels, these first windows of a line use whole
  // vectors, which spill only onto pixels of that line that are stored later.
  const size_t spilling =
      pixel > 0 && pixel < kLanes ? width / 2 - std::min(width / 2, (kLanes - 1) / pixel) : 0;
  size_t pooled = 0;
  for (size_t image = 0; image < batch; ++image) {
    for (size_t y = 0; y < height / 2; ++y) {
      for (size_t x = 0; x < width / 2; ++x, pooled += pixel) {
        const auto visit = [&](size_t c, auto lanes) HWY_ATTR {
          const size_t first = (image * height + 2 * y) * line + 2 * x * pixel + c;
          const size_t places[] = {first, first + pixel, first + line, first + line + pixel};
          body(places, pooled + c, lanes);
        };
        x < spilling ? visit(0, Whole()) : for_each_vector(pixel, visit);
      }
    }
  }
}

HWY_FLATTEN void choose_loop(const ImageSizes& sizes, const float* images, float* pooled,
                             float* choices) {
  for_each_window(sizes, [=](const size_t* places, size_t at, auto lanes) HWY_ATTR {
    const Maximum best =
        first_maximum(lanes.load(images + places[0]), lanes.load(images + places[1]),
                      lanes.load(images + places[2]), lanes.load(images + places[3]));
    lanes.store(best.value, pooled + at);
    if (choices != nullptr) lanes.store(best.choice, choices + at);
  });
}

HWY_FLATTEN void spread_loop(const ImageSizes& sizes, const float* pooled, const float* choices,
                             float* images) {
  for_each_window(sizes, [=](const size_t* places, size_t at, auto lanes) HWY_ATTR {
    const Vector value = lanes.load(pooled + at);
    const auto choice = hn::BitCast(Ints(), lanes.load(choices + at));
    HANSA_UNROLL
    for (int32_t place = 0; place < 4; ++place) {
      const Mask wins = hn::RebindMask(Floats(), hn::Eq(choice, hn::Set(Ints(), place)));
      lanes.store(hn::IfThenElseZero(wins, value), images + places[place]);
    }
  });
}

}  // namespace
}  // namespace hansa::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hansa::kernels {

HWY_EXPORT(choose_loop);
HWY_EXPORT(spread_loop);

void pool_and_choose(const ImageSizes& sizes, const float* images, float* pooled,
                     int32_t* choices) {
  HWY_DYNAMIC_DISPATCH(choose_loop)(sizes, images, pooled, reinterpret_cast<float*>(choices));
}

void spread_by_choices(const ImageSizes& sizes, const float* pooled, const int32_t* choices,
                       float* images) {
  const auto& [batch, height, width, channels] = sizes;
  if (height % 2 != 0 || width % 2 != 0)
    std::fill_n(images, batch * height * width * channels, 0.0f);
  HWY_DYNAMIC_DISPATCH(spread_loop)(sizes, pooled, reinterpret_cast<const float*>(choices), images);
}

}  // namespace hansa::kernels
#endif
