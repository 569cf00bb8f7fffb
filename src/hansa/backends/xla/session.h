// Internal. What all the graphs of one engine share: the device, and what lies on it.
#pragma once

#include <map>
#include <mutex>
#include <set>

#include "hansa/backends/xla/pjrt/client.h"
#include "hansa/tensor/row_dataset.h"

namespace hansa::xla {

/// Threads may use it at once.
class Session {
 public:
  explicit Session(const EngineOptions& options) : Session(open_client(options), options) {}
  Session(std::shared_ptr<const Client> client, const EngineOptions& options)
      : client_(std::move(client)), options_(options.xla), on_notice_(options.on_notice) {}

  const Client& client() const { return *client_; }
  const XlaOptions& options() const { return options_; }

  /// A tensor of the host with its copy on the device.
  struct Mirror {
    Tensor host;
    Tensor device;
  };
  /// A tensor is not sent again for as long as somebody holds its mirror. One that `may_be_lent`,
  /// as a caller's array is, can change or be freed under its address, so its bytes are compared.
  std::shared_ptr<const Mirror> mirror(const Tensor& tensor, bool may_be_lent);

  /// The table's columns on the device, where they stay until the table is gone. Nothing if they do
  /// not fit. Rows are added to make `rows`.
  std::optional<std::vector<Tensor>> table(const internal::RowBatches& batches, int64_t rows);
  /// Frees the tables, and takes none from now on. False if there were none.
  bool give_up_tables();

  /// Tells the user, unless it has told of all `subjects` before. `text` gets the new ones.
  void notify(const std::set<std::string>& subjects,
              const std::function<std::string(const std::string&)>& text);

 private:
  struct Table {
    std::weak_ptr<const void> owner;
    std::vector<Tensor> columns;
  };

  std::shared_ptr<const Client> client_;
  XlaOptions options_;
  std::function<void(const std::string&)> on_notice_;
  std::mutex mutex_;
  std::map<const void*, std::weak_ptr<const Mirror>> mirrors_;
  std::vector<Table> tables_;
  bool takes_tables_ = true;
  std::set<std::string> told_;
};

/// The tensor, followed by rows of zeros up to `rows`.
Tensor with_rows(const Tensor& tensor, int64_t rows);

}  // namespace hansa::xla
