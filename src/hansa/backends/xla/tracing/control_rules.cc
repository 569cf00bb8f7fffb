// Branches, loops, optionals and assertions. Functions get the random keys that the host gives
// them.
#include "hansa/backends/xla/tracing/batches.h"
#include "hansa/ops/function_calls.h"

namespace hansa::xla {
namespace {

Traceds tail(const Traceds& all, size_t first) { return {all.begin() + first, all.end()}; }

/// As `internal::truth`.
Traced truth(Tracer& tracer, const Traced& condition) {
  if (condition->is_constant()) return traced(Tensor::scalar(internal::truth(condition->known[0])));
  const Val x = tracer.val(condition);
  if (x.rank() == 0) return x.dtype == DType::kBool ? condition : traced(not_equal(x, 0));
  return traced(x.builder->size(product(x.dims), DType::kInt64) > 0);
}

Traceds call_branch(const Visit& node, const FunctionRef& branch) {
  return node.call(branch, tail(node.inputs, 1), derived(node.key(), 0));
}

/// Branches that cannot be merged may still be told apart by an argument.
Traceds merging(const Visit& node, const Tracer::Branch& both) {
  try {
    return both();
  } catch (const Unlowerable&) {
    if (node.inputs[0]->sources && node.inputs[0]->known.empty()) refuse_unknown(node.inputs[0]);
    throw;
  }
}

Traceds trace_if(const Visit& node) {
  const auto yes = [&] { return call_branch(node, node.attr<FunctionRef>("then_branch")); };
  const auto no = [&] { return call_branch(node, node.attr<FunctionRef>("else_branch")); };
  const Traced condition = truth(node.tracer, node.inputs[0]);
  if (condition->is_constant()) return condition->known[0].item<bool>() ? yes() : no();
  return merging(node, [&] { return node.tracer.choose(node.tracer.val(condition), yes, no); });
}

Traceds trace_cases(const Visit& node, size_t first) {
  const std::vector<FunctionRef>& branches = node.attr<AttrList>("branches").functions;
  if (branches.empty()) throw Unlowerable("it has no branches");
  const auto here = [&] { return call_branch(node, branches[first]); };
  const auto later = [&] { return trace_cases(node, first + 1); };
  if (first + 1 == branches.size()) return here();
  if (!node.inputs[0]->is_constant())
    return node.tracer.choose(equal(reshape(node.val(0), {}), static_cast<double>(first)), here,
                              later);
  return static_cast<size_t>(node.inputs[0]->known[0].item<int32_t>()) == first ? here() : later();
}

Traceds trace_while(const Visit& node) {
  Tracer& tracer = node.tracer;
  const auto test = [&](const Traceds& state, const auto& index) {
    return truth(tracer, node.call(node.attr<FunctionRef>("cond"), state,
                                   derived(derived(node.key(), 0), index))
                             .at(0));
  };
  const auto step = [&](const Traceds& state, const auto& index) {
    return node.call(node.attr<FunctionRef>("body"), state, derived(derived(node.key(), 1), index));
  };
  const auto rolled = [&] {
    Traceds state = node.inputs;
    state.push_back(test(node.inputs, uint64_t{0}));
    state = tracer.repeat_while(state, [&](const Val& index, const Traceds& now) {
      Traceds next = step({now.begin(), now.end() - 1}, index);
      next.push_back(test(next, index + 1));
      return next;
    });
    state.pop_back();
    return state;
  };
  // For a state that changes its shape, as a list that grows does.
  const auto unrolled = [&] {
    Traceds state = node.inputs;
    for (uint64_t index = 0;; ++index) {
      const Traced goes_on = test(state, index);
      if (!goes_on->is_constant()) refuse_unknown(goes_on);
      if (!goes_on->known[0].item<bool>()) return state;
      state = step(state, index);
    }
  };
  return tracer.attempt(rolled, unrolled);
}

Traceds trace_reduce(const Visit& node) {
  return fold_batches(node.tracer, node.inputs, node.instruction.outputs.size(),
                      [&](const Val& index, const Traceds& given) {
                        return node.call(node.attr<FunctionRef>("f"), given,
                                         derived(node.key(), index));
                      });
}

void require(Tracer& tracer, const Traced& holds) {
  if (!holds->is_constant() || !holds->known[0].item<bool>()) tracer.require(tracer.val(holds));
}

Traceds optional(bool is_there, const Traceds& values) {
  return {traced_object(Maybe{traced(Tensor::scalar(is_there)), values})};
}

}  // namespace

void add_control_rules(Rules& rules) {
  rules["If"] = rules["StatelessIf"] = trace_if;
  rules["Case"] = rules["StatelessCase"] = [](const Visit& node) {
    return merging(node, [&] { return trace_cases(node, 0); });
  };
  rules["While"] = rules["StatelessWhile"] = trace_while;
  rules["ReduceDataset"] = trace_reduce;
  rules["Assert"] = [](const Visit& node) {
    require(node.tracer, node.inputs[0]);
    return Traceds();
  };
  for (const char* op : {"Identity", "IdentityN", "Snapshot", "StopGradient", "NoOp"})
    rules[op] = [](const Visit& node) { return node.inputs; };
  rules["Const"] = [](const Visit& node) { return Traceds{traced(node.attr<Tensor>("value"))}; };

  rules["OptionalNone"] = [](const Visit&) { return optional(false, {}); };
  rules["OptionalFromValue"] = [](const Visit& node) { return optional(true, node.inputs); };
  rules["OptionalHasValue"] = [](const Visit& node) {
    return Traceds{object_of<Maybe>(node.inputs[0]).is_there};
  };
  rules["OptionalGetValue"] = [](const Visit& node) {
    const auto& maybe = object_of<Maybe>(node.inputs[0]);
    require(node.tracer, maybe.is_there);
    return maybe.values;
  };
}

}  // namespace hansa::xla
