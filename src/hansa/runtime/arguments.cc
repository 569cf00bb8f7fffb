#include "hansa/runtime/arguments.h"

#include <unordered_set>

#include "hansa/base/limits.h"

namespace hansa::internal {

Arguments::Arguments(const std::optional<Type>& parameter, const std::optional<Value>& argument,
                     std::optional<int64_t> clients) {
  if (parameter && !argument)
    throw TypeError("the computation needs an argument of type {}", *parameter);
  if (argument && !parameter) throw TypeError("the computation takes no argument");
  if (parameter) take_apart(*argument, *parameter, "argument");

  if (clients && *clients < 0) throw ValueError("the number of clients cannot be {}", *clients);
  if (clients > limits::kClients)
    throw LimitError("{} clients are more than the limit of {}", *clients, limits::kClients);
  if (client_inputs_.empty()) {
    if (!clients) return;
    numbered_ids_.emplace();
    for (int64_t position = 0; position < *clients; ++position)
      numbered_ids_->push_back(std::to_string(position));
    return;
  }
  const ClientInput& first = client_inputs_[0];
  const std::vector<std::string>& ids = first.values.client_ids();
  if (clients && *clients != std::ssize(ids)) {
    throw ValueError("{} has {} clients, but the call is for {}", first.path, ids.size(), *clients);
  }
  for (const ClientInput& other : std::span(client_inputs_).subspan(1)) {
    if (other.values.size() != ids.size()) {
      throw ValueError("{} has {} clients, but {} has {}", first.path, ids.size(), other.path,
                       other.values.size());
    }
    const auto [mine, theirs] = std::ranges::mismatch(ids, other.values.client_ids());
    if (mine != ids.end()) {
      throw ValueError("{} has {} where {} has {}; give both the same ids", first.path,
                       describe_client(*mine), other.path, describe_client(*theirs));
    }
  }
  std::unordered_set<std::string_view> seen(ids.size());
  for (const std::string& id : ids) {
    if (!seen.insert(id).second)
      throw ValueError("{} has {} twice", first.path, describe_client(id));
  }
}

void Arguments::take_apart(const Value& value, const Type& type, const std::string& path) {
  const auto here = [&] { return path; };
  if (is_per_client(type)) {
    if (value.kind() != Value::Kind::kClients)
      throw TypeError("{}: expected {}, got a value that is not per client", path, type);
    client_inputs_.push_back({value, type.member(), path});
  } else if (type.is_federated() || type.is_local()) {
    with_context(
        here, [&] { flatten(value, type.is_federated() ? type.member() : type, server_leaves_); });
  } else {
    with_context(here, [&] { check_struct_layout(value, type); });
    for (size_t index = 0; index < type.size(); ++index) {
      take_apart(value[index], type[index], path + path_step(type.fields()[index].name, index));
    }
  }
}

void Arguments::load(size_t input, size_t position, std::vector<Tensor>& leaves) const {
  const ClientInput& source = client_inputs_[input];
  try {
    flatten(source.values.client(position), source.member, leaves);
  } catch (const ExecutionError&) {
    // The client's own work has failed, and not the argument.
    throw;
  } catch (Error& error) {
    error.add_context(source.path);
    throw;
  }
}

const std::vector<std::string>& Arguments::client_ids() const {
  if (!client_inputs_.empty()) return client_inputs_[0].values.client_ids();
  if (!numbered_ids_)
    throw ValueError(
        "the argument has no value per client, so the number of clients must be given");
  return *numbered_ids_;
}

std::span<const double> Arguments::client_costs() const {
  for (const ClientInput& input : client_inputs_) {
    if (!input.values.client_costs().empty()) return input.values.client_costs();
  }
  return {};
}

bool names_client(std::string_view message) {
  return message.find("client '") != std::string_view::npos ||
         message.find("client \"") != std::string_view::npos;
}

std::string describe_client(const std::string& id) {
  const std::string quoted = fmt::format("{:?}", id);
  return quoted == '"' + id + '"' ? fmt::format("client '{}'", id) : "client " + quoted;
}

}  // namespace hansa::internal
