#include "hansa/data/client_data.h"

#include <map>

#include "hansa/base/fetch_ahead.h"
#include "hansa/base/random.h"
#include "hansa/data/cells.h"
#include "hansa/data/remote_clients.h"

namespace hansa::data {
namespace {

/// Clients whose examples may lie in a table already.
class Fetchable : public ClientData {
 public:
  /// Has this thread fetch a small client's examples into its cache, during the work before them.
  virtual void fetch_ahead(size_t client) const = 0;
};

const Fetchable* as_fetchable(const ClientDataPtr& source) {
  return dynamic_cast<const Fetchable*>(source.get());
}

class PartitionedTable : public Fetchable {
 public:
  PartitionedTable(TablePtr table, Partition partition, std::vector<std::string> ids)
      : table_(std::move(table)), partition_(std::move(partition)), ids_(std::move(ids)) {}

  size_t size() const override { return partition_.clients(); }
  std::string id(size_t client) const override {
    return ids_.empty() ? std::to_string(client) : ids_.at(client);
  }
  const Type& batch_type() const override { return table_->batch_type(); }
  Examples load(size_t client) const override { return {table_, partition_.rows_of(client)}; }
  int64_t size_hint(size_t client) const override {
    return partition_.bounds.at(client + 1) - partition_.bounds[client];
  }
  void fetch_ahead(size_t client) const override {
    // More would leave the cache again before its turn.
    constexpr size_t kMostBytes = size_t{64} << 10;
    const int64_t begin = partition_.bounds[client], end = partition_.bounds[client + 1];
    // Its own turn reports a partition that is wrong.
    if (begin < 0 || begin > end || end > partition_.rows.shape().elements()) return;
    const std::span rows = partition_.rows.values<int64_t>().subspan(begin, end - begin);
    auto& queue = hansa::internal::FetchQueue::of_thread();
    queue.clear();
    for (const Column& column : table_->columns()) {
      const size_t bytes = row_bytes(column.values);
      if (rows.size() * bytes > kMostBytes) return;
      const auto* first = static_cast<const std::byte*>(column.values.raw());
      for (const int64_t row : rows) queue.add(first + row * bytes, bytes);
    }
  }

 private:
  TablePtr table_;
  Partition partition_;
  std::vector<std::string> ids_;
};

class Subset : public Fetchable {
 public:
  Subset(ClientDataPtr source, std::vector<size_t> clients)
      : source_(std::move(source)), clients_(std::move(clients)) {}

  size_t size() const override { return clients_.size(); }
  std::string id(size_t client) const override { return source_->id(clients_.at(client)); }
  const Type& batch_type() const override { return source_->batch_type(); }
  Examples load(size_t client) const override { return source_->load(clients_.at(client)); }
  int64_t size_hint(size_t client) const override {
    return source_->size_hint(clients_.at(client));
  }
  void fetch_ahead(size_t client) const override {
    if (fetchable_ != nullptr) fetchable_->fetch_ahead(clients_.at(client));
  }

 private:
  ClientDataPtr source_;
  const Fetchable* fetchable_ = as_fetchable(source_);
  std::vector<size_t> clients_;
};

class Transformed : public Fetchable {
 public:
  Transformed(ClientDataPtr source, Type batch_type, Transform transform)
      : source_(std::move(source)),
        type_(std::move(batch_type)),
        transform_(std::move(transform)) {}

  size_t size() const override { return source_->size(); }
  std::string id(size_t client) const override { return source_->id(client); }
  const Type& batch_type() const override { return type_; }
  Examples load(size_t client) const override {
    return transform_(source_->load(client), source_->id(client));
  }
  int64_t size_hint(size_t client) const override { return source_->size_hint(client); }
  void fetch_ahead(size_t client) const override {
    if (fetchable_ != nullptr) fetchable_->fetch_ahead(client);
  }

 private:
  ClientDataPtr source_;
  const Fetchable* fetchable_ = as_fetchable(source_);
  Type type_;
  Transform transform_;
};

void check_index(const ClientData& source, size_t client) {
  if (client >= source.size()) {
    throw ValueError("a population of {} has no client at index {}", source.size(), client);
  }
}

}  // namespace

ClientDataPtr partitioned(TablePtr table, Partition partition, std::vector<std::string> ids) {
  if (!ids.empty() && ids.size() != partition.clients()) {
    throw ValueError("expected an id for each of {} clients, got {}", partition.clients(),
                     ids.size());
  }
  return std::make_shared<PartitionedTable>(std::move(table), std::move(partition), std::move(ids));
}

ClientDataPtr grouped(TablePtr table, std::string_view column) {
  const Column& names = (*table)[column];
  if (names.values.rank() != 1) {
    throw ValueError("{}: expected one client id per example in '{}', got the shape {}",
                     names.origin, column, names.values.shape());
  }
  std::map<std::string, int32_t> clients;
  std::vector<const int32_t*> entries;
  for (int64_t row = 0; row < table->size(); ++row) {
    std::string id = internal::text_at(names, row);
    if (id.empty()) throw ValueError("{}: the client's id is missing", names.place(row));
    entries.push_back(&clients[std::move(id)]);
  }
  std::vector<std::string> ids;
  for (auto& [id, index] : clients) {
    index = static_cast<int32_t>(ids.size());
    ids.push_back(id);
  }
  std::vector<int32_t> owners;
  owners.reserve(entries.size());
  for (const int32_t* index : entries) owners.push_back(*index);
  Partition partition = partition_by_owner(owners, std::ssize(ids));
  return partitioned(std::move(table), std::move(partition), std::move(ids));
}

ClientDataPtr subset(ClientDataPtr source, std::vector<size_t> clients) {
  for (const size_t client : clients) check_index(*source, client);
  return std::make_shared<Subset>(std::move(source), std::move(clients));
}

ClientDataPtr transformed(ClientDataPtr source, Type batch_type, Transform transform) {
  return std::make_shared<Transformed>(std::move(source), std::move(batch_type),
                                       std::move(transform));
}

Value cohort_batches(ClientDataPtr source, std::vector<size_t> cohort, const Batching& batching,
                     StopAfter stop_after) {
  std::vector<std::string> ids;
  std::vector<double> costs;
  ids.reserve(cohort.size());
  for (const size_t client : cohort) {
    check_index(*source, client);
    ids.push_back(source->id(client));
    if (!batching.steps) costs.push_back(static_cast<double>(source->size_hint(client)));
  }
  if (dynamic_cast<const internal::RemoteClients*>(source.get()) != nullptr) {
    if (stop_after || batching.stop_after) throw ValueError("a site cannot be told to stop early");
    Value order =
        Value::sequence(std::make_shared<internal::RemoteBatches>(batching), source->batch_type());
    return Value::clients(std::move(ids),
                          [order = std::move(order)](size_t /*position*/) { return order; });
  }
  const Fetchable* const fetchable = as_fetchable(source);
  auto load = [source = std::move(source), fetchable, cohort = std::move(cohort), batching,
               stop_after = std::move(stop_after)](size_t position) {
    const size_t client = cohort[position];
    // A thread takes a run of neighbours.
    if (fetchable != nullptr && position + 1 < cohort.size())
      fetchable->fetch_ahead(cohort[position + 1]);
    Batching own = batching;
    if (own.shuffle_key) own.shuffle_key = derive_key(*own.shuffle_key, source->id(client));
    Examples examples = source->load(client);
    if (stop_after) own.stop_after = stop_after(source->id(client), examples.rows.shape()[0]);
    return Value::sequence(make_batches(std::move(examples), own), source->batch_type());
  };
  return Value::clients(std::move(ids), std::move(load), std::move(costs));
}

}  // namespace hansa::data
