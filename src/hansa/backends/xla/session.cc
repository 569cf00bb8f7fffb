#include "hansa/backends/xla/session.h"

#include "hansa/base/system.h"

namespace hansa::xla {

Tensor with_rows(const Tensor& tensor, int64_t rows) {
  if (tensor.shape()[0] == rows) return tensor;
  Tensor longer = Tensor::zeros(tensor.dtype(), tensor.shape().with_dim(0, rows));
  copy_elements(tensor, 0, longer, 0, tensor.size());
  return longer;
}

std::shared_ptr<const Session::Mirror> Session::mirror(const Tensor& tensor, bool may_be_lent) {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<const Mirror> found = mirrors_[tensor.raw()].lock();
  if (found && found->host.spec() == tensor.spec() &&
      (found->host.raw() == tensor.raw() || identical(found->host, tensor)))
    return found;
  const Tensor kept = may_be_lent && tensor.owner() == nullptr ? tensor.clone() : tensor;
  found = std::make_shared<const Mirror>(Mirror{kept, client_->upload(kept)});
  std::erase_if(mirrors_, [](const auto& entry) { return entry.second.expired(); });
  mirrors_[tensor.raw()] = found;
  return found;
}

std::optional<std::vector<Tensor>> Session::table(const internal::RowBatches& batches,
                                                  int64_t rows) {
  const std::lock_guard lock(mutex_);
  std::erase_if(tables_, [](const Table& table) { return table.owner.expired(); });
  int64_t bytes = 0;
  for (const Table& table : tables_) {
    if (table.owner.lock() == batches.table) return table.columns;
    for (const Tensor& column : table.columns) bytes += static_cast<int64_t>(column.bytes());
  }
  for (const auto& column : batches.columns) bytes += static_cast<int64_t>(column.values.bytes());
  // The rest is for the weights and the clients' work.
  const int64_t room = client_->memory() ? *client_->memory() / 2
                                         : machine_memory().value_or(MachineMemory()).physical / 8;
  if (!takes_tables_ || bytes > room) return std::nullopt;
  Table table{batches.table};
  try {
    for (const auto& column : batches.columns)
      table.columns.push_back(client_->upload(with_rows(column.values, rows)));
  } catch (const OutOfDeviceMemory&) {
    takes_tables_ = false;
    return std::nullopt;
  }
  return tables_.emplace_back(std::move(table)).columns;
}

bool Session::give_up_tables() {
  const std::lock_guard lock(mutex_);
  takes_tables_ = false;
  return !std::exchange(tables_, {}).empty();
}

void Session::notify(const std::set<std::string>& subjects,
                     const std::function<std::string(const std::string&)>& text) {
  std::vector<std::string> fresh;
  {
    const std::lock_guard lock(mutex_);
    std::ranges::copy_if(subjects, std::back_inserter(fresh),
                         [&](const std::string& subject) { return told_.insert(subject).second; });
  }
  if (!fresh.empty() && on_notice_) on_notice_(text(join(fresh)));
}

}  // namespace hansa::xla
