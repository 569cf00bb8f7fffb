#include <limits>

#include "hansa/compiler/flat_program.h"

namespace hansa::compiler {
namespace {

constexpr int kNever = std::numeric_limits<int>::max();

class Scheduler {
 public:
  explicit Scheduler(FlatProgram flat)
      : program_(std::move(flat.header)), code_(std::move(flat.code)), stage_of_(code_.size()) {}

  StagedProgram run() && {
    mark_fixed_values();
    schedule_early();
    // Work that only the result needs must not pull the work for an aggregation into an earlier
    // stage, whose whole cohort would then be kept.
    delay_client_work(/*for_aggregations_only=*/true);
    follow_inputs();
    delay_client_work(/*for_aggregations_only=*/false);
    std::vector<Draft> drafts(*std::ranges::max_element(ready_) + 1);
    for (size_t index = 0; index < code_.size(); ++index) {
      Draft& draft = drafts[stage_of_[index]];
      if (auto* placed = std::get_if<PlacedOperation>(&code_[index])) {
        (placed->per_client ? draft.client : draft.server).push_back(std::move(placed->operation));
      } else {
        draft.aggregations.push_back(std::get<Aggregation>(std::move(code_[index])));
      }
    }
    // Going backwards, what later stages need is known when each stage is made.
    needed_later_.resize(program_.values.size());
    for (const ValueId id : program_.results) needed_later_[id] = true;
    program_.stages.resize(drafts.size());
    for (size_t index = drafts.size(); index-- > 0;)
      program_.stages[index] = make_stage(std::move(drafts[index]));
    return std::move(program_);
  }

 private:
  struct Draft {
    std::vector<Operation> server;
    std::vector<Operation> client;
    std::vector<Aggregation> aggregations;
  };

  void mark_fixed_values() {
    const auto is_fixed = [&](ValueId id) { return program_.values[id].is_fixed; };
    for (const auto& step : code_) {
      const auto* placed = std::get_if<PlacedOperation>(&step);
      if (placed == nullptr || placed->per_client ||
          placed->operation.kind == Operation::Kind::kCountClients ||
          !std::ranges::all_of(placed->operation.inputs, is_fixed)) {
        continue;
      }
      for (const ValueId id : placed->operation.outputs) program_.values[id].is_fixed = true;
    }
  }

  void schedule_early() {
    // The extra entry gives a program with no values its one stage.
    ready_.resize(program_.values.size() + 1);
    const auto latest = [&](const ValueIds& ids) {
      int stage = 0;
      for (const ValueId id : ids) stage = std::max(stage, ready_[id]);
      return stage;
    };
    for (size_t index = 0; index < code_.size(); ++index) {
      if (const auto* placed = std::get_if<PlacedOperation>(&code_[index])) {
        stage_of_[index] = latest(placed->operation.inputs);
        for (const ValueId id : placed->operation.outputs) ready_[id] = stage_of_[index];
      } else {
        const Aggregation& aggregation = std::get<Aggregation>(code_[index]);
        stage_of_[index] = std::max(latest(aggregation.inputs), latest(server_inputs(aggregation)));
        for (const ValueId id : aggregation.outputs) ready_[id] = stage_of_[index] + 1;
      }
    }
  }

  void delay_client_work(bool for_aggregations_only) {
    std::vector<int> first_need(program_.values.size(), kNever);
    for (size_t index = code_.size(); index-- > 0;) {
      const auto* placed = std::get_if<PlacedOperation>(&code_[index]);
      if (placed != nullptr && placed->per_client) {
        int stage = kNever;
        for (const ValueId id : placed->operation.outputs) stage = std::min(stage, first_need[id]);
        if (stage != kNever) stage_of_[index] = stage;
        if (stage == kNever && for_aggregations_only) continue;
      }
      for (const ValueId id : placed != nullptr ? placed->operation.inputs
                                                : std::get<Aggregation>(code_[index]).inputs) {
        first_need[id] = std::min(first_need[id], stage_of_[index]);
      }
    }
  }

  /// Moves each client operation to the stage that makes its last input, if that is later.
  void follow_inputs() {
    std::vector<int> made_in(program_.values.size());
    for (size_t index = 0; index < code_.size(); ++index) {
      const auto* placed = std::get_if<PlacedOperation>(&code_[index]);
      if (placed == nullptr || !placed->per_client) continue;
      for (const ValueId id : placed->operation.inputs)
        stage_of_[index] = std::max(stage_of_[index], made_in[id]);
      for (const ValueId id : placed->operation.outputs) made_in[id] = stage_of_[index];
    }
  }

  ValueIds needed_outputs(const std::vector<Operation>& code) const {
    ValueIds ids;
    for (const Operation& operation : code) {
      std::ranges::copy_if(operation.outputs, std::back_inserter(ids),
                           [&](ValueId id) { return needed_later_[id]; });
    }
    return ids;
  }

  Stage make_stage(Draft draft) {
    Stage stage{.aggregations = std::move(draft.aggregations),
                .kept = needed_outputs(draft.client)};
    const auto need = [&](const ValueIds& ids) {
      for (const ValueId id : ids) {
        if (!needed_later_[id]) stage.released.push_back(id);
        needed_later_[id] = true;
      }
    };
    ValueIds sent;
    for (const Aggregation& aggregation : stage.aggregations) {
      sent.insert(sent.end(), aggregation.inputs.begin(), aggregation.inputs.end());
      need(server_inputs(aggregation));
    }
    sent.insert(sent.end(), stage.kept.begin(), stage.kept.end());
    stage.client = make_routine({}, std::move(draft.client), sent);
    need(stage.client.captured);
    stage.server_outputs = needed_outputs(draft.server);
    stage.server = make_routine({}, std::move(draft.server), stage.server_outputs);
    need(stage.server.captured);
    return stage;
  }

  StagedProgram program_;
  decltype(FlatProgram::code) code_;
  std::vector<int> stage_of_;
  /// The first stage in which each value can exist.
  std::vector<int> ready_;
  std::vector<bool> needed_later_;
};

}  // namespace

StagedProgram split_into_stages(FlatProgram program) { return Scheduler(std::move(program)).run(); }

}  // namespace hansa::compiler
