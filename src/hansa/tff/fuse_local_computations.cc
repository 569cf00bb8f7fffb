#include <unordered_map>

#include "hansa/compiler/folds.h"
#include "hansa/ir/verify.h"
#include "hansa/local/splice.h"
#include "hansa/local/trace.h"
#include "hansa/tff/rewriting.h"

namespace hansa {
namespace {

bool keeps_component_order(const Type& from, const Type& to) {
  if (!to.contains(Type::Kind::kSequence)) return true;
  return std::ranges::equal(from.leaves(), to.leaves(), [](const Type& a, const Type& b) {
    return a.is_tensor() ||
           graph_component_order(a.element()) == graph_component_order(b.element());
  });
}

bool has_serialized_sequence(const Binding& binding) {
  return binding.kind == Binding::Kind::kSerializedSequence ||
         std::ranges::any_of(binding.elements, has_serialized_sequence);
}

bool is_fusable(const Expr& value) {
  if (value.kind() != Expr::Kind::kCall || value.function().kind() != Expr::Kind::kCompiled) {
    return false;
  }
  const auto* program = dynamic_cast<const GraphProgram*>(value.function().program().get());
  if (program == nullptr || has_serialized_sequence(program->parts().result)) return false;
  return !value.argument() ||
         (!has_serialized_sequence(*program->parts().parameter) &&
          keeps_component_order(value.argument()->type(), *program->type().parameter()));
}

void for_each_use(const Expr& expr, const std::function<void(const void* variable)>& use) {
  visit_preorder(expr, [&](const Expr& part) {
    if (part.kind() == Expr::Kind::kReference) use(part.variable().id());
  });
}

/// What a selection, or a chain of them, starts from.
const Expr& root_of(const Expr& expr) {
  return expr.kind() == Expr::Kind::kSelection ? root_of(expr.source()) : expr;
}

/// Builds one graph from locals that are fusable calls, in order.
class Fusion {
 public:
  explicit Fusion(const std::vector<Local>& calls) : calls_(calls) {
    for (const Local& local : calls) values_.emplace(local.variable.id(), Symbols());
  }

  /// The parts of `expr` that come from outside become the graph's next inputs.
  void take_inputs(const Expr& expr) {
    if (expr.kind() == Expr::Kind::kStruct) {
      for (const Expr& element : expr.elements()) take_inputs(element);
    } else if (!is_inside(expr) && positions_.emplace(expr.id(), inputs_.size()).second) {
      inputs_.push_back(expr);
    }
  }

  /// A call of the graph on its inputs. `result` is made of the locals.
  Expr call(const Expr& result) {
    const auto argument = inputs_.empty() ? std::nullopt : std::optional(Expr::tuple(inputs_));
    const auto type = argument ? std::optional(argument->type()) : std::nullopt;
    return Expr::call(function(type, std::nullopt, result), argument);
  }

  /// If there is a `variable`, the parameter is that, and there are no inputs.
  Expr function(const std::optional<Type>& type, const std::optional<Variable>& variable,
                const Expr& result) {
    const auto program =
        trace_graph_program(type, [&](const GraphBuilder& graph, const Symbols& parameter) {
          if (variable) values_[variable->id()] = parameter;
          for (const Local& local : calls_) {
            const auto& argument = local.value.argument();
            values_[local.variable.id()] =
                deserialize_and_call_tf_computation(
                    local.value.function(),
                    argument ? std::optional(symbols(*argument, graph, parameter)) : std::nullopt,
                    graph, InitOrder::kControlEdges)
                    .result;
          }
          return symbols(result, graph, parameter);
        });
    return Expr::compiled(internal::with_result_type(*program, result.type()));
  }

 private:
  bool is_inside(const Expr& expr) const {
    const Expr& root = root_of(expr);
    return root.kind() == Expr::Kind::kLiteral ||
           (root.kind() == Expr::Kind::kReference && values_.contains(root.variable().id()));
  }

  const Symbols& selected(const Expr& expr) const {
    return expr.kind() == Expr::Kind::kSelection ? selected(expr.source())[expr.index()]
                                                 : values_.at(expr.variable().id());
  }

  Symbols symbols(const Expr& expr, const GraphBuilder& graph, const Symbols& inputs) const {
    if (expr.kind() == Expr::Kind::kLiteral) return graph.constant(expr.value());
    if (expr.kind() != Expr::Kind::kStruct) {
      return is_inside(expr) ? selected(expr) : inputs[positions_.at(expr.id())];
    }
    std::vector<NamedSymbols> fields;
    for (const Field& field : expr.type().fields()) {
      fields.push_back({field.name, symbols(expr.elements()[fields.size()], graph, inputs)});
    }
    return Symbols::structure(std::move(fields), expr.type().tag());
  }

  const std::vector<Local>& calls_;
  std::unordered_map<const void*, Symbols> values_;
  std::vector<Expr> inputs_;
  std::unordered_map<const void*, size_t> positions_;
};

/// A lambda whose whole body can be one graph.
std::optional<Expr> fuse_lambda(const Expr& lambda) {
  const Expr& body = lambda.result();
  if (body.kind() != Expr::Kind::kBlock || !body.type().is_local() ||
      !lambda.type().parameter().value_or(Type()).is_local() ||
      !std::ranges::all_of(body.locals(), is_fusable, &Local::value)) {
    return std::nullopt;
  }
  bool is_closed = free_variables(lambda).empty();
  visit_preorder(body, [&](const Expr& part) {
    is_closed &= part.kind() != Expr::Kind::kData && part.kind() != Expr::Kind::kIntrinsic;
  });
  if (!is_closed) return std::nullopt;
  return Fusion(body.locals())
      .function(lambda.type().parameter(), lambda.parameter(), body.result());
}

/// Appends one call that does all of `calls`, and a local for each of them that is `wanted`.
void fuse_calls(const std::vector<Local>& calls, const std::unordered_set<const void*>& wanted,
                std::vector<Local>& locals) {
  Fusion fusion(calls);
  std::vector<Expr> outputs;
  for (const Local& local : calls) {
    if (local.value.argument()) fusion.take_inputs(*local.value.argument());
    if (wanted.contains(local.variable.id())) outputs.push_back(Expr::reference(local.variable));
  }
  const Expr call = fusion.call(Expr::tuple(outputs));
  const Variable fused("fused", call.type());
  locals.push_back({fused, call});
  for (size_t index = 0; index < outputs.size(); ++index) {
    locals.push_back({outputs[index].variable(), Expr::selection(Expr::reference(fused), index)});
  }
}

std::optional<Expr> fuse_block(const Expr& block) {
  // Even groups hold the fusable calls, and odd ones the rest. Each local joins the first group of
  // its kind that comes before nothing that it uses.
  std::vector<std::vector<Local>> groups;
  std::unordered_map<const void*, size_t> group_of;
  std::unordered_set<const void*> used_elsewhere;
  bool changes = false;
  for (const Local& local : block.locals()) {
    size_t group = 0;
    for_each_use(local.value, [&](const void* variable) {
      if (const auto found = group_of.find(variable); found != group_of.end()) {
        group = std::max(group, found->second);
      }
    });
    if ((group % 2 == 0) != is_fusable(local.value)) ++group;
    for_each_use(local.value, [&](const void* variable) {
      const auto found = group_of.find(variable);
      if (found != group_of.end() && found->second != group) used_elsewhere.insert(variable);
    });
    group_of.emplace(local.variable.id(), group);
    if (group >= groups.size()) groups.resize(group + 1);
    groups[group].push_back(local);
    changes |= group % 2 == 0 && groups[group].size() > 1;
  }
  if (!changes) return std::nullopt;
  for_each_use(block.result(), [&](const void* variable) { used_elsewhere.insert(variable); });
  std::vector<Local> locals;
  for (size_t group = 0; group < groups.size(); ++group) {
    if (group % 2 == 0 && groups[group].size() > 1) {
      fuse_calls(groups[group], used_elsewhere, locals);
    } else {
      locals.insert(locals.end(), groups[group].begin(), groups[group].end());
    }
  }
  return Expr::block(std::move(locals), block.result());
}

Expr fuse(const Expr& expr) {
  if (expr.kind() == Expr::Kind::kLambda) {
    if (std::optional<Expr> whole = fuse_lambda(expr)) return *whole;
  }
  const Expr inner = map_children(expr, fuse);
  return inner.kind() == Expr::Kind::kBlock ? fuse_block(inner).value_or(inner) : inner;
}

}  // namespace

Transformed fuse_local_computations(const Expr& expr) {
  Transformed merged = merge_chained_federated_maps_or_applys(expr);
  const Expr fused = fuse(merged.expr);
  if (fused.id() == merged.expr.id()) return merged;
  return {internal::call_dominant_form(fused), true};
}

}  // namespace hansa
