#include "hansa/sites/stream.h"

#include "hansa/base/escape.h"

#include <grpcpp/impl/rpc_service_method.h>
#include <grpcpp/support/method_handler.h>

#include <array>

namespace hansa::sites {
namespace {

constexpr const char* kMethod = "/hansa.sites.Coordinator/Attend";
constexpr auto kBothWays = grpc::internal::RpcMethod::BIDI_STREAMING;

/// By the fields' numbers.
using KindNames = std::array<const char*, 8>;

void expect_kind(int got, int wanted, const KindNames& names) {
  if (got != wanted) throw ValueError("expected {}, got {}", names.at(wanted), names.at(got));
}

}  // namespace

void Stream::send_bytes(const std::string& bytes) const {
  const grpc::Slice slice(bytes);
  if (!write_(grpc::ByteBuffer(&slice, 1))) throw LinkLost();
}

std::string Stream::receive_bytes() const {
  grpc::ByteBuffer buffer;
  if (!read_(&buffer)) throw LinkLost();
  if (buffer.Length() > most_bytes_)
    throw LimitError("a message of {} bytes is past the limit of {}", buffer.Length(), most_bytes_);
  std::vector<grpc::Slice> slices;
  if (!buffer.Dump(&slices).ok()) throw ValueError("a message could not be unpacked");
  std::string bytes;
  bytes.reserve(buffer.Length());
  for (const grpc::Slice& slice : slices)
    bytes.append(reinterpret_cast<const char*>(slice.begin()), slice.size());
  return bytes;
}

void expect(const wire::ToSite& message, wire::ToSite::KindCase kind) {
  expect_kind(message.kind_case(), kind,
              {"nothing", "a welcome", "a task", "a program", "a piece of a tensor",
               "the end of the tensors", "a call for the results", "an inquiry"});
}

void expect(const wire::FromSite& message, wire::FromSite::KindCase kind) {
  expect_kind(
      message.kind_case(), kind,
      {"nothing", "a request for the program", "an acceptance", "word that it is ready",
       "a piece of a tensor", "the end of the tensors", "a refusal", "a request for assets"});
}

// These two do what gRPC's generated code does, for messages of plain bytes.

std::unique_ptr<SiteEnd> open_stream(grpc::Channel& channel, grpc::ClientContext& context) {
  using Factory = grpc::internal::ClientReaderWriterFactory<grpc::ByteBuffer, grpc::ByteBuffer>;
  return std::unique_ptr<SiteEnd>(Factory::Create(&channel, {kMethod, kBothWays}, &context));
}

StreamService::StreamService(const Handler& attend) {
  using Method =
      grpc::internal::BidiStreamingHandler<StreamService, grpc::ByteBuffer, grpc::ByteBuffer>;
  const auto call = [attend](StreamService*, grpc::ServerContext* context, CoordinatorEnd* end) {
    return attend(*context, *end);
  };
  AddMethod(new grpc::internal::RpcServiceMethod(kMethod, kBothWays, new Method(call, this)));
}

std::string printable(std::string_view text) {
  constexpr size_t kMostLetters = 1000;
  const std::string shown = escape_bytes(text.substr(0, kMostLetters), false);
  return text.size() > kMostLetters ? shown + "..." : shown;
}

}  // namespace hansa::sites
