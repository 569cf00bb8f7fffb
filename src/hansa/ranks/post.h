// Internal. A rank's mail. One thread does all the sending and receiving, so that a rank passes on
// broadcasts and answers questions while it computes, and takes no core while it waits.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>

#include "hansa/ranks/message.h"
#include "hansa/ranks/transport.h"

namespace hansa::internal {

/// Any thread may call it.
class Post {
 public:
  /// Which messages are wanted. Those that match are taken in the order in which they came.
  struct Address {
    uint64_t meeting;
    Message::Kind kind;
    /// If not set, the lowest rank that has sent one, with any key.
    std::optional<int> from;
    uint64_t key = 0;
  };
  struct Letter {
    int from;
    Message message;
  };
  /// It runs on the post's thread. What it throws is thrown to the rank that asked.
  using Service = std::function<std::vector<Tensor>(const std::string& question)>;

  /// Calls `open` on its thread, and throws what that throws.
  explicit Post(const std::function<std::unique_ptr<Transport>()>& open);
  /// Closes.
  ~Post();

  int rank() const;
  int size() const;

  /// Neither waits. A message to this rank is handed over as it is.
  void send(int to, Message message);
  /// From rank 0 to all others, down a binomial tree.
  void broadcast(Message message);
  /// Waits until all that was sent has gone, or at most for `patience`.
  void flush(std::optional<std::chrono::milliseconds> patience = std::nullopt);

  std::optional<Letter> take(const Address& address);
  /// Waits for it. `check` is called whenever other mail has come, and about once in
  /// `Interruption::kPeriod`; it throws to end the wait.
  Message receive(const Address& address, const std::function<void()>& check);
  /// Whether such a message is here, with a failure in it.
  bool has_failure(const Address& address);

  /// The number of the next meeting. The mail of earlier ones is dropped from now on.
  uint64_t next_meeting();
  /// A rank that has begun to close. Rank 0 hears of all others, and they of rank 0.
  std::optional<int> departed();

  /// Gives the number under which other ranks can ask it.
  int64_t offer(Service service);
  /// Others may still be asking, so the service stays until `drop_retired`.
  void retire(int64_t service);
  void drop_retired();
  std::vector<Tensor> ask(int rank, int64_t service, const std::string& question);

  /// Goes on answering until every rank has called it. Nothing can be sent afterwards.
  void close();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace hansa::internal
