#include "hansa/types/value.h"

#include <array>

#include "hansa/base/nesting.h"
#include "hansa/base/suggest.h"

namespace hansa {

struct Value::Struct {
  std::vector<std::pair<std::string, Value>> fields;
  int depth = 1;
};

struct Value::Clients {
  std::vector<std::string> ids;
  ClientLoader load;
  std::vector<double> costs;
};

template <Value::Kind kKind>
const auto& Value::as() const {
  static constexpr std::array kNames = {"a tensor", "a sequence", "a struct", "a value per client"};
  constexpr auto kIndex = static_cast<size_t>(kKind);
  if (kind() != kKind)
    throw TypeError("expected {}, got {}", kNames[kIndex], kNames[data_.index()]);
  return std::get<kIndex>(data_);
}

Value::Value() {
  static const auto empty = std::make_shared<const Struct>();
  data_ = empty;
}

Value Value::structure(std::vector<std::pair<std::string, Value>> fields) {
  int depth = 1;
  for (const auto& [name, field] : fields) {
    if (field.kind() == Kind::kStruct)
      depth = std::max(depth, field.as<Kind::kStruct>()->depth + 1);
  }
  check_nesting(depth, "a value");
  Value value;
  value.data_ = std::make_shared<const Struct>(Struct{std::move(fields), depth});
  return value;
}

Value Value::tuple(std::vector<Value> elements) {
  std::vector<std::pair<std::string, Value>> fields;
  fields.reserve(elements.size());
  for (Value& element : elements) fields.emplace_back("", std::move(element));
  return structure(std::move(fields));
}

Value Value::sequence(DatasetPtr dataset, Type element) {
  if (!dataset) throw ValueError("a sequence needs a dataset, got a null pointer");
  Value value;
  value.data_ = Sequence{std::move(dataset), std::move(element)};
  return value;
}

Value Value::sequence(const std::vector<Value>& elements, const Type& element) {
  std::vector<std::vector<Tensor>> rows(elements.size());
  for (size_t index = 0; index < elements.size(); ++index) {
    with_context([&] { return fmt::format("element {} of a sequence", index); },
                 [&] { flatten(elements[index], element, rows[index]); });
  }
  return sequence(make_dataset(std::move(rows)), element);
}

Value Value::clients(std::vector<Value> members, std::vector<std::string> ids) {
  if (ids.empty()) {
    for (size_t position = 0; position < members.size(); ++position) {
      ids.push_back(std::to_string(position));
    }
  }
  if (ids.size() != members.size()) {
    throw ValueError("got {} client ids for {} values", ids.size(), members.size());
  }
  return clients(std::move(ids),
                 [members = std::move(members)](size_t position) { return members[position]; });
}

Value Value::clients(std::vector<std::string> ids, ClientLoader load, std::vector<double> costs) {
  if (!costs.empty() && costs.size() != ids.size())
    throw ValueError("expected a cost for each of {} clients, got {}", ids.size(), costs.size());
  Value value;
  value.data_ =
      std::make_shared<const Clients>(Clients{std::move(ids), std::move(load), std::move(costs)});
  return value;
}

const Tensor& Value::tensor() const { return as<Kind::kTensor>(); }
const DatasetPtr& Value::dataset() const { return as<Kind::kSequence>().dataset; }
const Type& Value::element_type() const { return as<Kind::kSequence>().element; }
const std::vector<std::string>& Value::client_ids() const { return as<Kind::kClients>()->ids; }
const std::vector<double>& Value::client_costs() const { return as<Kind::kClients>()->costs; }

std::vector<Value> Value::elements() const {
  std::vector<Value> elements;
  const auto iterator = dataset()->iterate();
  for (std::vector<Tensor> leaves; iterator->next(leaves);) {
    elements.push_back(unflatten(leaves, element_type()));
  }
  return elements;
}

size_t Value::size() const {
  return kind() == Kind::kClients ? client_ids().size() : as<Kind::kStruct>()->fields.size();
}

const std::string& Value::name(size_t index) const {
  (void)(*this)[index];
  return as<Kind::kStruct>()->fields[index].first;
}

const Value& Value::operator[](size_t index) const {
  const auto& fields = as<Kind::kStruct>()->fields;
  if (index >= fields.size()) {
    throw TypeError("a struct of {} fields has none at index {}", fields.size(), index);
  }
  return fields[index].second;
}

const Value& Value::operator[](std::string_view name) const {
  const auto& fields = as<Kind::kStruct>()->fields;
  for (const auto& [field_name, field] : fields) {
    if (!name.empty() && field_name == name) return field;
  }
  std::vector<std::string> names;
  for (const auto& [field_name, field] : fields) {
    if (!field_name.empty()) names.push_back(field_name);
  }
  throw TypeError("the struct has no field '{}'{}", name, suggest(name, names));
}

Value Value::client(size_t position) const {
  const Clients& clients = *as<Kind::kClients>();
  if (position >= clients.ids.size()) {
    throw ValueError("a cohort of {} has no client at position {}", clients.ids.size(), position);
  }
  return clients.load(position);
}

std::string to_string(const Value& value) {
  std::vector<std::string> parts;
  switch (value.kind()) {
    case Value::Kind::kTensor:
      return to_string(value.tensor());
    case Value::Kind::kSequence:
      return fmt::format("[{}]*", join(value.elements(), ","));
    case Value::Kind::kStruct:
      for (size_t index = 0; index < value.size(); ++index) {
        const std::string& name = value.name(index);
        parts.push_back(name + (name.empty() ? "" : "=") + to_string(value[index]));
      }
      return fmt::format("<{}>", join(parts, ","));
    case Value::Kind::kClients:
      for (size_t position = 0; position < value.size(); ++position) {
        parts.push_back(to_string(value.client(position)));
      }
      break;
  }
  return fmt::format("{{{}}}", join(parts, ","));
}

}  // namespace hansa
