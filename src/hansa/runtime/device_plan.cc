#include "hansa/runtime/device_plan.h"

#include <atomic>

#include "hansa/compiler/flat_program.h"

namespace hansa::internal {
namespace {

using compiler::Aggregation;
using compiler::Operation;
using compiler::ValueId;

/// The places among a client's results of the trees' inputs. None unless a device can sum them all.
std::vector<std::pair<size_t, Intrinsic>> summable(const compiler::Stage& stage) {
  std::vector<std::pair<size_t, Intrinsic>> summed;
  size_t place = 0;
  for (const Aggregation& aggregation : stage.aggregations) {
    for (const Type& leaf : aggregation.sent.leaves()) {
      if (aggregation.kind == Aggregation::Kind::kTree) {
        if (aggregation.intrinsic == Intrinsic::kSecureModularSum || !leaf.is_tensor() ||
            !leaf.shape().is_static() || !is_real(leaf.dtype()))
          return {};
        summed.emplace_back(place, aggregation.intrinsic);
      }
      ++place;
    }
  }
  return summed;
}

}  // namespace

SplitRoutine::SplitRoutine(const LoadedProgram& program, const compiler::Accelerator& accelerator,
                           const compiler::Routine& routine,
                           std::vector<std::pair<size_t, Intrinsic>> summed)
    : program_(program), accelerator_(accelerator), routine_(routine), summed_(std::move(summed)) {
  // The host has the even turns, and each operation takes the first turn that it can.
  std::vector<std::vector<Operation>> turns;
  std::vector<size_t> made_in(routine.value_count);
  std::vector<size_t> needed_until(routine.value_count);
  for (const Operation& operation : routine.code) {
    size_t turn = 0;
    for (const ValueId id : operation.inputs) turn = std::max(turn, made_in[id]);
    if ((turn % 2 == 1) != accelerator.can_run(operation)) ++turn;
    turns.resize(std::max(turns.size(), turn + 1));
    turns[turn].push_back(operation);
    for (const ValueId id : operation.inputs) needed_until[id] = std::max(needed_until[id], turn);
    for (const ValueId id : operation.outputs) made_in[id] = turn;
  }
  if (turns.empty() || turns.size() % 2 == 1) summed_.clear();
  std::vector<bool> is_summed(routine.results.size());
  compiler::ValueIds totals;
  std::vector<Intrinsic> intrinsics;
  for (const auto& [place, intrinsic] : summed_) {
    is_summed[place] = true;
    totals.push_back(routine.results[place]);
    intrinsics.push_back(intrinsic);
  }
  for (size_t place = 0; place < routine.results.size(); ++place) {
    size_t& until = needed_until[routine.results[place]];
    until = std::max(until, turns.size() - (is_summed[place] ? 1 : 0));
  }
  for (size_t turn = 0; turn < turns.size(); ++turn) {
    if (turns[turn].empty()) continue;
    const bool is_last = turn + 1 == turns.size();
    Part& part = parts_.emplace_back();
    if (is_last) part.outputs = totals;
    for (const Operation& operation : turns[turn]) {
      std::ranges::copy_if(operation.outputs, std::back_inserter(part.outputs),
                           [&](ValueId id) { return needed_until[id] > turn; });
    }
    part.routine = compiler::make_routine({}, std::move(turns[turn]), part.outputs);
    if (turn % 2 == 1)
      part.device = accelerator.load(part.routine, is_last ? intrinsics : std::vector<Intrinsic>());
  }
}

bool SplitRoutine::uses_device() const {
  return std::ranges::any_of(parts_, [](const Part& part) { return part.device != nullptr; });
}

bool SplitRoutine::returns_to_device() const {
  return std::ranges::count_if(parts_, [](const Part& part) { return part.device != nullptr; }) > 1;
}

void SplitRoutine::note_host_succeeded() const {
  for (const Part& part : parts_) {
    if (part.device) part.device->note_host_succeeded();
  }
}

std::optional<std::vector<Column>> SplitRoutine::run(std::vector<Column> values,
                                                     const RunPart& run_part) const {
  values.resize(routine_.value_count);
  for (const Part& part : parts_) {
    std::vector<Column> arguments;
    for (const ValueId id : part.routine.captured) arguments.push_back(values[id]);
    std::optional<std::vector<Column>> made = run_part(part, std::move(arguments));
    if (!made) return std::nullopt;
    for (size_t index = 0; index < made->size(); ++index) {
      if (!(*made)[index].empty()) values[part.outputs[index]] = std::move((*made)[index]);
    }
  }
  std::vector<Column> results;
  for (const ValueId id : routine_.results) results.push_back(values[id]);
  for (const auto& [place, intrinsic] : summed_) results[place].clear();
  return results;
}

std::vector<Column> SplitRoutine::run_on_host(const Part& part, std::span<const Party> parties,
                                              const std::vector<Column>& arguments,
                                              ThreadPool* pool) const {
  std::vector<Column> results(part.outputs.size(), Column(parties.size()));
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    RoutineRunner runner(program_, part.routine);
    for (size_t party = 0; (party = next++) < parties.size();) {
      auto parameter = runner.parameters().begin();
      for (const Column& column : arguments) *parameter++ = compiler::member(column, party);
      auto column = results.begin();
      for (Tensor& result : runner.run(parties[party])) (*column++)[party] = std::move(result);
    }
  };
  if (pool == nullptr) {
    work();
  } else {
    pool->run(std::min<int>(pool->size(), parties.size()), work);
  }
  return results;
}

std::vector<Tensor> SplitRoutine::run_alone(const Party& party,
                                            std::vector<Tensor> arguments) const {
  std::vector<Column> columns;
  for (Tensor& argument : arguments) columns.push_back({std::move(argument)});
  const auto run_part = [&](const Part& part, const std::vector<Column>& given) {
    std::optional<std::vector<Column>> made;
    std::vector<Tensor> totals;
    if (part.device && accelerator_.is_worthwhile(part.routine, given))
      made = part.device->run({&party.random_key, 1}, given, totals);
    return made ? made : run_on_host(part, {&party, 1}, given, nullptr);
  };
  columns = *run(std::move(columns), run_part);
  std::vector<Tensor> results;
  for (Column& column : columns) results.push_back(std::move(column[0]));
  return results;
}

std::optional<std::vector<Column>> SplitRoutine::run_together(std::span<const Party> parties,
                                                              std::vector<Column> arguments,
                                                              std::vector<Tensor>& totals,
                                                              ThreadPool& pool) const {
  std::vector<uint64_t> keys;
  for (const Party& party : parties) keys.push_back(party.random_key);
  return run(std::move(arguments), [&](const Part& part, const std::vector<Column>& given) {
    std::vector<Tensor> none;
    if (part.device)
      return part.device->run(keys, given, has_totals() && &part == &parts_.back() ? totals : none);
    try {
      return std::optional(run_on_host(part, parties, given, &pool));
    } catch (const Error&) {
      // It is some client's fault, and running them one by one tells whose.
      return std::optional<std::vector<Column>>();
    }
  });
}

DevicePlan::DevicePlan(const LoadedProgram& program,
                       std::unique_ptr<compiler::Accelerator> accelerator)
    : first_stage_(program.staged.stages.data()), accelerator_(std::move(accelerator)) {
  for (const compiler::Stage& stage : program.staged.stages) {
    servers_.emplace_back(program, *accelerator_, stage.server);
    clients_.emplace_back(program, *accelerator_, stage.client, summable(stage));
    apart_.emplace_back(program, *accelerator_, stage.client);
  }
}

}  // namespace hansa::internal
