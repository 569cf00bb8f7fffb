#include "hansa/backends/xla/read_batches.h"

#include "hansa/backends/xla/hlo/dims.h"
#include "hansa/tensor/dataset.h"

namespace hansa::xla {
namespace {

using internal::RowBatches;
using Element = std::vector<Tensor>;

void check_alike(bool are_alike) {
  if (!are_alike)
    throw Unlowerable("a dataset has text, or batches that differ in more than their rows");
}

bool is_batch(const Element& element) {
  return !element.empty() && std::ranges::all_of(element, [&](const Tensor& tensor) {
    return tensor.rank() > 0 && tensor.shape()[0] > 0 && tensor.shape()[0] == element[0].shape()[0];
  });
}

RowBatches as_table(const std::vector<Element>& elements, bool has_rows) {
  RowBatches pass;
  if (elements.empty()) return pass;
  for (const Element& element : elements) {
    check_alike(element.size() == elements[0].size());
    pass.sizes.push_back(has_rows ? element[0].shape()[0] : 1);
    for (int64_t row = 0; row < pass.sizes.back(); ++row)
      pass.rows.push_back(std::ssize(pass.rows));
  }
  if (std::ranges::min(pass.sizes) < pass.sizes[0]) pass.batch_size = pass.sizes[0];
  for (size_t index = 0; index < elements[0].size(); ++index) {
    const auto row_of = [&](const Element& element) {
      return TensorSpec{element[index].dtype(), element[index].shape().slice(has_rows ? 1 : 0)};
    };
    const TensorSpec row = row_of(elements[0]);
    Tensor values(row.dtype, Shape{std::ssize(pass.rows)}.concat(row.shape));
    size_t filled = 0;
    for (const Element& element : elements) {
      check_alike(row_of(element) == row);
      copy_elements(element[index], 0, values, filled, element[index].size());
      filled += element[index].size();
    }
    pass.columns.push_back({values});
  }
  return pass;
}

bool have_like_columns(const std::vector<RowBatches>& passes) {
  const auto same = [](const RowBatches::Column& a, const RowBatches::Column& b) {
    return is_plain(a.values.dtype()) && a.values.dtype() == b.values.dtype() &&
           a.values.shape().slice(1) == b.values.shape().slice(1) && a.divisor == b.divisor &&
           a.height_axis == b.height_axis;
  };
  const RowBatches* first = nullptr;
  return std::ranges::all_of(passes, [&](const RowBatches& pass) {
    if (pass.sizes.empty()) return true;
    if (first == nullptr) first = &pass;
    return std::ranges::equal(pass.columns, first->columns, same);
  });
}

}  // namespace

ClientBatches read_batches(const compiler::Column& datasets, size_t clients) {
  ClientBatches all;
  std::vector<DatasetPtr> own;
  for (size_t client = 0; client < clients; ++client) {
    const Tensor& handle = compiler::member(datasets, client);
    own.push_back(handle.size() == 1 ? std::dynamic_pointer_cast<Dataset>(handle.item<Handle>())
                                     : nullptr);
    if (!own.back()) throw Unlowerable("it takes a handle that only the host has");
    if (const auto* rows = dynamic_cast<const internal::RowDataset*>(own.back().get()))
      all.passes.push_back(rows->row_batches());
  }
  if (all.passes.size() == clients && have_like_columns(all.passes)) return all;

  std::vector<std::vector<Element>> elements;
  for (const DatasetPtr& dataset : own) {
    elements.push_back(read_all(*dataset));
    all.has_rows = all.has_rows && std::ranges::all_of(elements.back(), is_batch);
  }
  all.passes.clear();
  for (auto& each : elements) all.passes.push_back(as_table(std::exchange(each, {}), all.has_rows));
  check_alike(have_like_columns(all.passes));
  return all;
}

}  // namespace hansa::xla
