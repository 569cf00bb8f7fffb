#include "tests/tff/worker/client.h"

#include <grpcpp/impl/client_unary_call.h>

#include <array>

#include "hansa/formats/computation_format.h"
#include "hansa/formats/value_format.h"
#include "hansa/rpc/transport.h"

namespace hansa::worker {
namespace {

constexpr std::array kCodes = {
    "OK",        "CANCELLED",      "UNKNOWN",           "INVALID_ARGUMENT",   "DEADLINE_EXCEEDED",
    "NOT_FOUND", "ALREADY_EXISTS", "PERMISSION_DENIED", "RESOURCE_EXHAUSTED", "FAILED_PRECONDITION",
    "ABORTED",   "OUT_OF_RANGE",   "UNIMPLEMENTED",     "INTERNAL",           "UNAVAILABLE"};

std::string varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}

/// The content of a message that has only field 1.
std::string unwrap(const std::string& message) {
  const size_t length_end =
      std::find_if(message.begin() + 1, message.end(), [](char byte) { return !(byte & 0x80); }) -
      message.begin();
  std::string content = message.substr(length_end + 1);
  EXPECT_TRUE(field(1, content) == message);
  return content;
}

std::string ref_field(int number, const Client::Ref& ref) { return field(number, field(1, ref)); }

}  // namespace

std::string field(int number, std::string_view bytes) {
  return varint(number * 8 + 2) + varint(bytes.size()) + std::string(bytes);
}

std::string number_field(int number, int64_t value) {
  return varint(uint64_t{8} * number) + varint(value);
}

Client::Client(const rpc::Address& address, const std::optional<rpc::Identity>& identity)
    : channel_(rpc::dial(address, identity)) {}

std::string Client::send(const std::string& method, const std::string& request) const {
  using grpc::internal::RpcMethod;
  const std::string path = "/tensorflow_federated.v0.ExecutorGroup/" + method;
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + patience);
  grpc::Slice bytes(request);
  grpc::ByteBuffer response;
  const grpc::Status status = grpc::internal::BlockingUnaryCall(
      channel_.get(), RpcMethod(path.c_str(), RpcMethod::NORMAL_RPC), &context,
      grpc::ByteBuffer(&bytes, 1), &response);
  if (!status.ok()) throw Error("{}: {}", kCodes.at(status.error_code()), status.error_message());
  EXPECT_TRUE(response.DumpToSingleSlice(&bytes).ok());
  return {bytes.begin(), bytes.end()};
}

void Client::open(int64_t clients) {
  const std::string cardinality = field(1, field(1, "clients")) + number_field(2, clients);
  executor = unwrap(unwrap(send("GetExecutor", field(1, cardinality))));
}

void Client::close() const { send("DisposeExecutor", executor_field(1)); }

Client::Ref Client::put_bytes(const std::string& value) const {
  return unwrap(unwrap(send("CreateValue", field(1, value) + executor_field(2))));
}

Client::Ref Client::put(const Value& value, const Type& type) const {
  return put_bytes(serialize_value(value, type));
}

Client::Ref Client::put(const Expr& computation) const {
  return put_bytes(field(2, serialize_computation(computation)));
}

Client::Ref Client::call(const Ref& function, const std::optional<Ref>& argument) const {
  const std::string refs = ref_field(1, function) + (argument ? ref_field(2, *argument) : "");
  return unwrap(unwrap(send("CreateCall", refs + executor_field(3))));
}

Client::Ref Client::structure(const std::vector<std::pair<std::string, Ref>>& elements) const {
  std::string request;
  for (const auto& [name, ref] : elements) request += field(1, field(1, name) + ref_field(2, ref));
  return unwrap(unwrap(send("CreateStruct", request + executor_field(3))));
}

Client::Ref Client::select(const Ref& source, int index) const {
  return unwrap(unwrap(
      send("CreateSelection", ref_field(1, source) + number_field(3, index) + executor_field(4))));
}

std::string Client::get_bytes(const Ref& ref) const {
  return unwrap(send("Compute", ref_field(1, ref) + executor_field(2)));
}

Value Client::get(const Ref& ref) const {
  const std::string bytes = get_bytes(ref);
  return deserialize_value(bytes, deserialize_value_type(bytes));
}

void Client::dispose(const std::vector<Ref>& refs) const {
  std::string request;
  for (const Ref& ref : refs) request += ref_field(1, ref);
  send("Dispose", request + executor_field(2));
}

}  // namespace hansa::worker
