#include "hansa/backends/cpu/kernels/patches.h"

#include <algorithm>

#include "hansa/backends/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "hansa/backends/cpu/kernels/patches.cc"
#include <hwy/foreach_target.h>

#include "hansa/backends/cpu/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hansa::kernels::HWY_NAMESPACE {
namespace {

// `count` values that are adjacent both in the images and in the patches, for each of `windows`
// neighbouring windows.
struct Runs {
  int64_t image;
  int64_t patch;
  int64_t count;
  int64_t windows;
};

HWY_INLINE int64_t image_step(const Window& w) { return w.width.stride * w.channels; }
HWY_INLINE int64_t patch_step(const Window& w) { return w.height.size * w.width.size * w.channels; }

// Calls `body(runs)` until it has seen every tap that is not padding.
template <typename Body>
HWY_INLINE void for_each_runs(const Window& window, int64_t first_line, int64_t lines,
                              const Body& body) {
  const WindowAxis height = window.height, width = window.width;
  const int64_t channels = window.channels;
  // Without dilation a whole row of a window is adjacent in the image.
  const int64_t taps = width.dilation == 1 ? width.size : 1;
  for (int64_t line = 0; line < lines; ++line) {
    const int64_t image = (first_line + line) / height.output;
    const int64_t top = (first_line + line) % height.output * height.stride - height.pad_before;
    for (int64_t i = 0; i < height.size; ++i) {
      const int64_t y = top + i * height.dilation;
      if (y < 0 || y >= height.input) continue;
      const int64_t image_row = (image * height.input + y) * width.input;
      for (int64_t j = 0; j < width.size; j += taps) {
        for (int64_t x = 0, windows; x < width.output; x += windows) {
          const int64_t left = x * width.stride - width.pad_before + j * width.dilation;
          const int64_t begin = std::max<int64_t>(left, 0);
          const int64_t end = std::min(left + taps, width.input);
          windows = end - begin < taps
                        ? 1
                        : std::min((width.input - end) / width.stride + 1, width.output - x);
          if (begin >= end) continue;
          const int64_t tap = i * width.size + j + begin - left;
          body(Runs{(image_row + begin) * channels,
                    (line * width.output + x) * patch_step(window) + tap * channels,
                    (end - begin) * channels, windows});
        }
      }
    }
  }
}

void gather(const Window& window, int64_t first_line, int64_t lines, const float* images,
            float* patches) {
  const int64_t from_step = image_step(window), to_step = patch_step(window);
  std::fill_n(patches, lines * window.width.output * to_step, 0.0f);
  for_each_runs(window, first_line, lines, [=](const Runs runs) HWY_ATTR {
    for_each_vector(runs.count, [=](int64_t c, auto lanes) HWY_ATTR {
      for (int64_t x = 0; x < runs.windows; ++x) {
        lanes.store(lanes.load(images + runs.image + x * from_step + c),
                    patches + runs.patch + x * to_step + c);
      }
    });
  });
}

void scatter(const Window& window, int64_t first_line, int64_t lines, const float* patches,
             float* images) {
  const int64_t from_step = patch_step(window), to_step = image_step(window);
  for_each_runs(window, first_line, lines, [=](const Runs runs) HWY_ATTR {
    for_each_vector(runs.count, [=](int64_t c, auto lanes) HWY_ATTR {
      for (int64_t x = 0; x < runs.windows; ++x) {
        float* to = images + runs.image + x * to_step + c;
        lanes.store(hn::Add(lanes.load(to), lanes.load(patches + runs.patch + x * from_step + c)),
                    to);
      }
    });
  });
}

}  // namespace
}  // namespace hansa::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hansa::kernels {

HWY_EXPORT(gather);
HWY_EXPORT(scatter);

void gather_patches(const Window& window, int64_t first_line, int64_t lines, const float* images,
                    float* patches) {
  HWY_DYNAMIC_DISPATCH(gather)(window, first_line, lines, images, patches);
}

void scatter_patches(const Window& window, int64_t first_line, int64_t lines, const float* patches,
                     float* images) {
  HWY_DYNAMIC_DISPATCH(scatter)(window, first_line, lines, patches, images);
}

}  // namespace hansa::kernels
#endif
