// A client of `ExecutorGroup`. It spells out the field numbers, so it checks the worker's schema.
#pragma once

#include <gmock/gmock.h>

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "hansa/ir/expr.h"
#include "hansa/rpc/address.h"
#include "hansa/rpc/identity.h"
#include "hansa/types/value.h"

namespace grpc {
class Channel;
}

namespace hansa::worker {

/// A field of a protocol buffer.
std::string field(int number, std::string_view bytes);
std::string number_field(int number, int64_t value);

/// It has a connection of its own. A refusal is an `Error` whose text is "CODE: reason".
class Client {
 public:
  /// The id of a value.
  using Ref = std::string;

  explicit Client(const rpc::Address& address, const std::optional<rpc::Identity>& identity = {});

  std::string send(const std::string& method, const std::string& request) const;
  /// The field that names the executor.
  std::string executor_field(int number) const { return field(number, field(1, executor)); }

  void open(int64_t clients);
  void close() const;
  Ref put_bytes(const std::string& value) const;
  Ref put(const Value& value, const Type& type) const;
  Ref put(const Expr& computation) const;
  Ref call(const Ref& function, const std::optional<Ref>& argument = std::nullopt) const;
  Ref structure(const std::vector<std::pair<std::string, Ref>>& elements) const;
  Ref select(const Ref& source, int index) const;
  std::string get_bytes(const Ref& ref) const;
  Value get(const Ref& ref) const;
  void dispose(const std::vector<Ref>& refs) const;

  std::string executor;
  std::chrono::milliseconds patience = std::chrono::minutes(2);

 private:
  std::shared_ptr<grpc::Channel> channel_;
};

inline auto is_refused(const std::string& code, const std::string& reason = "") {
  return testing::ThrowsMessage<Error>(
      testing::AllOf(testing::StartsWith(code + ": "), testing::HasSubstr(reason)));
}

}  // namespace hansa::worker
