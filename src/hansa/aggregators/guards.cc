#include "hansa/aggregators/guards.h"

#include <cmath>
#include <limits>
#include <numbers>

#include "hansa/aggregators/parts.h"
#include "hansa/aggregators/robust_rules.h"
#include "hansa/aggregators/secure_levels.h"
#include "hansa/ir/traversal.h"
#include "hansa/ops/arrays.h"
#include "hansa/ops/math.h"

namespace hansa::aggregators {
namespace {

using internal::around;
using internal::cast_leaves;
using internal::check_floating;
using internal::make_process;
using internal::map_local;
using internal::Round;
using internal::State;

constexpr DType kFloat64 = DType::kFloat64;

constexpr int kDigitBits = 40;
/// The worth of each digit of a wide secure sum.
constexpr double kDigitUnits[] = {0x1p24, 0x1p-16, 0x1p-56};

/// Sizes are counted in classes that are a factor of the root of two apart, from 2^-64 to 2^64.
/// The first class is that of the clients that have no change to send.
constexpr int64_t kClassOfOne = 128;
constexpr int64_t kClasses = 2 * kClassOfOne + 1;
/// A larger allowance would let a small minority pull harder than all the others together.
constexpr double kAllowance = 2;
constexpr double kOutlier = 256;

Symbol to_digits(const Symbol& x) {
  Symbol rest = minimum(maximum(cast(internal::nan_to_zero(x), kFloat64), -0x1p64), 0x1p64);
  std::vector<Symbol> digits;
  for (const double unit : kDigitUnits) {
    const Symbol digit = round(rest / unit);
    rest = rest - digit * unit;
    digits.push_back(cast(digit, DType::kInt64));
  }
  return stack(digits);
}

Symbol from_digits(const Symbol& digits) {
  Symbol total = internal::constant(digits, kFloat64, 0);
  double place = 0;
  for (const double unit : kDigitUnits)
    total =
        total +
        cast(gather(digits, internal::constant(digits, DType::kInt32, place++)), kFloat64) * unit;
  return total;
}

/// The largest magnitude in each tensor, as a float64 vector.
Symbol sizes_of(const Symbols& value) {
  std::vector<Symbol> sizes;
  for (const Symbol& x : value.leaves())
    sizes.push_back(maximum(internal::largest(abs(x), kFloat64), 0));
  return stack(sizes);
}

/// A row for each tensor, with a one at the class of its size if the client has any weight.
Symbol ballot(const Symbols& value, const Symbol& weight) {
  const Symbol place = ceil(log(sizes_of(value)) * (2 / std::numbers::ln2)) + kClassOfOne;
  const Symbol known = minimum(maximum(internal::nan_to_zero(place), 0), kClasses - 1);
  return one_hot(cast(known, DType::kInt32), kClasses, DType::kInt32) *
         cast(weight > 0, DType::kInt32);
}

/// For each tensor, the size to which it is scaled down, and that beyond which it is zeroed.
Symbols bounds_from(const Symbol& votes) {
  const Symbol idle = slice(votes, {0, 0}, {-1, 1});
  const Symbol sized = slice(votes, {0, 1}, {-1, -1});
  const Symbol idlers = reduce_sum(idle, {1});
  const Symbol senders = reduce_sum(sized, {1});
  // With idlers, a tie goes to the smaller size, so that one of two senders cannot raise it.
  const Symbol below = 2 * cumsum(transpose(sized, {1, 0})) <= senders - minimum(idlers, 1);
  const Symbol median = reduce_sum(cast(below, kFloat64), {0}) + 1;
  const Symbol bound = kAllowance * pow(2.0, (median - kClassOfOne) / 2);
  // A minority is trusted neither to stall a tensor nor to set its bound, so the others give a
  // scale.
  const Symbol is_common = senders > idlers;
  const Symbol scale = maximum(reduce_max(where(is_common, bound, scalar_like(bound, 0)), {0}), 1);
  return {{"scaled", where(is_common, bound, minimum(maximum(bound, scale), kOutlier * scale))},
          {"zeroed", where(is_common, kOutlier * bound,
                           scalar_like(bound, std::numeric_limits<double>::max()))}};
}

Symbols within(const Symbols& value, const Symbols& bounds) {
  const Symbol sizes = sizes_of(value);
  const Symbol excess = maximum(sizes / bounds["scaled"].symbol(), 1);
  const Symbol is_kept = sizes <= bounds["zeroed"].symbol();
  double index = 0;
  return map_leaves(value, [&](const Symbol& x) {
    const Symbol own = internal::constant(x, DType::kInt32, index++);
    return where(gather(is_kept, own), x / cast(gather(excess, own), x.dtype()), scalar_like(x, 0));
  });
}

Traced limited(const Round& round, bool secure) {
  const Traced ballots = map_local({round.value, *round.weight}, ballot);
  const Traced votes = secure ? federated_secure_sum(ballots, int32_t{1}) : federated_sum(ballots);
  return map_local({round.value, federated_broadcast(map_local({votes}, bounds_from))}, within);
}

/// Clipping and zeroing name their bound in the state that they take.
bool takes_a_bound(const Expr& lambda) {
  const std::optional<Type>& parameter = lambda.type().parameter();
  if (!parameter || !parameter->is_struct() || parameter->size() == 0) return false;
  const Type& state = (*parameter)[0];
  return state.is_at(kServer) && state.member().is_struct() &&
         std::ranges::any_of(state.member().fields(), [](const Field& field) {
           return field.name == "clipping_norm" || field.name == "zeroing_norm";
         });
}

}  // namespace

Guards guards_of(const AggregationProcess& process) {
  using enum Intrinsic;
  Guards guards;
  visit_preorder(process.next.expr(), [&](const Expr& part) {
    if (part.kind() == Expr::Kind::kLambda && takes_a_bound(part)) guards.limits = true;
    if (part.kind() != Expr::Kind::kIntrinsic) return;
    const Intrinsic which = part.which_intrinsic();
    if (which == kCollect) guards.whole_cohort = true;
    if (which == kSecureSum || which == kSecureSumBitwidth || which == kSecureModularSum)
      guards.secure = true;
  });
  return guards;
}

Factory wide_secure_sum() {
  return {[](const Type& type, const std::optional<Type>&) {
    check_floating(type, "a secure sum's value");
    return make_process(State(stateless_initialize()), type, {}, [&](const Round& round) {
      constexpr int64_t kLargest = int64_t{1} << kDigitBits;
      const Traced totals = internal::sum_of_levels(
          map_local({round.value}, [](const Symbols& mine) { return map_leaves(mine, to_digits); }),
          federated_value(Value::tuple({-kLargest, kLargest}), kServer), {.bits = kDigitBits + 2});
      const Traced result = map_local({totals}, [&](const Symbols& digits) {
        return cast_leaves(map_leaves(digits, from_digits), type);
      });
      return measured_output(round.state, result, nothing_at_server());
    });
  }};
}

Factory guarded_mean(const Guards& guards) {
  Factory average = guards.secure ? mean({wide_secure_sum(), wide_secure_sum()}) : mean();
  if (!guards.whole_cohort && !guards.limits) return average;
  return around(average, [=](const Type& type, const std::optional<Type>& weight) {
    const AggregationProcess inner =
        (guards.whole_cohort ? median() : average).create(type, weight);
    return make_process(mean().create(type, weight), type, weight, [&](const Round& round) {
      const Traced value = guards.whole_cohort ? round.value : limited(round, guards.secure);
      return measured_output(round.state, round.forward(inner, inner.initialize(), value)["result"],
                             nothing_at_server());
    });
  });
}

}  // namespace hansa::aggregators
