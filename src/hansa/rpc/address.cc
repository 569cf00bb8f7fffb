#include "hansa/rpc/address.h"

#include <arpa/inet.h>

#include <algorithm>
#include <cctype>
#include <charconv>

#include "hansa/base/error.h"

namespace hansa::rpc {

Address parse_address(std::string_view text) {
  const auto refusal = [&] {
    return ValueError(
        "expected an address such as example.org:7000, 10.0.0.1:7000 or [::1]:7000, got '{}'",
        text);
  };
  const size_t colon = text.rfind(':');
  if (colon == std::string_view::npos) throw refusal();
  std::string_view host = text.substr(0, colon);
  const bool has_brackets = host.starts_with('[') && host.ends_with(']');
  if (has_brackets) host = host.substr(1, host.size() - 2);
  if (has_brackets != (host.find(':') != std::string_view::npos)) throw refusal();
  uint16_t port = 0;
  const auto [end, fault] = std::from_chars(text.begin() + colon + 1, text.end(), port);
  if (fault != std::errc() || end != text.end()) throw refusal();
  Address address{std::string(host), port};
  check_host(address.host);
  return address;
}

bool is_ip_address(const std::string& host) {
  in6_addr bytes{};
  return inet_pton(AF_INET, host.c_str(), &bytes) == 1 ||
         inet_pton(AF_INET6, host.c_str(), &bytes) == 1;
}

void check_host(const std::string& host) {
  constexpr size_t kLongestName = 253;
  const bool is_name =
      !host.empty() && host.size() <= kLongestName &&
      std::ranges::all_of(host, [](unsigned char letter) {
        return std::isalnum(letter) || letter == '.' || letter == '-' || letter == '_';
      });
  if (!is_name && !is_ip_address(host)) {
    throw ValueError("expected a host name or an IP address, with no port, got '{}'", host);
  }
}

bool is_loopback(const Address& address) {
  in_addr v4{};
  in6_addr v6{};
  if (inet_pton(AF_INET, address.host.c_str(), &v4) == 1) {
    return ntohl(v4.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
  }
  if (inet_pton(AF_INET6, address.host.c_str(), &v6) == 1) return IN6_IS_ADDR_LOOPBACK(&v6);
  return address.host == "localhost";
}

std::string to_string(const Address& address) {
  return address.host.find(':') == std::string::npos
             ? fmt::format("{}:{}", address.host, address.port)
             : fmt::format("[{}]:{}", address.host, address.port);
}

}  // namespace hansa::rpc
