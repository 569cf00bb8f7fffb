// Polya's urn gives exactly the distribution of drawing Dirichlet proportions first. It costs a
// draw per example, whatever the numbers of clients and classes, and no alpha makes it underflow.
#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "hansa/base/interrupt.h"
#include "hansa/data/dealing.h"

namespace hansa::data {
namespace {

using Classes = std::vector<std::vector<int64_t>>;

void check_dirichlet(int64_t clients, double alpha) {
  internal::check_count(clients, "clients");
  if (!(alpha > 0) || !std::isfinite(alpha))
    throw ValueError("alpha must be a positive number, got {}", alpha);
}

/// Whether an urn repeats one of its `earlier` draws, rather than choosing among `choices` afresh.
bool repeats(size_t earlier, double alpha, size_t choices, Random& random) {
  const double uniform = std::ldexp(static_cast<double>(random.bits() >> 11), -53);
  const auto drawn = static_cast<double>(earlier);
  return uniform < drawn / (drawn + alpha * static_cast<double>(choices));
}

/// The numbers below a count that have not been closed.
class Open {
 public:
  explicit Open(size_t count) : items_(count) {
    std::iota(items_.begin(), items_.end(), 0);
    places_ = items_;
  }

  size_t size() const { return items_.size(); }
  bool has(int32_t item) const { return places_[item] >= 0; }
  int32_t draw(Random& random) const { return items_[random.below(items_.size())]; }
  void close(int32_t item) {
    const int32_t last = items_.back();
    items_[places_[item]] = last;
    places_[last] = places_[item];
    places_[item] = -1;
    items_.pop_back();
  }

 private:
  std::vector<int32_t> items_;
  std::vector<int32_t> places_;
};

/// Sets all of `owners`, and gives the size of the smallest client.
int64_t draw_capped(const Classes& classes, int64_t clients, double alpha, Random& random,
                    std::vector<int32_t>& owners) {
  std::vector<int64_t> sizes(clients);
  // Someone has less than a share for as long as an example is left.
  Open hungry(clients);
  std::vector<int32_t> urn;
  for (const std::vector<int64_t>& rows : classes) {
    urn.clear();
    for (const int64_t row : rows) {
      owners[row] = repeats(urn.size(), alpha, hungry.size(), random)
                        ? urn[random.below(urn.size())]
                        : hungry.draw(random);
      urn.push_back(owners[row]);
    }
    for (const int32_t owner : urn) {
      if (++sizes[owner] * clients >= std::ssize(owners) && hungry.has(owner)) hungry.close(owner);
    }
  }
  return *std::ranges::min_element(sizes);
}

/// Takes the classes that have run out from `urn` as it meets them.
int32_t draw_class(std::vector<int32_t>& urn, const Open& classes, double alpha, Random& random) {
  while (repeats(urn.size(), alpha, classes.size(), random)) {
    int32_t& earlier = urn[random.below(urn.size())];
    if (classes.has(earlier)) return earlier;
    earlier = urn.back();
    urn.pop_back();
  }
  return classes.draw(random);
}

}  // namespace

Partition partition_dirichlet(std::span<const int32_t> labels, int64_t clients, double alpha,
                              uint64_t key) {
  check_dirichlet(clients, alpha);
  std::map<int32_t, std::vector<int32_t>> urns;
  std::vector<int32_t> owners(labels.size());
  Random random(key);
  for (size_t row = 0; row < labels.size(); ++row) {
    std::vector<int32_t>& urn = urns[labels[row]];
    owners[row] = repeats(urn.size(), alpha, clients, random)
                      ? urn[random.below(urn.size())]
                      : static_cast<int32_t>(random.below(clients));
    urn.push_back(owners[row]);
  }
  return internal::shuffled_by_owner(owners, clients, random);
}

Partition partition_dirichlet_capped(std::span<const int32_t> labels, int64_t clients, double alpha,
                                     int64_t min_examples, uint64_t key) {
  check_dirichlet(clients, alpha);
  const int64_t examples = std::ssize(labels);
  if (min_examples < 0 || min_examples > examples / clients) {
    throw ValueError("`min_examples` must be from 0 to {}, for {} examples and {} clients, got {}",
                     examples / clients, examples, clients, min_examples);
  }
  // About a second's work, so that a hopeless request does not seem to hang.
  constexpr int64_t kMostDraws = 50'000'000;
  const int64_t attempts = std::clamp<int64_t>(kMostDraws / (examples + clients), 10, 1000);
  Random random(key);
  const Classes classes = internal::rows_by_class(labels, random);
  std::vector<int32_t> owners(labels.size());
  int64_t best = 0;
  for (int64_t attempt = 0; attempt < attempts; ++attempt) {
    check_interruption();
    best = std::max(best, draw_capped(classes, clients, alpha, random, owners));
    if (best >= min_examples) return internal::shuffled_by_owner(owners, clients, random);
  }
  throw ValueError(
      "in {} draws with alpha {}, the smallest of {} clients had at most {} examples, but "
      "`min_examples` is {}; lower that, raise `alpha`, or set `sizes = \"equal\"`",
      attempts, alpha, clients, best, min_examples);
}

Partition partition_dirichlet_equal(std::span<const int32_t> labels, int64_t clients, double alpha,
                                    uint64_t key) {
  check_dirichlet(clients, alpha);
  Random random(key);
  Classes classes = internal::rows_by_class(labels, random);
  Open left(classes.size());
  // The clients take turns at random, so that none is left with only what the others passed over.
  std::vector<int32_t> turns(labels.size());
  for (size_t turn = 0; turn < turns.size(); ++turn)
    turns[turn] = static_cast<int32_t>(turn % clients);
  random.shuffle(std::span(turns));
  std::vector<std::vector<int32_t>> urns(std::min<size_t>(clients, labels.size()));
  std::vector<int32_t> owners(labels.size());
  for (const int32_t client : turns) {
    const int32_t drawn = draw_class(urns[client], left, alpha, random);
    urns[client].push_back(drawn);
    owners[classes[drawn].back()] = client;
    classes[drawn].pop_back();
    if (classes[drawn].empty()) left.close(drawn);
  }
  return internal::shuffled_by_owner(owners, clients, random);
}

Partition partition_quantity_skew(int64_t examples, int64_t clients, double alpha, uint64_t key) {
  check_tensor_size(DType::kInt64, {examples});
  return partition_dirichlet(std::vector<int32_t>(examples), clients, alpha, key);
}

}  // namespace hansa::data
