#include "hansa/autodiff/effects.h"

#include <numeric>
#include <set>

#include "hansa/base/nesting.h"
#include "hansa/graph/function_graph.h"
#include "hansa/ops/variable.h"

namespace hansa::internal {
namespace {

using Bits = std::vector<bool>;

void include(Bits& all, const Bits& more) {
  for (size_t index = 0; index < more.size(); ++index) all[index] = all[index] || more[index];
}

bool any(const Bits& bits) { return std::find(bits.begin(), bits.end(), true) != bits.end(); }

bool only_reads(std::string_view op) {
  static const std::set<std::string_view> readers = {
      "ReadVariableOp",     "ResourceGather",        "VariableShape",    "LookupTableFindV2",
      "VarIsInitializedOp", "IsVariableInitialized", "LookupTableSizeV2"};
  return readers.contains(op);
}

Effects unknown_effects(size_t inputs) {
  return {.stateful = true, .names_variables = true, .writes = Bits(inputs, true)};
}

/// Adds what running `function` does, apart from its results.
void absorb(Effects& node, const Effects& function, const std::vector<size_t>& input_of) {
  if (function.writes.size() != input_of.size()) throw ValueError("its function does not fit it");
  node.stateful = node.stateful || function.stateful;
  node.names_variables = node.names_variables || function.names_variables;
  for (size_t argument = 0; argument < input_of.size(); ++argument) {
    if (function.writes[argument]) node.writes[input_of[argument]] = true;
  }
}

std::vector<size_t> numbers(size_t first, size_t end) {
  std::vector<size_t> all(std::max(first, end) - first);
  std::iota(all.begin(), all.end(), first);
  return all;
}

/// A tensor in a function's body.
struct Origin {
  DType dtype;
  /// The arguments with which it may vary.
  Bits sources;
  /// The one that it always is.
  std::optional<size_t> argument;
  /// For a handle, the arguments that may point to the same thing.
  Bits aliases;
};

}  // namespace

bool can_vary(DType dtype) {
  return dtype == DType::kInvalid || dtype == DType::kVariant || is_floating(dtype) ||
         is_complex(dtype);
}

bool has_own_gradient(const Node& node) {
  const auto found = node.attrs.find("_gradient_op_type");
  const auto* name = found == node.attrs.end() ? nullptr : found->second.get_if<std::string>();
  // TensorFlow marks every call so, with the gradient that it derived from the function's body.
  return name != nullptr && *name != node.op && !name->starts_with("PartitionedCall");
}

std::optional<std::string> variable_name(const Node& node) {
  if (node.op != "VarHandleOp" && node.op != "Variable" && node.op != "VariableV2") return {};
  Attrs attrs = node.attrs;
  attrs.insert({{"container", ""}, {"shared_name", ""}});
  return variable_key(attrs, node.name);
}

std::vector<FunctionRef> branches_of(const Node& node) {
  if (node.op == "Case" || node.op == "StatelessCase")
    return get_attr<AttrList>(node.attrs, "branches").functions;
  if (node.op != "If" && node.op != "StatelessIf") return {};
  return {get_attr<FunctionRef>(node.attrs, "then_branch"),
          get_attr<FunctionRef>(node.attrs, "else_branch")};
}

const Library& EffectFinder::library_with(std::string_view function) {
  if (library_.find(function) == nullptr) library_ = graph_.build().library();
  return library_;
}

std::optional<FunctionRef> EffectFinder::callee(const Node& node) {
  const bool is_op = graph_.ops().find(node.op) != nullptr;
  return called_function(node, is_op ? library_ : library_with(node.op));
}

Effects EffectFinder::of(const Node& node) {
  const size_t count = node.inputs.size();
  if (const auto function = callee(node)) {
    const Effects& body = of(*function);
    return body.writes.size() == count ? body : unknown_effects(count);
  }
  if (const auto branches = branches_of(node); !branches.empty())
    return of_branches(node, branches);
  if (node.op == "While" || node.op == "StatelessWhile") {
    const std::vector<size_t> input_of = numbers(0, count);
    Effects loop = of_loop(node, of(get_attr<FunctionRef>(node.attrs, "body")), input_of);
    absorb(loop, of(get_attr<FunctionRef>(node.attrs, "cond")), input_of);
    return loop;
  }
  if (node.op == "ReduceDataset") {
    const Effects& step = of(get_attr<FunctionRef>(node.attrs, "f"));
    const size_t carried = get_attr<AttrList>(node.attrs, "Tstate").dtypes.size();
    if (step.writes.size() + 1 < count) throw ValueError("its function does not fit it");
    std::vector<size_t> input_of = numbers(1, count);
    input_of.insert(input_of.begin() + static_cast<int64_t>(carried),
                    step.writes.size() - input_of.size(), 0);
    Effects loop = of_loop(node, step, input_of);
    loop.stateful = true;
    return loop;
  }
  const OpDef* op = graph_.ops().find(node.op);
  if (op == nullptr) return {.stateful = true, .writes = Bits(count, true)};
  Effects effects{.stateful = op->stateful};
  for (const auto& [name, attr] : node.attrs) {
    const auto* function = attr.get_if<FunctionRef>();
    if (function == nullptr || name.starts_with('_')) continue;
    effects.stateful = effects.stateful || of(*function).stateful;
    effects.names_variables = effects.names_variables || of(*function).names_variables;
  }
  effects.writes.assign(count, effects.stateful && !only_reads(node.op));
  if ((node.op == "Identity" || node.op == "IdentityN") && !has_own_gradient(node)) {
    for (size_t index = 0; index < count; ++index) effects.passed[index] = index;
  }
  return effects;
}

Effects EffectFinder::of_branches(const Node& node, const std::vector<FunctionRef>& branches) {
  const size_t count = node.inputs.size();
  Effects all{.writes = Bits(count)};
  bool is_vague = false;
  for (const FunctionRef& function : branches) {
    const Effects& branch = of(function);
    absorb(all, branch, numbers(1, count));
    is_vague = is_vague || branch.reach.empty();
    all.reach.resize(std::max(all.reach.size(), branch.reach.size()), Bits(count));
    for (size_t output = 0; output < branch.reach.size(); ++output) {
      Bits shifted = branch.reach[output];
      shifted.insert(shifted.begin(), false);
      include(all.reach[output], shifted);
    }
  }
  if (is_vague) all.reach.clear();
  return all;
}

Effects EffectFinder::of_loop(const Node& node, const Effects& step,
                              const std::vector<size_t>& input_of) {
  Effects loop{.writes = Bits(node.inputs.size())};
  absorb(loop, step, input_of);
  for (const auto& [result, argument] : step.passed) {
    if (result == argument) loop.passed[result] = input_of[argument];
  }
  // A variable may take a value from one step to the next.
  if (any(step.writes)) return loop;
  for (size_t output = 0; output < step.reach.size(); ++output) {
    Bits& inputs = loop.reach.emplace_back(node.inputs.size());
    Bits seen(input_of.size());
    for (std::vector<size_t> pending = {output}; !pending.empty();) {
      const size_t argument = pending.back();
      pending.pop_back();
      if (seen.at(argument)) continue;
      seen[argument] = inputs[input_of[argument]] = true;
      for (size_t source = 0; argument < step.reach.size() && source < seen.size(); ++source) {
        if (step.reach[argument][source]) pending.push_back(source);
      }
    }
  }
  return loop;
}

const Effects& EffectFinder::of(const FunctionRef& function) {
  const std::string key = to_string(Attr(function));
  if (const auto found = known_.find(key); found != known_.end()) return found->second;
  const NestingGuard guard(depth_, "a chain of function calls");
  const size_t count = library_with(function.name).at(function.name).signature.inputs.size();
  // This stands if the function calls itself, or has an op that Hansa does not know.
  Effects& effects = known_[key] = unknown_effects(count);
  try {
    effects = read_body(function);
  } catch (const ValueError&) {
    // Whoever differentiates the body meets the fault again.
  }
  return effects;
}

Effects EffectFinder::read_body(const FunctionRef& function) {
  const Library library = library_;
  const Subgraph body = instantiate(library.at(function.name), graph_.ops(),
                                    {.library = library, .attrs = function.attrs});
  const size_t count = body.inputs.size();
  const Bits none(count);
  Effects whole{.writes = none};
  std::vector<std::vector<Origin>> tensors(body.graph.nodes().size());
  const auto origin = [&](const Endpoint& tensor) -> const Origin& {
    return tensors[body.graph.index_of(tensor.node)].at(tensor.index);
  };
  // All that any variable has been given so far.
  Bits stored = none;
  for (const uint32_t index : body.graph.order()) {
    if (index < count) {
      Bits own = none;
      own[index] = true;
      tensors[index] = {{body.input_specs[index].dtype, own, index, own}};
      continue;
    }
    const Node& node = body.graph.nodes()[index];
    if (node.op == "Merge") return unknown_effects(count);
    const Effects effects = of(node);
    const Signature& signature = signature_of(node.op, library, graph_.ops());
    Attrs attrs = node.attrs;
    attrs.insert(signature.defaults.begin(), signature.defaults.end());
    whole.stateful = whole.stateful || effects.stateful;
    if (effects.names_variables || variable_name(node)) return unknown_effects(count);

    Bits aliases = none;
    Bits read = none;
    bool writes = false;
    for (size_t input = 0; input < node.inputs.size(); ++input) {
      const Origin& given = origin(node.inputs[input]);
      if (given.dtype != DType::kResource) continue;
      include(aliases, given.aliases);
      read = stored;
      if (effects.writes[input]) include(whole.writes, given.aliases);
      writes = writes || effects.writes[input];
    }
    for (size_t input = 0; writes && input < node.inputs.size(); ++input)
      include(stored, origin(node.inputs[input]).sources);
    for (const DType dtype : arg_dtypes(signature.outputs, attrs)) {
      const size_t output = tensors[index].size();
      if (const auto same = effects.passed.find(output); same != effects.passed.end()) {
        tensors[index].push_back(origin(node.inputs[same->second]));
        continue;
      }
      Origin& made = tensors[index].emplace_back(Origin{dtype, none, {}, aliases});
      if ((!can_vary(dtype) && dtype != DType::kResource) || node.op == "StopGradient") continue;
      made.sources = read;
      for (size_t input = 0; input < node.inputs.size(); ++input) {
        if (effects.reaches(input, output))
          include(made.sources, origin(node.inputs[input]).sources);
      }
    }
  }
  for (const Endpoint& output : body.outputs) {
    if (const auto argument = origin(output).argument) whole.passed[whole.reach.size()] = *argument;
    whole.reach.push_back(origin(output).sources);
  }
  return whole;
}

}  // namespace hansa::internal
