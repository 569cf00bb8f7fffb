#include "hansa/base/declaration.h"

#include <algorithm>
#include <array>

#include "hansa/base/error.h"
#include "hansa/base/suggest.h"

namespace hansa::declared {
namespace {

constexpr std::array kKindNames = {"true or false", "an integer", "a number", "a string"};

template <typename T>
const T& get(const Values& values, std::string_view name) {
  const auto found = values.by_name.find(name);
  HANSA_CHECK(found != values.by_name.end() && std::holds_alternative<T>(found->second));
  return std::get<T>(found->second);
}

void fit(const Parameter& parameter, Scalar& value) {
  if (parameter.kind == Parameter::kNumber && std::holds_alternative<int64_t>(value))
    value = static_cast<double>(std::get<int64_t>(value));
  if (value.index() != static_cast<size_t>(parameter.kind)) {
    throw TypeError("{} must be {}, got {}", parameter.name, kKindNames.at(parameter.kind),
                    kKindNames.at(value.index()));
  }
  if (!parameter.choices.empty())
    index_of(parameter.choices, std::get<std::string>(value), parameter.name);
}

}  // namespace

Parameter Parameter::within(int64_t lowest, int64_t highest) const {
  Parameter bounded = *this;
  bounded.least = lowest;
  bounded.most = highest;
  return bounded;
}

Parameter Parameter::or_absent() const {
  Parameter optional = *this;
  optional.may_be_absent = true;
  return optional;
}

Parameter flag(std::string name, bool fallback) {
  return {std::move(name), Parameter::kFlag, fallback};
}

Parameter integer(std::string name, std::optional<int64_t> fallback) {
  return {std::move(name), Parameter::kInteger, fallback};
}

Parameter number(std::string name, std::optional<double> fallback) {
  return {std::move(name), Parameter::kNumber, fallback};
}

Parameter text(std::string name, std::optional<std::string> fallback) {
  return {std::move(name), Parameter::kText, std::move(fallback)};
}

Parameter choice(std::string name, std::vector<std::string> choices) {
  Parameter parameter = text(std::move(name), choices.at(0));
  parameter.choices = std::move(choices);
  return parameter;
}

Parameter optional_choice(std::string name, std::vector<std::string> choices) {
  Parameter parameter = text(std::move(name)).or_absent();
  parameter.choices = std::move(choices);
  return parameter;
}

bool Values::flag(std::string_view name) const { return get<bool>(*this, name); }
int64_t Values::integer(std::string_view name) const { return get<int64_t>(*this, name); }
double Values::number(std::string_view name) const { return get<double>(*this, name); }
const std::string& Values::text(std::string_view name) const {
  return get<std::string>(*this, name);
}

const Parameter* Declaration::find(std::string_view parameter) const {
  const auto found = std::ranges::find(parameters, parameter, &Parameter::name);
  return found == parameters.end() ? nullptr : &*found;
}

std::vector<std::string> Declaration::parameter_names() const {
  std::vector<std::string> names;
  names.reserve(parameters.size());
  for (const Parameter& parameter : parameters) names.push_back(parameter.name);
  return names;
}

Values Declaration::complete(Values given) const {
  for (auto& [key, value] : given.by_name) {
    const Parameter* parameter = find(key);
    if (parameter == nullptr)
      throw TypeError("{} has no parameter '{}'{}", name, key, suggest(key, parameter_names()));
    fit(*parameter, value);
  }
  for (const Parameter& parameter : parameters) {
    if (parameter.fallback) given.by_name.try_emplace(parameter.name, *parameter.fallback);
    if (!given.has(parameter.name) && !parameter.may_be_absent)
      throw TypeError("{} needs the parameter '{}'", name, parameter.name);
  }
  return given;
}

void Declaration::check_bounds(const Values& values) const {
  for (const Parameter& parameter : parameters) {
    if (parameter.kind != Parameter::kInteger || !values.has(parameter.name)) continue;
    const int64_t value = values.integer(parameter.name);
    if (value < parameter.least)
      throw ValueError("{} must be at least {}, got {}", parameter.name, parameter.least, value);
    if (value > parameter.most)
      throw ValueError("{} must be at most {}, got {}", parameter.name, parameter.most, value);
  }
}

size_t index_of(const std::vector<std::string>& names, std::string_view name,
                std::string_view what) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end())
    throw ValueError("there is no {} {:?}{}", what, name, suggest(name, names));
  return found - names.begin();
}

}  // namespace hansa::declared
