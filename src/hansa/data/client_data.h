// A population of clients and their examples, wherever those are kept.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "hansa/data/batches.h"
#include "hansa/data/partition.h"
#include "hansa/data/table.h"
#include "hansa/types/value.h"

namespace hansa::data {

/// Clients are numbered from zero, in an order that is the same on every run. Any number of threads
/// may use a source at once.
class ClientData {
 public:
  virtual ~ClientData() = default;

  /// The number of clients.
  virtual size_t size() const = 0;
  /// The name that keys a client's random numbers and stands for it in messages.
  virtual std::string id(size_t client) const = 0;
  /// The `batch_type` of every client's table.
  virtual const Type& batch_type() const = 0;
  /// Called each time the client takes part, so a source need not keep its clients in memory.
  virtual Examples load(size_t client) const = 0;
  /// About how many examples `load` gives, or zero if that is not known without it.
  virtual int64_t size_hint(size_t /*client*/) const { return 0; }
};

using ClientDataPtr = std::shared_ptr<const ClientData>;

/// Clients who share one table. The ids default to "0", "1" and so on.
ClientDataPtr partitioned(TablePtr table, Partition partition, std::vector<std::string> ids = {});

/// A client for each value of a column of strings or whole numbers, in sorted order. Throws a
/// `ValueError` for a row without a value.
ClientDataPtr grouped(TablePtr table, std::string_view column);

/// Some clients of `source`, by their indices.
ClientDataPtr subset(ClientDataPtr source, std::vector<size_t> clients);

/// Gives a client's new examples. It is called on each load, from any thread.
using Transform = std::function<Examples(const Examples& examples, const std::string& id)>;
ClientDataPtr transformed(ClientDataPtr source, Type batch_type, Transform transform);

using StopAfter = std::function<std::optional<int64_t>(const std::string& id, int64_t examples)>;

/// The batches of the clients in `cohort`, as a value of type `{B*}@CLIENTS` that loads each client
/// when its turn comes. A client shuffles by `batching.shuffle_key` and its id, so its order does
/// not depend on who else is in the cohort. If `stop_after` is set, it gives each client its own
/// `Batching::stop_after`, and is called on each load, from any thread.
Value cohort_batches(ClientDataPtr source, std::vector<size_t> cohort, const Batching& batching,
                     StopAfter stop_after = nullptr);

}  // namespace hansa::data
