// Datasets that choose, reorder, pair or keep the elements of others.
#include <deque>
#include <mutex>

#include "hansa/ops/distributions.h"
#include "hansa/ops/lazy_dataset.h"
#include "hansa/ops/rules.h"

namespace hansa::internal {
namespace {

using Tensors = std::vector<Tensor>;

int64_t shortest(const std::vector<DatasetPtr>& sources) {
  int64_t least = kInfiniteCount;
  for (const DatasetPtr& source : sources) {
    const int64_t count = cardinality(source);
    if (count == kUnknownCount) return count;
    if (least == kInfiniteCount || (count >= 0 && count < least)) least = count;
  }
  return least;
}

void zip(const KernelContext& c) {
  if (c.inputs.empty()) throw ExecutionError("there is nothing to zip");
  std::vector<DatasetPtr> sources;
  for (const Tensor* input : c.inputs) sources.push_back(to_dataset(*input));
  const auto start = [sources](uint64_t key) -> NextElement {
    std::vector<NextElement> passes;
    for (const DatasetPtr& source : sources)
      passes.push_back(start_pass(source, derive_key(key, passes.size())));
    return [passes = std::move(passes), part = Tensors()](Tensors& element) mutable {
      element.clear();
      for (const NextElement& next : passes) {
        if (!next(part)) return false;
        std::ranges::move(part, std::back_inserter(element));
      }
      return true;
    };
  };
  give_dataset(c, start, [sources] { return shortest(sources); });
}

/// Every `step`th element from `first` on. With a negative `first` there is none.
void give_every(const KernelContext& c, int64_t first, int64_t step) {
  const auto start = [=, source = to_dataset(c.input(0))](uint64_t key) -> NextElement {
    return [step, next = start_pass(source, key), skipped = first](Tensors& element) mutable {
      while (next(element)) {
        if (skipped > 0) {
          --skipped;
        } else if (skipped == 0) {
          skipped = step - 1;
          return true;
        }
      }
      return false;
    };
  };
  give_dataset(c, start, count_from_input(c, [=](int64_t count) {
                 return first < 0 || count <= first ? 0 : (count - first - 1) / step + 1;
               }));
}

void skip(const KernelContext& c) { give_every(c, c.input(1).item<int64_t>(), 1); }

void shard(const KernelContext& c) {
  const int64_t shards = c.input(1).item<int64_t>();
  const int64_t index = c.input(2).item<int64_t>();
  if (index < 0 || index >= shards)
    throw ExecutionError("there is no shard {} among {}", index, shards);
  give_every(c, index, shards);
}

/// One dataset for each component, of every `stride`th of the elements.
void to_window(const std::deque<Tensors>& elements, size_t stride, Tensors& window) {
  window.clear();
  for (size_t component = 0; component < elements[0].size(); ++component) {
    std::vector<Tensors> column;
    for (size_t row = 0; row < elements.size(); row += stride) {
      if (elements[row].size() != elements[0].size())
        throw ExecutionError("a window's elements differ in their number of tensors");
      column.push_back({elements[row][component]});
    }
    window.push_back(to_tensor(make_dataset(std::move(column))));
  }
}

void windows(const KernelContext& c) {
  const int64_t size = c.input(1).item<int64_t>();
  const int64_t shift = c.input(2).item<int64_t>();
  const int64_t stride = c.input(3).item<int64_t>();
  const bool drop_remainder = c.input(4).item<bool>();
  if (size <= 0 || shift <= 0 || stride <= 0) {
    throw ExecutionError("a window's size, shift and stride must be positive, got {}, {} and {}",
                         size, shift, stride);
  }
  const __int128_t span = __int128_t{size - 1} * stride + 1;
  const auto start = [=, source = to_dataset(c.input(0))](uint64_t key) -> NextElement {
    return [=, next = start_pass(source, key), kept = std::deque<Tensors>(),
            skipped = int64_t{0}](Tensors& element) mutable {
      while (next && std::ssize(kept) < span) {
        if (!next(element)) {
          next = nullptr;
        } else if (skipped > 0) {
          --skipped;
        } else {
          kept.push_back(std::exchange(element, {}));
        }
      }
      if (kept.empty() || (drop_remainder && std::ssize(kept) < span)) return false;
      to_window(kept, stride, element);
      const int64_t dropped = std::min<int64_t>(shift, std::ssize(kept));
      kept.erase(kept.begin(), kept.begin() + dropped);
      skipped = shift - dropped;
      return true;
    };
  };
  give_dataset(c, start, count_from_input(c, [=](int64_t count) {
                 const __int128_t starts = count - (drop_remainder ? span : 1);
                 return starts < 0 ? 0 : static_cast<int64_t>(starts / shift + 1);
               }));
}

/// The elements of the first pass that reaches the end serve all later ones.
void cache(const KernelContext& c) {
  if (const auto& file = c.input(1).item<std::string>(); !file.empty())
    throw ExecutionError("a cache must be in memory, but this one names the file {:?}", file);
  struct Cache {
    std::mutex mutex;
    DatasetPtr elements;
  };
  const auto start = [source = to_dataset(c.input(0)),
                      kept = std::make_shared<Cache>()](uint64_t key) -> NextElement {
    const std::lock_guard lock(kept->mutex);
    if (kept->elements) return start_pass(kept->elements, key);
    return [kept, next = start_pass(source, key),
            seen = std::vector<Tensors>()](Tensors& element) mutable {
      if (next(element)) {
        seen.push_back(element);
        return true;
      }
      const std::lock_guard filling(kept->mutex);
      if (!kept->elements) kept->elements = make_dataset(std::exchange(seen, {}));
      return false;
    };
  };
  give_dataset(c, start, count_from_input(c));
}

/// The generators of a shuffled dataset's passes. With seeds, they go on from pass to pass.
class ShuffleSeeds {
 public:
  ShuffleSeeds(const KernelContext& c, bool reshuffles)
      : seed_(c.input(2).item<int64_t>()),
        seed2_(c.input(3).item<int64_t>()),
        own_key_(derive_key(c.invocation->random_key, c.node_key)),
        reshuffles_(reshuffles),
        later_(Philox(seed_, seed2_)) {}

  Philox next(uint64_t pass_key) {
    if (seed_ == 0 && seed2_ == 0) return Philox(derive_key(own_key_, reshuffles_ ? pass_key : 0));
    if (!reshuffles_) return Philox(seed_, seed2_);
    const std::lock_guard lock(mutex_);
    const uint32_t seed = later_.next();
    return Philox(seed, later_.next());
  }

 private:
  uint64_t seed_;
  uint64_t seed2_;
  uint64_t own_key_;
  bool reshuffles_;
  std::mutex mutex_;
  RandomWords later_;
};

NextElement shuffled(NextElement next, Philox philox, size_t capacity) {
  return [next = std::move(next), words = RandomWords(philox), capacity,
          buffer = std::deque<Tensors>()](Tensors& element) mutable {
    while (next && buffer.size() < capacity) {
      if (next(element)) {
        buffer.push_back(std::exchange(element, {}));
      } else {
        next = nullptr;
      }
    }
    if (buffer.empty()) return false;
    buffer.front().swap(buffer[words.next() % buffer.size()]);
    element = std::move(buffer.front());
    buffer.pop_front();
    return true;
  };
}

Kernel prepare_shuffle(const OpCall& call) {
  return {[reshuffles = call.attr<bool>("reshuffle_each_iteration")](const KernelContext& c) {
    const int64_t capacity = c.input(1).item<int64_t>();
    // A buffer as large as an unknown cardinality holds everything.
    if (capacity <= 0 && capacity != kUnknownCount)
      throw ExecutionError("the buffer's size must be positive, got {}", capacity);
    const auto start = [capacity, source = to_dataset(c.input(0)),
                        seeds = std::make_shared<ShuffleSeeds>(c, reshuffles)](uint64_t key) {
      return shuffled(start_pass(source, key), seeds->next(key), capacity);
    };
    give_dataset(c, start, count_from_input(c));
  }};
}

}  // namespace

void register_dataset_order_ops(OpRegistry& ops) {
  const auto add = [&](std::string_view head, OpDef op, Attrs defaults = {}) {
    op.defaults = std::move(defaults);
    ops.add(fmt::format("{} -> (handle: variant)", head), std::move(op));
  };
  // Two of these with the same inputs still have a state each.
  const auto stateful = [](OpDef op) {
    op.stateful = true;
    return op;
  };
  add("ZipDataset(input_datasets: N*variant)", dataset_op(zip));
  add("SkipDataset(input_dataset: variant, count: int64)", dataset_op(skip));
  add("ShardDataset(input_dataset: variant, num_shards: int64, index: int64)", dataset_op(shard));
  add("WindowDataset(input_dataset: variant, size: int64, shift: int64, stride: int64, "
      "drop_remainder: bool)",
      dataset_op(windows));
  add("CacheDataset(input_dataset: variant, filename: string)", stateful(dataset_op(cache)));
  add("CacheDatasetV2(input_dataset: variant, filename: string, cache: resource)",
      stateful(dataset_op(cache)));
  const std::string_view shuffling =
      "input_dataset: variant, buffer_size: int64, seed: int64, seed2: int64";
  const Attrs reshuffles = {{"reshuffle_each_iteration", true}};
  add(fmt::format("ShuffleDataset({})", shuffling), stateful(dataset_op(prepare_shuffle)),
      reshuffles);
  add(fmt::format("ShuffleDatasetV3({}, seed_generator: resource)", shuffling),
      stateful(dataset_op(prepare_shuffle)), reshuffles);

  // TensorFlow passes these to a dataset that is to keep its own state.
  for (const char* name : {"DummyMemoryCache", "DummySeedGenerator"}) {
    ops.add(fmt::format("{}() -> (handle: resource)", name),
            dataset_op(+[](const KernelContext& c) { c.output() = resource_tensor(nullptr); }));
  }
}

}  // namespace hansa::internal
