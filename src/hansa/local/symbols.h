// The values that a local computation works on while it is traced.
#pragma once

#include <functional>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "hansa/graph/builder.h"
#include "hansa/types/type.h"

namespace hansa {

struct NamedSymbols;

/// A tensor, a sequence, or a struct of these, in a graph under construction. A tensor converts to
/// a `Symbol`, so it can be used in arithmetic as it is.
class Symbols {
 public:
  /// The empty struct.
  Symbols() = default;
  Symbols(Symbol tensor);
  /// A struct: `Symbols{{"a", x}, {"b", y}}`.
  Symbols(std::initializer_list<NamedSymbols> fields);
  static Symbols structure(std::vector<NamedSymbols> fields, StructTag tag = {});
  static Symbols tuple(const std::vector<Symbols>& elements);
  /// `dataset` is a scalar variant.
  static Symbols sequence(Symbol dataset, Type element);
  /// Gives `leaves` the structure of `type`.
  static Symbols from_leaves(std::span<const Symbol> leaves, const Type& type);

  bool is_struct() const { return !leaf_.has_value(); }
  Type type() const;

  /// A tensor's or a sequence's symbol. Throws a `TypeError` for a struct.
  const Symbol& symbol() const;
  operator const Symbol&() const { return symbol(); }

  /// These throw a `TypeError` unless it is a struct with such a field.
  const std::vector<NamedSymbols>& fields() const;
  size_t size() const;
  const Symbols& operator[](size_t index) const;
  const Symbols& operator[](std::string_view name) const;

  std::vector<Symbol> leaves() const;
  /// This structure around other tensors.
  Symbols with_leaves(std::span<const Symbol> leaves) const;

 private:
  std::optional<Symbol> leaf_;
  std::optional<Type> element_;
  std::vector<NamedSymbols> fields_;
  StructTag tag_{};
};

/// An empty name means none.
struct NamedSymbols {
  std::string name;
  Symbols value;
};

inline Symbols::Symbols(Symbol tensor) : leaf_(std::move(tensor)) {}

/// Applies `fn` to each tensor, keeping the structure.
Symbols map_leaves(const Symbols& a, const std::function<Symbol(const Symbol&)>& fn);
/// Throws a `TypeError` unless the two have one structure.
Symbols map_leaves(const Symbols& a, const Symbols& b,
                   const std::function<Symbol(const Symbol&, const Symbol&)>& fn);

/// The gradient of `y` with respect to each tensor of `xs`, in the same structure.
Symbols gradients(const Symbol& y, const Symbols& xs);

}  // namespace hansa
