// Ops that read or write slices at indices of several numbers, and the op that finds such indices.
#include "hansa/ops/math.h"
#include "hansa/ops/rows.h"
#include "hansa/ops/rules.h"
#include "hansa/ops/strided.h"

namespace hansa::internal {
namespace {

using Grads = std::vector<Symbol>;

/// The shape of all the slices of `whole` that the indices name. Their last axis is an index.
Shape picked_shape(const OpCall& call, size_t input, const Shape& whole) {
  check_indices(call, input);
  const Shape& indices = call.shape(input);
  if (indices.is_scalar() || whole.is_scalar() ||
      (whole.has_rank() && indices[-1] > whole.rank())) {
    throw ValueError("indices of shape {} do not fit a tensor of shape {}", indices, whole);
  }
  if (indices[-1] == kUnknown || !whole.has_rank()) return Shape::unknown_rank();
  return indices.slice(0, indices.rank() - 1).concat(whole.slice(static_cast<int>(indices[-1])));
}

bool ignores_bad_indices(const OpCall& call) {
  const auto& policy = call.attr<std::string>("bad_indices_policy");
  if (!policy.empty() && policy != "DEFAULT" && policy != "ERROR" && policy != "IGNORE") {
    throw ValueError("bad_indices_policy must be DEFAULT, ERROR or IGNORE, got '{}'", policy);
  }
  return policy == "IGNORE";
}

class Slices {
 public:
  Slices(const OpCall& call, size_t input, const Shape& whole)
      : input_(input),
        whole_(whole),
        strides_(dense_strides(whole)),
        depth_(static_cast<int>(call.shape(input)[-1])),
        width_(whole.slice(depth_).elements()),
        count_(call.shape(input).with_dim(-1, 1).elements()),
        lenient_(ignores_bad_indices(call)) {
    if (depth_ == 0 && width_ == 0) count_ = 0;
  }

  bool is_lenient() const { return lenient_; }

  /// Calls `visit(offset in the whole, offset among the slices, count)` for each slice.
  template <typename Visit>
  void for_each(const KernelContext& c, const Visit& visit) const {
    const Indices indices(c.input(input_));
    for (int64_t slice = 0; slice < count_; ++slice) {
      int64_t offset = 0;
      int axis = 0;
      for (; axis < depth_; ++axis) {
        const int64_t index = indices[slice * depth_ + axis];
        if (index < 0 || index >= whole_.dims()[axis]) break;
        offset += index * strides_[axis];
      }
      if (axis == depth_) {
        visit(offset, slice * width_, width_);
      } else if (!lenient_) {
        throw ExecutionError("index {}, at position {}, is not within the shape {}",
                             c.input(input_).reshaped({count_, depth_}).row(slice), slice, whole_);
      }
    }
  }

 private:
  size_t input_;
  Shape whole_;
  Strides strides_;
  int depth_;
  int64_t width_;
  int64_t count_;
  bool lenient_;
};

Kernel prepare_gather_nd(const OpCall& call) {
  return {[slices = Slices(call, 1, call.shape(0))](const KernelContext& c) {
    if (slices.is_lenient()) fill_zeros(c.output());
    slices.for_each(c, [&](int64_t in_whole, int64_t in_slices, int64_t count) {
      copy_elements(c.input(0), in_whole, c.output(), in_slices, count);
    });
  }};
}

/// The updates are the input after the indices.
void infer_scatter(const OpCall& call, size_t indices, const Shape& whole) {
  const Shape expected = picked_shape(call, indices, whole);
  if (!expected.merge(call.shape(indices + 1))) {
    throw ValueError("the updates must have the shape {}, got {}", expected,
                     call.shape(indices + 1));
  }
  call.outputs[0].shape = whole;
}

/// Starts from zeros if the indices are the first input, and else from that input.
Kernel scatter_kernel(const OpCall& call, size_t indices, Combine combine) {
  const Shape& whole = call.outputs[0].shape;
  Kernel kernel{[indices, slices = Slices(call, indices, whole),
                 loop = RowLoop(combine, call.outputs[0].dtype)](const KernelContext& c) {
    Tensor& out = c.output();
    if (indices == 0) {
      fill_zeros(out);
    } else if (out.raw() != c.input(0).raw()) {
      copy_elements(c.input(0), 0, out, 0, out.size());
    }
    slices.for_each(c, [&](int64_t in_whole, int64_t in_slices, int64_t count) {
      loop(c.input(indices + 1), in_slices, out, in_whole, count);
    });
  }};
  // An input of the same size might be the very tensor that would be overwritten.
  if (indices == 1 && call.shape(1).elements() != whole.elements() &&
      call.shape(2).elements() != whole.elements())
    kernel.reuse = {{0, 0}};
  return kernel;
}

Symbol pick(const Symbol& from, const Symbol& indices) {
  return from.graph().apply("GatherNd", {from, indices});
}

Symbol place(const Symbol& updates, const Symbol& indices, const Symbol& like) {
  return like.graph().apply("ScatterNd", {indices, updates, shape_in_dtype_of(like, indices)});
}

Grads update_gradient(const GradientContext& c) {
  return {c.graph().apply("TensorScatterUpdate", {c.grad(), c.inputs[1], zeros_like(c.inputs[2])}),
          {},
          pick(c.grad(), c.inputs[1])};
}

/// Values that tie share the gradient.
Grads extreme_gradient(const GradientContext& c) {
  const Symbol& indices = c.inputs[1];
  const Symbol kept = cast(equal(c.inputs[0], c.outputs[0]), c.grad().dtype());
  const Symbol won = cast(equal(c.inputs[2], pick(c.outputs[0], indices)), c.grad().dtype());
  const Symbol share = c.grad() / (kept + place(won, indices, kept));
  return {kept * share, {}, won * pick(share, indices)};
}

void where_true(const OpCall& /*call*/, const KernelContext& c) {
  const Tensor& input = c.input(0);
  std::vector<int64_t> found;
  dispatch(kPlainTypes, input.dtype(), [&]<typename T>() {
    for (int64_t at = 0; at < std::ssize(input); ++at) {
      if (Arithmetic<T>(c.in<T>(0)[at]) != Arithmetic<T>()) found.push_back(at);
    }
  });
  c.output() = Tensor(DType::kInt64, {std::ssize(found), input.rank()});
  const Strides strides = dense_strides(input.shape());
  int64_t* out = c.out<int64_t>();
  for (int64_t rest : found) {
    for (const int64_t stride : strides) {
      *out++ = rest / stride;
      rest %= stride;
    }
  }
}

}  // namespace

void register_scatter_ops(OpRegistry& ops) {
  const Attrs policy = {{"bad_indices_policy", ""}};
  ops.add(
      "GatherNd(params: Tparams, indices: Tindices) -> (output: Tparams)",
      {.defaults = policy,
       .infer =
           [](const OpCall& call) { call.outputs[0].shape = picked_shape(call, 1, call.shape(0)); },
       .prepare = prepare_gather_nd,
       .gradient = [](const GradientContext& c) -> Grads {
         return {place(c.grad(), c.inputs[1], c.inputs[0])};
       }});
  ops.add("ScatterNd(indices: Tindices, updates: T, shape: Tindices) -> (output: T)",
          {.defaults = policy,
           .value_inputs = {2},
           .infer = [](const OpCall& call) { infer_scatter(call, 0, call.spelled_shape(2)); },
           .prepare = [](const OpCall& call) { return scatter_kernel(call, 0, Combine::kAdd); },
           .gradient = [](const GradientContext& c) -> Grads {
             return {{}, pick(c.grad(), c.inputs[0])};
           }});
  const auto add = [&](std::string_view name, Combine combine, GradientRule gradient) {
    ops.add(fmt::format("TensorScatter{}(tensor: T, indices: Tindices, updates: T) -> (output: T)",
                        name),
            {.defaults = policy,
             .infer = [](const OpCall& call) { infer_scatter(call, 1, call.shape(0)); },
             .prepare = [=](const OpCall& call) { return scatter_kernel(call, 1, combine); },
             .gradient = std::move(gradient)});
  };
  add("Update", Combine::kAssign, update_gradient);
  add("Add", Combine::kAdd, [](const GradientContext& c) -> Grads {
    return {c.grad(), {}, pick(c.grad(), c.inputs[1])};
  });
  add("Sub", Combine::kSubtract, [](const GradientContext& c) -> Grads {
    return {c.grad(), {}, -pick(c.grad(), c.inputs[1])};
  });
  add("Min", Combine::kMinimum, extreme_gradient);
  add("Max", Combine::kMaximum, extreme_gradient);
  ops.add("Where(input: T) -> (index: int64)",
          sized_by_data({.accepts = is_plain,
                         .infer =
                             [](const OpCall& call) {
                               call.outputs[0].shape = {kUnknown, call.shape(0).rank()};
                             },
                         .gradient = no_gradient},
                        where_true));
}

}  // namespace hansa::internal
