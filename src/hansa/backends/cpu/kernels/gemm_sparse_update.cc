#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "hansa/backends/cpu/kernels/even_split.h"
#include "hansa/backends/cpu/kernels/gemm_methods.h"
#include "hansa/backends/cpu/kernels/gemm_sparse.h"
#include "hansa/backends/cpu/kernels/targets.h"
#include "hansa/base/threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "hansa/backends/cpu/kernels/gemm_sparse_update.cc"
#include <hwy/foreach_target.h>

#include "hansa/backends/cpu/kernels/update-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hansa::kernels::HWY_NAMESPACE {
namespace {

// A strip of `b` this large stays in the first-level cache while the rows go by.
constexpr size_t kStripFloats = 5120;
// So do the results that are handed on together.
constexpr size_t kBandFloats = 2048;
constexpr size_t kBandRows = 64;

// A term holds its line's address and its factor in registers, and its dot product if it has one.
template <bool kDots>
constexpr size_t kMostTerms = !kDots || kRegisters == 32 ? 10 : 6;

/// Some columns of the product. The pointers are to their first.
struct Strip {
  const float* a;
  size_t m;
  /// A copy, whose lines zeros fill to whole vectors.
  const float* b;
  size_t b_stride;
  size_t columns;
  float alpha;
  /// Null, or with rows `n` apart.
  const float* weights;
  size_t n;
  float* dots;
};

/// For one row: out = partial + the sum of the first so many terms, or, with an addend, alpha times
/// that + addend. Gives the other terms.
template <size_t kTerms, bool kDots>
HWY_FLATTEN uint64_t add_terms(const Strip& strip, uint64_t terms, size_t row, const float* partial,
                               const float* addend, float* out) {
  const float* const old = kDots ? strip.weights + row * strip.n : nullptr;
  const float alpha = strip.alpha;
  const float* lines[kTerms];
  Vector factors[kTerms], dots[kTerms];
  const uint64_t taken = terms;
  HANSA_UNROLL
  for (size_t i = 0; i < kTerms; ++i) {
    const size_t term = take_bit(terms);
    lines[i] = strip.b + term * strip.b_stride;
    factors[i] = splat(strip.a[term * strip.m + row]);
    dots[i] = zeros();
  }
  const auto add = [&]<size_t kVectors>(size_t at, auto lanes) HWY_ATTR {
    Vector sums[kVectors], weights[kVectors];
    HANSA_UNROLL
    for (size_t v = 0; v < kVectors; ++v) {
      sums[v] = zeros();
      if constexpr (kDots) weights[v] = in_register(lanes.load(old + at + v * kLanes));
    }
    if (HWY_UNLIKELY(partial != nullptr)) {
      HANSA_UNROLL
      for (size_t v = 0; v < kVectors; ++v) sums[v] = load(partial + at + v * kLanes);
    }
    HANSA_UNROLL
    for (size_t i = 0; i < kTerms; ++i) {
      HANSA_UNROLL
      for (size_t v = 0; v < kVectors; ++v) {
        Vector b = load(lines[i] + at + v * kLanes);
        if constexpr (kDots) {
          b = in_register(b);
          dots[i] = hn::MulAdd(b, weights[v], dots[i]);
        }
        sums[v] = hn::MulAdd(factors[i], b, sums[v]);
      }
    }
    if (addend != nullptr) {
      HANSA_UNROLL
      for (size_t v = 0; v < kVectors; ++v)
        sums[v] = hn::MulAdd(sums[v], splat(alpha), lanes.load(addend + at + v * kLanes));
    }
    HANSA_UNROLL
    for (size_t v = 0; v < kVectors; ++v) lanes.store(sums[v], out + at + v * kLanes);
  };
  constexpr size_t kStep = !kDots || kRegisters == 32 ? 4 : kTerms < 6 ? 2 : 1;
  const size_t columns = strip.columns;
  size_t at = 0;
  for (; at + kStep * kLanes <= columns; at += kStep * kLanes)
    add.template operator()<kStep>(at, Whole());
  for_each_vector(columns - at, [&](size_t rest, auto lanes)
                                    HWY_ATTR { add.template operator()<1>(at + rest, lanes); });
  if constexpr (kDots) {
    uint64_t left = taken;
    HANSA_UNROLL
    for (size_t i = 0; i < kTerms; ++i)
      strip.dots[take_bit(left) * strip.m + row] += sum_lanes(dots[i]);
  }
  return terms;
}

template <bool kDots, size_t... kIndex>
constexpr auto make_loops(std::index_sequence<kIndex...>) {
  return std::array{add_terms<kIndex + 1, kDots>...};
}

/// The same bits, with the sums in registers. It suits a narrow strip and many terms.
template <size_t kVectors>
HWY_FLATTEN void hold_sums(const Strip& strip, uint64_t terms, size_t row, const float* addend,
                           float* out) {
  const Part last(strip.columns - (kVectors - 1) * kLanes);
  Vector sums[kVectors];
  sum_terms(sums, terms, strip.a + row, strip.m, strip.b, kVectors * kLanes, last);
  finish_row(sums, strip.alpha, addend, last);
  store_row(sums, out, last);
}

template <size_t... kIndex>
constexpr auto make_holders(std::index_sequence<kIndex...>) {
  return std::array{hold_sums<kIndex + 1>...};
}

template <bool kDots>
HWY_INLINE void update_row(const Strip& strip, uint64_t terms, size_t row, float* spare,
                           const float* addend, float* out) {
  constexpr size_t kMost = kMostTerms<kDots>;
  static constexpr auto kLoops = make_loops<kDots>(std::make_index_sequence<kMost>());
  static constexpr auto kHolders = make_holders(std::make_index_sequence<kMostSums>());
  if (!kDots && strip.b_stride <= kMostSums * kLanes)
    return kHolders[strip.b_stride / kLanes - 1](strip, terms, row, addend, out);
  const float* partial = nullptr;
  size_t left = __builtin_popcountll(terms);
  while (left > kMost) {
    const size_t count = std::min(kMost, (left + 1) / 2);
    terms = kLoops[count - 1](strip, terms, row, partial, nullptr, spare);
    partial = spare;
    left -= count;
  }
  kLoops[left - 1](strip, terms, row, partial, addend, out);
}

void update_strip(const GemmShape& shape, const GemmArgs& args, const Nonzeros& nonzeros,
                  const WeightPass& pass, Range rows, Range columns) {
  const size_t m = shape.m, n = shape.n, k = shape.k, width = columns.count;
  const size_t stride = hwy::RoundUpTo(width, kLanes), end = rows.first + rows.count;
  HWY_ALIGN float b[kStripFloats], partial[kBandFloats], results[kBandFloats];
  FiniteCheck check;
  for (size_t term = 0; term < k; ++term) {
    for_each_vector(width, [&](size_t at, auto lanes) HWY_ATTR {
      const Vector value = lanes.load(args.b + term * n + columns.first + at);
      check.see(value);
      store(value, b + term * stride + at);
    });
  }
  const uint64_t forced = check.holds() && std::isfinite(args.alpha) ? 0 : first_bits(k);
  const bool is_in_place = !pass.take && args.addend == args.out;
  const float* weights = pass.weights ? pass.weights + columns.first : nullptr;
  const Strip strip{args.a, m, b, stride, width, args.alpha, weights, n, pass.input_gradient};
  const size_t height = pass.take ? std::min(kBandRows, kBandFloats / stride) : kBandRows;
  for (size_t first = rows.first; first < end; first += height) {
    const size_t count = std::min(height, end - first), corner = first * n + columns.first;
    uint64_t live = 0;
    for (size_t i = 0; i < count; ++i)
      live |= uint64_t{(nonzeros.bits(first + i, 0, k) | forced) != 0} << i;
    const auto addend = [&](size_t i) {
      return args.addend ? args.addend + corner + i * n : nullptr;
    };
    const auto out = [&](size_t i) {
      return pass.take ? results + i * width : args.out + corner + i * n;
    };
    for (uint64_t dead = is_in_place ? 0 : first_bits(count) & ~live; dead != 0;) {
      const size_t i = take_bit(dead);
      copy_or_clear(addend(i), out(i), width);
    }
    while (live != 0) {
      const size_t i = take_bit(live), row = first + i;
      const uint64_t terms = nonzeros.bits(row, 0, k) | forced;
      weights ? update_row<true>(strip, terms, row, partial, addend(i), out(i))
              : update_row<false>(strip, terms, row, partial, addend(i), out(i));
    }
    if (pass.take && width == n) pass.take(corner, count * n, results);
    for (size_t i = 0; pass.take && width < n && i < count; ++i)
      pass.take(corner + i * n, width, results + i * width);
  }
}

EvenSplit cut_into_strips(const GemmShape& shape, bool has_dots) {
  const size_t k = shape.k, fit = std::min(kStripFloats / k, kBandFloats) / kLanes;
  const bool holds_sums = !has_dots && k > 2 * kMostTerms<false>;
  return {hwy::DivCeil<size_t>(shape.n, kLanes), holds_sums ? std::min(fit, kMostSums) : fit};
}

// A term costs what it does in a dense product, and about so many vectors more.
double densest(const GemmShape& shape, bool has_dots) {
  const auto vectors = static_cast<double>(cut_into_strips(shape, has_dots).size(0));
  return vectors / (vectors + (has_dots || vectors > kMostSums ? 16 : 7));
}

void update_rows(const GemmShape& shape, const GemmArgs& args, const Nonzeros& nonzeros,
                 const WeightPass& pass, Range rows) {
  const size_t n = shape.n;
  const EvenSplit strips = cut_into_strips(shape, pass.weights != nullptr);
  for (size_t i = 0, at = 0; i < strips.parts(); at += strips.size(i++) * kLanes)
    update_strip(shape, args, nonzeros, pass, rows,
                 {at, std::min(strips.size(i) * kLanes, n - at)});
}

}  // namespace
}  // namespace hansa::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hansa::kernels {

HWY_EXPORT(update_rows);
HWY_EXPORT(densest);

double densest_update(const GemmShape& shape, bool with_input_gradient) {
  return HWY_DYNAMIC_DISPATCH(densest)(shape, with_input_gradient);
}

void update_by_nonzeros(const GemmShape& shape, const GemmArgs& args, const Nonzeros& nonzeros,
                        const WeightPass& pass) {
  constexpr size_t kLineFloats = 16;
  if (pass.weights != nullptr) std::fill_n(pass.input_gradient, shape.k * shape.m, 0.0F);
  share(shape.m, fewest_shared(shape.n * shape.k), kLineFloats, [&](size_t first, size_t count) {
    HWY_DYNAMIC_DISPATCH(update_rows)(shape, args, nonzeros, pass, {first, count});
  });
}

}  // namespace hansa::kernels
#endif
