#include "hansa/data/table.h"

#include <numeric>

#include "hansa/data/fields.h"

namespace hansa::data {
namespace {

/// Says where the rows of a joined column came from, without keeping the parts' values.
std::function<std::string(int64_t)> locator(std::span<const Examples> parts, size_t index) {
  std::vector<std::pair<Column, Tensor>> sources;
  for (const Examples& part : parts) {
    sources.emplace_back(part.table->columns()[index], part.rows).first.values.reset();
  }
  return [sources = std::move(sources)](int64_t row) {
    for (const auto& [column, rows] : sources) {
      if (row < rows.shape()[0]) return column.place(rows.data<int64_t>()[row]);
      row -= rows.shape()[0];
    }
    return std::string();
  };
}

}  // namespace

std::string Column::place(int64_t row) const {
  if (locate) return locate(row);
  return fmt::format("{}{}example {}", origin, origin.empty() ? "" : ": ", row);
}

Table::Table(std::vector<Column> columns, const std::optional<Type>& structure)
    : columns_(std::move(columns)) {
  if (columns_.empty()) throw ValueError("a table needs at least one column");
  std::vector<Field> fields;
  for (const Column& column : columns_) {
    const Tensor& values = column.values;
    if (values.rank() < 1) {
      throw ValueError("the column '{}' needs a row per example, got a scalar", column.name);
    }
    if (values.shape()[0] != size()) {
      throw ValueError("the column '{}' has {} examples, but '{}' has {}", column.name,
                       values.shape()[0], columns_.front().name, size());
    }
    if (column.divisor && values.dtype() != DType::kUInt8) {
      throw ValueError("the column '{}' has a divisor, so it must be uint8, got {}", column.name,
                       values.dtype());
    }
    if (column.padding) {
      fields.push_back({column.name, Type::tensor(column.padding->dtype, {kUnknown, kUnknown})});
      continue;
    }
    const DType dtype = column.divisor ? DType::kFloat32 : values.dtype();
    fields.push_back({column.name, Type::tensor(dtype, values.shape().with_dim(0, kUnknown))});
  }
  if (!structure) {
    batch_type_ = Type::structure(std::move(fields));
    return;
  }
  if (structure->leaf_count() != fields.size()) {
    throw ValueError("expected a column for each of the {} tensors of {}, got {}",
                     structure->leaf_count(), *structure, fields.size());
  }
  std::vector<Type> leaves;
  leaves.reserve(fields.size());
  for (const Field& field : fields) leaves.push_back(field.type);
  batch_type_ = with_leaves(*structure, leaves);
}

const Column& Table::operator[](std::string_view name) const {
  if (const Column* column = find(name)) return *column;
  throw TypeError("the examples have no column '{}'; they are {}", name, batch_type_);
}

const Column* Table::find(std::string_view name) const {
  for (const Column& column : columns_) {
    if (column.name == name) return &column;
  }
  return nullptr;
}

Examples all_examples(TablePtr table) {
  Tensor rows(DType::kInt64, {table->size()});
  std::iota(rows.mutable_data<int64_t>(), rows.mutable_data<int64_t>() + rows.size(), int64_t{0});
  return {std::move(table), std::move(rows)};
}

TablePtr concatenate(std::span<const Examples> parts) {
  if (parts.empty()) throw ValueError("there are no examples to join");
  const Table& first = *parts.front().table;
  int64_t size = 0;
  for (const Examples& part : parts) {
    if (part.table->batch_type() != first.batch_type()) {
      throw ValueError("{}: its examples are {}, but those of {} are {}",
                       part.table->columns().front().origin, part.table->batch_type(),
                       first.columns().front().origin, first.batch_type());
    }
    size += std::ssize(part.rows.values<int64_t>());
  }
  std::vector<Column> columns;
  for (const Column& model : first.columns()) {
    Tensor values(model.values.dtype(), model.values.shape().with_dim(0, size));
    const int64_t width = values.shape().slice(1).elements();
    int64_t filled = 0;
    for (const Examples& part : parts) {
      const Tensor& from = part.table->columns()[columns.size()].values;
      HANSA_CHECK(from.dtype() == values.dtype());
      for (const int64_t row : part.rows.values<int64_t>()) {
        copy_elements(from, row * width, values, filled++ * width, width);
      }
    }
    columns.push_back({model.name, std::move(values), model.divisor, model.origin,
                       locator(parts, columns.size()), model.padding});
  }
  return std::make_shared<const Table>(std::move(columns), first.batch_type());
}

}  // namespace hansa::data
