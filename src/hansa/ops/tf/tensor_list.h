// Internal. A list of tensors, some of which may not be set yet.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <utility>

#include "hansa/ops/container.h"

namespace hansa::internal {

/// The items are the leaves of a wide tree. A copy shares the tree, and a change copies only the
/// shared nodes on the way to its item, so even a loop that keeps old versions is not quadratic.
/// An item that is not set reads as zeros. Every fault is an `ExecutionError`.
class TensorList : public Container {
 public:
  /// Every item fits `items`. A negative capacity is none.
  explicit TensorList(TensorSpec items, int64_t capacity = -1)
      : items_(std::move(items)), capacity_(capacity) {}

  const TensorSpec& items() const { return items_; }
  int64_t size() const { return size_; }
  void check_dtype(DType dtype) const;

  /// An invalid tensor if the item is not set.
  const Tensor& find(int64_t index) const;
  /// In these, `hint` is what the reader knows of an item's shape.
  Tensor get(int64_t index, const Shape& hint) const;
  Tensor stack(const Shape& hint) const;
  Tensor gather(std::span<const int32_t> indices, const Shape& hint) const;
  /// Joins the items along their first axis, and also gives each one's length. `lengths` has those
  /// of the items that are not set.
  std::pair<Tensor, Tensor> concat(const Shape& hint, std::span<const int64_t> lengths) const;

  void set(int64_t index, Tensor item);
  void push(Tensor item);
  void resize(int64_t size);

  Handle zeros_like() const override;
  Handle plus(const Container& other) const override;
  /// The shape of every item that can be read.
  std::optional<Shape> spelled() const override;

 private:
  struct Node;
  using NodePtr = std::shared_ptr<Node>;

  void check_index(int64_t index) const;
  void add_level();
  void note_shape(const Shape& shape);
  Tensor stack(int64_t count, const std::function<int64_t(int64_t)>& index_of,
               const Shape& hint) const;

  TensorSpec items_;
  int64_t capacity_;
  int64_t size_ = 0;
  /// Null wherever nothing is set.
  NodePtr root_;
  /// The bits of an index that lie below the root's.
  int shift_ = 0;
  /// The shape of all the items that were ever set, with an unknown rank if they differed.
  std::optional<Shape> seen_;
  bool may_have_gaps_ = false;
};

/// Views of consecutive rows of a tensor, which the lengths must use up.
std::vector<Tensor> split_rows(const Tensor& tensor, const Tensor& lengths);

/// Throws an `ExecutionError` unless `indices` is a vector with one index per row of `rows`.
std::span<const int32_t> row_indices(const Tensor& indices, const Tensor& rows);

}  // namespace hansa::internal
