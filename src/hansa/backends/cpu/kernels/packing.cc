#include "hansa/backends/cpu/kernels/packing.h"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "hansa/backends/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "hansa/backends/cpu/kernels/packing.cc"
#include <hwy/foreach_target.h>

#include "hansa/backends/cpu/kernels/rounding-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hansa::kernels::HWY_NAMESPACE {
namespace {

using Unsigned = hn::RebindToUnsigned<Floats>;
using Bits = hn::Vec<Unsigned>;

enum class Source { kFloat, kRounded, kNarrow };

template <Source kSource>
using Element = std::conditional_t<kSource == Source::kNarrow, uint16_t, float>;

HWY_INLINE Bits same(uint32_t bits) { return hn::Set(Unsigned(), bits); }

/// As float32.
template <Source kSource>
HWY_INLINE Bits load_bits(const Element<kSource>* from) {
  if constexpr (kSource == Source::kNarrow) {
    const hn::Rebind<uint16_t, Floats> halves;
    return hn::ShiftLeft<16>(hn::PromoteTo(Unsigned(), hn::LoadU(halves, from)));
  } else if constexpr (kSource == Source::kRounded) {
    return hn::BitCast(Unsigned(), rounded(load(from)));
  } else {
    return hn::BitCast(Unsigned(), load(from));
  }
}

/// The words of adjacent terms.
template <Source kSource>
HWY_INLINE Bits load_pairs(const Element<kSource>* from) {
  HWY_ALIGN uint16_t halves[2 * kLanes];
  if constexpr (kSource == Source::kNarrow) {
    hwy::CopyBytes<sizeof halves>(from, halves);
  } else if constexpr (kLanes == 1) {
    return hn::Or(hn::ShiftRight<16>(load_bits<kSource>(from)), load_bits<kSource>(from + 1));
  } else {
#if HWY_TARGET != HWY_SCALAR
    const Bits low = load_bits<kSource>(from), high = load_bits<kSource>(from + kLanes);
    return hn::Or(hn::ShiftRight<16>(hn::ConcatEven(Unsigned(), high, low)),
                  hn::ConcatOdd(Unsigned(), high, low));
#endif
  }
  return hn::LoadU(Unsigned(), reinterpret_cast<const uint32_t*>(halves));
}

/// `read(from)` takes `kCount` elements. Here the line may end before that, and zeros follow.
template <size_t kCount, typename T, typename Read>
HWY_INLINE Bits read_within(const T* line, size_t at, size_t count, const Read& read) {
  if (HWY_LIKELY(at + kCount <= count)) return read(line + at);
  if (at >= count) return same(0);
  T rest[kCount] = {};
  std::copy(line + at, line + count, rest);
  return read(rest);
}

template <typename Word>
HWY_INLINE void fill(const Pieces to, const Word& word) {
  for (size_t piece = 0; piece < to.count; ++piece) {
    for (size_t at = 0; at < to.width; at += kLanes)
      store(hn::BitCast(Floats(), word(piece * to.width + at)), to.data + piece * to.stride + at);
  }
}

template <Source kSource>
HWY_INLINE Bits singles(const void* line, size_t at, size_t count) {
  return read_within<kLanes>(static_cast<const Element<kSource>*>(line), at, count,
                             [](const auto* from) HWY_ATTR { return load_bits<kSource>(from); });
}

template <Source kSource, bool kPairs>
HWY_FLATTEN void along(const void* line, size_t count, const Pieces& to) {
  fill(to, [=](size_t at) HWY_ATTR {
    if constexpr (!kPairs) return singles<kSource>(line, at, count);
    return read_within<2 * kLanes>(static_cast<const Element<kSource>*>(line), 2 * at, count,
                                   [](const auto* from)
                                       HWY_ATTR { return load_pairs<kSource>(from); });
  });
}

template <Source kSource, bool kPairs>
HWY_FLATTEN void across(const void* line, const void* next, size_t count, const Pieces& to) {
  fill(to, [=](size_t at) HWY_ATTR {
    const Bits first = singles<kSource>(line, at, count);
    if constexpr (!kPairs) return first;
    return hn::Or(hn::ShiftRight<16>(first),
                  singles<kSource>(next, at, next == nullptr ? 0 : count));
  });
}

template <Source kSource, bool kPairs>
constexpr Packing kPacking{along<kSource, kPairs>, across<kSource, kPairs>};

Packing find_packing(bool is_narrow, bool rounds, size_t terms_per_word) {
  using enum Source;
  if (terms_per_word == 2) return is_narrow ? kPacking<kNarrow, true> : kPacking<kRounded, true>;
  if (is_narrow) return kPacking<kNarrow, false>;
  return rounds ? kPacking<kRounded, false> : kPacking<kFloat, false>;
}

}  // namespace
}  // namespace hansa::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hansa::kernels {

HWY_EXPORT(find_packing);

Packing packing_for(bool is_narrow, bool rounds, size_t terms_per_word) {
  return HWY_DYNAMIC_DISPATCH(find_packing)(is_narrow, rounds, terms_per_word);
}

}  // namespace hansa::kernels
#endif
