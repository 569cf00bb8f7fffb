// Internal. The argument of one call, and the cohort that it implies.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "hansa/types/value.h"

namespace hansa::internal {

/// An argument, checked against the parameter's type and taken apart.
class Arguments {
 public:
  /// `clients` is the cohort's size, if the caller gave one. Throws a `TypeError` for an argument
  /// that does not fit, and a `ValueError` if its parts disagree about the cohort.
  Arguments(const std::optional<Type>& parameter, const std::optional<Value>& argument,
            std::optional<int64_t> clients);

  /// The leaves that are not per client, in order.
  std::vector<Tensor>& server_leaves() { return server_leaves_; }
  /// Appends the leaves that a client has in one of the parameter's `{T}@CLIENTS`, counted in
  /// order.
  void load(size_t input, size_t position, std::vector<Tensor>& leaves) const;

  /// Throws a `ValueError` if nothing has said how many clients there are.
  const std::vector<std::string>& client_ids() const;
  /// Those of the first part of the argument that has any.
  std::span<const double> client_costs() const;

 private:
  struct ClientInput {
    Value values;
    Type member;
    std::string path;
  };

  void take_apart(const Value& value, const Type& type, const std::string& path);

  std::vector<Tensor> server_leaves_;
  std::vector<ClientInput> client_inputs_;
  std::optional<std::vector<std::string>> numbered_ids_;
};

/// "client 'ID'", the place to put before a message.
std::string describe_client(const std::string& id);
/// Whether a message has such a place.
bool names_client(std::string_view message);

}  // namespace hansa::internal
