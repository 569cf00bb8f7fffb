// Internal. A tensor list while tracing. It is separate items where each index is known, and one
// array where it is not, as in a loop that is not unrolled.
#pragma once

#include "hansa/backends/xla/tracing/tracer.h"

namespace hansa::xla {

class List {
 public:
  /// `item_shape` is as an op spelled it, with -1 for what it did not know. A negative `most` sets
  /// no limit to the length.
  List(Tracer& tracer, DType dtype, Traced item_shape, int64_t most = -1)
      : tracer_(&tracer), dtype_(dtype), item_shape_(std::move(item_shape)), most_(most) {}

  DType dtype() const { return dtype_; }
  const Traced& item_shape() const { return item_shape_; }
  Dim size() const { return items_ ? Dim(std::ssize(*items_)) : rows_.dims[0]; }

  /// Null for one that was never set, and reads as zeros. The list may be changed through them.
  Traceds& items();
  void resize(int64_t size);
  /// `hint`, if not null, spells more of an item's shape.
  Traced get(const Traced& index, const Traced& hint) const;
  void set(const Traced& index, const Traced& item);

  /// All items as one array, and a list like this one of such an array.
  Val rows(const Traced& hint = nullptr) const;
  List with_rows(const Val& rows) const;
  /// So many items that were never set.
  List reserved(Dim size) const;

 private:
  Dims item_dims(const Traced& hint) const;
  void check_item(const Dims& dims) const;
  /// The index as a scalar, which is required to be in range.
  Val checked(const Traced& index) const;

  Tracer* tracer_;
  DType dtype_;
  Traced item_shape_;
  int64_t most_;
  /// The one or the other.
  std::optional<Traceds> items_ = Traceds();
  Val rows_;
};

/// Throws `Unlowerable` unless it holds.
void check_list(bool holds);

}  // namespace hansa::xla
