// What counting traffic and keeping clients' state add to a round of many small clients: softmax
// regression on 20 examples each, with a local bias.
#include <algorithm>
#include <chrono>

#include "hansa/hansa.h"
#include "hansa/learning/algorithms.h"
#include "hansa/learning/sequential.h"

using namespace hansa;

int main() {
  constexpr size_t kCohort = 1000;
  constexpr size_t kRepeats = 41;
  const learning::Model model = learning::sequential_classifier({784}, {learning::dense(10)});
  const learning::LearningProcess process = learning::build_fed_avg(
      model, {.roles = [](const std::string& name, bool) {
        return name == "dense.bias" ? learning::Role::kLocal : learning::Role::kAveraged;
      }});
  const Value batch = Value::tuple(
      {Tensor::full(DType::kFloat32, {10, 784}, 0.01), Tensor::zeros(DType::kInt32, {10})});
  const Value data =
      Value::clients(std::vector(kCohort, Value::sequence({batch, batch}, model.batch)));
  Runtime runtime({.threads = 1});
  const Value state = runtime.run(process.initialize);
  const Value first = runtime.run(*process.initial_client_state);
  const Value everyone = Value::clients(std::vector(kCohort, first));

  Traffic traffic;
  ClientStateStore in_memory(first);
  ClientStateStore on_disk(first, {.memory_bytes = 0});
  const auto plain = [&](const CallOptions& options) {
    runtime.run(process.next, Value::tuple({state, data, everyone}), options);
  };
  const auto stored = [&](ClientStateStore& store) {
    runtime.run(process.next, Value::tuple({state, data, store.cohort(data.client_ids())}),
                {.sinks = {{"client_state", store.sink()}}});
    store.commit();
  };
  struct Variant {
    const char* name;
    std::function<void()> round;
    std::vector<double> microseconds;
  };
  std::vector<Variant> variants = {
      {"States in the result", [&] { plain({}); }},
      {"Likewise, counting traffic", [&] { plain({.traffic = &traffic}); }},
      {"States in a store, in memory", [&] { stored(in_memory); }},
      {"States in a store, on disk", [&] { stored(on_disk); }}};
  for (size_t repeat = 0; repeat < kRepeats; ++repeat) {
    for (Variant& variant : variants) {
      const auto start = std::chrono::steady_clock::now();
      variant.round();
      const std::chrono::duration<double, std::micro> took =
          std::chrono::steady_clock::now() - start;
      variant.microseconds.push_back(took.count() / kCohort);
    }
  }
  fmt::print("| Round | Median per client (us) | Ratio |\n|---|---|---|\n");
  for (Variant& variant : variants) {
    std::ranges::sort(variant.microseconds);
    const double median = variant.microseconds[kRepeats / 2];
    fmt::print("| {} | {:.1f} | {:.2f} |\n", variant.name, median,
               median / variants[0].microseconds[kRepeats / 2]);
  }
}
