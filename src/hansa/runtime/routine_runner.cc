#include "hansa/runtime/routine_runner.h"

#include "hansa/base/interrupt.h"
#include "hansa/base/random.h"
#include "hansa/runtime/device_plan.h"
#include "hansa/runtime/integer_inputs.h"
#include "hansa/tensor/random_dataset.h"

namespace hansa::internal {
namespace {

using compiler::Operation;
using compiler::Routine;

void find_calls(const Routine& routine, std::set<size_t>& called) {
  for (const Operation& operation : routine.code) {
    if (operation.body) find_calls(*operation.body, called);
    if (operation.kind == Operation::Kind::kCall) called.insert(operation.index);
  }
}

/// Whether it hands its parameters to a graph, in order, and gives that graph's results.
bool is_one_call(const Routine& routine) {
  if (routine.code.size() != 1) return false;
  const Operation& call = routine.code[0];
  compiler::ValueId next = 0;
  return call.kind == Operation::Kind::kCall && call.inputs.size() == routine.parameter_count &&
         std::ranges::all_of(call.inputs, [&](compiler::ValueId id) { return id == next++; }) &&
         call.outputs == routine.results;
}

/// Fills the parameters that follow `first` with an element and then the captured values.
void pass_element(std::span<Tensor> parameters, size_t first, std::vector<Tensor>& element,
                  std::span<const Tensor> captured) {
  const size_t expected = parameters.size() - first - captured.size();
  if (element.size() != expected) {
    throw ExecutionError("a sequence's type has {} tensors, but its element has {}", expected,
                         element.size());
  }
  std::ranges::copy(captured, std::ranges::move(element, parameters.subspan(first).begin()).out);
}

/// Every pass draws the same random numbers, so the sequence is one value however often it is read.
class MappedDataset : public Dataset {
 public:
  MappedDataset(std::shared_ptr<const LoadedProgram> program, const Routine& body,
                std::span<const Tensor> inputs, uint64_t key)
      : program_(std::move(program)),
        body_(body),
        source_(to_dataset(inputs[0])),
        captured_(inputs.begin() + 1, inputs.end()),
        key_(key) {
    const auto* inner = dynamic_cast<const MappedDataset*>(source_.get());
    depth_ = inner == nullptr ? 1 : inner->depth_ + 1;
  }

  int depth() const { return depth_; }
  std::unique_ptr<Iterator> iterate() const override { return std::make_unique<Pass>(*this); }

 private:
  class Pass : public Iterator {
   public:
    explicit Pass(const MappedDataset& dataset)
        : dataset_(dataset),
          source_(dataset.source_->iterate()),
          runner_(*dataset.program_, dataset.body_) {}

    bool next(std::vector<Tensor>& element) override {
      if (!source_->next(element)) return false;
      pass_element(runner_.parameters(), 0, element, dataset_.captured_);
      const std::span<Tensor> results = runner_.run({derive_key(dataset_.key_, position_++)});
      element.assign(std::move_iterator(results.begin()), std::move_iterator(results.end()));
      return true;
    }

   private:
    const MappedDataset& dataset_;
    std::unique_ptr<Iterator> source_;
    RoutineRunner runner_;
    uint64_t position_ = 0;
  };

  std::shared_ptr<const LoadedProgram> program_;
  const Routine& body_;
  DatasetPtr source_;
  std::vector<Tensor> captured_;
  uint64_t key_;
  int depth_;
};

Tensor map_lazily(const LoadedProgram& program, const Routine& body, std::span<const Tensor> inputs,
                  uint64_t key) {
  // Reading a chain of maps recurses through it, so a long one is cut by reading it now.
  constexpr int kLongestChain = 100;
  const auto mapped =
      std::make_shared<MappedDataset>(program.shared_from_this(), body, inputs, key);
  return to_tensor(mapped->depth() < kLongestChain ? mapped : make_dataset(read_all(*mapped)));
}

}  // namespace

LoadedProgram::LoadedProgram(compiler::StagedProgram program, EngineChooser& engines)
    : staged(std::move(program)), callables(staged.programs.size()) {
  std::set<size_t> called;
  for (const compiler::Stage& stage : staged.stages) {
    find_calls(stage.server, called);
    find_calls(stage.client, called);
    for (const compiler::Aggregation& aggregation : stage.aggregations) {
      if (aggregation.combine) find_calls(*aggregation.combine, called);
    }
  }
  std::vector<GraphProgramPtr> graphs;
  for (const size_t index : called) graphs.push_back(staged.programs[index]);
  const std::vector<CallablePtr> loaded = engines.load(graphs);
  auto callable = loaded.begin();
  for (const size_t index : called) callables[index] = *callable++;
  const auto* engine = dynamic_cast<const compiler::AcceleratingEngine*>(&engines.chosen());
  if (engine == nullptr) return;
  device = std::make_shared<DevicePlan>(
      *this, engine->accelerate(staged, std::vector(called.begin(), called.end())));
}

RoutineRunner::RoutineRunner(const LoadedProgram& program, const Routine& routine)
    : program_(program),
      routine_(routine),
      values_(routine.value_count),
      results_(routine.results.size()),
      bodies_(routine.code.size()) {}

std::span<Tensor> RoutineRunner::run(const Party& party) {
  check_interruption();
  // A step of a loop is often one call, which can take the registers as they are.
  if (is_one_call(routine_)) {
    const Operation& call = routine_.code[0];
    Invocation invocation{derive_key(party.random_key, call.site)};
    program_.callables[call.index]->call(parameters(), results_, invocation);
    HANSA_CHECK(results_.size() == call.outputs.size());
    for (Tensor& value : parameters()) value.reset();
    return results_;
  }
  const auto take = [&](const compiler::ValueIds& ids, const std::vector<uint8_t>& moves,
                        std::vector<Tensor>& into) {
    into.clear();
    for (size_t index = 0; index < ids.size(); ++index) {
      Tensor& value = values_[ids[index]];
      moves[index] != 0 ? into.push_back(std::move(value)) : into.push_back(value);
    }
  };
  for (const Operation& operation : routine_.code) {
    take(operation.inputs, operation.last_use, inputs_);
    execute(operation, party);
    HANSA_CHECK(outputs_.size() == operation.outputs.size());
    for (size_t index = 0; index < outputs_.size(); ++index)
      values_[operation.outputs[index]] = std::move(outputs_[index]);
    inputs_.clear();
  }
  take(routine_.results, routine_.moves_result, results_);
  for (Tensor& value : values_) value.reset();
  return results_;
}

void RoutineRunner::execute(const Operation& operation, const Party& party) {
  switch (operation.kind) {
    case Operation::Kind::kCall: {
      Invocation invocation{derive_key(party.random_key, operation.site)};
      program_.callables[operation.index]->call(inputs_, outputs_, invocation);
      break;
    }
    case Operation::Kind::kConstant:
      outputs_ = {operation.constant};
      break;
    case Operation::Kind::kReduce:
      reduce(operation, party);
      break;
    case Operation::Kind::kMap:
      outputs_ = {map_lazily(program_, *operation.body, inputs_,
                             derive_key(party.random_key, operation.site))};
      break;
    case Operation::Kind::kLoad:
      outputs_.clear();
      party.arguments->load(operation.index, party.position, outputs_);
      key_datasets(outputs_, party.random_key, operation.index);
      break;
    case Operation::Kind::kCountClients:
      check_mean_has_clients(party.arguments->client_ids().size());
      outputs_ = {Tensor::scalar<int64_t>(std::ssize(party.arguments->client_ids()))};
      break;
    case Operation::Kind::kKeys:
      outputs_ = {to_tensor(make_dataset(checked_keys(inputs_[0], inputs_[1])))};
      break;
    case Operation::Kind::kSecureInput:
      outputs_ = {secure_input(operation.intrinsic, inputs_[0], inputs_[1])};
      break;
    case Operation::Kind::kModularAdd:
      outputs_ = {modular_add(inputs_[0], inputs_[1], inputs_[2])};
      break;
  }
}

void RoutineRunner::reduce(const Operation& operation, const Party& party) {
  std::unique_ptr<RoutineRunner>& body = bodies_[&operation - routine_.code.data()];
  if (!body) body = std::make_unique<RoutineRunner>(program_, *operation.body);
  // The state is moved from step to step, so each step can update it in place.
  std::span<Tensor> state = std::span(inputs_).subspan(1, operation.outputs.size());
  const std::span<const Tensor> captured = std::span(inputs_).subspan(1 + state.size());
  const uint64_t key = derive_key(party.random_key, operation.site);
  const DatasetPtr dataset = to_dataset(inputs_[0]);
  const std::unique_ptr<Iterator> iterator = dataset->iterate();
  for (uint64_t step = 0; iterator->next(element_); ++step) {
    std::ranges::move(state, body->parameters().begin());
    pass_element(body->parameters(), state.size(), element_, captured);
    state = body->run({derive_key(key, step)});
  }
  outputs_.resize(state.size());
  std::ranges::move(state, outputs_.begin());
}

}  // namespace hansa::internal
