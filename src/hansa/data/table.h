// Examples held in memory, column by column.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "hansa/tensor/tensor.h"
#include "hansa/types/type.h"

namespace hansa::data {

/// One feature of every example.
struct Column {
  std::string name;
  /// The first dimension is the example.
  Tensor values;
  /// If set, `values` are uint8 and stand for the float32 `value / divisor`. Pixels kept so take a
  /// quarter of the memory, and of its bandwidth.
  std::optional<float> divisor;
  /// Where the values came from, for messages: a file's path, say.
  std::string origin;
  /// If set, it says where a row's value came from more exactly than `origin` and the row's number.
  std::function<std::string(int64_t row)> locate;

  struct Padding {
    DType dtype = DType::kInvalid;
    double value = 0;
    std::optional<int64_t> longest;
  };
  /// If set, `values` has a string for each example, which packs a sequence of any length. A batch
  /// of them is a matrix of `dtype`, whose rows are filled up with `value`.
  std::optional<Padding> padding;

  /// Such as "a.csv: line 7, column 2 (age)", or "a.npz: example 6".
  std::string place(int64_t row) const;
};

/// The bytes of one example's part of a column's `values`.
inline size_t row_bytes(const Tensor& values) {
  return values.size() == 0 ? 0 : values.bytes() / values.shape()[0];
}

class Table {
 public:
  /// Throws a `ValueError` unless there are columns, all with the same number of examples.
  /// With a `structure`, the columns are its tensors in order, and batches have that structure.
  explicit Table(std::vector<Column> columns, const std::optional<Type>& structure = std::nullopt);

  /// The number of examples.
  int64_t size() const { return columns_.front().values.shape()[0]; }
  const std::vector<Column>& columns() const { return columns_; }
  /// Throws a `TypeError` if there is no such column.
  const Column& operator[](std::string_view name) const;
  /// Null if there is no such column.
  const Column* find(std::string_view name) const;
  /// Such as `<x=float32[?,28,28,1],y=int32[?]>`.
  const Type& batch_type() const { return batch_type_; }

 private:
  std::vector<Column> columns_;
  Type batch_type_;
};

using TablePtr = std::shared_ptr<const Table>;

/// Some of a table's examples, in an order.
struct Examples {
  TablePtr table;
  /// An int64 vector of the table's row numbers.
  Tensor rows;
};

/// Every row, in order.
Examples all_examples(TablePtr table);

/// A table of just these examples. The parts must have one batch type, and there must be some.
TablePtr concatenate(std::span<const Examples> parts);

}  // namespace hansa::data
