// Internal. Datasets whose batches are rows of a table. An engine that keeps the table on a device
// needs only the rows' numbers.
#pragma once

#include <optional>

#include "hansa/tensor/tensor.h"

namespace hansa::internal {

/// One pass over such a dataset.
struct RowBatches {
  struct Column {
    Tensor values;
    /// If set, `values` are uint8, and a batch has them as float32, divided by it.
    std::optional<float> divisor;
    /// Set for the images that `moves` applies to. The width's axis comes next.
    std::optional<int> height_axis;
  };

  /// The same for all datasets over the same columns, which it keeps alive.
  std::shared_ptr<const void> table;
  std::vector<Column> columns;
  /// The size that the rows were cut to. Zero if a batch has them all.
  int64_t batch_size = 0;
  /// Each batch's number of rows, and all those rows in order.
  std::vector<int64_t> sizes;
  std::vector<int64_t> rows;
  /// For each row, if images move: the shifts down and right of the crop, and 1 for a flip.
  std::vector<int32_t> moves;
};

/// A second base class of such a dataset.
class RowDataset {
 public:
  virtual ~RowDataset() = default;
  virtual RowBatches row_batches() const = 0;
};

}  // namespace hansa::internal
