#include "hansa/data/partition.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "hansa/base/limits.h"
#include "hansa/data/dealing.h"

namespace hansa::data {

using internal::check_count;

void internal::check_count(int64_t count, std::string_view what) {
  if (count < 1 || count > limits::kClients) {
    throw ValueError("the number of {} must be from 1 to {}, got {}", what, limits::kClients,
                     count);
  }
}

std::vector<std::vector<int64_t>> internal::rows_by_class(std::span<const int32_t> labels,
                                                          Random& random) {
  std::map<int32_t, std::vector<int64_t>> by_label;
  for (int64_t row = 0; row < std::ssize(labels); ++row) by_label[labels[row]].push_back(row);
  std::vector<std::vector<int64_t>> classes;
  classes.reserve(by_label.size());
  for (auto& [label, rows] : by_label) {
    random.shuffle(std::span(rows));
    classes.push_back(std::move(rows));
  }
  return classes;
}

Partition internal::shuffled_by_owner(std::span<const int32_t> owners, int64_t clients,
                                      Random& random) {
  Partition partition = partition_by_owner(owners, clients);
  const std::span rows = partition.rows.mutable_values<int64_t>();
  for (int64_t client = 0; client < clients; ++client) {
    const int64_t begin = partition.bounds[client];
    random.shuffle(rows.subspan(begin, partition.bounds[client + 1] - begin));
  }
  return partition;
}

Tensor Partition::rows_of(size_t client) const {
  if (client >= clients()) {
    throw ValueError("a population of {} has no client at index {}", clients(), client);
  }
  return rows.rows(bounds[client], bounds[client + 1] - bounds[client]);
}

Partition partition_in_order(int64_t examples, int64_t clients) {
  check_count(clients, "clients");
  Partition partition{Tensor(DType::kInt64, {examples}), std::vector<int64_t>(clients + 1)};
  const std::span rows = partition.rows.mutable_values<int64_t>();
  std::iota(rows.begin(), rows.end(), int64_t{0});
  // The limits on tensors and on clients keep this product in range.
  for (int64_t client = 0; client <= clients; ++client) {
    partition.bounds[client] = client * examples / clients;
  }
  return partition;
}

Partition partition_iid(int64_t examples, int64_t clients, uint64_t key) {
  Partition partition = partition_in_order(examples, clients);
  Random(key).shuffle(partition.rows.mutable_values<int64_t>());
  return partition;
}

Partition partition_shards(std::span<const int32_t> labels, int64_t clients,
                           int64_t shards_per_client, uint64_t key) {
  check_count(clients, "clients");
  check_count(shards_per_client, "shards per client");
  check_count(clients * shards_per_client, "shards");

  const auto examples = static_cast<int64_t>(labels.size());
  // The shuffle keeps the file's order within a label from showing in the shards.
  Partition shards = partition_iid(examples, clients * shards_per_client, derive_key(key, "ties"));
  const std::span sorted = shards.rows.mutable_values<int64_t>();
  std::stable_sort(sorted.begin(), sorted.end(),
                   [&](int64_t a, int64_t b) { return labels[a] < labels[b]; });

  std::vector<uint32_t> deck(shards.clients());
  std::iota(deck.begin(), deck.end(), uint32_t{0});
  Random(key).shuffle(std::span(deck));

  Partition partition{Tensor(DType::kInt64, {examples}), {0}};
  int64_t dealt = 0;
  for (size_t position = 0; position < deck.size(); ++position) {
    const int64_t begin = shards.bounds[deck[position]];
    const int64_t size = shards.bounds[deck[position] + 1] - begin;
    copy_elements(shards.rows, begin, partition.rows, dealt, size);
    dealt += size;
    if ((position + 1) % shards_per_client == 0) partition.bounds.push_back(dealt);
  }
  return partition;
}

Partition partition_by_owner(std::span<const int32_t> owners, int64_t clients) {
  check_count(clients, "clients");
  Partition partition{Tensor(DType::kInt64, {std::ssize(owners)}),
                      std::vector<int64_t>(clients + 1)};
  for (const int32_t owner : owners) {
    if (owner < 0 || owner >= clients) {
      throw ValueError("a population of {} has no client at index {}", clients, owner);
    }
    ++partition.bounds[owner];
  }
  // Each bound starts as its client's end, and has moved to its start once the rows are placed.
  std::partial_sum(partition.bounds.begin(), partition.bounds.end(), partition.bounds.begin());
  const std::span rows = partition.rows.mutable_values<int64_t>();
  for (int64_t row = std::ssize(owners) - 1; row >= 0; --row) {
    rows[--partition.bounds[owners[row]]] = row;
  }
  return partition;
}

}  // namespace hansa::data
