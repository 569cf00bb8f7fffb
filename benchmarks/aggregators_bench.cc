// What each aggregator costs a round, beside the weighted mean, for updates the size of mlp.toml's.
#include <benchmark/benchmark.h>

#include <ctime>

#include "hansa/hansa.h"

namespace hansa::aggregators {
namespace {

const Type& update_type() {
  static const Type type = parse_type(
      "<float32[784,200],float32[200],float32[200,200],float32[200],float32[200,10],float32[10]>");
  return type;
}

Value random_updates(int64_t clients) {
  const Computation draw = local_computation([](const GraphBuilder& graph) {
    return map_leaves(leafwise::zeros(graph, update_type()),
                      [](const Symbol& x) { return 0.01 * random_normal(shape_of(x)); });
  });
  return Runtime({.seed = 1})
      .run(federated_computation([&] { return federated_eval(draw, kClients); }), {},
           {.clients = clients});
}

/// Runs one round again and again, on one thread.
class Timer {
 public:
  Timer(const Factory& factory, const Value& updates)
      : process_(factory.create(update_type(), DType::kFloat32)),
        runtime_({.threads = 1}),
        argument_(Value::tuple({runtime_.run(process_.initialize), updates,
                                Value::clients(std::vector<Value>(updates.size(), 600.0F))})) {
    runtime_.run(process_.next, argument_, {.traffic = &traffic_});
  }

  void run() {
    const std::clock_t start = std::clock();
    runtime_.run(process_.next, argument_);
    seconds_ = std::min(seconds_, static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC);
  }

  /// The processor time of the fastest round.
  double seconds() const { return seconds_; }
  double bytes_up() const { return static_cast<double>(traffic_.up); }

 private:
  AggregationProcess process_;
  Runtime runtime_;
  Value argument_;
  Traffic traffic_;
  double seconds_ = 1e9;
};

void aggregate(benchmark::State& state, Factory (*make)()) {
  const Value updates = random_updates(state.range(0));
  Timer plain(mean(), updates);
  Timer chosen(make(), updates);
  while (state.KeepRunning()) {
    plain.run();
    chosen.run();
  }
  state.counters["ms_per_client"] = 1000 * chosen.seconds() / static_cast<double>(updates.size());
  state.counters["time_ratio"] = chosen.seconds() / plain.seconds();
  state.counters["bytes_ratio"] = chosen.bytes_up() / plain.bytes_up();
}

#define HANSA_AGGREGATOR(name, factory)                      \
  BENCHMARK_CAPTURE(aggregate, name, [] { return factory; }) \
      ->Iterations(5)                                        \
      ->Unit(benchmark::kMillisecond)                        \
      ->Arg(10)

HANSA_AGGREGATOR(mean, mean());
HANSA_AGGREGATOR(clip, clipping(1.0, mean()));
HANSA_AGGREGATOR(zero, zeroing(1.0, mean()));
HANSA_AGGREGATOR(quantize_8, encoded_mean(quantize(8)));
HANSA_AGGREGATOR(quantize_4, encoded_mean(quantize(4)));
HANSA_AGGREGATOR(discretize, encoded_mean(discretize(0.001)));
HANSA_AGGREGATOR(top_k, encoded_mean(keep_top_k(0.01)));
HANSA_AGGREGATOR(hadamard_alone, hadamard_rotated(mean(), 1, 4096));
HANSA_AGGREGATOR(hadamard_quantize_8, hadamard_rotated(encoded_mean(quantize(8)), 1, 4096));
HANSA_AGGREGATOR(robust_aggregator, robust_aggregator());
HANSA_AGGREGATOR(compression_aggregator, compression_aggregator());
HANSA_AGGREGATOR(secure_aggregator, secure_aggregator());
HANSA_AGGREGATOR(median, median())->Arg(100);
HANSA_AGGREGATOR(trimmed_mean, trimmed_mean(0.2))->Arg(100);
HANSA_AGGREGATOR(krum, krum(2))->Arg(100);

}  // namespace
}  // namespace hansa::aggregators
