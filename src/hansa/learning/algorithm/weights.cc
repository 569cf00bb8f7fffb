#include "hansa/learning/algorithm/weights.h"

#include <algorithm>

#include "hansa/autodiff/gradients.h"
#include "hansa/base/suggest.h"
#include "hansa/learning/algorithm/catalog.h"
#include "hansa/learning/roles.h"
#include "hansa/ops/math.h"

namespace hansa::algorithm {
namespace {

const Symbol& scalar(const Symbol& x) {
  if (!x.shape().is_scalar())
    throw TypeError("weights go with other weights or with a scalar, not with {}", x.info().spec());
  return x;
}

void check_count(size_t given, size_t wanted) {
  if (given != wanted) throw ValueError("expected {} tensors, got {}", wanted, given);
}

}  // namespace

Weights::Entry Weights::entry_for(size_t index, const Symbol& tensor) const {
  const bool fits = tensor.shape() == catalog_->types[index].shape();
  return {index, fits ? laid_out(tensor, catalog_->layout(index)) : tensor, fits};
}

Symbol Weights::shown(const Entry& entry) const {
  if (!entry.is_laid_out) return entry.held;
  return as_shown(entry.held, catalog_->layout(entry.index), catalog_->types[entry.index].shape());
}

const Weights::Entry* Weights::find(size_t index) const {
  const auto found = std::ranges::lower_bound(entries_, index, {}, &Entry::index);
  return found != entries_.end() && found->index == index ? &*found : nullptr;
}

Weights Weights::filtered(const std::function<bool(size_t)>& is_kept) const {
  Weights part = *this;
  std::erase_if(part.entries_, [&](const Entry& entry) { return !is_kept(entry.index); });
  if (part.entries_.size() < entries_.size()) part.statistics_ = nullptr;
  return part;
}

std::vector<std::string> Weights::names() const {
  std::vector<std::string> names;
  names.reserve(entries_.size());
  for (const Entry& entry : entries_) names.push_back(catalog_->name(entry.index));
  return names;
}

Symbol Weights::tensor(const std::string& name) const {
  const std::vector<std::string> own = names();
  const auto found = std::ranges::find(own, name);
  if (found == own.end())
    throw ValueError("these weights have no tensor {:?}{}", name, suggest(name, own));
  return shown(entries_[found - own.begin()]);
}

std::vector<Symbol> Weights::tensors() const {
  std::vector<Symbol> tensors;
  tensors.reserve(entries_.size());
  for (const Entry& entry : entries_) tensors.push_back(shown(entry));
  return tensors;
}

Weights Weights::with_tensors(const std::vector<Symbol>& tensors) const {
  check_count(tensors.size(), entries_.size());
  Weights result = *this;
  for (size_t place = 0; place < tensors.size(); ++place)
    result.entries_[place] = entry_for(entries_[place].index, tensors[place]);
  return result;
}

std::vector<Symbol> Weights::held() const {
  std::vector<Symbol> held;
  held.reserve(entries_.size());
  for (const Entry& entry : entries_) held.push_back(entry.held);
  return held;
}

Weights Weights::with_held(const std::vector<Symbol>& held) const {
  check_count(held.size(), entries_.size());
  Weights result = *this;
  for (size_t place = 0; place < held.size(); ++place) {
    held[place].refine_shape(entries_[place].held.shape());
    result.entries_[place].held = held[place];
  }
  return result;
}

bool Weights::is_held_as(const Weights& other) const {
  return std::ranges::equal(entries_, other.entries_, [](const Entry& a, const Entry& b) {
    return a.index == b.index && a.is_laid_out == b.is_laid_out && a.held.shape() == b.held.shape();
  });
}

Weights Weights::named(const std::vector<std::string>& names) const {
  const std::set<std::string> wanted(names.begin(), names.end());
  return filtered([&](size_t index) { return wanted.contains(catalog_->name(index)); });
}

Weights Weights::operator[](const std::string& pattern) const {
  Weights part = named(learning::weights_matching(catalog_->model, pattern));
  if (part.entries_.empty())
    throw ValueError("{:?} matches none of these weights{}", pattern, suggest(pattern, names()));
  return part;
}

Weights Weights::only(const Weights& part) const {
  return filtered([&](size_t index) { return part.find(index) != nullptr; });
}

Weights Weights::without(const Weights& part) const {
  return filtered([&](size_t index) { return part.find(index) == nullptr; });
}

Weights Weights::replace(const Weights& part) const {
  if (const Weights strangers = part.without(*this); !strangers.entries_.empty())
    throw ValueError("these weights have no {} to replace", join(strangers.names()));
  Weights result = *this;
  for (Entry& entry : result.entries_) {
    if (const Entry* fresh = part.find(entry.index)) entry = *fresh;
  }
  return result;
}

Weights Weights::zeros() const {
  Weights result = map([](const Symbol& x) {
    return x.shape().is_static() ? hansa::zeros(x.graph(), x.info().spec()) : zeros_like(x);
  });
  result.statistics_ = nullptr;
  return result;
}

Symbol Weights::dot(const Weights& other) const {
  Symbol total;
  for (const Symbol& product : (*this * other).held()) {
    const Symbol sum = cast(reduce_sum(product), DType::kFloat32);
    total = total.is_valid() ? total + sum : sum;
  }
  if (!total.is_valid()) throw ValueError("these weights have no tensor");
  return total;
}

Symbol Weights::norm() const {
  // At zero the root has no gradient, and a step from the server's weights starts there.
  const Symbol squares = dot(*this);
  const Symbol is_zero = equal(squares, 0);
  return hansa::where(is_zero, scalar_like(squares, 0),
                      sqrt(hansa::where(is_zero, scalar_like(squares, 1), squares)));
}

Weights Weights::map(const std::function<Symbol(const Symbol&)>& fn) const {
  std::vector<Symbol> tensors = held();
  std::ranges::transform(tensors, tensors.begin(), fn);
  return with_held(tensors);
}

Weights Weights::map(const Weights& other,
                     const std::function<Symbol(const Symbol&, const Symbol&)>& fn) const {
  if (!std::ranges::equal(entries_, other.entries_, {}, &Entry::index, &Entry::index)) {
    const Weights extra = without(other);
    throw ValueError(
        "only one of these two weights has {}; choose the same tensors of both, and put a part "
        "back with `replace`",
        join((extra.entries_.empty() ? other.without(*this) : extra).names()));
  }
  const bool is_alike = is_held_as(other);
  std::vector<Symbol> results = is_alike ? held() : tensors();
  std::ranges::transform(results, is_alike ? other.held() : other.tensors(), results.begin(), fn);
  Weights result = is_alike ? with_held(results) : with_tensors(results);
  if (!statistics_) result.statistics_ = other.statistics_;
  return result;
}

Weights Weights::aside() const {
  Weights result = *this;
  if (statistics_) result.statistics_ = std::make_shared<internal::Statistics>(*statistics_);
  return result;
}

Weights operator+(const Weights& a, const Weights& b) { return a.map(b, std::plus()); }
Weights operator-(const Weights& a, const Weights& b) { return a.map(b, std::minus()); }
Weights operator*(const Weights& a, const Weights& b) { return a.map(b, std::multiplies()); }
Weights operator-(const Weights& a) { return a.map(std::negate()); }

Weights operator*(double factor, const Weights& a) {
  return a.map([&](const Symbol& x) { return factor * x; });
}

Weights operator*(const Symbol& factor, const Weights& a) {
  return a.map([&](const Symbol& x) { return cast(scalar(factor), x.dtype()) * x; });
}

Weights operator/(const Weights& a, double divisor) {
  return a.map([&](const Symbol& x) { return x / divisor; });
}

Weights operator/(const Weights& a, const Symbol& divisor) {
  return a.map([&](const Symbol& x) { return x / cast(scalar(divisor), x.dtype()); });
}

Weights where(const Symbol& condition, const Weights& if_true, const Weights& if_false) {
  return if_true.map(if_false, [&](const Symbol& x, const Symbol& y) {
    return hansa::where(scalar(condition), x, y);
  });
}

Weights gradient(const Symbol& loss, const Weights& at) {
  if (!loss.shape().is_scalar())
    throw TypeError("a gradient is taken of a scalar, not of {}", loss.info().spec());
  return at.zeros().with_held(gradients(loss, at.held()));
}

}  // namespace hansa::algorithm
