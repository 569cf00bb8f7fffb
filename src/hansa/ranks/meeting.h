// Internal. One step that all ranks take together. Rank 0 leads it, and alone decides how it ends,
// so that either every rank gets the result or every rank throws.
#pragma once

#include <atomic>
#include <functional>
#include <mutex>

#include "hansa/ranks/post.h"

namespace hansa::internal {

/// What a rank knows of its job.
struct Job {
  explicit Job(const std::function<std::unique_ptr<Transport>()>& open) : post(open) {}

  Post post;
  std::atomic<bool> is_meeting = false;
  /// Whether the last meeting ended in a failure, of which all ranks therefore know.
  std::atomic<bool> has_failed = false;
};

/// Any thread may call it, while `hold` runs.
class Meeting {
 public:
  /// Every rank calls `body`, which begins with `open`. What it returns on rank 0 is returned on
  /// all. If it throws on any rank, it is interrupted on the others, and all throw.
  static Message hold(Job& job, const std::function<Message(Meeting&)>& body);

  int rank() const { return post_.rank(); }
  int size() const { return post_.size(); }
  bool leads() const { return rank() == 0; }

  /// Rank 0 gets every rank's message, and the others nothing. The `text` says what the meeting is
  /// for, as in "a broadcast", and must be the same on all ranks.
  std::vector<Message> open(Message mine);
  /// Sends what `make` gives on rank 0 to the others, and returns it on all.
  Message order(const std::function<Message()>& make);

  void send(int to, Message message);
  Message receive(Message::Kind kind, int from, uint64_t key = 0);

  /// Has this rank's waits and workers throw it. The first cause is kept, and returned.
  std::exception_ptr abort(const std::exception_ptr& cause);

 private:
  explicit Meeting(Post& post) : post_(post), number_(post.next_meeting()) {}

  /// Calls `body` so that it stops when the meeting or the caller's interruption says so.
  Message attend(const std::function<Message(Meeting&)>& body);
  Message lead(const std::function<Message(Meeting&)>& body);
  Message follow(const std::function<Message(Meeting&)>& body, bool& all_fail);
  /// Throws once the meeting cannot succeed.
  void check();

  Post& post_;
  const uint64_t number_;
  std::mutex mutex_;
  std::exception_ptr cause_;
};

}  // namespace hansa::internal
