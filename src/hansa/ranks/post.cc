#include "hansa/ranks/post.h"

#include <unistd.h>

#include <bit>
#include <condition_variable>
#include <cstdio>
#include <cstring>
#include <deque>
#include <future>
#include <map>
#include <mutex>
#include <set>
#include <thread>

#include "hansa/base/interrupt.h"

namespace hansa::internal {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using Kind = Message::Kind;
using PacketPtr = std::shared_ptr<const Packet>;

/// The ranks that get a broadcast from this one, those with the most below them first.
std::vector<int> children_of(int rank, int size) {
  const auto below = static_cast<int>(rank == 0 ? std::bit_ceil<unsigned>(size) : rank & -rank);
  std::vector<int> children;
  for (int step = below / 2; step > 0; step /= 2) {
    if (rank + step < size) children.push_back(rank + step);
  }
  return children;
}

template <typename Byte, typename Move>
void in_pieces(std::span<Byte> bytes, size_t largest, const Move& move) {
  for (size_t first = 0; first < bytes.size(); first += largest)
    move(bytes.subspan(first, std::min(largest, bytes.size() - first)));
}

}  // namespace

struct Post::State {
  using Slot = std::tuple<uint64_t, Kind, int, uint64_t>;
  using Mailbox = std::multimap<Slot, Message>;

  void run(const std::function<std::unique_ptr<Transport>()>& open, std::promise<void> opened) {
    try {
      transport = open();
    } catch (...) {
      return opened.set_exception(std::current_exception());
    }
    rank = transport->rank();
    size = transport->size();
    opened.set_value();
    try {
      while (step()) {
      }
    } catch (const std::exception& error) {
      // Half a message may be on its way, so nothing can go on. The launcher ends the other ranks.
      std::fprintf(stderr, "hansa: error: rank %d cannot receive: %s\n", rank, error.what());
      _exit(1);
    }
    transport.reset();
  }

  /// False once it is closed and all has gone.
  bool step() {
    const bool has_sent = send_some();
    if (const std::optional<Transport::Arrival> arrival = transport->probe()) {
      receive_one(*arrival);
      last_news = Clock::now();
      return true;
    }
    if (has_sent) {
      last_news = Clock::now();
      return true;
    }
    std::unique_lock lock(mutex);
    if (is_closed && unsent == 0) return false;
    // MPI cannot wake a thread, so this one looks less often the longer nothing happens. While a
    // send is under way MPI may need it for each fragment.
    const Clock::duration quiet = Clock::now() - last_news;
    if (!sending.empty() && quiet < 20ms) {
      lock.unlock();
      std::this_thread::yield();
      return true;
    }
    const Clock::duration nap = std::clamp<Clock::duration>(
        quiet / (waiting > 0 ? 32 : 4), 20us, waiting > 0 || !sending.empty() ? 500us : 2ms);
    if (stirred.wait_for(lock, nap, [&] { return std::exchange(is_stirred, false); }))
      last_news = Clock::now();
    return true;
  }

  /// The packets that may start now. Large ones go one at a time: side by side they would share the
  /// link, and the rank that must pass a broadcast on to most others would get it last.
  std::vector<std::pair<int, PacketPtr>> take_ready() {
    const auto is_large = [](const auto& entry) { return !entry.second->bodies.empty(); };
    bool is_busy = std::ranges::any_of(sending, is_large);
    std::vector<std::pair<int, PacketPtr>> ready;
    const std::lock_guard lock(mutex);
    for (; !outbox.empty(); outbox.pop_front()) {
      if (is_large(outbox.front()) && std::exchange(is_busy, true)) break;
      ready.push_back(std::move(outbox.front()));
    }
    return ready;
  }

  bool send_some() {
    const auto ready = take_ready();
    for (const auto& [rank_to, packet] : ready) {
      const auto start = [&, to = rank_to](std::span<const char> bytes) {
        in_pieces(bytes, transport->largest_piece(), [&](std::span<const char> piece) {
          transport->send(to, piece);
          ++pieces;
        });
      };
      start(packet->head);
      for (const Tensor& body : packet->bodies)
        start({static_cast<const char*>(body.raw()), body.bytes()});
      sending.emplace_back(pieces, packet);
    }
    size_t done = 0;
    const size_t sent = sending.empty() ? 0 : transport->count_sent();
    for (; !sending.empty() && sending.front().first <= sent; ++done) sending.pop_front();
    if (done > 0) {
      const std::lock_guard lock(mutex);
      if ((unsent -= done) == 0) all_sent.notify_all();
    }
    return done > 0 || !ready.empty();
  }

  void receive_one(const Transport::Arrival& arrival) {
    const auto fill = [&](std::span<char> bytes) {
      in_pieces(bytes, transport->largest_piece(),
                [&](std::span<char> piece) { transport->receive(arrival.from, piece); });
    };
    auto packet = std::make_shared<Packet>();
    packet->head.resize(arrival.bytes);
    fill(packet->head);
    uint64_t whole = 0;
    std::memcpy(&whole, packet->head.data(), sizeof whole);
    packet->head.resize(whole);
    fill(std::span(packet->head).subspan(arrival.bytes));
    Message message = unpack(*packet, fill);
    if (message.kind == Kind::kQuestion) return answer(arrival.from, message);
    const int from = message.is_for_all ? 0 : arrival.from;
    if (message.is_for_all) queue(children_of(rank, size), packet);
    packet.reset();
    deliver(from, std::move(message));
  }

  void answer(int to, const Message& question) {
    Message reply{.kind = Kind::kAnswer, .key = question.key};
    try {
      std::unique_lock lock(mutex);
      const auto found = services.find(question.numbers[0]);
      if (found == services.end())
        throw ValueError("rank {} has already dropped its part of this store", rank);
      const Service service = found->second;
      lock.unlock();
      reply.tensors = service(question.text);
    } catch (...) {
      reply.failure = std::current_exception();
    }
    queue({to}, std::make_shared<Packet>(pack(reply)));
  }

  void queue(const std::vector<int>& ranks, const PacketPtr& packet) {
    const std::lock_guard lock(mutex);
    for (const int to : ranks) outbox.emplace_back(to, packet);
    unsent += ranks.size();
    stir();
  }

  void deliver(int from, Message message) {
    const std::lock_guard lock(mutex);
    if (message.kind == Kind::kLeft) {
      gone.insert(from);
    } else if (message.meeting == 0 || message.meeting >= meeting) {
      const Slot slot{message.meeting, message.kind, from, message.key};
      mailbox.emplace(slot, std::move(message));
    }
    ++deliveries;
    delivered.notify_all();
  }

  /// These two need the lock.
  void stir() {
    is_stirred = true;
    stirred.notify_one();
  }
  Mailbox::iterator find(const Address& wanted) {
    const auto found =
        mailbox.lower_bound({wanted.meeting, wanted.kind, wanted.from.value_or(0), wanted.key});
    if (found == mailbox.end()) return found;
    const auto& [its_meeting, kind, from, key] = found->first;
    const bool matches = its_meeting == wanted.meeting && kind == wanted.kind &&
                         (!wanted.from || (from == wanted.from && key == wanted.key));
    return matches ? found : mailbox.end();
  }

  void check_open() const {
    if (getpid() != process)
      throw ValueError("a forked process cannot take part in the work of its parent's rank");
    if (is_closed) throw ValueError("this rank has already left its job");
  }

  const pid_t process = getpid();
  int rank = 0;
  int size = 1;
  std::thread thread;

  // Only that thread uses these.
  std::unique_ptr<Transport> transport;
  size_t pieces = 0;
  /// Each packet, after the count of pieces that ends with its last.
  std::deque<std::pair<size_t, PacketPtr>> sending;
  Clock::time_point last_news = Clock::now();

  std::mutex mutex;
  std::condition_variable stirred;
  std::condition_variable delivered;
  std::condition_variable all_sent;
  bool is_stirred = false;
  std::atomic<bool> is_closed = false;
  std::deque<std::pair<int, PacketPtr>> outbox;
  size_t unsent = 0;
  Mailbox mailbox;
  uint64_t deliveries = 0;
  int waiting = 0;
  uint64_t meeting = 0;
  std::set<int> gone;
  std::map<int64_t, Service> services;
  std::vector<int64_t> retired;
  std::atomic<int64_t> serial = 0;
};

Post::Post(const std::function<std::unique_ptr<Transport>()>& open)
    : state_(std::make_unique<State>()) {
  std::promise<void> opened;
  std::future<void> outcome = opened.get_future();
  state_->thread = std::thread(&State::run, state_.get(), open, std::move(opened));
  try {
    outcome.get();
  } catch (...) {
    state_->thread.join();
    throw;
  }
}

Post::~Post() {
  close();
  // A forked process has neither the thread nor, perhaps, the locks.
  if (getpid() != state_->process) std::ignore = state_.release();
}

int Post::rank() const { return state_->rank; }
int Post::size() const { return state_->size; }

void Post::send(int to, Message message) {
  state_->check_open();
  if (to == rank()) return state_->deliver(to, std::move(message));
  state_->queue({to}, std::make_shared<Packet>(pack(message)));
}

void Post::broadcast(Message message) {
  state_->check_open();
  message.is_for_all = true;
  state_->queue(children_of(0, size()), std::make_shared<Packet>(pack(message)));
}

void Post::flush(std::optional<std::chrono::milliseconds> patience) {
  std::unique_lock lock(state_->mutex);
  const auto is_done = [&] { return state_->unsent == 0; };
  if (!patience) return state_->all_sent.wait(lock, is_done);
  state_->all_sent.wait_for(lock, *patience, is_done);
}

std::optional<Post::Letter> Post::take(const Address& address) {
  const std::lock_guard lock(state_->mutex);
  const auto found = state_->find(address);
  if (found == state_->mailbox.end()) return std::nullopt;
  auto node = state_->mailbox.extract(found);
  return Letter{std::get<int>(node.key()), std::move(node.mapped())};
}

Message Post::receive(const Address& address, const std::function<void()>& check) {
  std::unique_lock lock(state_->mutex);
  const auto is_here = [&] { return state_->find(address) != state_->mailbox.end(); };
  if (!is_here()) state_->stir();
  while (!is_here()) {
    const uint64_t seen = state_->deliveries;
    lock.unlock();
    check();
    lock.lock();
    ++state_->waiting;
    state_->delivered.wait_for(lock, Interruption::kPeriod,
                               [&] { return state_->deliveries != seen; });
    --state_->waiting;
  }
  return std::move(state_->mailbox.extract(state_->find(address)).mapped());
}

bool Post::has_failure(const Address& address) {
  const std::lock_guard lock(state_->mutex);
  const auto found = state_->find(address);
  return found != state_->mailbox.end() && found->second.failure;
}

uint64_t Post::next_meeting() {
  state_->check_open();
  const std::lock_guard lock(state_->mutex);
  const uint64_t meeting = ++state_->meeting;
  std::erase_if(state_->mailbox, [&](const auto& entry) {
    return entry.second.meeting != 0 && entry.second.meeting < meeting;
  });
  return meeting;
}

std::optional<int> Post::departed() {
  const std::lock_guard lock(state_->mutex);
  if (state_->gone.empty()) return std::nullopt;
  return *state_->gone.begin();
}

int64_t Post::offer(Service service) {
  const std::lock_guard lock(state_->mutex);
  return state_->services.emplace(++state_->serial, std::move(service)).first->first;
}

void Post::retire(int64_t service) {
  if (getpid() != state_->process) return;
  const std::lock_guard lock(state_->mutex);
  state_->retired.push_back(service);
}

void Post::drop_retired() {
  const std::lock_guard lock(state_->mutex);
  for (const int64_t service : std::exchange(state_->retired, {})) state_->services.erase(service);
}

std::vector<Tensor> Post::ask(int rank, int64_t service, const std::string& question) {
  const auto ticket = static_cast<uint64_t>(++state_->serial);
  send(rank, {.kind = Kind::kQuestion, .key = ticket, .text = question, .numbers = {service}});
  Message reply = receive({0, Kind::kAnswer, rank, ticket}, check_interruption);
  if (reply.failure) std::rethrow_exception(reply.failure);
  return std::move(reply.tensors);
}

void Post::close() {
  State& state = *state_;
  if (getpid() != state.process || state.is_closed) return;
  if (rank() == 0) {
    broadcast({.kind = Kind::kLeft});
    std::unique_lock lock(state.mutex);
    state.delivered.wait(lock, [&] { return std::ssize(state.gone) == size() - 1; });
    lock.unlock();
    broadcast({.kind = Kind::kClosed});
  } else {
    send(0, {.kind = Kind::kLeft});
    receive({0, Kind::kClosed, 0}, [] {});
  }
  state.is_closed = true;
  state.thread.join();
  state.services.clear();
}

}  // namespace hansa::internal
