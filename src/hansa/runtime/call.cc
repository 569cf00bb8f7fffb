#include "hansa/runtime/call.h"

#include "hansa/base/profile.h"
#include "hansa/runtime/bundle.h"
#include "hansa/runtime/device_plan.h"
#include "hansa/tensor/kept_blocks.h"
#include "hansa/tensor/random_dataset.h"

namespace hansa::internal {
namespace {

using compiler::ValueId;

void run_server_stage(const compiler::Stage& stage, CallState& call) {
  if (call.program.device) {
    std::vector<Tensor> arguments;
    for (const ValueId id : stage.server.captured) arguments.push_back(call.store.server[id]);
    std::vector<Tensor> results = call.program.device->server(stage).run_alone(
        {call.random_key, &call.arguments}, std::move(arguments));
    auto result = results.begin();
    for (const ValueId id : stage.server_outputs) call.store.server[id] = std::move(*result++);
    return;
  }
  RoutineRunner runner(call.program, stage.server);
  auto parameter = runner.parameters().begin();
  // A sum that nothing else holds becomes the mean, and then the next weights, in place.
  const std::set<ValueId> unread = unread_by_clients(stage, true);
  for (const ValueId id : stage.server.captured) {
    Tensor& value = call.store.server[id];
    *parameter++ = unread.contains(id) ? std::move(value) : Tensor(value);
  }
  auto result = runner.run({call.random_key, &call.arguments}).begin();
  for (const ValueId id : stage.server_outputs) call.store.server[id] = std::move(*result++);
}

/// The value of type `type` whose leaves are the first of `ids`, with `<>` for the fields that
/// `sinks` names.
Value take_result(std::span<const ValueId>& ids, const Type& type, const CallState& call,
                  const std::map<std::string, Sink>& sinks = {}) {
  if (type.is_struct() && !type.is_local()) {
    std::vector<std::pair<std::string, Value>> fields;
    for (const Field& field : type.fields()) {
      const bool sunk = sinks.contains(field.name);
      if (sunk) ids = ids.subspan(field.type.leaf_count());
      fields.emplace_back(field.name, sunk ? Value() : take_result(ids, field.type, call));
    }
    return Value::structure(std::move(fields));
  }
  const std::span<const ValueId> mine = ids.first(type.leaf_count());
  ids = ids.subspan(mine.size());
  std::vector<Tensor> leaves(mine.size());
  const auto assemble = [&](size_t position) {
    for (size_t index = 0; index < mine.size(); ++index) {
      const ValueId id = mine[index];
      leaves[index] = call.program.staged.values[id].per_client ? call.store.clients[id][position]
                                                                : call.store.server[id];
    }
    return unflatten(leaves, type.is_federated() ? type.member() : type);
  };
  if (!is_per_client(type)) return assemble(0);
  const std::vector<std::string>& client_ids = call.arguments.client_ids();
  std::vector<Value> members;
  members.reserve(client_ids.size());
  for (size_t position = 0; position < client_ids.size(); ++position)
    members.push_back(assemble(position));
  return Value::clients(std::move(members), client_ids);
}

}  // namespace

Call::Call(std::shared_ptr<const LoadedProgram> program, Arguments& arguments, uint64_t random_key,
           const CallOptions& options)
    : program_(std::move(program)),
      options_(options),
      sinks_(program_->staged, options.sinks),
      state_{*program_, arguments, random_key} {
  const compiler::StagedProgram& staged = program_->staged;
  state_.store.server.resize(staged.values.size());
  state_.store.clients.resize(staged.values.size());
  key_datasets(arguments.server_leaves(), random_key);
  auto leaf = arguments.server_leaves().begin();
  for (const ValueId id : staged.parameters) state_.store.server[id] = std::move(*leaf++);
}

void Call::run_stages(ThreadPool* server, const std::function<void(size_t)>& run_clients) {
  const KeptBlocks kept;
  for (size_t index = 0; index < program_->staged.stages.size(); ++index) {
    const compiler::Stage& stage = program_->staged.stages[index];
    const auto name = [&](const char* party) {
      return [=] { return fmt::format("stage {}, {}", index + 1, party); };
    };
    if (server != nullptr) {
      const ProfiledSpan span(Profile::Level::kStage, name("server"));
      server->run(1, [&] { run_server_stage(stage, state_); });
    }
    if (stage.has_clients()) {
      const ProfiledSpan span(Profile::Level::kStage, name("clients"));
      run_clients(index);
    }
    for (const ValueId id : stage.released) {
      state_.store.server[id].reset();
      state_.store.clients[id] = std::vector<Tensor>();
    }
  }
}

bool Call::has_last_sinks() const {
  return !sinks_of(program_->staged.stages.size()).fields.empty();
}

void Call::feed_last_sinks(const std::function<bool(size_t)>& is_here) {
  for (const SunkField& field : sinks_of(program_->staged.stages.size()).fields) {
    const std::vector<std::string>& ids = state_.arguments.client_ids();
    for (size_t position = 0; position < ids.size(); ++position) {
      if (is_here(position)) field.feed(ids[position], position, {}, state_.store);
    }
  }
}

Value Call::result() const {
  std::span<const ValueId> results = program_->staged.results;
  return take_result(results, program_->staged.type.result(), state_, options_.sinks);
}

}  // namespace hansa::internal
