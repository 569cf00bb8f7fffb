#include "hansa/backends/xla/feed.h"

#include <bit>

namespace hansa::xla {
namespace {

struct RowOwner : BufferOwner {
  RowOwner(Tensor all, int64_t own) : stack(std::move(all)), place(own) {}

  bool is_host() const override { return false; }
  const void* fetch() const override { return stack.row(place).raw(); }

  Tensor stack;
  int64_t place;
};

class ConstantFeed : public Feed {
 public:
  explicit ConstantFeed(const Tensor& value) : value_(value) {}

  std::string form() const override {
    return to_string(value_.spec()) +
           std::string(static_cast<const char*>(value_.raw()), value_.bytes());
  }
  std::vector<Packed> pack(const Group& /*group*/, Capacity& /*capacity*/) const override {
    return {};
  }
  Traced declare(const Vals& /*parameters*/, std::map<size_t, Dim>& /*axes*/) const override {
    return traced(value_.clone());
  }

 private:
  const Tensor& value_;
};

class SharedFeed : public Feed {
 public:
  SharedFeed(const Tensor& value, size_t argument) : value_(value), argument_(argument) {}

  std::string form() const override { return to_string(value_.spec()); }
  std::vector<Packed> pack(const Group& /*group*/, Capacity& /*capacity*/) const override {
    return {{value_}};
  }
  Traced declare(const Vals& parameters, std::map<size_t, Dim>& /*axes*/) const override {
    constexpr size_t kLargestConstant = 4096;
    Facts facts{.val = parameters[0]};
    if (value_.size() <= (is_floating(value_.dtype()) ? 1 : kLargestConstant))
      facts.sources = {argument_};
    return traced(std::move(facts));
  }

 private:
  const Tensor& value_;
  size_t argument_;
};

/// Empty if the clients' tensors have one shape, and else their numbers of rows.
std::vector<int64_t> lengths_of(const Column& column) {
  const auto has_other_shape = [&](const Tensor& x) { return x.shape() != column[0].shape(); };
  if (std::ranges::none_of(column, has_other_shape)) return {};
  std::vector<int64_t> lengths;
  for (const Tensor& x : column) {
    if (x.rank() == 0 || column[0].rank() == 0 || x.shape()[0] == 0 ||
        x.shape().slice(1) != column[0].shape().slice(1))
      throw Unlowerable(
          "some client's tensor has no rows, or differs from the others' in more than its rows");
    lengths.push_back(x.shape()[0]);
  }
  return lengths;
}

class StackedFeed : public Feed {
 public:
  /// `axis` is the same for the arguments that have the same `lengths`.
  StackedFeed(const Column& column, std::vector<int64_t> lengths, size_t axis)
      : column_(column), lengths_(std::move(lengths)), axis_(axis), shape_(column[0].shape()) {
    if (!lengths_.empty())
      shape_ = shape_.with_dim(0, std::bit_ceil<uint64_t>(std::ranges::max(lengths_)));
  }

  std::string form() const override {
    return fmt::format("each {} {} {}", TensorSpec{column_[0].dtype(), shape_}, axis_,
                       lengths_.empty());
  }

  std::vector<Packed> pack(const Group& group, Capacity& /*capacity*/) const override {
    std::vector<Packed> packed = {{stack(group), true}};
    if (!lengths_.empty()) {
      packed.push_back(
          pack_numbers<int32_t>(group, [&](int64_t place) { return lengths_[group[place]]; }));
    }
    return packed;
  }

  Traced declare(const Vals& parameters, std::map<size_t, Dim>& axes) const override {
    Dims dims = parameters[0].dims;
    if (!lengths_.empty()) {
      if (!axes.contains(axis_))
        axes[axis_] = parameters[0].builder->padded(parameters[1], dims[0].bound);
      dims[0] = axes[axis_];
    }
    return traced(relabelled(parameters[0], dims));
  }

 private:
  /// The result of an earlier program that has just these clients in their places.
  const Tensor* stacked_before(const Group& group) const {
    const Tensor* found = nullptr;
    for (int64_t place = 0; group.has(place); ++place) {
      const auto* row = dynamic_cast<const RowOwner*>(column_[group[place]].owner());
      if (row == nullptr || row->place != place) return nullptr;
      if (place == 0) found = &row->stack;
      if (row->stack.owner() != found->owner()) return nullptr;
    }
    return found->shape() == Shape{group.size}.concat(shape_) ? found : nullptr;
  }

  Tensor stack(const Group& group) const {
    const Tensor& first = column_[group[0]];
    if (group.size == 1) return lengths_.empty() ? first : with_rows(first, shape_[0]);
    if (const Tensor* found = stacked_before(group)) return *found;
    Tensor all = Tensor::zeros(first.dtype(), Shape{group.size}.concat(shape_));
    for (int64_t place = 0; place < group.size; ++place) {
      const Tensor& own = column_[group[place]];
      copy_elements(own, 0, all, place * shape_.elements(), own.size());
    }
    return all;
  }

  const Column& column_;
  std::vector<int64_t> lengths_;
  size_t axis_;
  Shape shape_;
};

}  // namespace

Feeds make_feeds(Session& session, std::span<const Column> arguments,
                 const std::set<size_t>& constants, size_t clients) {
  Feeds feeds;
  std::map<std::vector<int64_t>, size_t> axes;
  for (const Column& column : arguments) {
    const size_t index = feeds.size();
    const Tensor& first = column[0];
    if (first.dtype() == DType::kVariant) {
      feeds.push_back(feed_datasets(session, column, clients));
    } else if (!is_plain(first.dtype())) {
      throw Unlowerable("a device has no tensors of {}", first.dtype());
    } else if (column.size() > 1) {
      std::vector<int64_t> lengths = lengths_of(column);
      const size_t axis = axes.try_emplace(lengths, index).first->second;
      feeds.push_back(std::make_unique<StackedFeed>(column, std::move(lengths), axis));
    } else if (constants.contains(index)) {
      feeds.push_back(std::make_unique<ConstantFeed>(first));
    } else {
      feeds.push_back(std::make_unique<SharedFeed>(first, index));
    }
  }
  return feeds;
}

Tensor row_of(const Tensor& stack, int64_t place) {
  return Tensor::over(stack.dtype(), stack.shape().slice(1), nullptr,
                      std::make_shared<RowOwner>(stack, place));
}

}  // namespace hansa::xla
