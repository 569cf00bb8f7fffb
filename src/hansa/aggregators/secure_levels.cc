#include "hansa/aggregators/secure_levels.h"

#include <cmath>
#include <limits>

#include "hansa/aggregators/parts.h"
#include "hansa/local/arithmetic.h"
#include "hansa/ops/arrays.h"
#include "hansa/ops/math.h"

namespace hansa::aggregators::internal {
namespace {

using hansa::internal::only_if;

constexpr int64_t kLargestInt64 = std::numeric_limits<int64_t>::max();

Symbol int64_constant(const Symbol& beside, int64_t value) {
  return beside.graph().constant(Tensor::scalar(value));
}

/// The levels between the bounds of one tensor.
class Scale {
 public:
  Scale(const Symbol& lower, const Symbol& upper, const Levels& levels)
      : lower_(lower), upper_(upper), levels_(levels), is_float_(is_floating(lower.dtype())) {
    const DType wide = is_float_ ? DType::kFloat64 : DType::kInt64;
    low_ = cast(lower, wide);
    high_ = cast(upper, wide);
    if (!is_float_) return;
    per_unit_ = divide_no_nan(top(), high_ - low_);
    // With a whole offset, zero is a level, so that a sum of zeros is zero.
    offset_ = round(low_ * per_unit_);
  }

  /// The lower bound, once both are known to be usable.
  Symbol checked_lower() const {
    const Symbol range = high_ - low_;
    const Symbol fits = is_float_ ? logical_and(is_finite(range), is_finite(offset_))
                                  : logical_and(logical_and(range >= 0, abs(low_) >= 0),
                                                equal(high_ < 0, upper_ < 0));
    return only_if(logical_and(lower_ <= upper_, fits), lower_,
                   "a secure sum's bounds must be in order, finite and less than 2^63 apart, but "
                   "are",
                   {lower_, upper_});
  }

  Symbol encode(const Symbol& x) const {
    if (!is_float_)
      return cast(cast(clamp(x, lower_, upper_), DType::kInt64) - low_, levels_.dtype);
    const Symbol bounded = cast(clamp(nan_to_zero(x), lower_, upper_), DType::kFloat64);
    return cast(minimum(round(bounded * per_unit_) - offset_, top()), levels_.dtype);
  }

  Symbol decode(const Symbol& total, const Symbol& clients) const {
    const Symbol sum = only_if(clients <= capacity(), total,
                               "a secure sum would wrap, so narrow its bounds or the cohort; its "
                               "clients, and the most that its width holds, are",
                               {clients, capacity()});
    if (is_float_) {
      const Symbol count = cast(clients, DType::kFloat64);
      const Symbol units = (cast(sum, DType::kFloat64) + count * offset_) / per_unit_;
      return cast(where(equal(per_unit_, 0), count * low_, units), lower_.dtype());
    }
    const Symbol exact = cast(sum, DType::kInt64) + clients * low_;
    const Symbol result = cast(exact, lower_.dtype());
    return only_if(equal(cast(result, DType::kInt64), exact), result,
                   fmt::format("a secure sum would wrap in {}, so sum a wider dtype; the total is",
                               lower_.dtype()),
                   {exact});
  }

 private:
  double top() const { return std::ldexp(1, levels_.float_bits) - 1; }

  /// The most clients whose levels, and whose values, add up without wrapping.
  Symbol capacity() const {
    const Symbol room = int64_constant(
        low_, levels_.dtype == DType::kInt32 ? std::numeric_limits<int32_t>::max() : kLargestInt64);
    if (is_float_) return floor_divide(room, scalar_like(room, top()));
    const Symbol magnitude = maximum(maximum(abs(low_), abs(high_)), 1);
    return reduce_min(
        flattened(minimum(floor_divide(room, maximum(high_ - low_, 1)),
                          floor_divide(int64_constant(low_, kLargestInt64), magnitude))));
  }

  Symbol lower_;
  Symbol upper_;
  Levels levels_;
  bool is_float_;
  /// The bounds in 64 bits.
  Symbol low_;
  Symbol high_;
  Symbol per_unit_;
  Symbol offset_;
};

Symbols with_scales(const Symbols& values, const Symbols& bounds, const Levels& levels,
                    const std::function<Symbol(const Scale&, const Symbol&)>& fn) {
  const std::vector<Symbol> lower = bounds[0].leaves();
  const std::vector<Symbol> upper = bounds[1].leaves();
  size_t next = 0;
  return map_leaves(values, [&](const Symbol& x) {
    const size_t index = bounds[0].is_struct() ? next++ : 0;
    return fn(Scale(lower[index], upper[index], levels), x);
  });
}

}  // namespace

Traced sum_of_levels(const Traced& value, const Traced& bounds, const Levels& levels) {
  const Traced checked = map_local({bounds}, [&](const Symbols& both) {
    return Symbols::tuple(
        {with_scales(both[0], both, levels,
                     [](const Scale& scale, const Symbol&) { return scale.checked_lower(); }),
         both[1]});
  });
  const Traced sent = map_local({value, federated_broadcast(checked)},
                                [&](const Symbols& mine, const Symbols& both) {
                                  return with_scales(mine, both, levels, &Scale::encode);
                                });
  const Traced totals = federated_secure_sum_bitwidth(sent, levels.bits);
  const Traced clients = federated_secure_sum_bitwidth(federated_value(1, kClients), 1);
  return map_local({totals, checked, clients}, [&](const Symbols& sums, const Symbols& both,
                                                   const Symbol& count) {
    return with_scales(sums, both, levels, [&](const Scale& scale, const Symbol& sum) {
      return scale.decode(sum, cast(count, DType::kInt64));
    });
  });
}

}  // namespace hansa::aggregators::internal
