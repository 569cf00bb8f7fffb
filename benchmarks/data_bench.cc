// What it costs to load one client and read its batches, from a table of MNIST's size.
#include <benchmark/benchmark.h>

#include "hansa/data/client_data.h"
#include "hansa/run/sampling.h"

namespace hansa {
namespace {

void client_batches(benchmark::State& state) {
  constexpr int64_t kExamples = 60000;
  const int64_t population = kExamples / state.range(0);
  const auto table = std::make_shared<const data::Table>(
      std::vector<data::Column>{{"x", Tensor::full(DType::kUInt8, {kExamples, 28, 28, 1}, 7), 255},
                                {"y", Tensor::zeros(DType::kInt32, {kExamples})}});
  const auto clients = data::partitioned(table, data::partition_iid(kExamples, population, 1));

  std::vector<Tensor> batch;
  int64_t round = 0;
  while (state.KeepRunningBatch(population / 3)) {
    const Value cohort = data::cohort_batches(
        clients, program::sample_cohort(population, population / 3, 1, ++round),
        {.batch_size = 10, .shuffle_key = round});
    for (size_t position = 0; position < cohort.size(); ++position) {
      const Value client = cohort.client(position);
      for (const auto batches = client.dataset()->iterate(); batches->next(batch);) {
        benchmark::DoNotOptimize(batch.front().raw());
      }
    }
  }
}
BENCHMARK(client_batches)->ArgName("examples")->Arg(20)->Arg(600)->Unit(benchmark::kMicrosecond);

}  // namespace
}  // namespace hansa
