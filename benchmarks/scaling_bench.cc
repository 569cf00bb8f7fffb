// Whether time grows linearly from 10,000 to 100,000 block locals or graph nodes. Each line gives
// the processor time at both sizes, and their ratio: 10 is linear and 100 quadratic.
// Each try starts with cold caches and a trimmed heap, or only the small size would enjoy them.
// The larger size does not fit the caches, so check a high ratio by counting instructions.
#include <benchmark/benchmark.h>
#include <malloc.h>

#include <ctime>

#include "hansa/compiler/compile.h"
#include "hansa/formats/computation_format.h"
#include "hansa/graph/graph_spec.h"
#include "hansa/hansa.h"
#include "hansa/local/inspect.h"
#include "hansa/ops/builtin.h"

namespace hansa {
namespace {

constexpr DType kInt = DType::kInt32;

/// Each makes a function of an int32, of about that size.
using Program = Expr (*)(int size);
/// Does what is not timed, and gives what is.
using Task = std::function<std::function<void()>(const Expr& program)>;

Computation increment() {
  return local_computation(kInt, [](const Symbol& x) { return x + 1; });
}

Traced repeat(int times, Traced value, const std::function<Traced(const Traced&)>& step) {
  for (int done = 0; done < times; ++done) value = step(value);
  return value;
}

/// A block in which each local is a call on the one before.
Expr calls(int size) {
  const Computation next = increment();
  return federated_computation(kInt, [&](const Traced& x) { return repeat(size, x, next); }).expr();
}

Expr maps(int size) {
  const Computation next = increment();
  const auto step = [&](const Traced& each) { return federated_map(next, each); };
  return federated_computation(
             kInt,
             [&](const Traced& x) { return repeat(size, federated_value(x, kClients), step); })
      .expr();
}

/// Ten locals, over and over, with work for every transformation and two more stages each time.
Expr mixed(int size) {
  const Computation next = increment();
  const Computation same = federated_computation(kInt, [](const Traced& x) { return x; });
  const Computation twice = federated_computation(kInt, [&](const Traced& x) { return x + x; });
  const Expr modulus = Expr::literal(Tensor::scalar(97));
  const auto step = [&](const Traced& state) {
    next(state[0]);
    const Traced plain = next(same(state[0]));
    const Traced each = federated_map(twice, federated_map(same, federated_broadcast(state[1])));
    const Traced again = federated_map(next, federated_broadcast(federated_sum(each)));
    return Traced::tuple({Expr::selection(Expr::tuple({plain.expr()}), 0),
                          federated_secure_modular_sum(again, modulus)});
  };
  return federated_computation(
             kInt,
             [&](const Traced& x) {
               return repeat(size / 10, Traced::tuple({x, federated_value(x, kServer)}), step);
             })
      .expr();
}

/// One graph, a chain of which a fifth is not needed.
Expr graph(int size) {
  return local_computation(kInt,
                           [&](const Symbol& x) {
                             Symbol y = x;
                             for (int done = 0; done < size; done += 5) {
                               abs(y);
                               y = minimum(-y, x) + 1;
                             }
                             return y;
                           })
      .expr();
}

GraphSpec spec_of(const Expr& program) {
  const Subgraph part = graph_program_of(program)->subgraph();
  return {part.graph, "", {to_string(part.inputs[0])}, {to_string(part.outputs[0])}};
}

void cool_down() {
  malloc_trim(0);
  static std::vector<char> larger_than_any_cache(size_t{256} << 20);
  for (size_t at = 0; at < larger_than_any_cache.size(); at += 64) ++larger_than_any_cache[at];
  benchmark::ClobberMemory();
}

double milliseconds(const std::function<void()>& work, int tries) {
  double best = HUGE_VAL;
  for (int done = 0; done < tries; ++done) {
    cool_down();
    const std::clock_t start = std::clock();
    work();
    best = std::min(best, 1e3 * static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC);
  }
  return best;
}

void add(const std::string& name, Program program, const Task& task) {
  const auto measure = [=](benchmark::State& state) {
    while (state.KeepRunning()) {
      const double small = milliseconds(task(program(10'000)), 3);
      const double large = milliseconds(task(program(100'000)), 2);
      state.SetIterationTime(large / 1e3);
      state.SetLabel(fmt::format("10,000: {:6.1f} ms   100,000: {:7.1f} ms   ratio: {:4.1f}", small,
                                 large, large / small));
    }
  };
  benchmark::RegisterBenchmark(name.c_str(), measure)
      ->Iterations(1)
      ->UseManualTime()
      ->Unit(benchmark::kMillisecond);
}

Task timing(const std::function<void(const Expr&)>& work) {
  return [=](const Expr& program) { return [=] { work(program); }; };
}

void add_whole_path(const std::string& name, Program program) {
  add("write/" + name, program, timing([](const Expr& expr) { serialize_computation(expr); }));
  add("load/" + name, program, [](const Expr& expr) {
    return [bytes = serialize_computation(expr)] { deserialize_computation(bytes); };
  });
  if (program != graph) add("compile/" + name, program, timing(compiler::compile));
  add("first_run/" + name, program, timing([](const Expr& expr) {
        Runtime({.threads = 1}).run(Computation(expr), 1, {.clients = 2});
      }));
  add("next_run/" + name, program, [](const Expr& expr) {
    const auto runtime = std::make_shared<Runtime>(RuntimeOptions{.threads = 1});
    auto run = [=] { runtime->run(Computation(expr), 1, {.clients = 2}); };
    run();
    return run;
  });
}

void add_transformations() {
  const std::vector<std::pair<std::string, std::function<void(const Expr&)>>> transformations = {
      {"compiled_names", replace_compiled_computations_names_with_unique_names},
      {"unique_names", uniquify_reference_names},
      {"inline_locals", [](const Expr& expr) { inline_block_locals(expr); }},
      {"called_lambdas", replace_called_lambda_with_block},
      {"selections", replace_selection_from_tuple_with_element},
      {"unused_locals", remove_unused_block_locals},
      {"mapped_identities", remove_mapped_or_applied_identity},
      {"intrinsics", replace_intrinsics_with_bodies},
      {"secure_intrinsics", replace_secure_intrinsics_with_insecure_bodies},
      {"call_dominant", to_call_dominant},
      {"merge_maps", merge_chained_federated_maps_or_applys},
      {"fuse", fuse_local_computations}};
  for (const auto& [name, transform] : transformations)
    add(name + "/mixed", mixed, timing(transform));
  add("fuse/calls", calls, timing(fuse_local_computations));
  add("fuse/maps", maps, timing(fuse_local_computations));
}

const bool kRegistered = [] {
  add_whole_path("calls", calls);
  add_whole_path("mixed", mixed);
  add_whole_path("graph", graph);
  add_transformations();
  add("prune/graph", graph, timing(prune_tensorflow_proto));
  add("compose/graph", graph, timing([](const Expr& expr) {
        compose_graph_specs({spec_of(expr), spec_of(expr)}, builtin_ops());
      }));
  return true;
}();

}  // namespace
}  // namespace hansa
