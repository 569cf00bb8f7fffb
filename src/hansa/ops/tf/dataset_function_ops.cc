// Ops that call a function on each element of a dataset.
#include "hansa/autodiff/function_rules.h"
#include "hansa/base/random.h"
#include "hansa/ops/function_calls.h"
#include "hansa/ops/lazy_dataset.h"

namespace hansa::internal {
namespace {

using Tensors = std::vector<Tensor>;

size_t list_length(const OpCall& call, std::string_view attr) {
  return call.attr<AttrList>(attr).dtypes.size();
}

void append(Tensors& from, Tensors& to) {
  std::ranges::move(from, std::back_inserter(to));
  from.clear();
}

/// The calls of a function whose captures follow the dataset, and may have settings after them.
FunctionCalls calls_of(const CallablePtr& function, KernelContext context, size_t captured) {
  context.inputs = context.inputs.first(1 + captured);
  return {function, context, 1};
}

/// Whether TensorFlow counts on an element for each of the input's.
bool keeps_count(const OpCall& call) { return call.attr<bool>("preserve_cardinality"); }

Kernel prepare_map(const OpCall& call) {
  return {[function = load_function(call, "f"), captured = list_length(call, "Targuments"),
           counted = keeps_count(call),
           width = list_length(call, "output_types")](const KernelContext& c) {
    give_dataset(
        c,
        [width, source = to_dataset(c.input(0)),
         calls = calls_of(function, c, captured)](uint64_t key) -> NextElement {
          return [width, next = start_pass(source, key), map = calls.fork(key),
                  pending = Tensors()](Tensors& element) mutable {
            if (!next(pending)) return false;
            map.call(pending, element, width);
            return true;
          };
        },
        counted ? count_from_input(c) : Count());
  }};
}

Kernel prepare_filter(const OpCall& call) {
  return {[function = load_function(call, "predicate")](const KernelContext& c) {
    give_dataset(c,
                 [source = to_dataset(c.input(0)),
                  calls = FunctionCalls(function, c, 1)](uint64_t key) -> NextElement {
                   return [next = start_pass(source, key),
                           keep = calls.fork(key)](Tensors& element) mutable {
                     while (next(element)) {
                       if (keep.test(element)) return true;
                     }
                     return false;
                   };
                 });
  }};
}

Kernel prepare_take_while(const OpCall& call) {
  return {[function = load_function(call, "predicate")](const KernelContext& c) {
    const auto start = [source = to_dataset(c.input(0)),
                        calls = FunctionCalls(function, c, 1)](uint64_t key) -> NextElement {
      return [next = start_pass(source, key), goes_on = calls.fork(key),
              ended = false](Tensors& element) mutable {
        ended = ended || !next(element) || !goes_on.test(element);
        return !ended;
      };
    };
    give_dataset(c, start);
  }};
}

/// Takes `block` elements in turn from each of `cycle` datasets, which a function makes.
class Interleaving {
 public:
  Interleaving(NextElement next, FunctionCalls open, uint64_t key, size_t cycle, int64_t block)
      : next_(std::move(next)), open_(std::move(open)), key_(key), cycle_(cycle), block_(block) {}

  bool operator()(Tensors& element) {
    while (next_ || open_count_ > 0) {
      if (turn_ == passes_.size()) passes_.emplace_back();
      NextElement& pass = passes_[turn_];
      if (!pass && next_) {
        if (!next_(element)) {
          next_ = nullptr;
          continue;
        }
        Tensors made;
        open_.call(element, made, 1);
        pass = start_pass(to_dataset(made[0]), key_ = derive_key(key_, 0));
        ++open_count_;
      }
      if (pass && pass(element)) {
        if (++taken_ == block_) end_turn();
        return true;
      }
      if (std::exchange(pass, nullptr)) --open_count_;
      end_turn();
    }
    return false;
  }

 private:
  void end_turn() {
    taken_ = 0;
    turn_ = (turn_ + 1) % (next_ ? cycle_ : passes_.size());
  }

  NextElement next_;
  FunctionCalls open_;
  uint64_t key_;
  size_t cycle_;
  int64_t block_;
  std::vector<NextElement> passes_;
  size_t open_count_ = 0;
  size_t turn_ = 0;
  int64_t taken_ = 0;
};

/// A flat map is the interleaving of one dataset at a time.
Kernel prepare_interleave(const OpCall& call) {
  return {[function = load_function(call, "f"),
           captured = list_length(call, "Targuments")](const KernelContext& c) {
    // TensorFlow would take the number of cores, but the order must not depend on the machine.
    constexpr int64_t kAutomaticCycle = 16;
    const bool is_flat = c.inputs.size() == 1 + captured;
    int64_t cycle = is_flat ? 1 : c.input(1 + captured).item<int64_t>();
    const int64_t block = is_flat ? 1 : c.input(2 + captured).item<int64_t>();
    if (cycle == -1) cycle = kAutomaticCycle;
    if (cycle <= 0 || block <= 0)
      throw ExecutionError("a cycle and a block have positive lengths, got {} and {}", cycle,
                           block);
    give_dataset(c, [=, source = to_dataset(c.input(0)),
                     calls = calls_of(function, c, captured)](uint64_t key) {
      return Interleaving(start_pass(source, key), calls.fork(key), key, cycle, block);
    });
  }};
}

/// The function takes the state and an element, and returns the next state and an element.
Kernel prepare_scan(const OpCall& call) {
  return {[function = load_function(call, "f"), carried = list_length(call, "Tstate"),
           counted = keeps_count(call),
           width = list_length(call, "output_types")](const KernelContext& c) {
    Tensors initial;
    for (const Tensor* input : c.inputs.subspan(1, carried)) initial.push_back(*input);
    give_dataset(
        c,
        [=, source = to_dataset(c.input(0)),
         calls = FunctionCalls(function, c, 1 + carried)](uint64_t key) -> NextElement {
          return [carried, width, next = start_pass(source, key), step = calls.fork(key),
                  state = initial, results = Tensors()](Tensors& element) mutable {
            if (!next(element)) return false;
            append(element, state);
            step.call(state, results, carried + width);
            std::ranges::move(std::span(results).subspan(carried), std::back_inserter(element));
            results.resize(carried);
            state.swap(results);
            return true;
          };
        },
        counted ? count_from_input(c) : Count());
  }};
}

/// The state moves from each step to the next, so that the function can update it in place.
Kernel prepare_reduce(const OpCall& call) {
  const size_t carried = list_length(call, "Tstate");
  if (carried != call.outputs.size()) {
    throw ValueError("its state has {} tensors, but it has {} outputs", carried,
                     call.outputs.size());
  }
  return {[function = load_function(call, "f"), carried](const KernelContext& c) {
    FunctionCalls step(function, c, 1 + carried);
    const NextElement next =
        start_pass(to_dataset(c.input(0)), derive_key(c.invocation->random_key, c.node_key));
    Tensors state = take_inputs(c, 1, 1 + carried);
    for (Tensors element, results; next(element); state.swap(results)) {
      append(element, state);
      step.call(state, results, carried);
    }
    give_outputs(c, state);
  }};
}

}  // namespace

void register_dataset_function_ops(OpRegistry& ops) {
  const auto counted = [](Kernel (*prepare)(const OpCall&)) {
    OpDef op = dataset_op(prepare);
    op.defaults = {{"preserve_cardinality", false}};
    return op;
  };
  const auto add = [&](std::string_view name, OpDef op, std::string_view settings = "") {
    ops.add(fmt::format("{}(input_dataset: variant, other_arguments: *Targuments{}) -> "
                        "(handle: variant)",
                        name, settings),
            std::move(op));
  };
  add("FilterDataset", dataset_op(prepare_filter));
  add("TakeWhileDataset", dataset_op(prepare_take_while));
  add("FlatMapDataset", dataset_op(prepare_interleave));
  // The parallel ones run in order, on the reader's thread.
  add("MapDataset", counted(prepare_map));
  add("ParallelMapDataset", counted(prepare_map), ", num_parallel_calls: int32");
  add("ParallelMapDatasetV2", counted(prepare_map), ", num_parallel_calls: int64");
  const std::string lengths = ", cycle_length: int64, block_length: int64";
  add("InterleaveDataset", dataset_op(prepare_interleave), lengths);
  add("ParallelInterleaveDatasetV4", dataset_op(prepare_interleave),
      lengths +
          ", buffer_output_elements: int64, prefetch_input_elements: int64, "
          "num_parallel_calls: int64");
  const std::string_view stepping =
      "(input_dataset: variant, initial_state: *Tstate, other_arguments: *Targuments)";
  ops.add(fmt::format("ScanDataset{} -> (handle: variant)", stepping), counted(prepare_scan));
  // It is stateful whatever its own function does, since reading a dataset may have effects.
  ops.add(fmt::format("ReduceDataset{} -> (components: *output_types)", stepping),
          {.defaults = {{"output_shapes", AttrList{}}},
           .kind = OpKind::kProduce,
           .stateful = true,
           .infer = infer_recorded_shapes,
           .prepare = prepare_reduce,
           .gradient = loop_gradient});
}

}  // namespace hansa::internal
