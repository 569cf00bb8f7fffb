// Internal. The gRPC stream between a site and its coordinator. It carries plain bytes, which each
// side parses itself, since gRPC would not tell a malformed message from a closed stream.
#pragma once

#include <grpcpp/grpcpp.h>
#include <grpcpp/support/sync_stream.h>

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "hansa/base/error.h"
#include "hansa/sites/protocol.pb.h"

namespace hansa::sites {

inline constexpr uint32_t kProtocolVersion = 2;
inline constexpr uint32_t kOldestProtocolVersion = 1;
inline constexpr const char* kVersionHeader = "hansa-protocol";
inline constexpr const char* kNameHeader = "hansa-site";

inline constexpr size_t kPieceBytes = size_t{1} << 20;
/// A piece and its header.
inline constexpr size_t kMostBytesFromSite = kPieceBytes + 4096;
/// Only a program is larger than a piece.
inline constexpr size_t kMostBytesToSite = size_t{256} << 20;

/// Each side pings an idle link so often, and gives up on an answer after twice as long.
inline constexpr int kPingMilliseconds = 15'000;

/// The stream has ended, for whatever reason. It is no `Error`, which says that a party is at
/// fault.
struct LinkLost {};

/// One thread may send while another receives.
class Stream {
 public:
  /// `raw` must outlive it.
  template <typename Raw>
  Stream(Raw& raw, size_t most_bytes)
      : read_([&raw](grpc::ByteBuffer* buffer) { return raw.Read(buffer); }),
        write_([&raw](const grpc::ByteBuffer& buffer) { return raw.Write(buffer); }),
        most_bytes_(most_bytes) {}

  void send_bytes(const std::string& bytes) const;
  /// Throws a `LimitError` for more than `most_bytes`.
  std::string receive_bytes() const;

  void send(const google::protobuf::MessageLite& message) const {
    send_bytes(message.SerializeAsString());
  }
  /// Throws a `ValueError` unless it is a message of a known kind.
  template <typename Message>
  Message receive() const {
    const std::string bytes = receive_bytes();
    Message message;
    if (!message.ParseFromString(bytes) || message.kind_case() == Message::KIND_NOT_SET)
      throw ValueError("a message of {} bytes is malformed", bytes.size());
    return message;
  }

 private:
  std::function<bool(grpc::ByteBuffer*)> read_;
  std::function<bool(const grpc::ByteBuffer&)> write_;
  size_t most_bytes_;
};

/// These throw a `ValueError` unless the message is of that kind.
void expect(const wire::ToSite& message, wire::ToSite::KindCase kind);
void expect(const wire::FromSite& message, wire::FromSite::KindCase kind);

using SiteEnd = grpc::ClientReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer>;
using CoordinatorEnd = grpc::ServerReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer>;

std::unique_ptr<SiteEnd> open_stream(grpc::Channel& channel, grpc::ClientContext& context);

/// Calls `attend` for each stream that a site opens, on a thread of its own.
class StreamService : public grpc::Service {
 public:
  using Handler = std::function<grpc::Status(grpc::ServerContext&, CoordinatorEnd&)>;
  explicit StreamService(const Handler& attend);
};

/// Another party's text, cut short and with all but printable ASCII escaped, for a log or a screen.
std::string printable(std::string_view text);

}  // namespace hansa::sites
