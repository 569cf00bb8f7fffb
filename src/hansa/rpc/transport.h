// Internal. gRPC's servers and channels, under mutual TLS. Only loopback may go without it.
#pragma once

#include <grpcpp/grpcpp.h>

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "hansa/rpc/address.h"
#include "hansa/rpc/identity.h"

namespace hansa::rpc {

struct Listener {
  std::unique_ptr<grpc::Server> server;
  /// With the port that it got.
  Address address;
};

/// Starts the server that `builder` describes. With an identity, it admits only clients that the
/// same authority certified. Throws a `ValueError` if there is none and the address is not
/// loopback, and an `ExecutionError` if it cannot listen there, as when the port is taken.
Listener listen(grpc::ServerBuilder& builder, const Address& address,
                const std::optional<Identity>& identity);

/// A channel with a connection of its own, made on first use. With an identity, the server must
/// have a certificate for that host from the same authority. Throws a `ValueError` if there is none
/// and the address is not loopback. Loopback never goes through a proxy.
std::shared_ptr<grpc::Channel> dial(const Address& address, const std::optional<Identity>& identity,
                                    grpc::ChannelArguments arguments = {});

/// The caller's verified certificate, or nothing without TLS.
std::optional<Certificate> peer_certificate(const grpc::ServerContext& context);

/// gRPC says only UNAVAILABLE when a handshake fails. This makes one of its own, which takes a few
/// seconds at most, and gives the reason if the server is another federation's, has a certificate
/// for another host, or differs on whether to use TLS. It gives nothing if all is well or the
/// server cannot be reached, which are worth another try. The process should ignore SIGPIPE.
std::optional<std::string> find_refusal(const Address& address,
                                        const std::optional<Identity>& identity);

/// Has `log` take gRPC's own error messages, from any thread, in place of standard error. A server
/// learns only there of a client that it refused in the handshake.
void route_grpc_log(void (*log)(std::string_view message));

}  // namespace hansa::rpc
