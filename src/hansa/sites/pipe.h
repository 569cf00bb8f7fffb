// Internal. Messages between a site and its runner, each after its length, over a local socket.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace hansa::sites {

class Pipe {
 public:
  /// It takes the descriptor. `on_wait` is called at least twenty times a second while it waits for
  /// the other end, and may throw.
  explicit Pipe(int descriptor, std::function<void()> on_wait = {});
  ~Pipe();
  Pipe(const Pipe&) = delete;
  Pipe& operator=(const Pipe&) = delete;

  /// These give false, or nothing, once the other end is closed.
  bool send(std::string_view message) const;
  std::optional<std::string> receive() const;

 private:
  /// `step(done)` sends or receives some more of the bytes.
  bool transfer(size_t bytes, short event, const std::function<ssize_t(size_t done)>& step) const;

  int descriptor_;
  std::function<void()> on_wait_;
};

}  // namespace hansa::sites
