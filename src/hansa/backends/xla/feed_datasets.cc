// The clients' datasets as a table and the rows of each batch. A table that they all draw on stays
// on the device. Otherwise each group's rows are sent.
#include <bit>

#include "hansa/backends/xla/feed.h"
#include "hansa/backends/xla/read_batches.h"
#include "hansa/backends/xla/tracing/batches.h"

namespace hansa::xla {
namespace {

using internal::RowBatches;

int64_t power_of_two(int64_t least) { return static_cast<int64_t>(std::bit_ceil<uint64_t>(least)); }

/// Each rise costs a compilation, so it leaves `spare` times the room.
int64_t make_room(int64_t& capacity, int64_t needed, int64_t spare) {
  if (needed > capacity || capacity == 0) capacity = power_of_two(needed * spare);
  return capacity;
}

size_t width_of(const RowBatches::Column& column) {
  return column.values.shape().slice(1).elements();
}

class DatasetFeed : public Feed {
 public:
  DatasetFeed(Session& session, ClientBatches batches)
      : passes_(std::move(batches.passes)), has_rows_(batches.has_rows) {
    measure();
    if (size_ > 0) find_table(session);
  }

  std::string form() const override {
    std::string text = fmt::format("batches {} {} {} {}", size_, is_ragged_, is_padded_, has_rows_);
    for (const RowBatches::Column& column : columns_) {
      text += fmt::format(" {} {} {} {}", column.values.dtype(), column.values.shape().slice(1),
                          column.divisor.value_or(0), column.height_axis.value_or(0));
    }
    return text;
  }

  bool drop_padding() override {
    if (!is_padded_ || !even_size_) return false;
    size_ = *even_size_;
    is_padded_ = false;
    return true;
  }

  int64_t sent_bytes() const override {
    if (table_) return 0;
    size_t rows = 0;
    for (const RowBatches& pass : passes_) rows = std::max(rows, pass.rows.size());
    int64_t bytes = 0;
    for (const RowBatches::Column& column : columns_)
      bytes += static_cast<int64_t>(rows * width_of(column) * size_of(column.values.dtype()));
    return bytes;
  }

  std::vector<Packed> pack(const Group& group, Capacity& capacity) const override {
    if (size_ == 0) return {};
    const std::span<const RowBatches> passes = std::span(passes_).subspan(group.first, group.count);
    std::vector<int64_t> firsts = {0};
    for (const RowBatches& pass : passes) firsts.push_back(firsts.back() + std::ssize(pass.sizes));
    const int64_t batches = make_room(capacity.batches, firsts.back(), is_ragged_ ? 4 : 1);
    Tensor rows =
        Tensor::full(DType::kInt32, has_rows_ ? Shape{batches, size_} : Shape{batches}, -1);
    Tensor moves = Tensor::zeros(DType::kInt32, {moves_images() ? batches : 0, size_, 3});
    int64_t slot = 0;
    int64_t sent = 0;
    for (const RowBatches& pass : passes) {
      int64_t done = 0;
      for (const int64_t size : pass.sizes) {
        for (int64_t row = 0; row < size; ++row)
          rows.mutable_data<int32_t>()[slot + row] = table_ ? pass.rows[done + row] : sent++;
        if (moves_images())
          std::copy_n(&pass.moves[3 * done], 3 * size, moves.mutable_data<int32_t>() + 3 * slot);
        done += size;
        slot += size_;
      }
    }
    const auto count = [&](int64_t place) { return passes_[group[place]].sizes.size(); };
    std::vector<Packed> packed = {
        {rows},
        pack_numbers<int32_t>(group,
                              [&](int64_t place) { return firsts[group[place] - group.first]; }),
        is_ragged_ ? pack_numbers<int32_t>(group, count)
                   : Packed{Tensor::scalar(static_cast<int32_t>(count(0)))}};
    for (size_t index = 0; index < columns_.size(); ++index) {
      packed.push_back(
          {table_ ? (*table_)[index] : gather(group, index, make_room(capacity.rows, sent, 1))});
    }
    if (moves_images()) packed.push_back({moves});
    return packed;
  }

  Traced declare(const Vals& parameters, std::map<size_t, Dim>& /*axes*/) const override {
    if (size_ == 0) return traced_object(Batches());
    Batches batches{.rows = parameters[0],
                    .moves = parameters.back(),
                    .first = parameters[1],
                    .count = parameters[2],
                    .has_short_batches = is_padded_};
    for (const RowBatches::Column& column : columns_) {
      batches.components.push_back(
          {parameters[3 + batches.components.size()], column.divisor, column.height_axis});
    }
    return traced_object(std::move(batches));
  }

 private:
  bool moves_images() const {
    return std::ranges::any_of(columns_, [](const auto& column) { return !!column.height_axis; });
  }

  void measure() {
    std::set<int64_t> sizes;
    int64_t batch_size = 0;
    int clients_with_data = 0;
    for (const RowBatches& pass : passes_) {
      is_ragged_ = is_ragged_ || pass.sizes.size() != passes_[0].sizes.size();
      sizes.insert(pass.sizes.begin(), pass.sizes.end());
      batch_size = std::max(batch_size, pass.batch_size);
      if (!pass.sizes.empty() && clients_with_data++ == 0) columns_ = pass.columns;
    }
    if (sizes.empty()) return;
    size_ = *sizes.rbegin();
    if (sizes.size() == 1) even_size_ = size_;
    // A size that the data was cut to will come again. That of one client's whole data will not.
    if (size_ != batch_size && !(even_size_ && clients_with_data > 1 && !is_ragged_))
      size_ = std::min(power_of_two(size_), batch_size > size_ ? batch_size : INT64_MAX);
    // One program serves fewer batches and shorter ones, so that a run needs no more than two.
    is_ragged_ = is_ragged_ || size_ != even_size_;
    is_padded_ = is_ragged_ && size_ > 1;
  }

  void find_table(Session& session) {
    const RowBatches& first = passes_[0];
    const auto shares_it = [&](const RowBatches& pass) { return pass.table == first.table; };
    if (!first.table || !std::ranges::all_of(passes_, shares_it)) return;
    int64_t rows = columns_.at(0).values.shape()[0];
    if (rows > INT32_MAX / 2) return;
    // It may be one client's own, and the next client's must not need another program.
    if (passes_.size() == 1 && std::ssize(first.rows) >= rows) rows = power_of_two(rows);
    table_ = session.table(first, rows);
  }

  /// The group's rows of one column, in the order of their batches.
  Tensor gather(const Group& group, size_t index, int64_t rows) const {
    const RowBatches::Column& column = columns_[index];
    Tensor table = Tensor::zeros(column.values.dtype(), column.values.shape().with_dim(0, rows));
    const size_t width = width_of(column);
    size_t filled = 0;
    for (const RowBatches& pass : std::span(passes_).subspan(group.first, group.count)) {
      for (const int64_t row : pass.rows)
        copy_elements(pass.columns[index].values, row * width, table, filled++ * width, width);
    }
    return table;
  }

  std::vector<RowBatches> passes_;
  bool has_rows_;
  /// Those of the first client that has batches.
  std::vector<RowBatches::Column> columns_;
  std::optional<std::vector<Tensor>> table_;
  /// The rows that a batch has room for. Zero if there are no batches.
  int64_t size_ = 0;
  /// Set if all batches have one size.
  std::optional<int64_t> even_size_;
  /// Whether each client has its own count of batches, and each batch its own count of rows.
  bool is_ragged_ = false;
  bool is_padded_ = false;
};

}  // namespace

std::unique_ptr<Feed> feed_datasets(Session& session, const Column& datasets, size_t clients) {
  return std::make_unique<DatasetFeed>(session, read_batches(datasets, clients));
}

}  // namespace hansa::xla
