#include "hansa/local/symbols.h"

#include "hansa/autodiff/gradients.h"

namespace hansa {
namespace {

const Symbol& take(std::span<const Symbol>& leaves) {
  if (leaves.empty()) throw TypeError("there are too few tensors for the structure");
  const Symbol& first = leaves.front();
  leaves = leaves.subspan(1);
  return first;
}

Symbols take_typed(std::span<const Symbol>& leaves, const Type& type) {
  if (type.is_sequence()) return Symbols::sequence(take(leaves), type.element());
  if (type.is_tensor()) return take(leaves);
  std::vector<NamedSymbols> fields;
  for (const Field& field : type.fields())
    fields.push_back({field.name, take_typed(leaves, field.type)});
  return Symbols::structure(std::move(fields), type.tag());
}

bool same_structure(const Symbols& a, const Symbols& b) {
  if (!a.is_struct() || !b.is_struct()) return a.is_struct() == b.is_struct();
  return std::ranges::equal(a.fields(), b.fields(),
                            [](const NamedSymbols& x, const NamedSymbols& y) {
                              return (x.name == y.name || x.name.empty() || y.name.empty()) &&
                                     same_structure(x.value, y.value);
                            });
}

}  // namespace

Symbols::Symbols(std::initializer_list<NamedSymbols> fields) : fields_(fields) {}

Symbols Symbols::structure(std::vector<NamedSymbols> fields, StructTag tag) {
  Symbols symbols;
  symbols.tag_ = tag;
  symbols.fields_ = std::move(fields);
  return symbols;
}

Symbols Symbols::tuple(const std::vector<Symbols>& elements) {
  Symbols symbols;
  for (const Symbols& element : elements) symbols.fields_.push_back({"", element});
  return symbols;
}

Symbols Symbols::sequence(Symbol dataset, Type element) {
  if (dataset.dtype() != DType::kVariant) {
    throw TypeError("a sequence is a variant tensor, but '{}' is {}", dataset.endpoint(),
                    dataset.dtype());
  }
  Symbols symbols(std::move(dataset));
  symbols.element_ = std::move(element);
  return symbols;
}

Symbols Symbols::from_leaves(std::span<const Symbol> leaves, const Type& type) {
  if (!type.is_local() || leaves.size() != type.leaf_count()) {
    throw TypeError("{} tensors do not make a value of type {}", leaves.size(), type);
  }
  return take_typed(leaves, type);
}

Type Symbols::type() const {
  if (element_) return Type::sequence(*element_);
  if (leaf_) return leaf_->info().spec();
  std::vector<Field> fields;
  for (const NamedSymbols& field : fields_) fields.push_back({field.name, field.value.type()});
  return Type::structure(std::move(fields), tag_);
}

const Symbol& Symbols::symbol() const {
  if (!leaf_) throw TypeError("expected a tensor, got the struct {}", type());
  return *leaf_;
}

const std::vector<NamedSymbols>& Symbols::fields() const {
  if (leaf_) throw TypeError("expected a struct, got {}", type());
  return fields_;
}

size_t Symbols::size() const { return fields().size(); }

const Symbols& Symbols::operator[](size_t index) const {
  if (index >= size()) throw TypeError("{} has no element at index {}", type(), index);
  return fields_[index].value;
}

const Symbols& Symbols::operator[](std::string_view name) const {
  return fields()[type().index_of(name)].value;
}

std::vector<Symbol> Symbols::leaves() const {
  if (leaf_) return {*leaf_};
  std::vector<Symbol> all;
  for (const NamedSymbols& field : fields_)
    std::ranges::move(field.value.leaves(), std::back_inserter(all));
  return all;
}

Symbols Symbols::with_leaves(std::span<const Symbol> leaves) const {
  return from_leaves(leaves, type());
}

Symbols map_leaves(const Symbols& a, const std::function<Symbol(const Symbol&)>& fn) {
  std::vector<Symbol> leaves = a.leaves();
  for (Symbol& leaf : leaves) leaf = fn(leaf);
  return a.with_leaves(leaves);
}

Symbols map_leaves(const Symbols& a, const Symbols& b,
                   const std::function<Symbol(const Symbol&, const Symbol&)>& fn) {
  if (!same_structure(a, b))
    throw TypeError("expected two values of one structure, got {} and {}", a.type(), b.type());
  std::vector<Symbol> leaves = a.leaves();
  const std::vector<Symbol> others = b.leaves();
  for (size_t index = 0; index < leaves.size(); ++index)
    leaves[index] = fn(leaves[index], others[index]);
  return a.with_leaves(leaves);
}

Symbols gradients(const Symbol& y, const Symbols& xs) {
  const std::vector<Symbol> leaves = xs.leaves();
  return xs.with_leaves(gradients(y, std::span(leaves)));
}

}  // namespace hansa
