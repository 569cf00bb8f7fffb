// The clients' datasets as a table and the rows of each batch. A table that they all draw on stays
// on the device. Any other dataset is read on the host, and each group's batches are sent.
#include <bit>
#include <numeric>

#include "hansa/backends/xla/feed.h"
#include "hansa/backends/xla/tracing/batches.h"
#include "hansa/tensor/dataset.h"

namespace hansa::xla {
namespace {

using internal::RowBatches;

int64_t power_of_two(int64_t least) { return static_cast<int64_t>(std::bit_ceil<uint64_t>(least)); }

/// Each rise costs a compilation, so it leaves `spare` times the room.
int64_t make_room(int64_t& capacity, int64_t needed, int64_t spare) {
  if (needed > capacity || capacity == 0) capacity = power_of_two(needed * spare);
  return capacity;
}

class DatasetFeed : public Feed {
 public:
  DatasetFeed(Session& session, const Column& datasets, size_t clients) : passes_(clients) {
    std::vector<DatasetPtr> own;
    for (size_t client = 0; client < clients; ++client) {
      const Tensor& handle = compiler::member(datasets, client);
      own.push_back(handle.size() == 1 ? std::dynamic_pointer_cast<Dataset>(handle.item<Handle>())
                                       : nullptr);
      if (!own.back()) throw Unlowerable("it takes a handle that only the host has");
    }
    if (!find_table(session, own)) read(own);
    measure();
  }

  std::string form() const override {
    std::string text = fmt::format("batches {} {} {}", size_, is_ragged_, has_rows_);
    for (const RowBatches::Column& column : columns_) {
      text += fmt::format(" {} {} {} {}", column.values.dtype(), row_shape(column),
                          column.divisor.value_or(0), column.height_axis.value_or(0));
    }
    return text;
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
                    .has_short_batches = is_ragged_ && size_ > 1};
    for (const RowBatches::Column& column : columns_) {
      batches.components.push_back(
          {parameters[3 + batches.components.size()], column.divisor, column.height_axis});
    }
    return traced_object(std::move(batches));
  }

 private:
  using Element = std::vector<Tensor>;

  Shape row_shape(const RowBatches::Column& column) const {
    return column.values.shape().slice(has_rows_ ? 1 : 0);
  }
  bool moves_images() const {
    return std::ranges::any_of(columns_, [](const auto& column) { return !!column.height_axis; });
  }

  bool find_table(Session& session, const std::vector<DatasetPtr>& datasets) {
    for (size_t client = 0; client < datasets.size(); ++client) {
      const auto* source = dynamic_cast<const internal::RowDataset*>(datasets[client].get());
      if (source == nullptr) return false;
      const RowBatches& pass = passes_[client] = source->row_batches();
      const auto same_images = [](const auto& a, const auto& b) {
        return a.height_axis == b.height_axis;
      };
      if (pass.table != passes_[0].table ||
          !std::ranges::equal(pass.columns, passes_[0].columns, same_images))
        return false;
    }
    columns_ = passes_[0].columns;
    int64_t rows = columns_.at(0).values.shape()[0];
    const auto is_text = [](const auto& column) { return !is_plain(column.values.dtype()); };
    if (rows > INT32_MAX || std::ranges::any_of(columns_, is_text)) return false;
    // It may be one client's own, and the next client's must not need another program.
    if (passes_.size() == 1 && std::ssize(passes_[0].rows) >= rows) rows = power_of_two(rows);
    table_ = session.table(passes_[0], rows);
    return table_.has_value();
  }

  void read(const std::vector<DatasetPtr>& datasets) {
    for (const DatasetPtr& dataset : datasets) elements_.push_back(read_all(*dataset));
    columns_.clear();
    const auto first =
        std::ranges::find_if(elements_, [](const auto& all) { return !all.empty(); });
    if (first != elements_.end()) {
      for (const Tensor& tensor : first->front()) columns_.push_back({tensor});
    }
    const auto is_batch = [](const Element& element) {
      return !element.empty() && std::ranges::all_of(element, [&](const Tensor& tensor) {
        return tensor.rank() > 0 && tensor.shape()[0] > 0 &&
               tensor.shape()[0] == element[0].shape()[0];
      });
    };
    for (const auto& all : elements_) has_rows_ = has_rows_ && std::ranges::all_of(all, is_batch);
    const auto fits = [&](const Tensor& tensor, const RowBatches::Column& column) {
      return is_plain(tensor.dtype()) && tensor.dtype() == column.values.dtype() &&
             row_shape({tensor}) == row_shape(column);
    };
    for (size_t client = 0; client < elements_.size(); ++client) {
      passes_[client] = {};
      for (const Element& element : elements_[client]) {
        if (!std::ranges::equal(element, columns_, fits))
          throw Unlowerable("a dataset has text, or batches that differ in more than their rows");
        passes_[client].sizes.push_back(has_rows_ ? element[0].shape()[0] : 1);
      }
    }
  }

  void measure() {
    bool has_short_batches = false;
    for (const RowBatches& pass : passes_) {
      is_ragged_ = is_ragged_ || pass.sizes.size() != passes_[0].sizes.size();
      for (const int64_t size : pass.sizes) {
        has_short_batches = has_short_batches || (size_ > 0 && size != size_);
        size_ = std::max(size_, size);
      }
    }
    // A size that some client cut its data to will come again. A client's whole data will not.
    const bool recurs = std::ranges::any_of(passes_, [&](const RowBatches& pass) {
      return pass.sizes.size() > 1 && pass.sizes[0] == size_;
    });
    const bool are_alike = !has_short_batches && !is_ragged_ && passes_.size() > 1;
    if (size_ > 1 && !recurs && !are_alike) {
      size_ = power_of_two(size_);
      has_short_batches = true;
    }
    is_ragged_ = is_ragged_ || has_short_batches;
  }

  /// One component of the group's elements, as the rows of a table.
  Tensor gather(const Group& group, size_t index, int64_t rows) const {
    const RowBatches::Column& column = columns_[index];
    Tensor table = Tensor::zeros(column.values.dtype(), Shape{rows}.concat(row_shape(column)));
    size_t filled = 0;
    for (const auto& all : std::span(elements_).subspan(group.first, group.count)) {
      for (const Element& element : all) {
        copy_elements(element[index], 0, table, filled, element[index].size());
        filled += element[index].size();
      }
    }
    return table;
  }

  std::vector<RowBatches> passes_;
  /// Where there is no table, each has the tensor of some element.
  std::vector<RowBatches::Column> columns_;
  std::optional<std::vector<Tensor>> table_;
  std::vector<std::vector<Element>> elements_;
  /// Whether an element is a batch of rows, rather than one row.
  bool has_rows_ = true;
  /// The rows that a batch has room for. Zero if there are no batches.
  int64_t size_ = 0;
  /// Whether some clients have fewer or shorter batches. One program serves both cases.
  bool is_ragged_ = false;
};

}  // namespace

std::unique_ptr<Feed> feed_datasets(Session& session, const Column& datasets, size_t clients) {
  return std::make_unique<DatasetFeed>(session, datasets, clients);
}

}  // namespace hansa::xla
