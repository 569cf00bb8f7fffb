#include "hansa/sites/pipe.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>

namespace hansa::sites {

Pipe::Pipe(int descriptor, std::function<void()> on_wait)
    : descriptor_(descriptor), on_wait_(std::move(on_wait)) {}

Pipe::~Pipe() { close(descriptor_); }

bool Pipe::transfer(size_t bytes, short event, const std::function<ssize_t(size_t)>& step) const {
  for (size_t done = 0; done < bytes;) {
    const ssize_t count = step(done);
    if (count > 0) {
      done += count;
    } else if (count < 0 && (errno == EAGAIN || errno == EINTR)) {
      if (on_wait_) on_wait_();
      pollfd ready{descriptor_, event};
      poll(&ready, 1, on_wait_ ? 50 : -1);
    } else {
      return false;
    }
  }
  return true;
}

bool Pipe::send(std::string_view message) const {
  const auto write = [&](const char* data, size_t bytes) {
    return transfer(bytes, POLLOUT, [&](size_t done) {
      return ::send(descriptor_, data + done, bytes - done, MSG_DONTWAIT | MSG_NOSIGNAL);
    });
  };
  const auto length = static_cast<uint32_t>(message.size());
  return write(reinterpret_cast<const char*>(&length), sizeof(length)) &&
         write(message.data(), length);
}

std::optional<std::string> Pipe::receive() const {
  const auto read = [&](char* data, size_t bytes) {
    return transfer(bytes, POLLIN, [&](size_t done) {
      return recv(descriptor_, data + done, bytes - done, MSG_DONTWAIT);
    });
  };
  uint32_t length = 0;
  if (!read(reinterpret_cast<char*>(&length), sizeof(length))) return std::nullopt;
  std::string message(length, '\0');
  if (!read(message.data(), length)) return std::nullopt;
  return message;
}

}  // namespace hansa::sites
