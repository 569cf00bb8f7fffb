#include "hansa/rpc/connections.h"

#include <grpc/grpc.h>
#include <grpc/support/alloc.h>

#include <limits>
#include <memory>
#include <nlohmann/json.hpp>

namespace hansa::rpc {
namespace {

using nlohmann::json;

/// An array in an answer of gRPC's channelz, which leaves out the empty ones.
json take_array(char* answer, const char* name) {
  const std::unique_ptr<char, void (*)(void*)> text(answer, gpr_free);
  return text ? json::parse(text.get()).value(name, json::array()) : json::array();
}

}  // namespace

std::set<std::string> connected_peers() {
  std::set<std::string> peers;
  for (const json& server : take_array(grpc_channelz_get_servers(0), "server")) {
    const intptr_t id = std::stoll(server.at("ref").at("serverId").get<std::string>());
    for (const json& socket :
         take_array(grpc_channelz_get_server_sockets(id, 0, std::numeric_limits<int>::max()),
                    "socketRef")) {
      // Such as "chttp2 ipv4:127.0.0.1:40000".
      const auto name = socket.at("name").get<std::string>();
      peers.insert(name.substr(name.rfind(' ') + 1));
    }
  }
  return peers;
}

}  // namespace hansa::rpc
