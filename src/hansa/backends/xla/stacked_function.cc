#include "hansa/backends/xla/stacked_function.h"

#include <bit>

#include "hansa/base/interrupt.h"

namespace hansa::xla {
namespace {

/// A CPU gains from stacking only while the group's work stays in its caches.
constexpr int64_t kGroupBytesOnHost = 4 << 20;
/// The share of a device's memory for what `client_bytes` counts, which leaves out much.
constexpr int64_t kMemoryPerCounted = 8;
/// A program that was dropped comes back from the cache on disk.
constexpr size_t kMostPrograms = 64;
/// Past so many forms, the arguments that were made constants are not the steady kind.
constexpr size_t kMostFormsWithConstants = 32;

/// Groups come in these sizes, so that cohorts of any size share few programs. The steps are about
/// a quarter, and meet the round numbers that people choose.
constexpr std::array kSizes = {1,   2,   3,   4,   5,   6,   8,   10,   12,  16,
                               20,  25,  32,  40,  50,  64,  80,  100,  128, 160,
                               200, 256, 320, 400, 500, 640, 800, 1000, 1024};

/// Padding a group of such small clients costs less than compiling does, so they get fewer sizes.
constexpr int64_t kLargestLightClient = 256 << 10;
constexpr std::array kSizesOfLight = {10, 32, 100, 320, 1000, 1024};

int64_t divided_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

}  // namespace

std::optional<std::vector<Column>> StackedFunction::run(std::span<const uint64_t> keys,
                                                        std::span<const Column> arguments,
                                                        std::vector<Tensor>& totals) const {
  try {
    return insist(keys, arguments, totals);
  } catch (const Unlowerable& error) {
    if (has_refused_.exchange(true)) return std::nullopt;
    session_->notify({error.what()}, [&](const std::string& reason) {
      return fmt::format("XLA cannot run {}, which is slower: {}",
                         keys.size() > 1 ? "the clients together, so each runs alone"
                                         : "a graph, so the host does",
                         reason);
    });
    return std::nullopt;
  }
}

void StackedFunction::note_host_succeeded() const {
  if (!failed_check_.exchange(false)) return;
  session_->notify({"a batch that is too short for a slice of it"}, [](const std::string& what) {
    return fmt::format(
        "XLA cannot run some data, such as {}. In a round that has any, each client runs alone, "
        "which is slower",
        what);
  });
}

std::optional<std::vector<Column>> StackedFunction::insist(std::span<const uint64_t> keys,
                                                           std::span<const Column> arguments,
                                                           std::vector<Tensor>& totals) const {
  const std::lock_guard lock(mutex_);
  for (;;) {
    Attempt attempt{keys, {arguments.begin(), arguments.end()}, totals};
    try {
      auto results = feed_and_run(attempt);
      if (results) totals = std::move(attempt.totals);
      return results;
    } catch (const ValuesWanted& wanted) {
      const size_t before = constants_.size();
      constants_.insert(wanted.arguments.begin(), wanted.arguments.end());
      if (constants_.size() == before) throw Unlowerable("a shape depends on a large computation");
    } catch (OutOfDeviceMemory& error) {
      shrink(error, attempt.size);
    }
  }
}

void StackedFunction::shrink(OutOfDeviceMemory& error, int64_t size) const {
  programs_.clear();
  forms_.clear();
  if (size > 1) {
    most_clients_ = size / 2;
    session_->notify({std::to_string(size)}, [&](const std::string& tried) {
      return fmt::format("the device has too little memory for {} clients together; trying {}",
                         tried, most_clients_);
    });
  } else if (session_->give_up_tables()) {
    most_clients_ = INT32_MAX;
  } else {
    error.add_context(
        "the device has too little memory for even one client; use a smaller batch or model");
    throw;
  }
}

/// One that the function only passes on, as it does a frozen tensor, then stays on the device.
void StackedFunction::send_shared(std::vector<Column>& arguments) const {
  mirrors_.resize(arguments.size());
  for (size_t index = 0; index < arguments.size(); ++index) {
    Tensor& first = arguments[index][0];
    if (arguments[index].size() > 1 || !is_plain(first.dtype()) || constants_.contains(index))
      continue;
    mirrors_[index] = first.is_host() ? session_->mirror(first, true) : nullptr;
    if (mirrors_[index]) first = mirrors_[index]->device;
  }
}

std::optional<std::vector<Column>> StackedFunction::feed_and_run(Attempt& attempt) const {
  send_shared(attempt.arguments);
  Feeds feeds;
  try {
    feeds = make_feeds(*session_, attempt.arguments, constants_, attempt.keys.size());
  } catch (const Unlowerable&) {
    throw;
  } catch (const Error&) {
    // A dataset failed, and the host tells whose.
    return std::nullopt;
  }
  try {
    return run_groups(feeds, attempt);
  } catch (const Unlowerable&) {
    if (std::ranges::count_if(feeds, &Feed::drop_padding) == 0) throw;
  }
  return run_groups(feeds, attempt);
}

std::optional<std::vector<Column>> StackedFunction::run_groups(const Feeds& feeds,
                                                               Attempt& attempt) const {
  std::string text;
  for (const auto& feed : feeds) text += feed->form() + ';';
  if (!forms_.contains(text) && !constants_.empty() && forms_.size() >= kMostFormsWithConstants)
    throw Unlowerable("its shapes depend on an argument that keeps changing");
  if (!forms_.contains(text) && forms_.size() >= kMostPrograms) forms_.clear();
  Form& form = forms_[text];
  if (form.refusal) throw Unlowerable("{}", *form.refusal);
  const size_t count = attempt.keys.size();
  std::vector<Column> results;
  std::vector<Tensor> totals = attempt.totals;
  try {
    const int64_t size = attempt.size = group_size(feeds, form, attempt.keys);
    for (size_t first = 0; first < count; first += size) {
      check_interruption();
      const Group group{first, std::min<size_t>(size, count - first), size,
                        count <= static_cast<size_t>(size)};
      const Packing packing = pack(feeds, group, attempt.keys, form.capacities);
      std::string name = text;
      for (const std::vector<Packed>& part : packing) {
        for (const Packed& packed : part) name += to_string(packed.tensor.shape());
      }
      if (programs_.size() >= kMostPrograms && !programs_.contains(name)) programs_.clear();
      GroupProgram& program =
          programs_.try_emplace(name, function_, feeds, packing, size).first->second;
      failed_check_ = !program.run(*session_, group, packing, attempt.arguments, results, totals);
      if (failed_check_) return std::nullopt;
    }
  } catch (const Unlowerable& error) {
    form.refusal = error.what();
    throw;
  }
  attempt.totals = std::move(totals);
  return results;
}

int64_t StackedFunction::group_size(const Feeds& feeds, Form& form,
                                    std::span<const uint64_t> keys) const {
  if (keys.size() == 1) return 1;
  int64_t most = session_->options().group_size;
  const bool is_given = most > 0;
  bool is_light = false;
  if (!is_given) {
    if (!form.client_bytes) {
      std::vector<Capacity> unused;
      const GroupProgram pair(function_, feeds, pack(feeds, {0, 1, 2, false}, keys, unused), 2);
      form.client_bytes = std::max<int64_t>(pair.client_bytes(), 1);
    }
    int64_t bytes = *form.client_bytes;
    // Rounded, so that cohorts with a little more data share their programs.
    for (const auto& feed : feeds) bytes += std::bit_floor<uint64_t>(feed->sent_bytes());
    is_light = bytes <= kLargestLightClient;
    const std::optional<int64_t> memory = session_->client().memory();
    most = (memory ? *memory / kMemoryPerCounted : kGroupBytesOnHost) / bytes;
  }
  most = std::clamp<int64_t>(most, 1, most_clients_);
  if (!is_given || most > kSizes.back()) most = *(std::ranges::upper_bound(kSizes, most) - 1);
  const int64_t even = divided_up(std::ssize(keys), divided_up(std::ssize(keys), most));
  return std::min<int64_t>(most, is_light ? *std::ranges::lower_bound(kSizesOfLight, even)
                                          : *std::ranges::lower_bound(kSizes, even));
}

Packing StackedFunction::pack(const Feeds& feeds, const Group& group,
                              std::span<const uint64_t> keys,
                              std::vector<Capacity>& capacities) const {
  Packing packing = {
      {pack_numbers<uint64_t>(group, [&](int64_t place) { return keys[group[place]]; }),
       pack_numbers<bool>(group, [&](int64_t place) { return group.has(place); })}};
  capacities.resize(feeds.size());
  for (size_t index = 0; index < feeds.size(); ++index)
    packing.push_back(feeds[index]->pack(group, capacities[index]));
  return packing;
}

}  // namespace hansa::xla
