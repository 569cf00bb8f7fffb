// Ways to deal a table's examples to clients. Each uses every example exactly once, and leaves
// clients empty where there are too few examples to go round.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "hansa/tensor/tensor.h"

namespace hansa::data {

struct Partition {
  /// An int64 vector of row numbers: the first client's, then the second's, and so on.
  Tensor rows;
  /// Where each client's rows begin, and last where they all end.
  std::vector<int64_t> bounds;

  size_t clients() const { return bounds.size() - 1; }
  /// A view of one client's row numbers.
  Tensor rows_of(size_t client) const;
};

// Each throws a `ValueError` for a count that is out of range.

/// Consecutive runs of examples, whose sizes differ by at most one.
Partition partition_in_order(int64_t examples, int64_t clients);

/// Examples at random, in sizes that differ by at most one.
Partition partition_iid(int64_t examples, int64_t clients, uint64_t key);

/// The non-IID split of McMahan et al. 2017: sorts the examples by label, cuts them into shards
/// whose sizes differ by at most one, and deals the shards at random.
Partition partition_shards(std::span<const int32_t> labels, int64_t clients,
                           int64_t shards_per_client, uint64_t key);

/// Label skew (Yurochkin et al. 2019): each class is shared among the clients in proportions of its
/// own, drawn from a symmetric Dirichlet distribution. A smaller `alpha` means more skew.
Partition partition_dirichlet(std::span<const int32_t> labels, int64_t clients, double alpha,
                              uint64_t key);

/// The same as NIID-Bench (Li et al. 2022) and PFLlib draw it. The classes are shared in ascending
/// order, each only among the clients who have less than an even share of all examples so far. The
/// draw is repeated until every client has `min_examples`, and refused if it keeps falling short.
Partition partition_dirichlet_capped(std::span<const int32_t> labels, int64_t clients, double alpha,
                                     int64_t min_examples, uint64_t key);

/// Label skew in sizes that differ by at most one (Hsu et al. 2019, Acar et al. 2021): each client
/// draws its examples by proportions of its own over the classes that are left, which come from a
/// symmetric Dirichlet distribution with `alpha` for each class.
Partition partition_dirichlet_equal(std::span<const int32_t> labels, int64_t clients, double alpha,
                                    uint64_t key);

/// Each client has examples of exactly `labels_per_client` classes, chosen at random, and a class
/// is shared evenly among those who have it (Li et al. 2022). Throws a `ValueError` if there are
/// too few classes, too few clients to take them all, or too few examples to go round.
Partition partition_labels(std::span<const int32_t> labels, int64_t clients,
                           int64_t labels_per_client, uint64_t key);

/// Examples at random, in sizes whose proportions are drawn from a symmetric Dirichlet
/// distribution.
Partition partition_quantity_skew(int64_t examples, int64_t clients, double alpha, uint64_t key);

/// Gives example `i` to the client `owners[i]`, and keeps the examples' order.
Partition partition_by_owner(std::span<const int32_t> owners, int64_t clients);

}  // namespace hansa::data
