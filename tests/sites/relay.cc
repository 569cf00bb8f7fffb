#include "tests/sites/relay.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <span>
#include <utility>
#include <vector>

#include "hansa/base/error.h"

namespace hansa::sites {
namespace {

int open_socket() { return socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0); }

sockaddr_in on_loopback(int port) { return {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}}; }

}  // namespace

Relay::Relay(const rpc::Address& target, size_t cut_after)
    : listener_(open_socket()), cut_after_(cut_after) {
  sockaddr_in own = on_loopback(0);
  socklen_t size = sizeof(own);
  auto* generic = reinterpret_cast<sockaddr*>(&own);
  HANSA_CHECK(bind(listener_, generic, size) == 0 && listen(listener_, 16) == 0 &&
              getsockname(listener_, generic, &size) == 0);
  address_ = {"127.0.0.1", ntohs(own.sin_port)};
  thread_ = std::thread([this, port = target.port] { run(port); });
}

Relay::~Relay() {
  is_over_ = true;
  thread_.join();
  close(listener_);
}

std::string Relay::recorded() const {
  const std::lock_guard lock(mutex_);
  return recorded_;
}

void Relay::run(int target_port) {
  // The listener, and then a caller and its target in turn. Poll skips the closed ones, at -1.
  std::vector<pollfd> ends = {{listener_, POLLIN}};
  const auto hang_up = [&](size_t first, size_t count) {
    for (pollfd& end : std::span(ends).subspan(first, count)) close(std::exchange(end.fd, -1));
  };
  while (!is_over_) {
    if (bytes_up_ >= cut_after_) {
      while (bytes_up_ >= cut_after_ && !is_over_) poll(nullptr, 0, 10);
      hang_up(1, ends.size() - 1);
    }
    poll(ends.data(), ends.size(), 10);
    for (size_t index = 1; index < ends.size(); ++index) {
      if (ends[index].fd < 0 || ends[index].revents == 0) continue;
      const bool is_up = index % 2 == 1;
      std::array<char, 4096> bytes;
      const ssize_t count = read(ends[index].fd, bytes.data(), bytes.size());
      if (count <= 0) {
        hang_up(is_up ? index : index - 1, 2);
        continue;
      }
      if (is_up) bytes_up_ += count;
      if (bytes_up_ >= cut_after_) break;
      send(ends[is_up ? index + 1 : index - 1].fd, bytes.data(), count, MSG_NOSIGNAL);
      const std::lock_guard lock(mutex_);
      recorded_.append(bytes.data(), count);
    }
    if (ends[0].revents == 0) continue;
    const int target = open_socket();
    const sockaddr_in there = on_loopback(target_port);
    // If it fails, reading from it does too.
    std::ignore = connect(target, reinterpret_cast<const sockaddr*>(&there), sizeof(there));
    for (const int end : {accept4(listener_, nullptr, nullptr, SOCK_CLOEXEC), target}) {
      const int yes = 1;
      setsockopt(end, IPPROTO_TCP, TCP_NODELAY, &yes, sizeof(yes));
      ends.push_back({end, POLLIN});
    }
  }
  hang_up(1, ends.size() - 1);
}

}  // namespace hansa::sites
