// Datasets that come from tensors, and those that regroup the elements of others.
#include <limits>

#include "hansa/base/interrupt.h"
#include "hansa/base/random.h"
#include "hansa/ops/lazy_dataset.h"
#include "hansa/ops/rules.h"
#include "hansa/tensor/convert.h"

namespace hansa::internal {
namespace {

using Tensors = std::vector<Tensor>;

Tensors inputs_of(const KernelContext& c) {
  Tensors tensors;
  tensors.reserve(c.inputs.size());
  for (const Tensor* input : c.inputs) tensors.push_back(*input);
  return tensors;
}

void from_tensors(const KernelContext& c) {
  give_dataset(
      c,
      [tensors = inputs_of(c)](uint64_t) -> NextElement {
        return [tensors, done = false](Tensors& element) mutable {
          if (std::exchange(done, true)) return false;
          element = tensors;
          return true;
        };
      },
      [] { return 1; });
}

/// Its elements, and batches of them, are views of its tensors.
class SliceDataset : public LazyDataset {
 public:
  explicit SliceDataset(const KernelContext& c)
      : LazyDataset(
            c.inputs, [tensors = inputs_of(c)](uint64_t) { return slices(tensors); },
            [rows = c.input(0).shape()[0]] { return rows; }),
        tensors_(inputs_of(c)) {}

  NextElement batches(int64_t size, bool drop_remainder) const {
    return [=, tensors = tensors_, done = int64_t{0}](Tensors& batch) mutable {
      const int64_t count = std::min(size, tensors[0].shape()[0] - done);
      if (count == 0 || (drop_remainder && count < size)) return false;
      batch.clear();
      for (const Tensor& tensor : tensors) batch.push_back(tensor.rows(done, count));
      done += count;
      return true;
    };
  }

 private:
  static NextElement slices(const Tensors& tensors) {
    return [tensors, done = int64_t{0}](Tensors& element) mutable {
      if (done == tensors[0].shape()[0]) return false;
      element.clear();
      for (const Tensor& tensor : tensors) element.push_back(tensor.row(done));
      ++done;
      return true;
    };
  }

  Tensors tensors_;
};

void from_slices(const KernelContext& c) {
  if (c.inputs.empty()) throw ExecutionError("there is nothing to slice");
  for (const Tensor* input : c.inputs) {
    if (input->rank() > 0 && input->shape()[0] == c.input(0).shape()[0]) continue;
    throw ExecutionError("its tensors need the same first dimension, but have the shapes {} and {}",
                         c.input(0).shape(), input->shape());
  }
  c.output() = to_tensor(std::make_shared<SliceDataset>(c));
}

/// A count too large to give is as good as infinite.
int64_t to_count(__int128_t count) {
  return count > std::numeric_limits<int64_t>::max() ? kInfiniteCount : static_cast<int64_t>(count);
}

int64_t count_range(__int128_t start, int64_t stop, int64_t step) {
  // That is how `Dataset.counter` and `enumerate` spell a range with no end.
  if (stop == std::numeric_limits<int64_t>::max()) return kInfiniteCount;
  if (step > 0 ? start >= stop : start <= stop) return 0;
  return to_count((stop - start - (step > 0 ? 1 : -1)) / step + 1);
}

Kernel prepare_range(const OpCall& call) {
  const std::vector<DType>& dtypes = call.attr<AttrList>("output_types").dtypes;
  if (dtypes.size() != 1) throw ValueError("expected one output type, got {}", dtypes.size());
  const auto make = dispatch(kRealTypes, dtypes[0], []<typename T>() {
    return +[](int64_t value) { return Tensor::scalar(convert<T>(value)); };
  });
  return {[make](const KernelContext& c) {
    const int64_t start = c.input(0).item<int64_t>();
    const int64_t stop = c.input(1).item<int64_t>();
    const int64_t step = c.input(2).item<int64_t>();
    if (step == 0) throw ExecutionError("the step must not be zero");
    give_dataset(
        c,
        [=](uint64_t) -> NextElement {
          return [=, value = start](Tensors& element) mutable {
            check_interruption();
            if (step > 0 ? value >= stop : value <= stop) return false;
            element.assign(1, make(value));
            if (__builtin_add_overflow(value, step, &value)) value = stop;
            return true;
          };
        },
        [=] { return count_range(start, stop, step); });
  }};
}

void stack(const std::vector<Tensors>& elements, Tensors& batch) {
  batch.clear();
  for (const Tensor& first : elements[0])
    batch.emplace_back(first.dtype(), Shape{std::ssize(elements)}.concat(first.shape()));
  for (size_t row = 0; row < elements.size(); ++row) {
    if (elements[row].size() != batch.size()) {
      throw ExecutionError("cannot batch elements of {} and {} tensors", batch.size(),
                           elements[row].size());
    }
    for (size_t index = 0; index < batch.size(); ++index) {
      const Tensor& part = elements[row][index];
      if (part.spec() != elements[0][index].spec()) {
        throw ExecutionError("cannot batch {} with {}, in component {}", elements[0][index].spec(),
                             part.spec(), index);
      }
      copy_elements(part, 0, batch[index], row * part.size(), part.size());
    }
  }
}

void batch(const KernelContext& c) {
  const int64_t size = c.input(1).item<int64_t>();
  const bool drop_remainder = c.inputs.size() > 2 && c.inputs.back()->item<bool>();
  if (size <= 0) throw ExecutionError("the batch size must be positive, got {}", size);
  give_dataset(
      c,
      [=, source = to_dataset(c.input(0))](uint64_t key) -> NextElement {
        if (const auto* slices = dynamic_cast<const SliceDataset*>(source.get()))
          return slices->batches(size, drop_remainder);
        return [=, next = start_pass(source, key)](Tensors& batch) {
          std::vector<Tensors> elements;
          while (std::ssize(elements) < size && next(batch)) elements.push_back(std::move(batch));
          if (elements.empty() || (drop_remainder && std::ssize(elements) < size)) return false;
          stack(elements, batch);
          return true;
        };
      },
      count_batches(c, size, drop_remainder));
}

Count count_taken(const KernelContext& c) {
  return [source = to_dataset(c.input(0)), most = c.input(1).item<int64_t>()] {
    const int64_t count = cardinality(source);
    if (most < 0 || count == kUnknownCount) return count;
    return count == kInfiniteCount ? most : std::min(count, most);
  };
}

Count count_repeated(const KernelContext& c) {
  return [source = to_dataset(c.input(0)), times = c.input(1).item<int64_t>()]() -> int64_t {
    const int64_t count = cardinality(source);
    if (times == 0 || count == 0) return 0;
    if (times < 0) return kInfiniteCount;
    return count < 0 ? count : to_count(__int128_t{count} * times);
  };
}

Count count_joined(const KernelContext& c) {
  return [first = to_dataset(c.input(0)), second = to_dataset(c.input(1))] {
    const int64_t a = cardinality(first);
    const int64_t b = cardinality(second);
    if (a == kInfiniteCount || b == kInfiniteCount) return kInfiniteCount;
    return a < 0 || b < 0 ? kUnknownCount : to_count(__int128_t{a} + b);
  };
}

// In these two, a negative count has no end.
void take(const KernelContext& c) {
  give_dataset(
      c,
      [source = to_dataset(c.input(0)),
       count = c.input(1).item<int64_t>()](uint64_t key) -> NextElement {
        return [next = start_pass(source, key), left = count](Tensors& element) mutable {
          if (left == 0) return false;
          if (left > 0) --left;
          return next(element);
        };
      },
      count_taken(c));
}

void repeat(const KernelContext& c) {
  give_dataset(
      c,
      [source = to_dataset(c.input(0)),
       count = c.input(1).item<int64_t>()](uint64_t key) -> NextElement {
        return [=, next = NextElement(), epochs = int64_t{0},
                ended = false](Tensors& element) mutable {
          if (ended) return false;
          if (next && next(element)) return true;
          if (epochs != count) {
            check_interruption();
            next = start_pass(source, derive_key(key, epochs++));
            if (next(element)) return true;
          }
          // An empty dataset stays empty, however often it is repeated.
          ended = true;
          return false;
        };
      },
      count_repeated(c));
}

void concatenate(const KernelContext& c) {
  give_dataset(
      c,
      [first = to_dataset(c.input(0)),
       second = to_dataset(c.input(1))](uint64_t key) -> NextElement {
        return [=, next = start_pass(first, derive_key(key, 0)),
                in_second = false](Tensors& element) mutable {
          if (next(element)) return true;
          if (std::exchange(in_second, true)) return false;
          next = start_pass(second, derive_key(key, 1));
          return next(element);
        };
      },
      count_joined(c));
}

}  // namespace

void register_dataset_ops(OpRegistry& ops) {
  const auto add = [&](std::string_view head, OpDef op) {
    ops.add(fmt::format("{} -> (handle: variant)", head), std::move(op));
  };
  add("TensorDataset(components: *Toutput_types)", dataset_op(from_tensors));
  add("TensorSliceDataset(components: *Toutput_types)", dataset_op(from_slices));
  add("RangeDataset(start: int64, stop: int64, step: int64)", dataset_op(prepare_range));
  add("BatchDataset(input_dataset: variant, batch_size: int64)", dataset_op(batch));
  add("BatchDatasetV2(input_dataset: variant, batch_size: int64, drop_remainder: bool)",
      dataset_op(batch));
  add("ParallelBatchDataset(input_dataset: variant, batch_size: int64, num_parallel_calls: int64, "
      "drop_remainder: bool)",
      dataset_op(batch));
  add("TakeDataset(input_dataset: variant, count: int64)", dataset_op(take));
  add("RepeatDataset(input_dataset: variant, count: int64)", dataset_op(repeat));
  add("ConcatenateDataset(input_dataset: variant, another_dataset: variant)",
      dataset_op(concatenate));

  // These only tune how TensorFlow runs a pipeline.
  for (const char* head : {
           "FinalizeDataset(input_dataset: variant)",
           "MaxIntraOpParallelismDataset(input_dataset: variant, max_intra_op_parallelism: int64)",
           "ModelDataset(input_dataset: variant)",
           "OptimizeDataset(input_dataset: variant, optimizations: string)",
           ("OptimizeDatasetV2(input_dataset: variant, optimizations_enabled: string, "
            "optimizations_disabled: string, optimizations_default: string)"),
           "OptionsDataset(input_dataset: variant)",
           "PrefetchDataset(input_dataset: variant, buffer_size: int64)",
           "PrivateThreadPoolDataset(input_dataset: variant, num_threads: int64)",
           "RewriteDataset(input_dataset: variant, rewrite_name: string)",
       }) {
    add(head, dataset_op(+[](const KernelContext& c) { c.output() = c.take_input(0); }));
  }
}

}  // namespace hansa::internal
