#include "hansa/program/plain/statistics.h"

#include <algorithm>
#include <cmath>

#include "hansa/run/refused_round.h"
#include "hansa/runtime/ranks.h"
#include "hansa/tensor/convert.h"
#include "hansa/tensor/dispatch.h"

namespace hansa::program {
namespace {

using Tensors = std::vector<Tensor>;

/// How far past zero rounding may take a mean of zeros, as a share of the value before it.
constexpr double kRounding = 1e-5;

template <typename Test>
bool holds_for_any(const Tensor& tensor, const Test& test) {
  return dispatch(kRealTypes, tensor.dtype(), [&]<typename T>() {
    return std::ranges::any_of(tensor.values<T>(), [&](T x) { return test(convert<double>(x)); });
  });
}

std::vector<double> numbers_of(const Tensor& tensor) {
  return dispatch(kRealTypes, tensor.dtype(), [&]<typename T>() {
    std::vector<double> numbers;
    for (const T x : tensor.values<T>()) numbers.push_back(convert<double>(x));
    return numbers;
  });
}

/// The variance of a dead channel decays to zero.
bool is_positive(const Tensor& tensor) {
  return holds_for_any(tensor, [](double x) { return x > 0; }) &&
         !holds_for_any(tensor, [](double x) { return x < 0; });
}

/// Whether the tensors from `back` places before `at` up to it are float vectors of one shape.
bool ends_vectors(const Tensors& all, size_t at, size_t back) {
  return at < all.size() && at >= back &&
         std::ranges::all_of(std::span(all).subspan(at - back, back + 1), [&](const Tensor& each) {
           return is_floating(each.dtype()) && each.rank() == 1 && each.shape() == all[at].shape();
         });
}

/// Whether the tensor at `last` and the one before it are a running mean and variance. PyTorch has
/// a count after them. Keras has a scale, an offset or both before them. The other positive vectors
/// are scales: a layer norm's has an offset after it, and RMS norms' have only each other.
bool ends_moments(const Tensors& all, size_t last) {
  if (last + 1 < all.size() && is_integer(all[last + 1].dtype()) && all[last + 1].rank() == 0)
    return ends_vectors(all, last, 1);
  if (!ends_vectors(all, last, 2) || !is_positive(all[last])) return false;
  const auto is_signed = [&](size_t back) {
    return ends_vectors(all, last, back) && !is_positive(all[last - back]);
  };
  if (!ends_vectors(all, last + 1, 1)) return is_signed(1) || is_signed(2) || is_signed(3);
  const bool precedes_norm = ends_vectors(all, last + 2, 2) && is_positive(all[last + 1]);
  return is_signed(2) && (precedes_norm || (is_signed(1) && ends_vectors(all, last, 3)));
}

/// A failure is all that any rank can tell the others.
bool holds_on_any_rank(bool holds, Ranks* ranks) {
  if (ranks == nullptr) return holds;
  try {
    ranks->together([&] {
      if (holds) throw ValueError("it holds here");
    });
  } catch (const ValueError&) {
    return true;
  }
  return false;
}

}  // namespace

std::set<size_t> likely_statistics(const Tensors& parameters) {
  std::set<size_t> found;
  for (size_t position = 0; position < parameters.size(); ++position) {
    if (!is_floating(parameters[position].dtype())) continue;
    if (ends_moments(parameters, position)) found.insert({position - 1, position});
    // An optimizer would refuse every step of such a tensor, as of a mask.
    if (holds_for_any(parameters[position], [](double x) { return std::isinf(x); }))
      found.insert(position);
  }
  return found;
}

VarianceWatch::VarianceWatch(const Tensors& first, const std::vector<size_t>& weights,
                             bool sees_clients)
    : sees_clients_(sees_clients) {
  for (const size_t position : weights) {
    // A batch norm's scale, before its offset, mean and variance.
    const bool is_scale = ends_vectors(first, position + 3, 3) && ends_moments(first, position + 3);
    if (!is_scale && ends_vectors(first, position, 1) && is_positive(first[position]))
      watched_.push_back({position});
  }
}

void VarianceWatch::begin(const Tensors& given) {
  for (Watched& each : watched_) each = {each.position, numbers_of(given[each.position])};
}

void VarianceWatch::note(const Tensors& changes) {
  if (!sees_clients_) return;
  for (Watched& each : watched_) {
    const std::vector<double> change = numbers_of(changes[each.position]);
    if (std::ranges::equal(change, each.given, [](double a, double b) { return !(a > b); }))
      continue;
    const std::lock_guard lock(mutex_);
    each.is_negative_at_a_client = true;
  }
}

void VarianceWatch::check(const Tensors& after, Ranks* ranks) const {
  const auto keeps_sign = [](double was, double is) { return !(is < -kRounding * was); };
  for (const Watched& each : watched_) {
    if (std::ranges::any_of(each.given, [](double x) { return x < 0; }) ||
        std::ranges::equal(each.given, numbers_of(after[each.position]), keeps_sign) ||
        holds_on_any_rank(each.is_negative_at_a_client, ranks)) {
      continue;
    }
    throw RefusedRound(
        "parameter {} started positive, and has turned negative at the server{}. If it is a "
        "running variance, list it and its mean, {}, in train.statistics, or in train.frozen in a "
        "private run. If it is a weight, set train.check_variances = false, and resume",
        each.position, sees_clients_ ? " though at no client" : "", each.position - 1);
  }
}

}  // namespace hansa::program
