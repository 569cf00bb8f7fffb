// Internal. Where a server listens.
#pragma once

#include <string>
#include <string_view>

#include "hansa/base/format.h"

namespace hansa::rpc {

struct Address {
  /// A name, or an IP address without brackets.
  std::string host;
  /// To a server, zero means any free port.
  int port = 0;
};

/// Reads "HOST:PORT" or "[IPV6]:PORT". Throws a `ValueError` for anything else.
Address parse_address(std::string_view text);

/// Throws a `ValueError` unless `host` is a host name or an IP address.
void check_host(const std::string& host);
bool is_ip_address(const std::string& host);

/// Whether the host is "localhost", in 127.0.0.0/8, or ::1. No name is looked up.
bool is_loopback(const Address& address);

/// What `parse_address` reads.
std::string to_string(const Address& address);

}  // namespace hansa::rpc

template <>
inline constexpr bool hansa::kPrintable<hansa::rpc::Address> = true;
