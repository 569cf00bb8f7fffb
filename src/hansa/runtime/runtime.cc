#include "hansa/runtime/runtime.h"

#include <atomic>
#include <list>
#include <mutex>

#include "hansa/base/profile.h"
#include "hansa/base/random.h"
#include "hansa/compiler/compile.h"
#include "hansa/runtime/client_stage.h"

namespace hansa {
namespace {

using compiler::ValueId;
using internal::CallState;
using internal::LoadedProgram;

void run_server_stage(const compiler::Stage& stage, CallState& call) {
  internal::RoutineRunner runner(call.program, stage.server);
  auto parameter = runner.parameters().begin();
  for (const ValueId id : stage.server.captured) *parameter++ = call.store.server[id];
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

struct Runtime::State {
  explicit State(const RuntimeOptions& options)
      : pool(options.threads == 0 ? available_cores() : options.threads),
        key(options.seed ? *options.seed : fresh_key()),
        engines(options.engine, {.optimize = options.optimize}) {}

  std::shared_ptr<const LoadedProgram> load(const Expr& computation) {
    constexpr size_t kMostPrograms = 64;
    const std::lock_guard lock(mutex);
    const auto found = std::ranges::find(programs, computation.id(),
                                         [](const auto& entry) { return entry.first.id(); });
    if (found != programs.end()) {
      programs.splice(programs.begin(), programs, found);
    } else {
      programs.emplace_front(computation, std::make_shared<const LoadedProgram>(
                                              compiler::compile(computation), engines));
      if (programs.size() > kMostPrograms) programs.pop_back();
    }
    return programs.front().second;
  }

  ThreadPool pool;
  uint64_t key;
  EngineChooser engines;
  std::atomic<uint64_t> calls = 0;
  std::mutex mutex;
  /// The most recently used first.
  std::list<std::pair<Expr, std::shared_ptr<const LoadedProgram>>> programs;
};

Runtime::Runtime(const RuntimeOptions& options) : state_(std::make_unique<State>(options)) {}

Runtime::~Runtime() = default;

int Runtime::threads() const { return state_->pool.size(); }

Value Runtime::run(const Computation& computation, const std::optional<Value>& argument,
                   const CallOptions& options) {
  const std::shared_ptr<const LoadedProgram> program = state_->load(computation.expr());
  const compiler::StagedProgram& staged = program->staged;
  internal::Arguments arguments(staged.type.parameter(), argument, options.clients);
  const internal::SinkPlan sinks(staged, options.sinks);
  CallState call{
      *program, arguments,
      derive_key(state_->key, options.call_number ? *options.call_number : state_->calls++)};
  call.store.server.resize(staged.values.size());
  call.store.clients.resize(staged.values.size());
  auto leaf = arguments.server_leaves().begin();
  for (const ValueId id : staged.parameters) call.store.server[id] = std::move(*leaf++);

  for (size_t index = 0; index < staged.stages.size(); ++index) {
    const compiler::Stage& stage = staged.stages[index];
    const auto name = [&](const char* party) {
      return [=] { return fmt::format("stage {}, {}", index + 1, party); };
    };
    {
      const ProfiledSpan span(Profile::Level::kStage, name("server"));
      state_->pool.run(1, [&] { run_server_stage(stage, call); });
    }
    if (stage.has_clients()) {
      const ProfiledSpan span(Profile::Level::kStage, name("clients"));
      const internal::StageSinks& own = sinks.of_stage(index);
      if (options.elsewhere != nullptr) {
        options.elsewhere->run(computation, index, own, call, state_->pool, options);
      } else {
        internal::run_client_stage(stage, own, call, state_->pool, options);
      }
    }
    for (const ValueId id : stage.released) {
      call.store.server[id].reset();
      call.store.clients[id] = std::vector<Tensor>();
    }
  }
  for (const internal::SunkField& field : sinks.of_stage(staged.stages.size()).fields) {
    const std::vector<std::string>& ids = arguments.client_ids();
    for (size_t position = 0; position < ids.size(); ++position)
      field.feed(ids[position], position, {}, call.store);
  }
  std::span<const ValueId> results = staged.results;
  return take_result(results, staged.type.result(), call, options.sinks);
}

}  // namespace hansa
