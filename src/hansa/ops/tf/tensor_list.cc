#include "hansa/ops/tf/tensor_list.h"

#include "hansa/base/limits.h"

namespace hansa::internal {
namespace {

constexpr int kBits = 5;
constexpr int64_t kMostItems = limits::kTensorBytes / sizeof(Tensor);

size_t slot_of(int64_t index, int shift) { return (index >> shift) & ((1 << kBits) - 1); }

Shape merged(const Shape& a, const Shape& b) {
  std::optional<Shape> both = a.merge(b);
  if (!both) throw ExecutionError("the list's items cannot have both the shapes {} and {}", a, b);
  return *std::move(both);
}

const Shape& required_static(const Shape& shape) {
  if (shape.is_static()) return shape;
  throw ExecutionError("no item that is set gives the items' shape, and {} does not either", shape);
}

Shape without_first(const Shape& shape) {
  if (shape.is_scalar()) throw ExecutionError("cannot concatenate scalars; stack them instead");
  return shape.has_rank() ? shape.slice(1) : shape;
}

/// Writes an item, or zeros for one that is not set.
void place(const Tensor& item, Tensor& to, size_t offset, size_t count) {
  if (item.is_valid()) {
    copy_elements(item, 0, to, offset, count);
  } else if (is_plain(to.dtype())) {
    const size_t width = size_of(to.dtype());
    std::fill_n(static_cast<std::byte*>(to.mutable_raw()) + offset * width, count * width,
                std::byte{});
  }
}

}  // namespace

/// A leaf has items, and any other node has children. Either may stop short.
struct TensorList::Node {
  std::vector<Tensor> items;
  std::vector<NodePtr> children;

  static Node& own(NodePtr& node) {
    if (node.use_count() != 1)
      node = node ? std::make_shared<Node>(*node) : std::make_shared<Node>();
    return *node;
  }

  static void drop_after(NodePtr& node, int shift, int64_t last) {
    if (!node) return;
    Node& own_node = own(node);
    const size_t slot = slot_of(last, shift);
    if (own_node.items.size() > slot) own_node.items.resize(slot + 1);
    if (own_node.children.size() <= slot) return;
    own_node.children.resize(slot + 1);
    drop_after(own_node.children[slot], shift - kBits, last);
  }

  static void zero(NodePtr& node) {
    if (!node) return;
    for (NodePtr& child : own(node).children) zero(child);
    for (Tensor& item : node->items) {
      if (item.is_valid()) item = zeros_like_value(item);
    }
  }

  static void add(NodePtr& node, const NodePtr& other) {
    if (!other) return;
    if (!node) {
      node = other;
      return;
    }
    Node& sum = own(node);
    sum.children.resize(std::max(sum.children.size(), other->children.size()));
    sum.items.resize(std::max(sum.items.size(), other->items.size()));
    for (size_t slot = 0; slot < other->children.size(); ++slot)
      add(sum.children[slot], other->children[slot]);
    for (size_t slot = 0; slot < other->items.size(); ++slot) {
      const Tensor& term = other->items[slot];
      Tensor& item = sum.items[slot];
      if (term.is_valid()) item = item.is_valid() ? add_values(item, term) : term;
    }
  }
};

void TensorList::check_dtype(DType dtype) const {
  if (dtype != items_.dtype) throw ExecutionError("the list holds {}, not {}", items_.dtype, dtype);
}

void TensorList::check_index(int64_t index) const {
  if (index < 0 || index >= size_)
    throw ExecutionError("the index {} is out of range for a list of {} items", index, size_);
}

const Tensor& TensorList::find(int64_t index) const {
  static const Tensor none;
  check_index(index);
  const Node* node = root_.get();
  for (int shift = shift_; shift > 0 && node != nullptr; shift -= kBits) {
    const size_t slot = slot_of(index, shift);
    node = slot < node->children.size() ? node->children[slot].get() : nullptr;
  }
  const size_t slot = slot_of(index, 0);
  return node != nullptr && slot < node->items.size() ? node->items[slot] : none;
}

Tensor TensorList::get(int64_t index, const Shape& hint) const {
  if (const Tensor& item = find(index); item.is_valid()) return item;
  Shape shape = merged(items_.shape, hint);
  if (!shape.is_static() && seen_ && seen_->is_static()) {
    shape = merged(shape, *seen_);
  } else if (!shape.is_static() && seen_) {
    for (int64_t other = 0; other < size_; ++other) {
      if (const Tensor& item = find(other); item.is_valid()) shape = merged(shape, item.shape());
    }
  }
  return Tensor::zeros(items_.dtype, required_static(shape));
}

Tensor TensorList::stack(int64_t count, const std::function<int64_t(int64_t)>& index_of,
                         const Shape& hint) const {
  Shape shape = merged(items_.shape, hint);
  for (int64_t row = 0; row < count; ++row) {
    const Tensor& item = find(index_of(row));
    if (item.is_valid() && item.shape() != shape) shape = merged(shape, item.shape());
  }
  Tensor result(items_.dtype, Shape{count}.concat(required_static(shape)));
  const auto width = static_cast<size_t>(shape.elements());
  for (int64_t row = 0; row < count; ++row) place(find(index_of(row)), result, row * width, width);
  return result;
}

Tensor TensorList::stack(const Shape& hint) const { return stack(size_, std::identity(), hint); }

Tensor TensorList::gather(std::span<const int32_t> indices, const Shape& hint) const {
  return stack(
      std::ssize(indices), [&](int64_t row) { return indices[row]; }, hint);
}

std::pair<Tensor, Tensor> TensorList::concat(const Shape& hint,
                                             std::span<const int64_t> lengths) const {
  Shape row = merged(without_first(items_.shape), without_first(hint));
  int64_t usual = items_.shape[0];
  bool differ = false;
  // As in TensorFlow, the items suggest a length for the others only if a row's shape is open.
  const bool guesses = !row.is_static();
  for (int64_t index = 0; index < size_; ++index) {
    const Tensor& item = find(index);
    if (!item.is_valid()) continue;
    row = merged(row, without_first(item.shape()));
    if (!guesses) continue;
    if (usual == kUnknown) usual = item.shape()[0];
    differ = differ || usual != item.shape()[0];
  }
  if (differ) usual = kUnknown;

  Tensor found(DType::kInt64, {size_});
  const std::span<int64_t> counts = found.mutable_values<int64_t>();
  int64_t total = 0;
  for (int64_t index = 0; index < size_; ++index) {
    const Tensor& item = find(index);
    counts[index] = item.is_valid() ? item.shape()[0] : usual;
    if (counts[index] == kUnknown && index < std::ssize(lengths)) counts[index] = lengths[index];
    if (counts[index] < 0 || __builtin_add_overflow(total, counts[index], &total))
      throw ExecutionError("item {} has no usable length: {}", index, counts[index]);
  }
  Tensor result(items_.dtype, Shape{total}.concat(required_static(row)));
  size_t offset = 0;
  for (int64_t index = 0; index < size_; ++index) {
    const size_t count = counts[index] * row.elements();
    place(find(index), result, offset, count);
    offset += count;
  }
  return {std::move(result), std::move(found)};
}

void TensorList::note_shape(const Shape& shape) {
  if (!seen_) seen_ = shape;
  if (*seen_ != shape) seen_ = Shape::unknown_rank();
}

void TensorList::set(int64_t index, Tensor item) {
  check_index(index);
  if (item.dtype() != items_.dtype || !items_.shape.covers(item.shape()))
    throw ExecutionError("the list holds {}, not {}", items_, item.spec());
  count_nesting(item);
  note_shape(item.shape());
  Node* node = &Node::own(root_);
  for (int shift = shift_; shift > 0; shift -= kBits) {
    const size_t slot = slot_of(index, shift);
    if (slot >= node->children.size()) node->children.resize(slot + 1);
    node = &Node::own(node->children[slot]);
  }
  const size_t slot = slot_of(index, 0);
  if (slot >= node->items.size()) node->items.resize(slot + 1);
  node->items[slot] = std::move(item);
}

void TensorList::push(Tensor item) {
  if (capacity_ >= 0 && size_ >= capacity_)
    throw ExecutionError("the list is full: it may hold {} items", capacity_);
  const bool had_gaps = may_have_gaps_;
  resize(size_ + 1);
  set(size_ - 1, std::move(item));
  may_have_gaps_ = had_gaps;
}

void TensorList::add_level() {
  if (root_) root_ = std::make_shared<Node>(Node{.children = {root_}});
  shift_ += kBits;
}

void TensorList::resize(int64_t size) {
  if (size < 0) throw ExecutionError("a list cannot have {} items", size);
  if (size > kMostItems) throw LimitError("a list has {} items; the limit is {}", size, kMostItems);
  if (size == 0) {
    root_.reset();
  } else if (size < size_) {
    Node::drop_after(root_, shift_, size - 1);
  }
  while (size > int64_t{1} << (shift_ + kBits)) add_level();
  may_have_gaps_ = may_have_gaps_ || size > size_;
  size_ = size;
}

Handle TensorList::zeros_like() const {
  auto zeros = std::make_shared<TensorList>(*this);
  zeros->capacity_ = -1;
  Node::zero(zeros->root_);
  return zeros;
}

Handle TensorList::plus(const Container& other) const {
  const auto* list = dynamic_cast<const TensorList*>(&other);
  if (list == nullptr) throw ExecutionError("only a list can be added to a list");
  check_dtype(list->items_.dtype);
  if (list->size_ != size_)
    throw ExecutionError("cannot add lists of {} and {} items", size_, list->size_);
  auto sum = std::make_shared<TensorList>(*this);
  TensorList term = *list;
  while (sum->shift_ < term.shift_) sum->add_level();
  while (term.shift_ < sum->shift_) term.add_level();
  Node::add(sum->root_, term.root_);
  sum->items_.shape = merged(items_.shape, term.items_.shape);
  sum->capacity_ = -1;
  sum->depth_ = std::max(depth_, term.depth_);
  sum->may_have_gaps_ = may_have_gaps_ && term.may_have_gaps_;
  if (term.seen_) sum->note_shape(*term.seen_);
  return sum;
}

std::optional<Shape> TensorList::spelled() const {
  if (items_.shape.is_static()) return items_.shape;
  return !may_have_gaps_ && seen_ && seen_->is_static() ? seen_ : std::nullopt;
}

std::vector<Tensor> split_rows(const Tensor& tensor, const Tensor& lengths) {
  const auto misfit = [&] {
    return ExecutionError("cannot split {} into the lengths {}", tensor.spec(), lengths);
  };
  if (tensor.rank() == 0 || lengths.rank() != 1) throw misfit();
  std::vector<Tensor> parts;
  int64_t done = 0;
  for (const int64_t length : lengths.values<int64_t>()) {
    if (length < 0 || length > tensor.shape()[0] - done) throw misfit();
    parts.push_back(tensor.rows(done, length));
    done += length;
  }
  if (done != tensor.shape()[0]) throw misfit();
  return parts;
}

std::span<const int32_t> row_indices(const Tensor& indices, const Tensor& rows) {
  if (indices.rank() != 1 || rows.rank() == 0 || rows.shape()[0] != indices.shape()[0]) {
    throw ExecutionError("expected one index per row of {}, got indices of the shape {}",
                         rows.spec(), indices.shape());
  }
  return indices.values<int32_t>();
}

}  // namespace hansa::internal
