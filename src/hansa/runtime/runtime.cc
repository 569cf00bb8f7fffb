#include "hansa/runtime/runtime.h"

#include <atomic>
#include <list>
#include <mutex>

#include "hansa/base/random.h"
#include "hansa/compiler/compile.h"
#include "hansa/runtime/call.h"
#include "hansa/runtime/ranks.h"
#include "hansa/runtime/shared_work.h"

namespace hansa {
namespace {

using internal::LoadedProgram;

struct CachedProgram {
  Expr computation;
  std::shared_ptr<const LoadedProgram> loaded;
  internal::AgreedProgram agreed;
};

int threads_for(const RuntimeOptions& options) {
  if (options.threads != 0) return options.threads;
  return options.ranks ? options.ranks->threads() : available_cores();
}

uint64_t key_for(const RuntimeOptions& options) {
  if (options.seed) return *options.seed;
  return options.ranks ? options.ranks->next_key() : fresh_key();
}

}  // namespace

struct Runtime::State {
  explicit State(const RuntimeOptions& options)
      : pool(threads_for(options)),
        key(key_for(options)),
        engines(options.engine, {.optimize = options.optimize}),
        ranks(options.ranks) {}

  std::shared_ptr<CachedProgram> load(const Expr& computation) {
    constexpr size_t kMostPrograms = 64;
    const std::lock_guard lock(mutex);
    const auto found = std::ranges::find(programs, computation.id(),
                                         [](const auto& entry) { return entry->computation.id(); });
    if (found != programs.end()) {
      programs.splice(programs.begin(), programs, found);
    } else {
      auto loaded = std::make_shared<const LoadedProgram>(compiler::compile(computation), engines);
      programs.push_front(std::make_shared<CachedProgram>(CachedProgram{computation, loaded}));
      if (programs.size() > kMostPrograms) programs.pop_back();
    }
    return programs.front();
  }

  ThreadPool pool;
  uint64_t key;
  EngineChooser engines;
  std::shared_ptr<Ranks> ranks;
  std::atomic<uint64_t> calls = 0;
  std::mutex mutex;
  /// The most recently used first.
  std::list<std::shared_ptr<CachedProgram>> programs;
};

Runtime::Runtime(const RuntimeOptions& options) : state_(std::make_unique<State>(options)) {}

Runtime::~Runtime() = default;

int Runtime::threads() const { return state_->pool.size(); }
const std::shared_ptr<Ranks>& Runtime::ranks() const { return state_->ranks; }

Value Runtime::run(const Computation& computation, const std::optional<Value>& argument,
                   const CallOptions& options) {
  const std::shared_ptr<CachedProgram> program = state_->load(computation.expr());
  const compiler::StagedProgram& staged = program->loaded->staged;
  internal::Arguments arguments(staged.type.parameter(), argument, options.clients);
  const uint64_t key =
      derive_key(state_->key, options.call_number ? *options.call_number : state_->calls++);
  ThreadPool& pool = state_->pool;

  if (state_->ranks && options.elsewhere == nullptr &&
      std::ranges::any_of(staged.stages, &compiler::Stage::has_clients)) {
    const auto load = [&](const Expr& wanted) { return state_->load(wanted)->loaded; };
    return state_->ranks->run(
        {computation.expr(), load, program->agreed, arguments, key, pool, options});
  }
  internal::Call call(program->loaded, arguments, key, options);
  call.run_stages(&pool, [&](size_t index) {
    const internal::StageSinks& sinks = call.sinks_of(index);
    if (options.elsewhere != nullptr) {
      options.elsewhere->run(computation, index, sinks, call.state(), pool, options);
    } else {
      internal::run_client_stage(staged.stages[index], sinks, call.state(), pool, options);
    }
  });
  call.feed_last_sinks([](size_t) { return true; });
  return call.result();
}

}  // namespace hansa
