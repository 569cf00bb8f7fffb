#include <algorithm>
#include <cmath>

#include "hansa/backends/cpu/kernels/gemm_sparse.h"
#include "hansa/backends/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "hansa/backends/cpu/kernels/gemm_nonzeros.cc"
#include <hwy/foreach_target.h>

#include "hansa/backends/cpu/kernels/update-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hansa::kernels::HWY_NAMESPACE {
namespace {

constexpr size_t kWordBits = Nonzeros::kWordBits;

void mark_rows(const float* a, size_t m, size_t k, uint32_t* words, size_t stride) {
  for (size_t row = 0; row < m; ++row, a += k) {
    size_t first = 0;
    for (; first + kWordBits <= k; first += kWordBits) {
      uint32_t bits = 0;
      HANSA_UNROLL
      for (size_t at = 0; at < kWordBits; at += kLanes)
        bits |= nonzero_lanes(load(a + first + at)) << at;
      words[first / kWordBits * stride + row] = bits;
    }
    if (first == k) continue;
    uint32_t bits = 0;
    for_each_vector(k - first, [&](size_t at, auto lanes) HWY_ATTR {
      bits |= nonzero_lanes(lanes.load(a + first + at)) << at;
    });
    words[first / kWordBits * stride + row] = bits;
  }
}

void mark_columns(const float* a, size_t m, size_t k, uint32_t* words, size_t stride) {
  const hn::RebindToUnsigned<Floats> tag;
  for (size_t first = 0; first < k; first += kWordBits, words += stride) {
    for_each_vector(m, [&](size_t row, auto lanes) HWY_ATTR {
      auto bits = hn::Zero(tag), bit = hn::Set(tag, 1);
      for (size_t term = first; term < std::min(k, first + kWordBits); ++term) {
        const auto is_zero = hn::RebindMask(tag, hn::Eq(lanes.load(a + term * m + row), zeros()));
        bits = hn::Or(bits, hn::IfThenZeroElse(is_zero, bit));
        bit = hn::Add(bit, bit);
      }
      hn::StoreU(bits, tag, words + row);
    });
  }
}

size_t count_bits(const uint32_t* words, size_t count) {
  size_t sum = 0;
  for (size_t i = 0; i < count; ++i) sum += __builtin_popcount(words[i]);
  return sum;
}

bool has_few_zeros(const float* x, size_t count) {
  const size_t most = count / 10;
  size_t found = 0;
  for (size_t at = 0; at + kLanes <= count && found <= most; at += kLanes)
    found += hn::CountTrue(Floats(), hn::Eq(load(x + at), zeros()));
  for (size_t at = count / kLanes * kLanes; at < count; ++at) found += x[at] == 0 ? 1 : 0;
  return 10 * found < count;
}

size_t fewest_columns() { return 5 * kLanes + 1; }

}  // namespace
}  // namespace hansa::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hansa::kernels {

HWY_EXPORT(mark_rows);
HWY_EXPORT(mark_columns);
HWY_EXPORT(count_bits);
HWY_EXPORT(has_few_zeros);
HWY_EXPORT(fewest_columns);

bool suits_nonzeros(const GemmShape& shape) {
  return !shape.transpose_b && !shape.in_bfloat16 && !shape.has_narrow_b && shape.m > 0 &&
         shape.k > 0 && static_cast<size_t>(shape.n) >= HWY_DYNAMIC_DISPATCH(fewest_columns)();
}

// The stride leaves room to store whole vectors.
Nonzeros::Nonzeros(const GemmShape& shape, const float* a)
    : shape_(shape),
      stride_(hwy::RoundUpTo(shape.m, 16)),
      memory_(stride_ * hwy::DivCeil<size_t>(shape.k, kWordBits)) {
  const auto mark =
      shape.transpose_a ? HWY_DYNAMIC_DISPATCH(mark_columns) : HWY_DYNAMIC_DISPATCH(mark_rows);
  mark(a, shape.m, shape.k, reinterpret_cast<uint32_t*>(memory_.data()), stride_);
}

double Nonzeros::density() const {
  size_t count = 0;
  for (size_t index = 0; index < hwy::DivCeil<size_t>(shape_.k, kWordBits); ++index)
    count += HWY_DYNAMIC_DISPATCH(count_bits)(words(index), shape_.m);
  return static_cast<double>(count) / static_cast<double>(shape_.m * shape_.k);
}

bool looks_dense(const GemmShape& shape, const float* a) {
  return HWY_DYNAMIC_DISPATCH(has_few_zeros)(a, shape.transpose_a ? shape.m : shape.k);
}

bool multiply_if_sparse(const GemmShape& shape, const GemmArgs& args) {
  // A shorter sum or row does not repay the search for zeros.
  constexpr int64_t kShortest = 64;
  constexpr double kDensestForward = 0.55;
  const bool fits = shape.transpose_a
                        ? shape.k <= WeightPass::kLargestBatch && args.bias == nullptr &&
                              args.activation == Activation::kNone &&
                              (args.addend != nullptr || args.alpha == 1)
                        : std::min(shape.k, shape.n) >= kShortest && std::isfinite(args.alpha);
  if (!fits || !suits_nonzeros(shape) || looks_dense(shape, args.a)) return false;
  const Nonzeros nonzeros(shape, args.a);
  const double densest = shape.transpose_a ? densest_update(shape, false) : kDensestForward;
  if (nonzeros.density() > densest) return false;
  shape.transpose_a ? update_by_nonzeros(shape, args, nonzeros)
                    : forward_by_nonzeros(shape, args, nonzeros);
  return true;
}

}  // namespace hansa::kernels
#endif
