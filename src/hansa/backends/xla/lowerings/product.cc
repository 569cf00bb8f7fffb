// Products of matrices and of labelled axes, and the bias that follows them.
#include "hansa/backends/xla/lowerings/arrays.h"
#include "hansa/ops/core/einsum_plan.h"

namespace hansa::xla {
namespace {

using internal::Labels;

struct Labelled {
  Val value;
  Labels labels;
};

bool has(const Labels& labels, int label) { return std::ranges::count(labels, label) > 0; }

int64_t axis_of(const Labels& labels, int label) {
  return std::ranges::find(labels, label) - labels.begin();
}

/// `x` with zeros wherever two axes with one label have different indices.
Val on_diagonals(Val x, const Labels& labels) {
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int64_t first = axis_of(labels, labels[axis]);
    if (first == axis) continue;
    const auto index = [&](int64_t along) { return x.builder->iota(DType::kInt32, x.dims, along); };
    x = or_zero(equal(index(first), index(axis)), x);
  }
  return x;
}

/// Leaves one axis for each label that is `needed`, and sums over the rest.
Labelled keep_only(const Labelled& x, const Labels& needed) {
  Labels kept;
  Axes summed;
  for (int axis = 0; axis < x.value.rank(); ++axis) {
    const int label = x.labels[axis];
    if (has(needed, label) && !has(kept, label)) {
      kept.push_back(label);
    } else {
      summed.push_back(axis);
    }
  }
  if (summed.empty()) return x;
  const Val total = reduce(Reduction::kSum, widened(on_diagonals(x.value, x.labels)), summed);
  return {convert(total, x.value.dtype), kept};
}

Labelled multiply(Labelled a, Labelled b, const Labels& output) {
  const auto with_output = [&](Labels labels) {
    labels.insert(labels.end(), output.begin(), output.end());
    return labels;
  };
  a = keep_only(a, with_output(b.labels));
  b = keep_only(b, with_output(a.labels));
  DotAxes axes;
  Labels labels;
  for (const int label : a.labels) {
    if (!has(b.labels, label)) continue;
    const bool batch = has(output, label);
    (batch ? axes.batch_a : axes.contract_a).push_back(axis_of(a.labels, label));
    (batch ? axes.batch_b : axes.contract_b).push_back(axis_of(b.labels, label));
    if (batch) labels.push_back(label);
  }
  for (const Labels* own : {&a.labels, &b.labels}) {
    std::ranges::copy_if(*own, std::back_inserter(labels),
                         [&](int label) { return has(a.labels, label) != has(b.labels, label); });
  }
  return {dot(a.value, b.value, axes), labels};
}

/// The op's result. No input or `output` has a label for an axis of size one.
Val contract(Use& use, const std::vector<Labelled>& inputs, const Labels& output) {
  const Labelled result =
      inputs.size() == 1 ? keep_only(inputs[0], output) : multiply(inputs[0], inputs[1], output);
  Dims dims;
  Axes order, places;
  for (int axis = 0; axis < std::ssize(output); ++axis) {
    const int64_t source = axis_of(result.labels, output[axis]);
    dims.push_back(result.value.dims[source]);
    if (axis_of(output, output[axis]) != axis) continue;
    order.push_back(source);
    places.push_back(axis);
  }
  const Val spread = broadcast(transpose(result.value, order), dims, places);
  return reshape(on_diagonals(spread, output), use.output_dims());
}

bool is_unit(Dim dim) { return dim.bound == 1; }

Val squeezed(const Val& x) {
  Dims dims = x.dims;
  std::erase_if(dims, is_unit);
  return reshape(x, dims);
}

Val lower_einsum(Use& use) {
  std::vector<TensorInfo> infos;
  for (size_t input = 0; input < use.input_count(); ++input) {
    infos.push_back({use[input].dtype, bounds_of(use[input].dims)});
    if (infos.back().shape.elements() == 0) return zero_output(use);
  }
  const internal::Contraction all = internal::resolve_einsum({"", use.attrs(), infos, {}});
  const auto long_ones = [&](Labels labels) {
    std::erase_if(labels, [&](int label) { return all.sizes.at(label) == 1; });
    return labels;
  };
  std::vector<Labelled> inputs;
  for (size_t input = 0; input < use.input_count(); ++input)
    inputs.push_back({squeezed(use[input]), long_ones(all.inputs[input])});
  return contract(use, inputs, long_ones(all.output));
}

/// An operand lacks the axes along which it is broadcast, so that it is never copied along them.
Val lower_batch_matmul(Use& use) {
  constexpr int kRows = 0, kInner = 1, kColumns = 2;
  const auto labels_of = [](const Dims& dims, int second_last, int last) {
    Labels labels;
    for (int from_end = static_cast<int>(dims.size()); from_end > 0; --from_end) {
      if (is_unit(dims[dims.size() - from_end])) continue;
      labels.push_back(from_end == 1 ? last : from_end == 2 ? second_last : from_end);
    }
    return labels;
  };
  const auto operand = [&](Val x, bool adjoint, int rows, int columns) {
    if (adjoint) std::swap(rows, columns);
    if (adjoint) x = conjugate(x);
    return Labelled{squeezed(x), labels_of(x.dims, rows, columns)};
  };
  return contract(use,
                  {operand(use[0], use.attr<bool>("adj_x"), kRows, kInner),
                   operand(use[1], use.attr<bool>("adj_y"), kInner, kColumns)},
                  labels_of(use.output_dims(), kRows, kColumns));
}

int64_t channel_axis(const Use& use) {
  return use.attr<std::string>("data_format") == "NCHW" ? 1 : use[0].rank() - 1;
}

}  // namespace

void add_product_lowerings(Lowerings& table) {
  table.add("MatMul", [](Use& use) {
    return dot(use[0], use[1],
               {.contract_a = {use.attr<bool>("transpose_a") ? 0 : 1},
                .contract_b = {use.attr<bool>("transpose_b") ? 1 : 0}});
  });
  table.add("BatchMatMul BatchMatMulV2 BatchMatMulV3", lower_batch_matmul);
  table.add("Einsum", lower_einsum);
  table.add("BiasAdd",
            [](Use& use) { return use[0] + broadcast(use[1], use[0].dims, {channel_axis(use)}); });
  table.add("BiasAddGrad", [](Use& use) {
    Axes others = axes_from(0, use[0].rank());
    std::erase(others, channel_axis(use));
    return convert(reduce(Reduction::kSum, widened(use[0]), others), use[0].dtype);
  });
}

}  // namespace hansa::xla
