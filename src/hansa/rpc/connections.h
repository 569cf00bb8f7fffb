// Internal. Who is connected to this process's servers.
#pragma once

#include <set>
#include <string>

namespace hansa::rpc {

/// Each as `grpc::ServerContext::peer` names it. gRPC must be running.
std::set<std::string> connected_peers();

}  // namespace hansa::rpc
