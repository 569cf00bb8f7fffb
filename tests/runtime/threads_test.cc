// What keeps threads busy, and that none of it changes a bit.
#include "hansa/base/threads.h"

#include <algorithm>
#include <atomic>
#include <limits>
#include <mutex>
#include <thread>

#include "cli/printers/profile_report.h"
#include "hansa/backends/cpu/kernels/gemm.h"
#include "hansa/base/denormals.h"
#include "hansa/hansa.h"
#include "hansa/runtime/cohort_queue.h"
#include "tests/support/graphs.h"
#include "tests/support/messages.h"

namespace hansa::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pair;

std::vector<std::pair<size_t, size_t>> parts_of(size_t count, size_t grain, size_t step) {
  std::mutex mutex;
  std::vector<std::pair<size_t, size_t>> parts;
  share(count, grain, step, [&](size_t first, size_t size) {
    const std::lock_guard lock(mutex);
    parts.emplace_back(first, size);
  });
  std::ranges::sort(parts);
  return parts;
}

TEST(Share, CutsARangeOnlyForIdleThreads) {
  EXPECT_THAT(parts_of(100, 1, 1), ElementsAre(Pair(0, 100)));
  ThreadPool pool(3);
  pool.run(1, [] {
    EXPECT_THAT(parts_of(100, 10, 16), ElementsAre(Pair(0, 32), Pair(32, 32), Pair(64, 36)));
    EXPECT_THAT(parts_of(100, 40, 1), ElementsAre(Pair(0, 50), Pair(50, 50)));
    EXPECT_THAT(parts_of(100, 51, 1), ElementsAre(Pair(0, 100)));
  });
}

TEST(Share, HasItsThreadsBackAfterAFailure) {
  ThreadPool pool(3);
  EXPECT_THROW(pool.run(3, [] { throw ValueError("no"); }), ValueError);
  pool.run(1, [] { EXPECT_EQ(parts_of(9, 1, 1).size(), 3U); });
}

TEST(Share, RunsEachPartOnceWhileHelpersComeAndGo) {
  ThreadPool pool(4);
  std::atomic<int> next = 0;
  std::atomic<bool> was_helped = false;
  while (!was_helped) {
    pool.run(2, [&] {
      const std::thread::id own = std::this_thread::get_id();
      const int calls = 100 + next++ % 3 * 200;
      std::vector<int> visits(4);
      for (int call = 0; call < calls; ++call) {
        share(visits.size(), 1, 1, [&](size_t first, size_t size) {
          std::this_thread::yield();
          if (std::this_thread::get_id() != own) was_helped = true;
          for (size_t at = first; at < first + size; ++at) ++visits[at];
        });
      }
      ASSERT_THAT(visits, testing::Each(calls));
    });
    ASSERT_LT(next, 20'000) << "no helper ever came";
  }
}

TEST(Share, PassesOnAnyPartsFailure) {
  ThreadPool(2).run(1, [] {
    for (size_t call = 0; call < 500; ++call) {
      const auto part = [&](size_t first, size_t) {
        if (first == call % 2) throw ValueError("no");
      };
      ASSERT_THROW(share(2, 1, 1, part), ValueError);
    }
  });
}

TEST(Share, ChangesNoBitOfAProduct) {
  Random random(1);
  const std::vector<std::array<int64_t, 3>> sizes = {
      {10, 200, 784}, {784, 200, 10}, {785, 531, 7},  {1001, 70, 33}, {9, 1030, 301},
      {3001, 27, 45}, {800, 90, 70},  {70, 1200, 90}, {64, 19, 4000}};
  for (const auto& [m, n, k] : sizes) {
    for (int transposes = 0; transposes < 6; ++transposes) {
      const kernels::Gemm gemm({m, n, k, (transposes & 1) != 0, (transposes & 2) != 0});
      Tensor a = random_tensor(random, {m, k});
      // The last two are sparse.
      for (float& value : a.mutable_values<float>())
        value = transposes < 4 || value > 0.5 ? value : 0;
      const Tensor b = random_tensor(random, {k, n});
      const Tensor addend = random_tensor(random, {m, n});
      const Tensor bias = random_tensor(random, {n});
      const auto product = [&, rows = m, columns = n](int threads, bool has_bias, float alpha) {
        Tensor out(DType::kFloat32, {rows, columns});
        Tensor scratch(DType::kUInt8, {static_cast<int64_t>(gemm.scratch_bytes())});
        ThreadPool(threads).run(1, [&] {
          gemm.run({a.data<float>(), b.data<float>(), out.mutable_data<float>(), alpha,
                    addend.data<float>(), has_bias ? bias.data<float>() : nullptr},
                   scratch.mutable_raw());
        });
        return out;
      };
      for (const bool has_bias : {false, true}) {
        for (const float alpha : {1.0F, -0.3F}) {
          EXPECT_TRUE(identical(product(1, has_bias, alpha), product(5, has_bias, alpha)))
              << m << " x " << n << " x " << k << ", " << transposes;
        }
      }
    }
  }
}

/// The first weights after a round of one client.
std::vector<Tensor> train_alone(int threads) {
  using namespace learning;
  const Model model = sequential_classifier({600}, {dense(300, Activation::kRelu), dense(5)});
  Random random(2);
  const Value batch =
      Value::tuple({random_tensor(random, {8, 600}), ints({8}, {0, 1, 2, 4, 0, 1, 2, 3})});
  const LearningProcess process = build_weighted_fed_avg(model, adam(), yogi());
  Runtime runtime({.threads = threads, .seed = 1});
  const Value client = Value::clients({Value::sequence({batch, batch}, model.batch)});
  const Value state =
      runtime.run(process.next, Value::tuple({runtime.run(process.initialize), client}))["state"];
  return flatten(state, type_of(state));
}

TEST(Share, ChangesNoBitOfARound) {
  EXPECT_TRUE(std::ranges::equal(train_alone(1), train_alone(4), identical));
}

std::vector<size_t> order_of(internal::CohortQueue& queue) {
  std::vector<size_t> order;
  while (const auto run = queue.take()) {
    EXPECT_EQ(run->first % run->size, 0U);
    for (size_t index = 0; index < run->size; ++index) order.push_back(run->first + index);
  }
  return order;
}

TEST(CohortQueue, StartsTheLongestClientsFirst) {
  std::vector<double> costs(300, 1);
  costs[299] = 500;
  costs[37] = 100;
  costs[38] = 200;
  internal::CohortQueue queue(costs.size(), 2, false, costs);
  std::vector<size_t> expected = {299, 38, 37};
  for (size_t position = 0; position < 299; ++position) {
    if (costs[position] == 1) expected.push_back(position);
  }
  EXPECT_EQ(order_of(queue), expected);
}

TEST(CohortQueue, ChangesNeitherTheSumNorTheError) {
  Random random(3);
  const Tensor values = random_tensor(random, {50}, -1e6, 1e6);
  const Computation sum = federated_computation(at_clients(DType::kFloat32), federated_sum);
  const auto run = [&](bool with_costs, size_t first_bad) {
    std::vector<std::string> ids;
    std::vector<double> costs;
    for (size_t index = 0; index < 50; ++index) {
      ids.push_back(std::to_string(index));
      if (with_costs) costs.push_back(index % 22 == 0 ? 100 + static_cast<double>(index) : 1);
    }
    const auto load = [&](size_t position) -> Value {
      if (position >= first_bad) throw ValueError("bad");
      return values.data<float>()[position];
    };
    return Runtime({.threads = 3}).run(sum, Value::clients(ids, load, costs)).item<float>();
  };
  EXPECT_EQ(run(true, 50), run(false, 50));
  EXPECT_THAT(message_of([&] { run(true, 7); }), HasSubstr("client '7'"));
}

TEST(Denormals, AreFlushedOnlyInATrainingStep) {
  constexpr float kTiny = std::numeric_limits<float>::denorm_min();
  const Type matrix = Type::tensor(DType::kFloat32, {1, 1});
  const auto doubled = [&](bool trains) {
    const Computation step =
        local_computation(Type::tuple({matrix, matrix}), [&](const Symbols& x, const Symbols& w) {
          const Symbol product = matmul(x, w);
          return trains ? matmul(x, product, true) : product;
        });
    return Runtime()
        .run(step, Value::tuple({floats({1, 1}, {2}), floats({1, 1}, {kTiny})}))
        .item<float>();
  };
  EXPECT_EQ(doubled(false), 2 * kTiny);
#ifdef __SSE2__
  EXPECT_EQ(doubled(true), 0);
#endif
  EXPECT_FALSE(flushes_denormals());
}

TEST(Profile, CountsStagesClientsAndOps) {
  const Profile profile;
  EXPECT_THROW(Profile(), ValueError);
  {
    const ProfiledSpan round(Profile::Level::kRound, [] { return "training"; });
    train_alone(2);
  }
  const std::vector<Profile::Total> totals = profile.totals();
  const auto count = [&](const std::string& name) {
    const auto found = std::ranges::find(totals, "training: " + name, &Profile::Total::name);
    return found == totals.end() ? 0 : found->count;
  };
  EXPECT_EQ(count("stage 1, clients"), 1);
  EXPECT_EQ(count("clients"), 1);
  EXPECT_EQ(count("_FusedMatMul [8,600] [600,300]"), 2);
  EXPECT_THAT(cli::describe_profile(profile), HasSubstr("Serial work is "));
  EXPECT_THAT(cli::chrome_trace(profile),
              HasSubstr(R"({"name":"client '0'","cat":"client","ph":"X")"));
}

}  // namespace
}  // namespace hansa::test
