#include "hansa/backends/xla/stacked_function.h"

#include "hansa/base/interrupt.h"

namespace hansa::xla {
namespace {

/// A CPU gains from stacking only while the group's work stays in its caches.
constexpr int64_t kGroupBytesOnHost = 4 << 20;
/// The share of a device's memory for what `client_bytes` counts, which leaves out much.
constexpr int64_t kMemoryPerCounted = 8;
/// A program that was dropped comes back from the cache on disk.
constexpr size_t kMostPrograms = 64;

/// Groups come in these sizes, so that cohorts of any size share few programs. The steps are about
/// a quarter, and meet the round numbers that people choose.
constexpr std::array kSizes = {1,   2,   3,   4,   5,   6,   8,   10,   12,  16,
                               20,  25,  32,  40,  50,  64,  80,  100,  128, 160,
                               200, 256, 320, 400, 500, 640, 800, 1000, 1024};

int64_t divided_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

}  // namespace

std::optional<std::vector<Column>> StackedFunction::run(std::span<const uint64_t> keys,
                                                        std::span<const Column> arguments,
                                                        std::vector<Tensor>& totals) const {
  try {
    return insist(keys, arguments, totals);
  } catch (const Unlowerable& error) {
    session_->notify({error.what()}, [&](const std::string& reason) {
      return fmt::format("XLA cannot run {}, which is slower: {}",
                         keys.size() > 1 ? "the clients together, so each runs alone"
                                         : "a graph, so the host does",
                         reason);
    });
    return std::nullopt;
  }
}

std::optional<std::vector<Column>> StackedFunction::insist(std::span<const uint64_t> keys,
                                                           std::span<const Column> arguments,
                                                           std::vector<Tensor>& totals) const {
  const std::lock_guard lock(mutex_);
  for (;;) {
    int64_t size = 1;
    try {
      std::vector<Tensor> sums = totals;
      auto results = run_groups(keys, arguments, sums, size);
      if (results) totals = std::move(sums);
      return results;
    } catch (const ValuesWanted& wanted) {
      const size_t before = constants_.size();
      constants_.insert(wanted.arguments.begin(), wanted.arguments.end());
      if (constants_.size() == before) throw Unlowerable("a shape depends on a large computation");
    } catch (OutOfDeviceMemory& error) {
      programs_.clear();
      if (size > 1) {
        most_clients_ = size / 2;
        session_->notify({std::to_string(size)}, [&](const std::string& tried) {
          return fmt::format("the device has too little memory for {} clients together; trying {}",
                             tried, most_clients_);
        });
      } else if (!session_->give_up_tables()) {
        error.add_context(
            "the device has too little memory for even one client; use a smaller batch or model");
        throw;
      }
    }
  }
}

std::optional<std::vector<Column>> StackedFunction::run_groups(std::span<const uint64_t> keys,
                                                               std::span<const Column> arguments,
                                                               std::vector<Tensor>& totals,
                                                               int64_t& size) const {
  Feeds feeds;
  try {
    feeds = make_feeds(*session_, arguments, constants_, keys.size());
  } catch (const Unlowerable&) {
    throw;
  } catch (const Error&) {
    // A dataset failed, and the host tells whose.
    return std::nullopt;
  }
  std::string form;
  for (const auto& feed : feeds) form += feed->form() + ';';
  if (const auto found = refusals_.find(form); found != refusals_.end())
    throw Unlowerable("{}", found->second);
  std::vector<Column> results;
  try {
    size = group_size(feeds, form, keys);
    for (size_t first = 0; first < keys.size(); first += size) {
      check_interruption();
      const Group group{first, std::min<size_t>(size, keys.size() - first), size,
                        keys.size() <= static_cast<size_t>(size)};
      const Packing packing = pack(feeds, group, keys, capacities_[form]);
      std::string name = form;
      for (const std::vector<Packed>& part : packing) {
        for (const Packed& packed : part) name += to_string(packed.tensor.shape());
      }
      if (programs_.size() >= kMostPrograms && !programs_.contains(name)) programs_.clear();
      GroupProgram& program =
          programs_.try_emplace(name, function_, feeds, packing, size).first->second;
      if (!program.run(*session_, group, packing, arguments, results, totals)) return std::nullopt;
    }
  } catch (const Unlowerable& error) {
    refusals_[form] = error.what();
    throw;
  }
  return results;
}

int64_t StackedFunction::group_size(const Feeds& feeds, const std::string& form,
                                    std::span<const uint64_t> keys) const {
  if (keys.size() == 1) return 1;
  int64_t most = session_->options().group_size;
  const bool is_given = most > 0;
  if (!is_given) {
    if (!client_bytes_.contains(form)) {
      std::vector<Capacity> unused;
      const GroupProgram pair(function_, feeds, pack(feeds, {0, 1, 2, false}, keys, unused), 2);
      client_bytes_[form] = std::max<int64_t>(pair.client_bytes(), 1);
    }
    const std::optional<int64_t> memory = session_->client().memory();
    most = (memory ? *memory / kMemoryPerCounted : kGroupBytesOnHost) / client_bytes_[form];
  }
  most = std::clamp<int64_t>(most, 1, most_clients_);
  if (!is_given || most > kSizes.back()) most = *(std::ranges::upper_bound(kSizes, most) - 1);
  const int64_t even = divided_up(std::ssize(keys), divided_up(std::ssize(keys), most));
  return std::min<int64_t>(*std::ranges::lower_bound(kSizes, even), most);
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
