#include "hansa/base/nesting.h"
#include "hansa/formats/sequence_graph.h"
#include "hansa/formats/trail.h"
#include "hansa/formats/value_format.h"
#include "hansa/formats/wire/graphs.h"
#include "hansa/formats/wire/message.h"
#include "hansa/formats/wire/types.h"
#include "hansa/formats/wire/values.h"

namespace hansa::wire {
namespace {

using internal::Trail;

/// The size of the cohort, if a part of the value has one entry per client.
std::optional<int64_t> count_clients(const Value& value) {
  const Type::Federated& type = value.federated().type();
  if (type.placement().value().uri() == "clients" && !type.all_equal()) {
    return value.federated().value_size();
  }
  for (const Value::Field& field : value.struct_().element()) {
    if (const auto count = count_clients(field.value())) return count;
  }
  return std::nullopt;
}

class Reader {
 public:
  Reader(const Value& whole, const ReadOptions& options, SequenceRunner run_sequence = {})
      : budget_(options.padding_bytes),
        clients_(count_clients(whole)),
        run_sequence_(std::move(run_sequence)) {
    if (!clients_) clients_ = options.clients;
  }

  hansa::Value whole(Value& value, const hansa::Type& type) {
    return trail_.report([&] { return read(value, type); });
  }

  hansa::Type declared_type(Value& value) {
    const NestingGuard guard(depth_, "a value");
    if (const std::optional<Tensor> tensor = as_tensor(value)) return tensor->spec();
    if (value.has_computation()) return read_type(value.computation().type());
    if (value.has_sequence())
      return hansa::Type::sequence(read_type(value.sequence().element_type()));
    if (value.has_federated()) {
      Value::Federated& federated = *value.mutable_federated();
      const Type::Federated& type = federated.type();
      const bool declared = type.has_member() || federated.value().empty();
      return hansa::Type::federated(
          declared ? read_type(type.member()) : declared_type(*federated.mutable_value(0)),
          read_placement(type.placement().value()), type.all_equal());
    }
    if (!value.has_struct_()) {
      throw ValueError("expected a Value, but it has no content; is the file empty?");
    }
    std::vector<Field> fields;
    for (Value::Field& field : *value.mutable_struct_()->mutable_element()) {
      fields.push_back({field.name(), declared_type(*field.mutable_value())});
    }
    return hansa::Type::structure(std::move(fields));
  }

 private:
  hansa::Value read(Value& value, const hansa::Type& type) {
    if (type.is_tensor()) {
      if (const std::optional<Tensor> tensor = as_tensor(value)) {
        type.check_assignable_from(tensor->spec());
        return *tensor;
      }
    }
    if (type.is_struct() && value.has_struct_() && has_layout(value.struct_(), type)) {
      return structure(*value.mutable_struct_(), type);
    }
    if (type.is_sequence() && value.has_sequence())
      return sequence(*value.mutable_sequence(), type);
    if (type.is_federated() && value.has_federated() &&
        read_placement(value.federated().type().placement().value()) == type.placement()) {
      return federated(*value.mutable_federated(), type);
    }
    if (value.has_computation() && !value.computation().has_literal()) {
      throw TypeError("expected {}, got a computation", type);
    }
    throw TypeError("expected {}, got {}", type, declared_type(value));
  }

  std::optional<Tensor> as_tensor(Value& value) {
    if (value.has_array()) return read_array(*value.mutable_array());
    if (value.computation().has_literal()) {
      return read_array(*value.mutable_computation()->mutable_literal()->mutable_value());
    }
    if (!value.has_tensor()) return std::nullopt;
    check_url(value.tensor().type_url(), kTensorUrl);
    auto tensor = parse<TensorProto>(value.tensor().value());
    return read_tensor(tensor, budget_);
  }

  static bool has_layout(const Value::Struct& value, const hansa::Type& type) {
    return std::ranges::equal(value.element(), type.fields(),
                              [](const auto& got, const Field& wanted) {
                                return got.name().empty() || got.name() == wanted.name;
                              });
  }

  hansa::Value structure(Value::Struct& value, const hansa::Type& type) {
    std::vector<std::pair<std::string, hansa::Value>> fields;
    for (Value::Field& element : *value.mutable_element()) {
      const Field& field = type.fields()[fields.size()];
      fields.emplace_back(field.name, trail_.enter(field.name, fields.size(), [&] {
        return read(*element.mutable_value(), field.type);
      }));
    }
    return hansa::Value::structure(std::move(fields));
  }

  hansa::Value sequence(Value::Sequence& value, const hansa::Type& type) {
    // The names that the writer had decide the order of a graph's components.
    const hansa::Type element =
        value.has_element_type() ? read_type(value.element_type()) : type.element();
    type.check_assignable_from(hansa::Type::sequence(element));
    if (value.has_zipped_saved_model()) {
      throw ValueError(
          "the sequence is a zipped SavedModel, which TFF itself no longer reads; "
          "write it again with TFF 0.19 or later");
    }
    if (value.has_serialized_graph_def()) {
      const Graph graph = read_graph(value.serialized_graph_def(), budget_);
      return hansa::Value::sequence(run_sequence_(graph, element), type.element());
    }
    std::vector<std::vector<Tensor>> rows;
    for (Value::Element& each : *value.mutable_element()) {
      std::vector<Tensor>& row = rows.emplace_back();
      trail_.enter(rows.size() - 1, [&] {
        for (Array& array : *each.mutable_flat_value()) row.push_back(read_array(array));
        unflatten(row, element);
      });
    }
    return hansa::Value::sequence(make_dataset(std::move(rows)), type.element());
  }

  hansa::Value federated(Value::Federated& value, const hansa::Type& type) {
    auto& members = *value.mutable_value();
    const bool is_single = value.type().all_equal() || !is_per_client(type);
    if (value.type().has_member() && members.empty()) {
      type.member().check_assignable_from(read_type(value.type().member()));
    }
    if (!is_single) {
      std::vector<hansa::Value> all;
      for (Value& member : members) {
        all.push_back(trail_.enter(all.size(), [&] { return read(member, type.member()); }));
      }
      return hansa::Value::clients(std::move(all));
    }
    // TFF's C++ runtime gives an all-equal value once per client.
    if (members.empty()) throw TypeError("expected {}, got no value", type);
    const std::string first = members.size() > 1 ? serialize(members[0]) : "";
    for (int index = 1; index < members.size(); ++index) {
      if (serialize(members[index]) == first) continue;
      throw TypeError("expected {}, all equal, got values that differ from client to client", type);
    }
    hansa::Value member = read(members[0], type.member());
    return is_per_client(type) ? for_each_client(member) : member;
  }

  hansa::Value for_each_client(const hansa::Value& member) const {
    if (!clients_) {
      throw ValueError("the value is the same for all clients, so their number must be given");
    }
    if (*clients_ < 0 || *clients_ > limits::kClients) {
      throw LimitError("expected 0 to {} clients, got {}", limits::kClients, *clients_);
    }
    std::vector<std::string> ids(*clients_);
    for (size_t index = 0; index < ids.size(); ++index) ids[index] = std::to_string(index);
    return hansa::Value::clients(std::move(ids), [member](size_t /*position*/) { return member; });
  }

  PaddingBudget budget_;
  std::optional<int64_t> clients_;
  SequenceRunner run_sequence_;
  Trail trail_;
  int depth_ = 0;
};

}  // namespace

hansa::Type read_value_type(Value& value, const ReadOptions& options) {
  return Reader(value, options).declared_type(value);
}

hansa::Value read_value(Value& value, const hansa::Type& type, const ReadOptions& options,
                        const SequenceRunner& run_sequence) {
  return Reader(value, options, run_sequence).whole(value, type);
}

}  // namespace hansa::wire

namespace hansa {

Value deserialize_value(std::string_view bytes, const Type& type, const ReadOptions& options) {
  return wire::parse_and_read<wire::Value>(bytes, options.encoding, [&](auto& message) {
    return wire::read_value(message, type, options, internal::run_sequence_graph);
  });
}

Type deserialize_value_type(std::string_view bytes, const ReadOptions& options) {
  return wire::parse_and_read<wire::Value>(bytes, options.encoding, [&](auto& message) {
    return wire::read_value_type(message, options);
  });
}

}  // namespace hansa
