// Internal. Any datasets of clients, as rows of tables.
#pragma once

#include "hansa/compiler/accelerator.h"
#include "hansa/tensor/row_dataset.h"

namespace hansa::xla {

struct ClientBatches {
  /// Those that have batches have columns with the same dtypes and shapes of a row.
  std::vector<internal::RowBatches> passes;
  /// Whether an element is a batch of rows, rather than one row.
  bool has_rows = true;
};

/// A dataset that is not rows of a table already is read into a table of its own. Throws
/// `Unlowerable` for text, and for elements that differ in more than their number of rows.
ClientBatches read_batches(const compiler::Column& datasets, size_t clients);

}  // namespace hansa::xla
