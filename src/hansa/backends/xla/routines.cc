#include "hansa/backends/xla/routines.h"

#include "hansa/backends/xla/tracing/batches.h"

namespace hansa::xla {
namespace {

using compiler::Operation;
using compiler::Routine;

/// Up to so many numbers, as metrics have, are quicker to fetch than to compile for.
constexpr size_t kLargestForHost = 256;

/// A dataset's components, as a graph orders them.
Traced entering(const Traced& dataset, const Type& element) {
  const auto& declared = object_of<Batches>(dataset);
  Batches batches = declared;
  const std::vector<size_t> order = graph_component_order(element);
  for (size_t index = 0; index < batches.components.size(); ++index)
    batches.components[index] = declared.components.at(order.at(index));
  return traced_object(std::move(batches));
}

class RoutineAccelerator : public compiler::Accelerator {
 public:
  RoutineAccelerator(std::shared_ptr<Session> session, const compiler::StagedProgram& program,
                     std::vector<std::shared_ptr<const Graph>> graphs)
      : session_(std::move(session)), program_(program), graphs_(std::move(graphs)) {}

  bool can_run(const Operation& operation) const override {
    if (operation.kind == Operation::Kind::kConstant) return is_plain(operation.constant.dtype());
    if (operation.kind == Operation::Kind::kReduce) {
      return std::ranges::all_of(operation.body->code,
                                 [&](const Operation& inner) { return can_run(inner); });
    }
    if (operation.kind != Operation::Kind::kCall) return false;
    const auto has_numbers = [](const Type& leaf) {
      return leaf.is_tensor() && is_plain(leaf.dtype());
    };
    const auto can_enter = [&](const Type& leaf) {
      return leaf.is_sequence() ? std::ranges::all_of(leaf.element().leaves(), has_numbers)
                                : has_numbers(leaf);
    };
    const Type& type = program_.programs[operation.index]->type();
    return graphs_[operation.index]->host_ops().empty() &&
           std::ranges::all_of(type.parameter().value_or(Type()).leaves(), can_enter) &&
           std::ranges::all_of(type.result().leaves(), has_numbers);
  }

  std::unique_ptr<compiler::DeviceRoutine> load(const Routine& routine,
                                                std::vector<Intrinsic> totals) const override {
    Function function{[this, &routine](Tracer& tracer, const Traceds& arguments, const Key& key) {
      return trace(tracer, routine, arguments, key);
    }};
    for (const Intrinsic intrinsic : totals) {
      function.totals.push_back(intrinsic == Intrinsic::kMin   ? Reduction::kMin
                                : intrinsic == Intrinsic::kMax ? Reduction::kMax
                                                               : Reduction::kSum);
    }
    return std::make_unique<StackedFunction>(session_, std::move(function));
  }

  bool is_worthwhile(const Routine& routine, std::span<const Column> arguments) const override {
    if (session_->options().every_graph || is_heavy(routine)) return true;
    // First weights are made once, and on the host they have the native engine's bits.
    if (!program_.type.parameter()) return false;
    return std::ranges::any_of(arguments, [](const Column& column) {
      return is_plain(column[0].dtype()) && column[0].size() > kLargestForHost;
    });
  }

 private:
  bool is_heavy(const Routine& routine) const {
    return std::ranges::any_of(routine.code, [&](const Operation& operation) {
      if (operation.kind == Operation::Kind::kCall) return graphs_[operation.index]->is_heavy();
      return operation.body && is_heavy(*operation.body);
    });
  }

  /// As `RoutineRunner` runs it, with the same random keys.
  Traceds trace(Tracer& tracer, const Routine& routine, Traceds values, const Key& key) const {
    if (values.size() != routine.parameter_count)
      throw Unlowerable("a sequence's element does not have its type");
    values.resize(routine.value_count);
    const auto values_of = [&](const compiler::ValueIds& ids) {
      Traceds list;
      for (const compiler::ValueId id : ids) list.push_back(values[id]);
      return list;
    };
    for (const Operation& operation : routine.code) {
      const Key own = derived(key, operation.site);
      const Traceds inputs = values_of(operation.inputs);
      const Traceds outputs =
          operation.kind == Operation::Kind::kConstant ? Traceds{traced(operation.constant)}
          : operation.kind == Operation::Kind::kCall   ? call(tracer, operation.index, inputs, own)
                                                       : fold(tracer, operation, inputs, own);
      for (size_t index = 0; index < outputs.size(); ++index)
        values[operation.outputs[index]] = outputs[index];
    }
    return values_of(routine.results);
  }

  Traceds call(Tracer& tracer, size_t graph, Traceds inputs, const Key& key) const {
    const Type& type = program_.programs[graph]->type();
    std::vector<Type> leaves = type.parameter().value_or(Type()).leaves();
    for (size_t index = 0; index < leaves.size(); ++index) {
      if (leaves[index].is_sequence())
        inputs[index] = entering(inputs[index], leaves[index].element());
    }
    const Scope scope{key};
    Traceds results = tracer.run(graphs_[graph]->program(), inputs, scope);
    tracer.end(scope);
    leaves = type.result().leaves();
    for (size_t index = 0; index < leaves.size(); ++index) {
      if (!may_be(results[index], leaves[index].spec()))
        throw Unlowerable("result {} may not be the {} that is declared", index, leaves[index]);
    }
    return results;
  }

  Traceds fold(Tracer& tracer, const Operation& operation, const Traceds& inputs,
               const Key& key) const {
    return fold_batches(tracer, inputs, operation.outputs.size(),
                        [&](const Val& index, const Traceds& given) {
                          return trace(tracer, *operation.body, given, derived(key, index));
                        });
  }

  std::shared_ptr<Session> session_;
  const compiler::StagedProgram& program_;
  std::vector<std::shared_ptr<const Graph>> graphs_;
};

}  // namespace

std::unique_ptr<compiler::Accelerator> make_accelerator(
    std::shared_ptr<Session> session, const compiler::StagedProgram& program,
    std::vector<std::shared_ptr<const Graph>> graphs) {
  return std::make_unique<RoutineAccelerator>(std::move(session), program, std::move(graphs));
}

}  // namespace hansa::xla
