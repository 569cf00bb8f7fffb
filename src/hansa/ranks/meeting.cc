#include "hansa/ranks/meeting.h"

#include "hansa/base/interrupt.h"

namespace hansa::internal {
namespace {

using Kind = Message::Kind;

/// Ends a rank's part in a meeting that rank 0 has given up.
struct Adjourned {};

/// A rank that is killed never takes what was sent to it, and rank 0 must still get to save.
constexpr std::chrono::milliseconds kPatienceOnFailure{200};

std::exception_ptr departure_of(int rank) {
  return std::make_exception_ptr(
      ExecutionError("rank {} has ended, while other ranks still have work for it; every rank must "
                     "make the same calls",
                     rank));
}

std::exception_ptr with_rank(const Post::Letter& letter) {
  try {
    with_context([&] { return fmt::format("rank {}", letter.from); },
                 [&] { std::rethrow_exception(letter.message.failure); });
  } catch (...) {
    return std::current_exception();
  }
  return nullptr;
}

}  // namespace

Message Meeting::hold(Job& job, const std::function<Message(Meeting&)>& body) {
  if (job.is_meeting.exchange(true)) {
    throw ValueError(
        "ranks share one computation with clients at a time, and another is still running; call "
        "them from one thread, and not while loading a client");
  }
  bool all_fail = job.post.rank() == 0;
  try {
    job.has_failed = false;
    Meeting meeting(job.post);
    Message verdict = meeting.leads() ? meeting.lead(body) : meeting.follow(body, all_fail);
    // What was sent may be memory that the caller has lent.
    job.post.flush();
    job.post.drop_retired();
    job.is_meeting = false;
    return verdict;
  } catch (...) {
    job.post.flush(kPatienceOnFailure);
    job.has_failed = all_fail;
    job.is_meeting = false;
    throw;
  }
}

Message Meeting::attend(const std::function<Message(Meeting&)>& body) {
  const Interruption interruption([&, outer = Interruption::current()] {
    try {
      if (outer != nullptr) outer->check();
    } catch (const Interrupted& interrupted) {
      std::rethrow_exception(interrupted.cause());
    }
    check();
  });
  try {
    return body(*this);
  } catch (const Interrupted&) {
    const std::lock_guard lock(mutex_);
    // Whatever stopped the work first.
    if (cause_) std::rethrow_exception(cause_);
    throw;
  }
}

Message Meeting::lead(const std::function<Message(Meeting&)>& body) {
  try {
    Message verdict = attend(body);
    verdict.kind = Kind::kVerdict;
    verdict.meeting = number_;
    post_.broadcast(verdict);
    return verdict;
  } catch (...) {
    post_.broadcast(
        {.kind = Kind::kVerdict, .meeting = number_, .failure = std::current_exception()});
    throw;
  }
}

Message Meeting::follow(const std::function<Message(Meeting&)>& body, bool& all_fail) {
  std::exception_ptr own;
  try {
    attend(body);
  } catch (const Adjourned&) {
  } catch (...) {
    own = std::current_exception();
    send(0, {.kind = Kind::kFailure, .failure = own});
  }
  const Post::Address address{number_, Kind::kVerdict, 0};
  Message verdict;
  try {
    verdict = post_.receive(address, [&] {
      if (post_.departed()) throw Adjourned();
    });
  } catch (const Adjourned&) {
    // It may have come just before rank 0 left.
    std::optional<Post::Letter> late = post_.take(address);
    verdict = late ? std::move(late->message) : Message{.failure = departure_of(0)};
  }
  all_fail = verdict.failure != nullptr;
  if (own || all_fail) std::rethrow_exception(own ? own : verdict.failure);
  return verdict;
}

void Meeting::check() {
  if (!leads()) {
    if (post_.has_failure({number_, Kind::kVerdict, 0}) || post_.departed())
      abort(std::make_exception_ptr(Adjourned()));
  } else {
    // Asked first, since a rank that fails says why before it leaves.
    const std::optional<int> departed = post_.departed();
    if (const std::optional<Post::Letter> letter = post_.take({number_, Kind::kFailure}))
      abort(with_rank(*letter));
    if (departed) abort(departure_of(*departed));
  }
  const std::lock_guard lock(mutex_);
  if (cause_) std::rethrow_exception(cause_);
}

std::exception_ptr Meeting::abort(const std::exception_ptr& cause) {
  const std::lock_guard lock(mutex_);
  if (!cause_) cause_ = cause;
  return cause_;
}

std::vector<Message> Meeting::open(Message mine) {
  mine.kind = Kind::kOpening;
  send(0, std::move(mine));
  std::vector<Message> all;
  for (int from = 0; leads() && from < size(); ++from) {
    all.push_back(receive(Kind::kOpening, from));
    if (all.back().text == all[0].text) continue;
    throw ValueError(
        "the ranks are out of step: rank 0 has come to {}, and rank {} to {}; every rank must make "
        "the same calls, in the same order",
        all[0].text, from, all.back().text);
  }
  return all;
}

Message Meeting::order(const std::function<Message()>& make) {
  if (!leads()) return receive(Kind::kOrder, 0);
  Message message = make();
  message.kind = Kind::kOrder;
  message.meeting = number_;
  post_.broadcast(message);
  return message;
}

void Meeting::send(int to, Message message) {
  message.meeting = number_;
  post_.send(to, std::move(message));
}

Message Meeting::receive(Kind kind, int from, uint64_t key) {
  return post_.receive({number_, kind, from, key}, [&] {
    check();
    check_interruption();
  });
}

}  // namespace hansa::internal
