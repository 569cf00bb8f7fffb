// Internal. A dataset inside a program: a table on the device, and the rows of each batch.
#pragma once

#include "hansa/backends/xla/tracing/tracer.h"

namespace hansa::xla {

struct Batches {
  struct Component {
    /// The first axis is the table's row.
    Val values;
    std::optional<float> divisor;
    /// As in `RowBatches`.
    std::optional<int> height_axis;
  };
  std::vector<Component> components;
  /// int32 [batches, rows], of all the group's clients. A short batch ends in -1. Where whole
  /// elements are the table's rows, it has no second axis.
  Val rows;
  /// int32 [batches, rows, 3], if images move.
  Val moves;
  /// A client has `count` batches from `first`. Nothing is valid if no client has any.
  Val first;
  Val count;
  bool has_short_batches = false;
};

/// `inputs` are a dataset, a state of `carried` values, and what `step` captures. It gets the
/// state, an element and those.
Traceds fold_batches(Tracer& tracer, const Traceds& inputs, size_t carried,
                     const Tracer::Step& step);

}  // namespace hansa::xla
