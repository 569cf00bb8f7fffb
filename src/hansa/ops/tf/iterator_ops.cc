// Ops that read a dataset one element at a time, and the optionals that they give.
#include <atomic>

#include "hansa/base/limits.h"
#include "hansa/base/random.h"
#include "hansa/graph/outline.h"
#include "hansa/ops/container.h"
#include "hansa/ops/function_calls.h"
#include "hansa/ops/lazy_dataset.h"
#include "hansa/ops/rules.h"

namespace hansa::internal {
namespace {

using Tensors = std::vector<Tensor>;

class Optional : public Container {
 public:
  explicit Optional(std::optional<Tensors> value) : value_(std::move(value)) {
    if (!value_) return;
    for (const Tensor& tensor : *value_) count_nesting(tensor);
  }

  const std::optional<Tensors>& value() const { return value_; }

  Handle zeros_like() const override {
    auto zeros = std::make_shared<Optional>(*this);
    if (value_) std::ranges::transform(*value_, zeros->value_->begin(), zeros_like_value);
    return zeros;
  }

  Handle plus(const Container& other) const override {
    const auto* term = dynamic_cast<const Optional*>(&other);
    if (term == nullptr || term->value_.has_value() != value_.has_value() ||
        (value_ && term->value_->size() != value_->size())) {
      throw ExecutionError("an optional can be added only to one with as many tensors");
    }
    std::optional<Tensors> sum = value_;
    if (sum) std::ranges::transform(*value_, *term->value_, sum->begin(), add_values);
    return std::make_shared<Optional>(std::move(sum));
  }

  /// Each tensor's sizes, followed by an unknown one. A function that is given an optional, such as
  /// the step of a loop over an iterator, is thereby planned for static shapes.
  std::optional<Shape> spelled() const override {
    if (!value_) return std::nullopt;
    std::array<int64_t, limits::kRank> dims;
    size_t count = 0;
    int64_t product = 1;
    for (const Tensor& tensor : *value_) {
      if (count + tensor.rank() >= dims.size()) return std::nullopt;
      for (const int64_t size : tensor.shape().dims()) {
        // A shape's sizes must have a product.
        if (size > 0 && __builtin_mul_overflow(product, size, &product)) return std::nullopt;
        dims[count++] = size;
      }
      dims[count++] = kUnknown;
    }
    return Shape(std::span(dims.data(), count));
  }

 private:
  std::optional<Tensors> value_;
};

void infer_optional_value(const OpCall& call) {
  infer_recorded_shapes(call);
  if (!call.inputs[0].spelled) return;
  std::span<const int64_t> dims = call.inputs[0].spelled->dims();
  if (std::ranges::count(dims, kUnknown) != std::ssize(call.outputs)) return;
  for (TensorInfo& output : call.outputs) {
    const size_t rank = std::ranges::find(dims, kUnknown) - dims.begin();
    output.shape = Shape(dims.first(rank));
    dims = dims.subspan(rank + 1);
  }
}

const std::optional<Tensors>& optional_in(const KernelContext& c) {
  return handle_as<Optional>(c.input(0), "an optional").value();
}

void give_optional(const KernelContext& c, std::optional<Tensors> value) {
  c.output() = Tensor::scalar<Handle>(std::make_shared<Optional>(std::move(value)));
}

void give_element(const KernelContext& c, Tensors element) {
  if (element.size() != c.outputs.size())
    throw ExecutionError("expected {} tensors, got {}", c.outputs.size(), element.size());
  give_outputs(c, element);
}

void optional_value(const KernelContext& c) {
  if (!optional_in(c)) throw ExecutionError("the optional has no value");
  give_element(c, *optional_in(c));
}

uint64_t pass_key(const KernelContext& c) {
  return derive_key(c.invocation->random_key, c.node_key);
}

class Cursor : public Opaque, public Holder {
 public:
  void start(const Tensor& dataset, uint64_t key) {
    const Use use(busy_);
    count_nesting(dataset);
    next_ = start_pass(to_dataset(dataset), key);
    started_ = true;
  }
  bool is_started() const { return started_; }

  std::optional<Tensors> next() {
    const Use use(busy_);
    if (!started_) throw ExecutionError("the iterator has no dataset; run its initializer first");
    if (Tensors element; next_ && next_(element)) return element;
    next_ = nullptr;
    return std::nullopt;
  }

 private:
  /// A dataset's function may have captured the iterator that is reading it.
  struct Use {
    explicit Use(std::atomic<bool>& flag) : busy(flag) {
      if (busy.exchange(true)) throw ExecutionError("the iterator is already being read");
    }
    ~Use() { busy = false; }
    std::atomic<bool>& busy;
  };

  NextElement next_;
  bool started_ = false;
  std::atomic<bool> busy_ = false;
};

Cursor& cursor_in(const Tensor& handle) { return handle_as<Cursor>(handle, "an iterator"); }

void new_iterator(const KernelContext& c) {
  c.output() = resource_tensor(std::make_shared<Cursor>());
  if (c.outputs.size() > 1) c.output(1) = Tensor(DType::kVariant, {});
}

Kernel prepare_named_iterator(const OpCall& call) {
  const auto& shared = call.attr<std::string>("shared_name");
  return {[name = fmt::format("iterator:{}/{}", call.attr<std::string>("container"),
                              shared.empty() ? call.node_name : shared)](const KernelContext& c) {
    c.output() = resource_tensor(
        c.resources()->find_or_create(name, [] { return std::make_shared<Cursor>(); }));
  }};
}

Kernel prepare_one_shot(const OpCall& call) {
  return {[named = prepare_named_iterator(call),
           factory = load_function(call, "dataset_factory")](const KernelContext& c) {
    named.run(c);
    Cursor& cursor = cursor_in(c.output());
    if (cursor.is_started()) return;
    Tensors arguments;
    Tensors results;
    FunctionCalls(factory, c, 0).call(arguments, results, 1);
    cursor.start(results[0], pass_key(c));
  }};
}

void get_next(const KernelContext& c) {
  std::optional<Tensors> element = cursor_in(c.input(0)).next();
  if (!element) throw ExecutionError("the iterator is at the end of its sequence");
  give_element(c, *std::move(element));
}

void single_element(const KernelContext& c) {
  const NextElement next = start_pass(to_dataset(c.input(0)), pass_key(c));
  Tensors element;
  if (!next(element)) throw ExecutionError("expected one element, but the dataset is empty");
  if (Tensors more; next(more))
    throw ExecutionError("expected one element, but the dataset has more");
  give_element(c, std::move(element));
}

void infer_scalars(const OpCall& call) {
  for (TensorInfo& output : call.outputs) output.shape = {};
}

OpDef plain_op(void (*run)(const KernelContext&), void (*infer)(const OpCall&) = infer_scalars) {
  return {.kind = OpKind::kProduce, .infer = infer, .prepare = [run](const OpCall&) {
            return Kernel{run};
          }};
}

OpDef with_gradient(OpDef op, std::vector<Symbol> (*gradient)(const GradientContext&)) {
  op.gradient = gradient;
  return op;
}

/// The gradient of an optional is an optional with a gradient for each of its tensors.
std::vector<Symbol> from_value_gradient(const GradientContext& c) {
  const std::vector<Symbol> values(c.inputs.begin(), c.inputs.end());
  return outputs_of(c.graph(), c.graph().add("OptionalGetValue", {c.grad()},
                                             {{"output_types", dtypes_of(values)},
                                              {"output_shapes", shapes_of(values)}}));
}

std::vector<Symbol> get_value_gradient(const GradientContext& c) {
  std::vector<Symbol> grads(c.output_grads.begin(), c.output_grads.end());
  for (size_t index = 0; index < grads.size(); ++index) {
    if (!grads[index].is_valid()) grads[index] = c.graph().apply("ZerosLike", {c.outputs[index]});
  }
  return {c.graph().apply("OptionalFromValue", grads)};
}

OpDef stateful(OpDef op) {
  op.stateful = true;
  return op;
}

}  // namespace

void register_iterator_ops(OpRegistry& ops) {
  ops.add("OptionalNone() -> (optional: variant)",
          plain_op([](const KernelContext& c) { give_optional(c, std::nullopt); }));
  ops.add("OptionalFromValue(components: *Toutput_types) -> (optional: variant)",
          with_gradient(plain_op([](const KernelContext& c) {
                          give_optional(c, take_inputs(c, 0, c.inputs.size()));
                        }),
                        from_value_gradient));
  ops.add("OptionalHasValue(optional: variant) -> (has_value: bool)",
          plain_op([](const KernelContext& c) {
            c.output() = Tensor::scalar(optional_in(c).has_value());
          }));
  ops.add("OptionalGetValue(optional: variant) -> (components: *output_types)",
          with_gradient(plain_op(optional_value, infer_optional_value), get_value_gradient));

  for (const char* signature : {"AnonymousIterator() -> (handle: resource)",
                                "AnonymousIteratorV2() -> (handle: resource, deleter: variant)",
                                "AnonymousIteratorV3() -> (handle: resource)"}) {
    ops.add(signature, stateful(plain_op(new_iterator)));
  }
  for (const auto& [name, prepare] : {std::pair("Iterator", &prepare_named_iterator),
                                      std::pair("IteratorV2", &prepare_named_iterator),
                                      std::pair("OneShotIterator", &prepare_one_shot)}) {
    ops.add(
        fmt::format("{}() -> (handle: resource)", name),
        {.defaults =
             prepare == &prepare_one_shot ? Attrs{{"container", ""}, {"shared_name", ""}} : Attrs(),
         .kind = OpKind::kProduce,
         .stateful = true,
         .infer = infer_scalar,
         .prepare = prepare});
  }
  ops.add("MakeIterator(dataset: variant, iterator: resource) -> ()",
          stateful(plain_op([](const KernelContext& c) {
            cursor_in(c.input(1)).start(c.input(0), pass_key(c));
          })));
  // An iterator goes when its last handle does.
  ops.add("DeleteIterator(handle: resource, deleter: variant) -> ()",
          stateful(plain_op([](const KernelContext&) {})));
  for (const char* name : {"IteratorGetNext", "IteratorGetNextSync"}) {
    ops.add(fmt::format("{}(iterator: resource) -> (components: *output_types)", name),
            stateful(plain_op(get_next, infer_recorded_shapes)));
  }
  ops.add("IteratorGetNextAsOptional(iterator: resource) -> (optional: variant)",
          stateful(plain_op(
              [](const KernelContext& c) { give_optional(c, cursor_in(c.input(0)).next()); })));

  ops.add("DatasetToSingleElement(dataset: variant) -> (components: *output_types)",
          stateful(plain_op(single_element, infer_recorded_shapes)));
  ops.add("DatasetCardinality(input_dataset: variant) -> (cardinality: int64)",
          plain_op([](const KernelContext& c) {
            c.output() = Tensor::scalar(cardinality(to_dataset(c.input(0))));
          }));
}

}  // namespace hansa::internal
