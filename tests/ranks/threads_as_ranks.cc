#include "tests/ranks/threads_as_ranks.h"

#include <gtest/gtest.h>

#include <condition_variable>
#include <list>
#include <mutex>
#include <thread>

#include "hansa/ranks/job_ranks.h"

namespace hansa::test {
namespace {

struct Inbox {
  std::mutex mutex;
  std::condition_variable filled;
  std::list<std::pair<int, std::string>> pieces;
};

class MemoryTransport : public internal::Transport {
 public:
  MemoryTransport(std::span<Inbox> inboxes, int rank) : inboxes_(inboxes), rank_(rank) {}

  int rank() const override { return rank_; }
  int size() const override { return static_cast<int>(inboxes_.size()); }
  /// Small, so that messages are cut as those of gigabytes are under MPI.
  size_t largest_piece() const override { return 1000; }

  void send(int to, std::span<const char> piece) override {
    const std::lock_guard lock(inboxes_[to].mutex);
    inboxes_[to].pieces.emplace_back(rank_, std::string(piece.begin(), piece.end()));
    inboxes_[to].filled.notify_one();
    ++sent_;
  }
  size_t count_sent() override { return sent_; }

  std::optional<Arrival> probe() override {
    Inbox& inbox = inboxes_[rank_];
    const std::lock_guard lock(inbox.mutex);
    if (inbox.pieces.empty()) return std::nullopt;
    return Arrival{inbox.pieces.front().first, inbox.pieces.front().second.size()};
  }

  void receive(int from, std::span<char> piece) override {
    Inbox& inbox = inboxes_[rank_];
    std::unique_lock lock(inbox.mutex);
    auto found = inbox.pieces.end();
    inbox.filled.wait(lock, [&] {
      found = std::ranges::find(inbox.pieces, from, &std::pair<int, std::string>::first);
      return found != inbox.pieces.end();
    });
    HANSA_CHECK(found->second.size() == piece.size());
    found->second.copy(piece.data(), piece.size());
    inbox.pieces.erase(found);
  }

 private:
  std::span<Inbox> inboxes_;
  int rank_;
  size_t sent_ = 0;
};

}  // namespace

void on_ranks(int size, const std::function<void(const RanksPtr& ranks)>& body) {
  std::vector<Inbox> inboxes(size);
  std::vector<std::jthread> threads(size);
  for (int rank = 0; rank < size; ++rank) {
    threads[rank] = std::jthread([&, rank] {
      const auto ranks =
          internal::join_ranks([&] { return std::make_unique<MemoryTransport>(inboxes, rank); });
      try {
        body(ranks);
      } catch (const std::exception& error) {
        ADD_FAILURE() << "rank " << rank << " of " << size << ": " << error.what();
      }
    });
  }
}

}  // namespace hansa::test
