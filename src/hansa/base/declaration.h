// How an optimizer, an aggregator, a metric or a data format states its name, its parameters and
// their defaults. Experiment files, Python and the docs' tables all read this, and it knows none of
// them.
#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace hansa::declared {

using Scalar = std::variant<bool, int64_t, double, std::string>;

struct Parameter {
  /// In the order of `Scalar`.
  enum Kind { kFlag, kInteger, kNumber, kText };

  /// The same integer, with bounds.
  Parameter within(int64_t lowest, int64_t highest = std::numeric_limits<int64_t>::max()) const;
  /// The same, which may be left out. A file's reader then notes no default for it.
  Parameter or_absent() const;

  std::string name;
  Kind kind = kNumber;
  std::optional<Scalar> fallback;
  bool may_be_absent = false;
  int64_t least = std::numeric_limits<int64_t>::min();
  int64_t most = std::numeric_limits<int64_t>::max();
  /// What a text may be. If empty, anything.
  std::vector<std::string> choices;
};

// A parameter without a default must be given.

Parameter flag(std::string name, bool fallback);
Parameter integer(std::string name, std::optional<int64_t> fallback = {});
/// It has no bounds here: what is made of it refuses a number that it cannot take.
Parameter number(std::string name, std::optional<double> fallback = {});
Parameter text(std::string name, std::optional<std::string> fallback = {});
/// The first is the default.
Parameter choice(std::string name, std::vector<std::string> choices);
/// It has no default, and may be left out.
Parameter optional_choice(std::string name, std::vector<std::string> choices);

/// A value of the right kind for each parameter that is not absent.
struct Values {
  bool has(std::string_view name) const { return by_name.contains(name); }
  bool flag(std::string_view name) const;
  int64_t integer(std::string_view name) const;
  double number(std::string_view name) const;
  const std::string& text(std::string_view name) const;

  std::map<std::string, Scalar, std::less<>> by_name;
};

struct Declaration {
  /// Null if it has no such parameter.
  const Parameter* find(std::string_view parameter) const;
  std::vector<std::string> parameter_names() const;
  /// `given`, with the defaults. Throws a `TypeError` for a value that is unknown, missing or of
  /// another kind, and a `ValueError` for a text that is none of its choices.
  Values complete(Values given) const;
  /// Throws a `ValueError` for an integer beyond its bounds.
  void check_bounds(const Values& values) const;

  std::string name;
  /// Its cell in the docs' table, in Markdown.
  std::string summary;
  std::vector<Parameter> parameters;
};

/// The index of `name`. Throws a `ValueError` that suggests the nearest, and calls it a `what`.
size_t index_of(const std::vector<std::string>& names, std::string_view name,
                std::string_view what);

// A `Def` is a struct with a `declaration`, and the functions that make its kind of part.

template <typename Def>
std::vector<std::string> names_of(const std::vector<Def>& defs) {
  std::vector<std::string> names;
  names.reserve(defs.size());
  for (const Def& def : defs) names.push_back(def.declaration.name);
  return names;
}

template <typename Def>
const Def& named(const std::vector<Def>& defs, std::string_view name, std::string_view what) {
  return defs[index_of(names_of(defs), name, what)];
}

}  // namespace hansa::declared

/// An item of a list of defs: what `NAME_def()` gives, which any source in this namespace defines.
#define HANSA_DECLARED(Def, name) \
  [] {                            \
    extern Def name##_def();      \
    return name##_def();          \
  }()
