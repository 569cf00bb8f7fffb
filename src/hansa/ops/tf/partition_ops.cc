// Ops that deal rows out to parts, or put them back in order.
#include "hansa/ops/math.h"
#include "hansa/ops/rows.h"
#include "hansa/ops/rules.h"

namespace hansa::internal {
namespace {

using Grads = std::vector<Symbol>;

void infer_stitch(const OpCall& call) {
  const size_t parts = call.inputs.size() / 2;
  if (parts == 0) throw ValueError("there is nothing to stitch");
  Shape row = Shape::unknown_rank();
  int64_t rows = 0;
  bool all_known = true;
  for (size_t part = 0; part < parts; ++part) {
    const Shape own = shape_after(call.shape(part), call.shape(parts + part));
    const auto merged = row.merge(own);
    if (!merged) throw ValueError("the parts have rows of different shapes, {} and {}", row, own);
    row = *merged;
    const Tensor& indices = call.inputs[part].value;
    all_known = all_known && indices.is_valid();
    if (!all_known) continue;
    for (const int64_t index : indices.values<int32_t>()) rows = std::max(rows, index + 1);
  }
  call.outputs[0].shape = Shape{all_known ? rows : kUnknown}.concat(row);
}

/// The last row with an index wins, and a row that no index names is zero.
void stitch(const KernelContext& c) {
  Tensor& out = c.output();
  fill_zeros(out);
  const auto [outer, rows, width] = AxisView(out.shape(), 0);
  const size_t parts = c.inputs.size() / 2;
  for (size_t part = 0; part < parts; ++part) {
    const Indices indices(c.input(part));
    for (int64_t at = 0; at < indices.size(); ++at)
      copy_elements(c.input(parts + part), at * width, out, indices.below(rows, at) * width, width);
  }
}

Grads stitch_gradient(const GradientContext& c) {
  const size_t parts = c.inputs.size() / 2;
  Grads grads(parts);
  for (const Symbol& indices : c.inputs.first(parts))
    grads.push_back(c.graph().apply("Gather", {c.grad(), indices}));
  return grads;
}

void infer_partition(const OpCall& call) {
  if (call.outputs.empty()) throw ValueError("num_partitions must be at least 1");
  const Shape part = Shape{kUnknown}.concat(shape_after(call.shape(1), call.shape(0)));
  for (TensorInfo& output : call.outputs) output.shape = part;
}

void partition(const OpCall& call, const KernelContext& c) {
  const Indices parts(c.input(1));
  std::vector<int64_t> counts(c.outputs.size());
  for (int64_t row = 0; row < parts.size(); ++row) ++counts[parts.below(std::ssize(counts), row)];
  const Shape& shape = call.outputs[0].shape;
  for (size_t part = 0; part < counts.size(); ++part)
    c.output(part) = Tensor(call.dtype(0), shape.with_dim(0, counts[part]));
  const int64_t width = shape.slice(1).elements();
  for (int64_t row = parts.size() - 1; row >= 0; --row) {
    const int64_t part = parts[row];
    copy_elements(c.input(0), row * width, c.output(part), --counts[part] * width, width);
  }
}

/// The rows' numbers, partitioned alike, say where each gradient belongs.
Grads partition_gradient(const GradientContext& c) {
  const GraphBuilder& graph = c.graph();
  const Symbol rows = size_of(c.inputs[1]);
  const Symbol numbers = graph.apply("Range", {scalar_like(rows, 0), rows, scalar_like(rows, 1)});
  const BuiltNode& places = graph.add("DynamicPartition", {numbers, reshape(c.inputs[1], {-1})},
                                      {{"num_partitions", std::ssize(c.outputs)}});
  std::vector<Symbol> inputs = all_output_grads(c);
  for (int part = 0; part < std::ssize(c.outputs); ++part)
    inputs.insert(inputs.begin() + part, graph.output(places, part));
  return {reshape(graph.apply("DynamicStitch", inputs, {{"N", std::ssize(c.outputs)}}),
                  shape_of(c.inputs[0]))};
}

void invert_permutation(const KernelContext& c) {
  const Indices forward(c.input(0));
  const Indices inverse(c.output());
  for (int64_t at = 0; at < forward.size(); ++at) set_index(c.output(), at, -1);
  for (int64_t at = 0; at < forward.size(); ++at) {
    const int64_t index = forward.below(forward.size(), at);
    if (inverse[index] >= 0) {
      throw ExecutionError("{} is not a permutation: it has {} twice", c.input(0), index);
    }
    set_index(c.output(), index, at);
  }
}

void infer_invert_permutation(const OpCall& call) {
  check_indices(call, 0);
  call.outputs[0].shape = call.shape_of_rank(0, 1);
}

}  // namespace

void register_partition_ops(OpRegistry& ops) {
  for (const char* name : {"DynamicStitch", "ParallelDynamicStitch"}) {
    ops.add(fmt::format("{}(indices: N*int32, data: N*T) -> (merged: T)", name),
            {.infer = infer_stitch,
             .prepare = [](const OpCall&) { return Kernel{stitch}; },
             .gradient = stitch_gradient});
  }
  ops.add("DynamicPartition(data: T, partitions: int32) -> (outputs: num_partitions*T)",
          sized_by_data({.infer = infer_partition, .gradient = partition_gradient}, partition));
  ops.add("InvertPermutation(x: T) -> (y: T)",
          {.infer = infer_invert_permutation,
           .prepare = [](const OpCall&) { return Kernel{invert_permutation}; }});
}

}  // namespace hansa::internal
