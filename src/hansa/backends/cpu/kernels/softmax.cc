#include "hansa/backends/cpu/kernels/softmax.h"

#include <algorithm>

#include "hansa/backends/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "hansa/backends/cpu/kernels/softmax.cc"
#include <hwy/foreach_target.h>

#include "hansa/backends/cpu/kernels/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hansa::kernels::HWY_NAMESPACE {
namespace {

// A row is whole vectors and then a tail of 1 to kLanes values. The tail stays in a register from
// its load to its store, so a short row makes one trip to memory.
struct RowLayout {
  HWY_INLINE explicit RowLayout(size_t classes)
      : whole((classes - 1) / kLanes * kLanes), tail(classes - whole) {}

  size_t whole;
  Part tail;
};

HWY_INLINE float row_max(const float* x, const RowLayout& row) {
  Vector best = hn::IfThenElse(row.tail.mask(), row.tail.load(x + row.whole), splat(-kInfinity));
  for (size_t i = 0; i < row.whole; i += kLanes) best = hn::Max(best, load(x + i));
  return hn::GetLane(hn::MaxOfLanes(Floats(), best));
}

HWY_INLINE Vector tail_exp(const float* x, float max, const RowLayout& row) {
  const Vector shifted = hn::Sub(row.tail.load(x + row.whole), splat(max));
  return hn::IfThenElseZero(row.tail.mask(), exp(hn::IfThenElseZero(row.tail.mask(), shifted)));
}

// Stores a row's softmax and returns its denominator.
HWY_INLINE float softmax_row(const float* x, float max, const RowLayout& row, float* out) {
  const Vector tail = tail_exp(x, max, row);
  Vector sums = tail;
  for (size_t i = 0; i < row.whole; i += kLanes) {
    const Vector e = exp(hn::Sub(load(x + i), splat(max)));
    store(e, out + i);
    sums = hn::Add(sums, e);
  }
  const float total = sum_lanes(sums);
  for (size_t i = 0; i < row.whole; i += kLanes)
    store(hn::Div(load(out + i), splat(total)), out + i);
  row.tail.store(hn::Div(tail, splat(total)), out + row.whole);
  return total;
}

void softmax_rows(const float* logits, size_t rows, size_t classes, float* out) {
  const RowLayout row(classes);
  for (size_t r = 0; r < rows; ++r) {
    const float* x = logits + r * classes;
    softmax_row(x, row_max(x, row), row, out + r * classes);
  }
}

void log_softmax_rows(const float* logits, size_t rows, size_t classes, float* out) {
  const RowLayout row(classes);
  for (size_t r = 0; r < rows; ++r) {
    const float* x = logits + r * classes;
    const float max = row_max(x, row);
    Vector sums = tail_exp(x, max, row);
    for (size_t i = 0; i < row.whole; i += kLanes) {
      sums = hn::Add(sums, exp(hn::Sub(load(x + i), splat(max))));
    }
    const Vector log_total = log(splat(sum_lanes(sums)));
    for_each_vector(classes, [&](size_t i, auto lanes) HWY_ATTR {
      const Vector shifted = hn::Sub(lanes.load(x + i), splat(max));
      lanes.store(hn::Sub(shifted, log_total), out + r * classes + i);
    });
  }
}

void cross_entropy_rows(const float* logits, const int64_t* labels, size_t rows, size_t classes,
                        float* loss, float* gradient) {
  const RowLayout row(classes);
  // Each step runs over a group of rows, so their latencies overlap and they share one logarithm.
  for (size_t first = 0; first < rows; first += kLanes) {
    const size_t count = std::min(kLanes, rows - first);
    const float* x = logits + first * classes;
    float* out = gradient + first * classes;
    float maxima[kLanes];
    float picked[kLanes] = {};
    float totals[kLanes] = {};
    for (size_t r = 0; r < count; ++r) {
      maxima[r] = row_max(x + r * classes, row);
      picked[r] = x[r * classes + labels[first + r]] - maxima[r];
    }
    for (size_t r = 0; r < count; ++r) {
      totals[r] = softmax_row(x + r * classes, maxima[r], row, out + r * classes);
    }
    for (size_t r = 0; r < count; ++r) out[r * classes + labels[first + r]] -= 1;
    Part(count).store(hn::Sub(log(load(totals)), load(picked)), loss + first);
  }
}

float shifted_exp_row(float* x, size_t count, float shift) {
  const RowLayout row(count);
  Vector sums = tail_exp(x, shift, row);
  row.tail.store(sums, x + row.whole);
  for (size_t i = 0; i < row.whole; i += kLanes) {
    const Vector e = exp(hn::Sub(load(x + i), splat(shift)));
    store(e, x + i);
    sums = hn::Add(sums, e);
  }
  return sum_lanes(sums);
}

void backward_row(const float* shares, const float* kept, size_t count, float* grad) {
  Vector sums = zeros();
  for_each_vector(count, [&](size_t i, auto lanes) HWY_ATTR {
    sums = hn::MulAdd(lanes.load(kept + i), lanes.load(grad + i), sums);
  });
  const Vector total = splat(sum_lanes(sums));
  for_each_vector(count, [=](size_t i, auto lanes) HWY_ATTR {
    const Vector direct = hn::Mul(lanes.load(kept + i), lanes.load(grad + i));
    lanes.store(hn::NegMulAdd(lanes.load(shares + i), total, direct), grad + i);
  });
}

}  // namespace
}  // namespace hansa::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hansa::kernels {

HWY_EXPORT(softmax_rows);
HWY_EXPORT(log_softmax_rows);
HWY_EXPORT(cross_entropy_rows);
HWY_EXPORT(shifted_exp_row);
HWY_EXPORT(backward_row);

float shifted_exp(float* x, size_t count, float shift) {
  return HWY_DYNAMIC_DISPATCH(shifted_exp_row)(x, count, shift);
}

void softmax_backward(const float* shares, const float* kept, size_t count, float* grad) {
  HWY_DYNAMIC_DISPATCH(backward_row)(shares, kept, count, grad);
}

void softmax(const float* logits, size_t rows, size_t classes, float* out) {
  HWY_DYNAMIC_DISPATCH(softmax_rows)(logits, rows, classes, out);
}

void log_softmax(const float* logits, size_t rows, size_t classes, float* out) {
  HWY_DYNAMIC_DISPATCH(log_softmax_rows)(logits, rows, classes, out);
}

void softmax_cross_entropy(const float* logits, const int64_t* labels, size_t rows, size_t classes,
                           float* loss, float* gradient) {
  HWY_DYNAMIC_DISPATCH(cross_entropy_rows)(logits, labels, rows, classes, loss, gradient);
}

}  // namespace hansa::kernels
#endif
