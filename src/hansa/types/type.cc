#include "hansa/types/type.h"

#include <array>
#include <unordered_set>

#include "hansa/base/nesting.h"
#include "hansa/base/suggest.h"

namespace hansa {

struct Type::Data {
  Kind kind = Kind::kStruct;
  TensorSpec spec;
  std::vector<Field> fields;
  std::optional<Type> parameter;
  /// A sequence's element, a function's result or a federated type's member.
  std::optional<Type> inner;
  Placement placement = Placement::kServer;
  bool all_equal = false;
  std::string label;
  StructTag tag{};

  // Summaries of the parts, so that no question needs a walk.
  unsigned kinds = 0;
  int depth = 1;
  int64_t nodes = 1;
  size_t leaves = 0;
};

namespace {

constexpr unsigned bit(Type::Kind kind) { return 1U << static_cast<unsigned>(kind); }

void check_placeable(const Type& type, std::string_view role) {
  using enum Type::Kind;
  if (type.contains(kFunction) || type.contains(kFederated) || type.contains(kPlacement)) {
    throw TypeError("{} can hold only tensors, structs and sequences, got {}", role, type);
  }
}

void collect_leaves(const Type& type, std::vector<Type>& leaves) {
  if (type.is_tensor() || type.is_sequence()) leaves.push_back(type);
  if (type.is_federated()) collect_leaves(type.member(), leaves);
  if (!type.is_struct()) return;
  for (const Field& field : type.fields()) collect_leaves(field.type, leaves);
}

}  // namespace

Type::Type(Data data) {
  data.kinds = bit(data.kind);
  const auto absorb = [&](const Type& part) {
    data.kinds |= part.data_->kinds;
    data.depth = std::max(data.depth, part.data_->depth + 1);
    data.nodes += part.data_->nodes;
    data.leaves += part.data_->leaves;
  };
  for (const Field& field : data.fields) absorb(field.type);
  if (data.parameter) absorb(*data.parameter);
  if (data.inner) absorb(*data.inner);
  if (data.kind == Kind::kTensor || data.kind == Kind::kSequence) data.leaves = 1;
  if (data.kind == Kind::kFunction) data.leaves = 0;
  check_nesting(data.depth, "a type");
  if (data.nodes > limits::kTypeNodes) {
    throw LimitError("a type has more than {} parts", limits::kTypeNodes);
  }
  data_ = std::make_shared<const Data>(std::move(data));
}

Type::Type() : Type(Data{}) {}
Type::Type(DType dtype) : Type(TensorSpec{dtype, {}}) {}
Type::Type(const TensorSpec& spec) : Type(Data{.kind = Kind::kTensor, .spec = spec}) {
  if (!is_plain(spec.dtype) && spec.dtype != DType::kString) {
    throw TypeError("a tensor type holds numbers, booleans or strings, not {}", spec.dtype);
  }
}

Type Type::tensor(DType dtype, const Shape& shape) { return TensorSpec{dtype, shape}; }

Type Type::structure(std::vector<Field> fields, StructTag tag) {
  std::unordered_set<std::string_view> names;
  for (const Field& field : fields) {
    if (!field.name.empty() && !names.insert(field.name).second) {
      throw ValueError("a struct has two fields named '{}'", field.name);
    }
  }
  return Type(Data{.kind = Kind::kStruct, .fields = std::move(fields), .tag = tag});
}

Type Type::tuple(const std::vector<Type>& elements) {
  std::vector<Field> fields;
  fields.reserve(elements.size());
  for (const Type& element : elements) fields.push_back({"", element});
  return structure(std::move(fields));
}

Type Type::sequence(Type element) {
  check_placeable(element, "a sequence");
  return Type(Data{.kind = Kind::kSequence, .inner = std::move(element)});
}

Type Type::function(std::optional<Type> parameter, Type result) {
  return Type(
      Data{.kind = Kind::kFunction, .parameter = std::move(parameter), .inner = std::move(result)});
}

Type Type::federated(Type member, Placement placement, bool all_equal) {
  check_placeable(member, "a federated value");
  return Type(Data{.kind = Kind::kFederated,
                   .inner = std::move(member),
                   .placement = placement,
                   .all_equal = all_equal});
}

Type Type::placement_type() { return Type(Data{.kind = Kind::kPlacement}); }

Type Type::abstract(std::string label) {
  if (label.empty()) throw ValueError("an abstract type needs a label");
  return Type(Data{.kind = Kind::kAbstract, .label = std::move(label)});
}

const Type::Data& Type::as(Kind kind) const {
  static constexpr std::array kNames = {"a tensor",    "a struct",    "a sequence", "a function",
                                        "a federated", "a placement", "an abstract"};
  if (data_->kind != kind) {
    throw TypeError("expected {} type, got {}", kNames[static_cast<size_t>(kind)], *this);
  }
  return *data_;
}

Type::Kind Type::kind() const { return data_->kind; }
bool Type::contains(Kind kind) const { return (data_->kinds & bit(kind)) != 0; }
bool Type::is_local() const {
  return (data_->kinds & ~(bit(Kind::kTensor) | bit(Kind::kStruct) | bit(Kind::kSequence))) == 0;
}

const TensorSpec& Type::spec() const { return as(Kind::kTensor).spec; }
const std::vector<Field>& Type::fields() const { return as(Kind::kStruct).fields; }
StructTag Type::tag() const { return as(Kind::kStruct).tag; }
size_t Type::size() const { return fields().size(); }
const Type& Type::element() const { return *as(Kind::kSequence).inner; }
const std::optional<Type>& Type::parameter() const { return as(Kind::kFunction).parameter; }
const Type& Type::result() const { return *as(Kind::kFunction).inner; }
const Type& Type::member() const { return *as(Kind::kFederated).inner; }
Placement Type::placement() const { return as(Kind::kFederated).placement; }
bool Type::all_equal() const { return as(Kind::kFederated).all_equal; }
const std::string& Type::label() const { return as(Kind::kAbstract).label; }
size_t Type::leaf_count() const { return data_->leaves; }

const Type& Type::operator[](size_t index) const {
  if (index >= size()) throw TypeError("{} has no element at index {}", *this, index);
  return fields()[index].type;
}

const Type& Type::operator[](std::string_view name) const { return fields()[index_of(name)].type; }

size_t Type::index_of(std::string_view name) const {
  for (size_t index = 0; index < size(); ++index) {
    if (!name.empty() && fields()[index].name == name) return index;
  }
  std::vector<std::string> names;
  for (const Field& field : fields()) {
    if (!field.name.empty()) names.push_back(field.name);
  }
  throw TypeError("{} has no field '{}'{}", *this, name, suggest(name, names));
}

std::vector<Type> Type::leaves() const {
  std::vector<Type> leaves;
  leaves.reserve(leaf_count());
  collect_leaves(*this, leaves);
  return leaves;
}

bool operator==(const Type& a, const Type& b) {
  const Type::Data& x = *a.data_;
  const Type::Data& y = *b.data_;
  return &x == &y || (x.kind == y.kind && x.spec == y.spec && x.placement == y.placement &&
                      x.all_equal == y.all_equal && x.label == y.label && x.fields == y.fields &&
                      x.parameter == y.parameter && x.inner == y.inner);
}

Type at_server(Type member) { return Type::federated(std::move(member), Placement::kServer, true); }

Type at_clients(Type member, bool all_equal) {
  return Type::federated(std::move(member), Placement::kClients, all_equal);
}

bool is_per_client(const Type& type) {
  return type.is_at(Placement::kClients) && !type.all_equal();
}

}  // namespace hansa
