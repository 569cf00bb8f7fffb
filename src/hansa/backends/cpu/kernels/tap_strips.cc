#include <map>

#include "hansa/backends/cpu/kernels/tap_runs.h"

namespace hansa::kernels {
namespace {

/// The positions along an axis that have the same taps.
struct Alike {
  std::vector<int64_t> taps;
  /// Of each tap's other position, from the least.
  std::vector<int64_t> offsets;
  /// Each own position, and the least of its other ones.
  std::vector<std::pair<int64_t, int64_t>> positions;
};

std::vector<Alike> sort_axis(const WindowAxis& axis, bool backward, int64_t first, int64_t end) {
  std::map<std::vector<int64_t>, Alike> sorted;
  std::vector<int64_t> taps, others;
  for (int64_t own = first; own < end; ++own) {
    taps.clear();
    others.clear();
    for (int64_t tap = 0; tap < axis.size; ++tap) {
      const int64_t reach = tap * axis.dilation - axis.pad_before;
      if (backward && (own - reach) % axis.stride != 0) continue;
      const int64_t other = backward ? (own - reach) / axis.stride : own * axis.stride + reach;
      if (other < 0 || other >= (backward ? axis.output : axis.input)) continue;
      taps.push_back(tap);
      others.push_back(other);
    }
    const int64_t least = others.empty() ? 0 : std::ranges::min(others);
    Alike& alike = sorted[taps];
    if (alike.positions.empty()) {
      alike.taps = taps;
      for (const int64_t other : others) alike.offsets.push_back(other - least);
    }
    alike.positions.emplace_back(own, least);
  }
  std::vector<Alike> all;
  all.reserve(sorted.size());
  for (auto& [key, alike] : sorted) all.push_back(std::move(alike));
  return all;
}

/// The first and the end of the other positions.
std::pair<int64_t, int64_t> reach_of(const std::vector<Alike>& axis) {
  int64_t first = INT64_MAX, end = 0;
  for (const Alike& alike : axis) {
    for (const auto& [own, other] : alike.positions) {
      for (const int64_t offset : alike.offsets) {
        first = std::min(first, other + offset);
        end = std::max(end, other + offset + 1);
      }
    }
  }
  return {std::min(first, end), end};
}

struct Widths {
  int64_t own;
  int64_t other;
  int64_t filter;
};

void add_runs(const Alike& down, const Alike& across, const Widths& widths, size_t images,
              TapStrip& strip) {
  TapRun run{.first_pixel = strip.pixels.size(),
             .pixels_per_image = down.positions.size() * across.positions.size()};
  const bool has_taps = !down.taps.empty() && !across.taps.empty();
  for (size_t image = 0; image < images; ++image) {
    for (const auto& [y, other_y] : down.positions) {
      for (const auto& [x, other_x] : across.positions) {
        const size_t own = image * strip.own_count + (y * widths.own + x) - strip.own_first;
        const size_t other =
            image * strip.other_count + (other_y * widths.other + other_x) - strip.other_first;
        strip.pixels.push_back({own * kSlice, has_taps ? other * kSlice : 0});
      }
    }
  }
  for (size_t i = 0; i < down.taps.size(); ++i) {
    for (size_t j = 0; j < across.taps.size(); ++j) {
      if (run.count == TapRun::kMostTaps) {
        strip.runs.push_back(run);
        run.count = 0;
        run.continues = true;
      }
      run.taps[run.count] = (down.taps[i] * widths.filter + across.taps[j]) * kSlice;
      run.offsets[run.count++] = (down.offsets[i] * widths.other + across.offsets[j]) * kSlice;
    }
  }
  strip.runs.push_back(run);
}

}  // namespace

std::vector<TapStrip> cut_strips(const Window& window, bool backward, size_t lines, size_t images) {
  const auto own = [&](const WindowAxis& axis) { return backward ? axis.input : axis.output; };
  const auto other = [&](const WindowAxis& axis) { return backward ? axis.output : axis.input; };
  const Widths widths{own(window.width), other(window.width), window.width.size};
  const std::vector<Alike> columns = sort_axis(window.width, backward, 0, widths.own);
  std::vector<TapStrip> strips;
  for (int64_t first = 0, end = 0; first < own(window.height); first = end) {
    end = std::min(first + static_cast<int64_t>(lines), own(window.height));
    const std::vector<Alike> rows = sort_axis(window.height, backward, first, end);
    const auto [from, to] =
        images > 1 ? std::pair{int64_t{0}, other(window.height)} : reach_of(rows);
    TapStrip& strip = strips.emplace_back();
    strip.own_first = first * widths.own;
    strip.own_count = (end - first) * widths.own;
    strip.other_first = from * widths.other;
    strip.other_count = (to - from) * widths.other;
    for (const Alike& down : rows) {
      for (const Alike& across : columns) add_runs(down, across, widths, images, strip);
    }
  }
  return strips;
}

}  // namespace hansa::kernels
