// Ops that pick slices by index.
#include "hansa/autodiff/backpropagation.h"
#include "hansa/ops/math.h"
#include "hansa/ops/rows.h"
#include "hansa/ops/rules.h"
#include "hansa/ops/variable.h"

namespace hansa::internal {
namespace {

/// The axes of `params` are: those that it shares with the indices, some more, the indexed one, and
/// those of a slice.
class Gather {
 public:
  /// Both ranks must be known.
  Gather(const Shape& params, const Shape& indices, int64_t axis, int64_t batch_dims)
      : params_(params), indices_(indices), axis_(normalize_axis(axis, params.rank())) {
    const int64_t shared = batch_dims < 0 ? batch_dims + indices.rank() : batch_dims;
    if (shared < 0 || shared > std::min(indices.rank(), axis_)) {
      throw ValueError("batch_dims is {}, which does not fit axis {} and indices of shape {}",
                       batch_dims, axis, indices);
    }
    shared_ = static_cast<int>(shared);
    if (!params.slice(0, shared_).merge(indices.slice(0, shared_))) {
      throw ValueError("the shapes {} and {} must agree in their first {} dimensions", params,
                       indices, shared_);
    }
  }

  Shape result() const {
    return params_.slice(0, axis_).concat(indices_.slice(shared_)).concat(params_.slice(axis_ + 1));
  }

  void run(const Tensor& params, const Tensor& indices, Tensor& out) const {
    if (indices.dtype() == DType::kInt32) return run(params, indices.values<int32_t>(), out);
    if (indices.dtype() == DType::kInt64) return run(params, indices.values<int64_t>(), out);
    const std::vector<int64_t> widened = indices.to_integers();
    run(params, std::span(widened), out);
  }

  /// Sums the rows of `grad` that were read from one place.
  Symbol gradient(const Symbol& params, const Symbol& indices, const Symbol& grad) const {
    const GraphBuilder& graph = grad.graph();
    const Symbol ids = indices.dtype() == DType::kInt64 ? indices : cast(indices, DType::kInt32);
    const Symbol limit = size_of_axis(params, axis_);
    if (axis_ == 0) return graph.apply("UnsortedSegmentSum", {grad, ids, limit});
    // With the axes up to the indexed one joined, every index is one along the first axis.
    const auto size_between = [&](const Symbol& x, int begin, int end) {
      Symbol size = scalar_like(limit, 1);
      for (int axis = begin; axis < end; ++axis) size = size * size_of_axis(x, axis);
      return size;
    };
    const Symbol one = scalar_like(limit, 1);
    const Symbol batches = size_between(params, 0, shared_);
    const Symbol rows = size_between(params, shared_, axis_);
    const Symbol picks = size_between(ids, shared_, indices_.rank());
    const Symbol width = size_between(params, axis_ + 1, params_.rank());
    const Symbol starts = graph.apply("Range", {scalar_like(one, 0), batches * rows, one}) * limit;
    const Symbol joined = reshape(cast(starts, ids.dtype()), stack({batches, rows, one})) +
                          reshape(ids, stack({batches, one, picks}));
    const Symbol sums = graph.apply(
        "UnsortedSegmentSum",
        {reshape(grad, stack({batches, rows, picks, width})), joined, batches * rows * limit});
    return reshape(sums, shape_of(params));
  }

 private:
  template <typename Index>
  void run(const Tensor& params, std::span<const Index> indices, Tensor& out) const {
    if (out.size() == 0) return;
    const int64_t limit = params_[axis_];
    const int64_t rows = params_.slice(0, axis_).elements();
    const int64_t rows_per_batch = params_.slice(shared_, axis_).elements();
    const int64_t picks = indices_.slice(shared_).elements();
    const int64_t width = params_.slice(axis_ + 1).elements();
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t pick = 0; pick < picks; ++pick) {
        const int64_t position = row / rows_per_batch * picks + pick;
        const int64_t index = indices[position];
        if (index < 0 || index >= limit) {
          throw ExecutionError("index {}, at position {}, is not in [0, {})", index, position,
                               limit);
        }
        copy_elements(params, (row * limit + index) * width, out, (row * picks + pick) * width,
                      width);
      }
    }
  }

  Shape params_;
  Shape indices_;
  int axis_;
  int shared_ = 0;
};

/// Nothing if too little is known.
std::optional<Gather> resolve(const OpCall& call) {
  if (!is_integer(call.dtype(1))) throw TypeError("indices are integers, not {}", call.dtype(1));
  std::optional<int64_t> axis = call.inputs.size() > 2 ? scalar_integer(call, 2) : 0;
  if (!axis || !call.shape(0).has_rank() || !call.shape(1).has_rank()) return std::nullopt;
  const int64_t batch_dims = call.inputs.size() > 2 ? call.attr<int64_t>("batch_dims") : 0;
  return Gather(call.shape(0), call.shape(1), *axis, batch_dims);
}

void infer_gather(const OpCall& call) {
  if (const auto gather = resolve(call)) call.outputs[0].shape = gather->result();
}

Kernel prepare_gather(const OpCall& call) {
  return {[gather = *resolve(call)](const KernelContext& c) {
    gather.run(c.input(0), c.input(1), c.output());
  }};
}

std::vector<Symbol> gather_gradient(const GradientContext& c) {
  std::vector<TensorInfo> inputs;
  for (const Symbol& input : c.inputs) inputs.push_back(input.info());
  const auto gather = resolve({{}, c.attrs, inputs, {}});
  if (!gather) throw ValueError("its gradient needs a constant axis and known ranks");
  return {gather->gradient(c.inputs[0], c.inputs[1], c.grad())};
}

/// A variable is indexed along the first axis that it does not share with the indices.
Gather of_variable(const Shape& variable, const Shape& indices, int64_t batch_dims) {
  return {variable, indices, batch_dims < 0 ? batch_dims + indices.rank() : batch_dims, batch_dims};
}

void infer_resource_gather(const OpCall& call) {
  const Shape held = held_shape(call.inputs[0]);
  if (!held.has_rank() || !call.shape(1).has_rank()) return;
  call.outputs[0].shape =
      of_variable(held, call.shape(1), call.attr<int64_t>("batch_dims")).result();
}

std::vector<Symbol> resource_gather_gradient(const GradientContext& c) {
  const Symbol like = zero_gradient(c.inputs[0], c.outputs[0].dtype());
  const Symbol& indices = c.inputs[1];
  if (!like.shape().has_rank() || !indices.shape().has_rank())
    throw ValueError("its gradient needs known ranks");
  return {of_variable(like.shape(), indices.shape(), get_attr<int64_t>(c.attrs, "batch_dims"))
              .gradient(like, indices, c.grad())};
}

Kernel prepare_resource_gather(const OpCall& call) {
  return {[dtype = call.outputs[0].dtype,
           batch_dims = call.attr<int64_t>("batch_dims")](const KernelContext& c) {
    const Tensor value = to_variable(c.input(0)).read(dtype);
    const Gather gather = of_variable(value.shape(), c.input(1).shape(), batch_dims);
    c.output() = Tensor(dtype, gather.result());
    gather.run(value, c.input(1), c.output());
  }};
}

}  // namespace

void register_gather_ops(OpRegistry& ops) {
  ops.add("Gather(params: Tparams, indices: Tindices) -> (output: Tparams)",
          {.infer = infer_gather, .prepare = prepare_gather, .gradient = gather_gradient});
  ops.add("GatherV2(params: Tparams, indices: Tindices, axis: Taxis) -> (output: Tparams)",
          {.defaults = {{"batch_dims", 0}},
           .value_inputs = {2},
           .infer = infer_gather,
           .prepare = prepare_gather,
           .gradient = gather_gradient});
  ops.add("ResourceGather(resource: resource, indices: Tindices) -> (output: dtype)",
          {.defaults = {{"batch_dims", 0}},
           .kind = OpKind::kProduce,
           .stateful = true,
           .infer = infer_resource_gather,
           .prepare = prepare_resource_gather,
           .gradient = resource_gather_gradient});
}

}  // namespace hansa::internal
