// Datasets that pad elements into batches, or take batches apart.
#include "hansa/ops/lazy_dataset.h"
#include "hansa/ops/strided.h"

namespace hansa::internal {
namespace {

using Tensors = std::vector<Tensor>;

int64_t rows_of(const Tensors& batch) {
  for (const Tensor& part : batch) {
    if (part.rank() > 0 && part.shape()[0] == batch[0].shape()[0]) continue;
    throw ExecutionError("cannot unbatch {} with {}: they need the same first dimension",
                         batch[0].spec(), part.spec());
  }
  return batch.empty() ? 0 : batch[0].shape()[0];
}

void unbatch(const KernelContext& c) {
  give_dataset(c, [source = to_dataset(c.input(0))](uint64_t key) -> NextElement {
    return [next = start_pass(source, key), batch = Tensors(), rows = int64_t{0},
            done = int64_t{0}](Tensors& element) mutable {
      while (done == rows) {
        done = rows = 0;
        if (!next(batch)) return false;
        rows = rows_of(batch);
      }
      element.clear();
      for (const Tensor& part : batch) element.push_back(part.row(done));
      ++done;
      return true;
    };
  });
}

/// How one component is padded. A size that is unknown becomes the batch's largest.
struct Padding {
  Shape shape;
  Tensor value;
};

Shape padded_shape(const Padding& padding, const Tensors& parts) {
  std::vector<int64_t> dims = padding.shape.to_vector();
  for (const Tensor& part : parts) {
    bool fits = part.dtype() == padding.value.dtype() && part.rank() == padding.shape.rank();
    for (int axis = 0; fits && axis < part.rank(); ++axis) {
      if (padding.shape[axis] == kUnknown) dims[axis] = std::max(dims[axis], part.shape()[axis]);
      fits = part.shape()[axis] <= dims[axis];
    }
    if (!fits) {
      throw ExecutionError("cannot pad {} to {}", part.spec(),
                           TensorSpec{padding.value.dtype(), padding.shape});
    }
  }
  return Shape(dims);
}

Tensor pad_and_stack(const Padding& padding, const Tensors& parts) {
  const Shape shape = padded_shape(padding, parts);
  Tensor batch(padding.value.dtype(), Shape{std::ssize(parts)}.concat(shape));
  strided_copy(StridedWalk(batch.shape(), {broadcast_strides({}, batch.shape())}), padding.value, 0,
               batch);
  int64_t first = 0;
  for (const Tensor& part : parts) {
    const StridedWalk walk(part.shape(), {dense_strides(shape)});
    const size_t run = walk.run_stride(0) == 1 ? walk.run_length() : 1;
    walk.for_each_run([&](size_t position, const StridedWalk::Offsets& offsets) {
      for (size_t done = 0; done < walk.run_length(); done += run) {
        copy_elements(part, position + done, batch, first + offsets[0] + done * walk.run_stride(0),
                      run);
      }
    });
    first += shape.elements();
  }
  return batch;
}

std::vector<Padding> read_paddings(const KernelContext& c, size_t width) {
  std::vector<Padding> paddings;
  for (size_t index = 0; index < width; ++index) {
    const Tensor& sizes = c.input(2 + index);
    const Tensor& value = c.input(2 + width + index);
    if (sizes.rank() != 1 || value.rank() != 0) {
      throw ExecutionError("a padding is a vector of sizes and a scalar, got {} and {}",
                           sizes.spec(), value.spec());
    }
    paddings.push_back({Shape(sizes.values<int64_t>()), value});
  }
  return paddings;
}

Kernel prepare_padded_batch(const OpCall& call) {
  const size_t width = call.attr<AttrList>("Toutput_types").dtypes.size();
  if (std::cmp_not_equal(width, call.attr<int64_t>("N")))
    throw ValueError("it has {} shapes for {} padding values", call.attr<int64_t>("N"), width);
  return {[width](const KernelContext& c) {
    const int64_t size = c.input(1).item<int64_t>();
    const bool drop_remainder = c.inputs.size() > 2 + 2 * width && c.inputs.back()->item<bool>();
    if (size <= 0) throw ExecutionError("the batch size must be positive, got {}", size);
    const auto start = [=, source = to_dataset(c.input(0)),
                        paddings = read_paddings(c, width)](uint64_t key) -> NextElement {
      return [=, next = start_pass(source, key)](Tensors& batch) {
        std::vector<Tensors> columns(width);
        int64_t count = 0;
        for (; count < size && next(batch); ++count) {
          if (batch.size() != width)
            throw ExecutionError("expected elements of {} tensors, got {}", width, batch.size());
          for (size_t index = 0; index < width; ++index) columns[index].push_back(batch[index]);
        }
        if (count == 0 || (drop_remainder && count < size)) return false;
        batch.resize(width);
        std::ranges::transform(paddings, columns, batch.begin(), pad_and_stack);
        return true;
      };
    };
    give_dataset(c, start, count_batches(c, size, drop_remainder));
  }};
}

}  // namespace

void register_dataset_batch_ops(OpRegistry& ops) {
  ops.add("UnbatchDataset(input_dataset: variant) -> (handle: variant)", dataset_op(unbatch));
  const std::string_view padding =
      "input_dataset: variant, batch_size: int64, padded_shapes: N*int64, "
      "padding_values: *Toutput_types";
  ops.add(fmt::format("PaddedBatchDataset({}) -> (handle: variant)", padding),
          dataset_op(prepare_padded_batch));
  ops.add(
      fmt::format("PaddedBatchDatasetV2({}, drop_remainder: bool) -> (handle: variant)", padding),
      dataset_op(prepare_padded_batch));
}

}  // namespace hansa::internal
