// Internal. Moves bytes between the ranks of a job. The MPI plugin implements it, and links nothing
// else of Hansa's.
#pragma once

#include <cstddef>
#include <optional>
#include <span>

namespace hansa::internal {

/// One thread makes it, uses it and destroys it. Between two ranks, pieces arrive in order.
class Transport {
 public:
  struct Arrival {
    int from;
    size_t bytes;
  };

  virtual ~Transport() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;
  /// The most bytes in one piece.
  virtual size_t largest_piece() const = 0;

  /// Starts to send. The bytes must stay as they are until `count_sent` covers them.
  virtual void send(int to, std::span<const char> piece) = 0;
  /// How many pieces have gone, from the first up to one that has not.
  virtual size_t count_sent() = 0;

  /// A piece that waits to be received, if there is one.
  virtual std::optional<Arrival> probe() = 0;
  /// Waits for the next piece from that rank, which has this size.
  virtual void receive(int from, std::span<char> piece) = 0;
};

/// The plugin's one function. Its name changes whenever this file does.
using OpenTransport = Transport*();
inline constexpr const char* kOpenTransport = "hansa_open_transport_1";

}  // namespace hansa::internal
