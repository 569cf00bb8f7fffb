#include "hansa/aggregators/secure.h"

#include <bit>
#include <cmath>
#include <limits>

#include "hansa/aggregators/parts.h"
#include "hansa/aggregators/secure_levels.h"
#include "hansa/ops/math.h"
#include "hansa/tensor/dispatch.h"

namespace hansa::aggregators {
namespace {

using internal::Levels;
using internal::map_local;
using internal::Round;
using internal::State;

constexpr int kWidest = 63;

bool holds(DType dtype, int64_t number) {
  return dispatch(kIntegerTypes, dtype, [&]<typename T>() { return std::in_range<T>(number); });
}

Levels levels_for(uint64_t range, const SecureSumOptions& options) {
  if (options.most_clients && *options.most_clients < 1)
    throw ValueError("a secure sum's largest cohort must be positive, got {}",
                     *options.most_clients);
  const int64_t clients = options.most_clients.value_or(1);
  if (const int width = secure_sum_width(range, clients); width > kWidest) {
    throw ValueError(
        "a secure sum of {} clients over a range of {} needs {} bits, but has at most {}; narrow "
        "the bounds",
        clients, range, width, kWidest);
  }
  const bool is_narrow =
      secure_sum_width(range, options.most_clients.value_or(limits::kClients)) < 32;
  return {options.bits, secure_sum_width(range, 1), is_narrow ? DType::kInt32 : DType::kInt64};
}

/// Where a round's bounds come from.
class Bounds {
 public:
  Bounds(const SecureBound& upper, const std::optional<SecureBound>& lower)
      : upper_(upper), lower_(lower) {
    if (lower && lower->index() != upper.index())
      throw TypeError("a secure sum's bounds must be two integers, two floats or two processes");
    if (const auto* process = std::get_if<EstimationProcess>(&upper)) {
      internal::check_scalar_estimator(*process, "the upper bound");
      if (lower)
        internal::check_scalar_estimator(std::get<EstimationProcess>(*lower), "the lower bound");
    } else if (is_integral()) {
      complete<int64_t>();
    } else {
      complete<double>();
    }
  }

  bool is_integral() const { return std::holds_alternative<int64_t>(upper_); }

  uint64_t integer_range() const {
    return static_cast<uint64_t>(std::get<int64_t>(upper_)) -
           static_cast<uint64_t>(std::get<int64_t>(*lower_));
  }

  State state() const {
    if (!is_estimated()) return State(stateless_initialize());
    return lower_ ? State::zip({{"", process(upper_)}, {"", process(*lower_)}}) : process(upper_);
  }

  /// `<lower,upper>@SERVER`
  Traced report(const Traced& state, DType dtype) const {
    if (!is_estimated())
      return federated_value(Value::tuple({scalar(*lower_, dtype), scalar(upper_, dtype)}),
                             kServer);
    if (!lower_) {
      return map_local({process(upper_).report(state)}, [&](const Symbol& most) {
        return Symbols::tuple({cast(-most, dtype), cast(most, dtype)});
      });
    }
    return map_local({process(*lower_).report(state[1]), process(upper_).report(state[0])},
                     [&](const Symbol& least, const Symbol& most) {
                       // Two estimates may cross, and a failure would keep them from recovering.
                       return Symbols::tuple(
                           {cast(minimum(least, most), dtype), cast(maximum(least, most), dtype)});
                     });
  }

  /// `extremes` are each client's smallest and largest element.
  Traced advance(const Traced& state, const Traced& extremes) const {
    if (!is_estimated()) return state;
    const Traced numbers = map_local({extremes}, [](const Symbol& smallest, const Symbol& largest) {
      const Symbol least = cast(smallest, DType::kFloat32);
      const Symbol most = cast(largest, DType::kFloat32);
      return Symbols::tuple({least, most, maximum(-least, most)});
    });
    if (!lower_) return process(upper_).next(state, numbers[2]);
    return federated_zip(Traced::tuple(
        {process(upper_).next(state[0], numbers[1]), process(*lower_).next(state[1], numbers[0])}));
  }

 private:
  bool is_estimated() const { return std::holds_alternative<EstimationProcess>(upper_); }
  static const EstimationProcess& process(const SecureBound& bound) {
    return std::get<EstimationProcess>(bound);
  }

  template <typename T>
  void complete() {
    const T most = std::get<T>(upper_);
    if (!lower_ && !(most > 0))
      throw ValueError("a secure sum's only bound must be positive, got {}", most);
    if (!lower_) lower_ = -most;
    const T least = std::get<T>(*lower_);
    if (!(least < most) || !std::isfinite(least) || !std::isfinite(most)) {
      throw ValueError(
          "a secure sum's bounds must be finite, and the lower below the upper, but "
          "are {} and {}",
          least, most);
    }
  }

  static Tensor scalar(const SecureBound& bound, DType dtype) {
    if (const auto* number = std::get_if<double>(&bound)) return Tensor::full(dtype, {}, *number);
    const int64_t number = std::get<int64_t>(bound);
    if (!holds(dtype, number))
      throw ValueError("the bound {} is not a value of {}; give two bounds that are", number,
                       dtype);
    return dispatch(kIntegerTypes, dtype,
                    [&]<typename T>() { return Tensor::scalar(static_cast<T>(number)); });
  }

  SecureBound upper_;
  /// Set, unless the upper bound is a process that gives both.
  std::optional<SecureBound> lower_;
};

Traced next_of_secure_sum(const Round& round, const Bounds& bounds, const Levels& levels) {
  const DType dtype = round.value.type().member().leaves()[0].dtype();
  const Traced both = bounds.report(round.state, dtype);
  const Traced extremes = map_local({round.value}, [&](const Symbols& value) {
    return Symbols::tuple({internal::smallest(value, dtype), internal::largest(value, dtype)});
  });
  const auto flag = [](const Symbols& mine, const Symbols& allowed) {
    return Symbols::tuple({cast(logical_not(mine[0] >= allowed[0]), DType::kInt32),
                           cast(logical_not(mine[1] <= allowed[1]), DType::kInt32)});
  };
  const Traced clipped =
      federated_secure_sum_bitwidth(map_local({extremes, federated_broadcast(both)}, flag), 1);
  return measured_output(bounds.advance(round.state, extremes),
                         internal::sum_of_levels(round.value, both, levels),
                         federated_zip({{"secure_upper_clipped_count", clipped[1]},
                                        {"secure_lower_clipped_count", clipped[0]},
                                        {"secure_upper_threshold", both[1]},
                                        {"secure_lower_threshold", both[0]}}));
}

/// Whether `bound` is one tensor for all of the value's, or a struct like it, of its dtypes.
bool bounds_all_of(const Type& bound, const Type& value, bool is_whole = true) {
  if (bound.is_tensor()) {
    return (is_whole || value.is_tensor()) &&
           std::ranges::all_of(value.leaves(),
                               [&](const Type& leaf) { return leaf.dtype() == bound.dtype(); });
  }
  return bound.is_struct() && value.is_struct() &&
         std::ranges::equal(bound.fields(), value.fields(), [](const Field& a, const Field& b) {
           return (a.name.empty() || a.name == b.name) && bounds_all_of(a.type, b.type, false);
         });
}

}  // namespace

int secure_sum_width(uint64_t range, uint64_t clients) {
  const __uint128_t most = __uint128_t{range} * clients;
  const auto high = static_cast<uint64_t>(most >> 64);
  return static_cast<int>(high != 0 ? 64 + std::bit_width(high)
                                    : std::bit_width(static_cast<uint64_t>(most)));
}

Factory secure_sum(const SecureBound& upper, const std::optional<SecureBound>& lower,
                   const SecureSumOptions& options) {
  if (options.bits < 1 || options.bits > 32)
    throw ValueError("a secure sum gives a float from 1 to 32 bits, not {}", options.bits);
  const Bounds bounds(upper, lower);
  const bool integral = bounds.is_integral();
  const Levels levels =
      levels_for(integral ? bounds.integer_range() : (uint64_t{1} << options.bits) - 1, options);
  return {[=](const Type& type, const std::optional<Type>&) {
    const char* kind = integral ? "integer" : "floating-point";
    internal::check_one_dtype(type, "a secure sum's value");
    internal::check_dtypes(type, integral ? is_integer : is_floating, kind,
                           fmt::format("with {} bounds, a secure sum's value", kind));
    return internal::make_process(bounds.state(), type, {}, [&](const Round& round) {
      return next_of_secure_sum(round, bounds, levels);
    });
  }};
}

Traced secure_quantized_sum(const Traced& value, const Traced& lower, const Traced& upper) {
  if (!value.type().is_at(kClients) || !lower.type().is_at(kServer) ||
      lower.type() != upper.type()) {
    throw TypeError(
        "secure_quantized_sum: expected a value at CLIENTS and two bounds of one type at SERVER, "
        "got {}, {} and {}",
        value.type(), lower.type(), upper.type());
  }
  const Type& type = value.type().member();
  internal::check_dtypes(type, is_real, "integer or floating-point", "a secure sum's value");
  if (!bounds_all_of(lower.type().member(), type)) {
    throw TypeError(
        "secure_quantized_sum: a bound for {} must be a tensor or a struct like it, with its "
        "dtypes, but is {}",
        type, lower.type().member());
  }
  const bool is_wide = std::ranges::any_of(type.leaves(), [](const Type& leaf) {
    return is_integer(leaf.dtype()) && size_of(leaf.dtype()) == sizeof(int64_t);
  });
  return internal::sum_of_levels(value, federated_zip(Traced::tuple({lower, upper})),
                                 {.bits = is_wide ? kWidest : 32});
}

Factory secure_modular_sum(int64_t modulus, bool symmetric) {
  const int64_t most = symmetric ? int64_t{1} << 62 : std::numeric_limits<int64_t>::max();
  if (modulus < 1 || modulus > most)
    throw ValueError("the modulus must be from 1 to {}, got {}", most, modulus);
  const int64_t period = symmetric ? modulus - 1 + modulus : modulus;
  const auto centre = [=](const Symbols& sums) {
    return map_leaves(sums, [&](const Symbol& sum) {
      const Symbol x = cast(sum, DType::kInt64);
      const auto number = [&](int64_t value) { return x.graph().constant(Tensor::scalar(value)); };
      return cast(where(x < number(modulus), x, x - number(period)), sum.dtype());
    });
  };
  return {[=](const Type& type, const std::optional<Type>&) {
    internal::check_dtypes(type, is_integer, "integer", "a modular sum's value");
    for (const Type& leaf : type.leaves()) {
      if (holds(leaf.dtype(), period - 1) && (!symmetric || holds(leaf.dtype(), -1))) continue;
      throw TypeError("{} does not hold a {}sum modulo {}", leaf.dtype(),
                      symmetric ? "signed " : "", period);
    }
    return internal::make_process(State(stateless_initialize()), type, {}, [&](const Round& round) {
      const Traced sums = federated_secure_modular_sum(round.value, period);
      return measured_output(round.state, symmetric ? map_local({sums}, centre) : sums,
                             nothing_at_server());
    });
  }};
}

}  // namespace hansa::aggregators
