#include "hansa/backends/cpu/kernels/tap_runs.h"

#include <utility>

#include "hansa/backends/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "hansa/backends/cpu/kernels/tap_runs.cc"
#include <hwy/foreach_target.h>

#include "hansa/backends/cpu/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hansa::kernels::HWY_NAMESPACE {
namespace {

// Short chains of additions let the next pixels begin sooner.
constexpr size_t kChain = 5;

template <size_t kTaps, bool kOfFilter>
void sum_run(const TapRun& run, const TapRun::Pixel* pixel, size_t count, size_t width,
             const TapBuffers& buffers, NextBlock& next) {
  const bool continues = run.continues;
  const TapRun::Pixel* const end = pixel + count;
  for (size_t lane = 0; lane < width; lane += kLanes) {
    Vector weights[kTaps + 1], grads[kTaps + 1];
    const float* others[kTaps + 1];
    HANSA_UNROLL
    for (size_t tap = 0; tap < kTaps; ++tap) {
      weights[tap] = load(buffers.filter + run.taps[tap] + lane);
      grads[tap] = zeros();
      others[tap] = buffers.other + run.offsets[tap] + lane;
      // GCC would otherwise add the offset again for each pixel.
      asm("" : "+r"(others[tap]));
    }
    const float* const owns = kOfFilter ? buffers.own + lane : nullptr;
    float* const sums = buffers.sums + lane;
    uintptr_t address = next.address;
    const size_t step = next.step;
    for (const TapRun::Pixel* at = pixel; at != end; ++at) {
      NextBlock::fetch(address);
      NextBlock::fetch(address + 64);
      address += step;
      const auto [own, other] = *at;
      const Vector factor = kOfFilter ? load(owns + own) : zeros();
      Vector chains[2] = {continues ? load(sums + own) : zeros(), zeros()};
      HANSA_UNROLL
      for (size_t tap = 0; tap < kTaps; ++tap) {
        Vector x = load(others[tap] + other);
        if constexpr (kOfFilter) {
          x = in_register(x);
          grads[tap] = hn::MulAdd(x, factor, grads[tap]);
        }
        chains[tap / kChain] = hn::MulAdd(x, weights[tap], chains[tap / kChain]);
      }
      store(kTaps > kChain ? hn::Add(chains[0], chains[1]) : chains[0], sums + own);
    }
    next.address = address;
    next.turn();
    if constexpr (kOfFilter) {
      HANSA_UNROLL
      for (size_t tap = 0; tap < kTaps; ++tap) {
        float* const total = buffers.filter_grad + run.taps[tap] + lane;
        store(hn::Add(grads[tap], load(total)), total);
      }
    }
  }
}

template <size_t... kIndex>
constexpr auto make_loops(std::index_sequence<kIndex...>) {
  return std::array{sum_run<kIndex / 2, kIndex % 2 == 1>...};
}

void sum_strip(const TapStrip& strip, size_t images, size_t width, const TapBuffers& buffers,
               NextBlock& next) {
  static constexpr auto kLoops = make_loops(std::make_index_sequence<2 * TapRun::kMostTaps + 2>());
  for (const TapRun& run : strip.runs) {
    kLoops[2 * run.count + (buffers.own == nullptr ? 0 : 1)](
        run, strip.pixels.data() + run.first_pixel, images * run.pixels_per_image, width, buffers,
        next);
  }
}

size_t count_steps(size_t channels) { return hwy::DivCeil(channels, kLanes); }

}  // namespace
}  // namespace hansa::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hansa::kernels {

HWY_EXPORT(sum_strip);
HWY_EXPORT(count_steps);

size_t tap_steps(size_t channels) { return HWY_DYNAMIC_DISPATCH(count_steps)(channels); }

void sum_taps(const TapStrip& strip, size_t images, size_t width, const TapBuffers& buffers,
              NextBlock& next) {
  HWY_DYNAMIC_DISPATCH(sum_strip)(strip, images, width, buffers, next);
}

}  // namespace hansa::kernels
#endif
