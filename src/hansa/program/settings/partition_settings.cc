#include "hansa/program/settings/partition_settings.h"

#include "hansa/base/limits.h"
#include "hansa/data/limits.h"
#include "hansa/program/settings/data_settings.h"

namespace hansa::program {
namespace {

using data::Partitioner;
using Labels = std::span<const int32_t>;

int64_t read_clients(const Setting& table) { return table["clients"].integer(1, limits::kClients); }

double read_alpha(const Setting& table) {
  const Setting alpha = table.get("alpha", 0.5);
  if (alpha.number() <= 0)
    alpha.fail(fmt::format("expected a positive number, got {}", alpha.number()));
  return alpha.number();
}

Partitioner read_iid(const Setting& table) {
  return [clients = read_clients(table)](Labels labels, uint64_t key) {
    return data::partition_iid(std::ssize(labels), clients, key);
  };
}

Partitioner read_shards(const Setting& table) {
  const int64_t clients = read_clients(table);
  const int64_t shards = table.get("shards_per_client", 2).integer(1, limits::kClients / clients);
  return [=](Labels labels, uint64_t key) {
    return data::partition_shards(labels, clients, shards, key);
  };
}

Partitioner read_labels(const Setting& table) {
  return [clients = read_clients(table),
          each = table.get("labels_per_client", 2).integer(1, limits::kClasses)](Labels labels,
                                                                                 uint64_t key) {
    return data::partition_labels(labels, clients, each, key);
  };
}

Partitioner read_dirichlet(const Setting& table) {
  enum Sizes { kFree, kCapped, kEqual };
  const int64_t clients = read_clients(table);
  const double alpha = read_alpha(table);
  // Its default stays out of the resolved settings, which stored runs are compared by.
  const Setting* given = table.find("sizes");
  const Sizes sizes =
      given != nullptr ? static_cast<Sizes>(given->choice({"free", "capped", "equal"})) : kFree;
  if (sizes == kCapped) {
    return [=, least = table.get("min_examples", 10).integer(0)](Labels labels, uint64_t key) {
      return data::partition_dirichlet_capped(labels, clients, alpha, least, key);
    };
  }
  if (const Setting* least = table.find("min_examples"))
    least->fail("this needs `sizes = \"capped\"`");
  const auto deal = sizes == kEqual ? data::partition_dirichlet_equal : data::partition_dirichlet;
  return [=](Labels labels, uint64_t key) { return deal(labels, clients, alpha, key); };
}

Partitioner read_quantity_skew(const Setting& table) {
  return [clients = read_clients(table), alpha = read_alpha(table)](Labels labels, uint64_t key) {
    return data::partition_quantity_skew(std::ssize(labels), clients, alpha, key);
  };
}

}  // namespace

std::vector<Kind<Partitioner>> partition_kinds() {
  return {{"iid", {"clients"}, read_iid},
          {"shards", {"clients", "shards_per_client"}, read_shards},
          {"labels", {"clients", "labels_per_client"}, read_labels},
          {"dirichlet", {"clients", "alpha", "sizes", "min_examples"}, read_dirichlet},
          {"quantity_skew", {"clients", "alpha"}, read_quantity_skew}};
}

Partitioner read_partitioner(const Setting& table) { return read_kind(table, partition_kinds()); }

}  // namespace hansa::program
