// Internal. What the partitions share.
#pragma once

#include <string_view>

#include "hansa/base/random.h"
#include "hansa/data/partition.h"

namespace hansa::data::internal {

/// Throws a `ValueError` unless there may be so many of `what`.
void check_count(int64_t count, std::string_view what);

/// The rows of each class in random order, for the classes that occur, in ascending order.
std::vector<std::vector<int64_t>> rows_by_class(std::span<const int32_t> labels, Random& random);

/// As `partition_by_owner`, with each client's rows in random order.
Partition shuffled_by_owner(std::span<const int32_t> owners, int64_t clients, Random& random);

}  // namespace hansa::data::internal
