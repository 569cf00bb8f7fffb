#include "hansa/analytics/analytics.h"

#include <gmock/gmock.h>

#include <cmath>
#include <numeric>

#include "hansa/runtime/runtime.h"
#include "tests/privacy/moments.h"
#include "tests/support/messages.h"

namespace hansa::analytics {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;
using testing::HasSubstr;
using Floats = std::vector<float>;
using Strings = std::vector<std::string>;

/// Each client's values come in batches of three.
template <typename T>
Value run(const Computation& computation, const std::vector<std::vector<T>>& clients,
          uint64_t call = 0) {
  static Runtime runtime({.threads = 2, .seed = 1});
  std::vector<Value> members;
  for (const std::vector<T>& values : clients) {
    const Tensor all = Tensor::vector(values);
    std::vector<Value> batches;
    for (int64_t first = 0; first < std::ssize(values); first += 3)
      batches.emplace_back(all.rows(first, std::min<int64_t>(3, std::ssize(values) - first)));
    members.push_back(Value::sequence(batches, Type::tensor(kDTypeOf<T>, {kUnknown})));
  }
  return runtime.run(computation, Value::clients(members), {.call_number = call});
}

std::vector<int64_t> integers(const Value& value) { return value.tensor().to_integers(); }

Strings numbered(int first, int end) {
  Strings strings;
  for (int i = first; i < end; ++i) strings.push_back(std::to_string(i));
  return strings;
}

TEST(Histogram, CountsValuesBetweenItsEdges) {
  const Value result =
      run<float>(build_histogram({0, 1, 10}), {{0, 0.7f, 0.75f, 1, NAN}, {}, {-0.1f, 1.1f, 0.69f}});
  EXPECT_THAT(integers(result["counts"]), ElementsAre(1, 0, 0, 0, 0, 0, 1, 2, 0, 1));
  EXPECT_EQ(result["edges"].tensor().values<float>()[7], 0.7f);
  EXPECT_THAT(integers(run<float>(build_histogram({0, 1, 1}), {})["counts"]), ElementsAre(0));
}

TEST(Histogram, TakesAFairSampleOfALargeClient) {
  Floats sorted(100);
  std::iota(sorted.begin(), sorted.end(), 0);
  EXPECT_THAT(integers(run<float>(build_histogram({0, 100, 4}, {8}), {sorted, {1}, {}})["counts"]),
              ElementsAre(3, 2, 2, 2));
}

TEST(Histogram, NoiseFollowsTheBoundOnAClient) {
  test::Moments counts;
  for (const int64_t count :
       integers(run<float>(build_histogram({0, 1, 10'000}, {5, 4, 1}), {})["counts"]))
    counts.add(static_cast<double>(count));
  EXPECT_NEAR(counts.mean(), 0, 0.8);
  EXPECT_NEAR(counts.stddev(), 20, 0.6);
  const Computation unseeded = build_histogram({0, 1, 50}, {5, 4});
  EXPECT_NE(integers(run<float>(unseeded, {})["counts"]),
            integers(run<float>(unseeded, {})["counts"]));
}

TEST(Quantiles, InterpolateAndCountOutliers) {
  std::vector<Floats> clients(10);
  for (int i = 0; i < 900; ++i) clients[i % 10].push_back(10 + static_cast<float>(i) / 20);
  clients.emplace_back(100, 1e9f);
  const auto values = [&](const Contribution& contribution) {
    return run(build_quantiles({0, 0.25, 0.5, 1}, {0, 100, 20}, contribution), clients)["values"]
        .tensor()
        .to_vector<double>();
  };
  EXPECT_THAT(values({}), ElementsAre(10, 22.5, 35, 100));
  EXPECT_THAT(values({100, 0.05, 1})[2], testing::AllOf(testing::Ne(35), DoubleNear(35, 3)));
  EXPECT_TRUE(std::isnan(run<float>(build_quantiles({0.5}, {}), {{NAN}})["values"].item<double>()));
}

int64_t distinct(const Computation& computation, const std::vector<Strings>& clients,
                 uint64_t call = 0) {
  return run(computation, clients, call)["distinct"].item<int64_t>();
}

TEST(CountDistinct, IsCloseAtEverySize) {
  const Computation plain = build_count_distinct();
  EXPECT_EQ(distinct(plain, {}), 0);
  EXPECT_EQ(distinct(plain, {{"a", "b", "a"}, {}, {"b", ""}}), 3);
  for (const int count : {300, 30'000}) {
    const std::vector<Strings> clients = {numbered(0, 2 * count / 3), numbered(count / 3, count)};
    EXPECT_NEAR(distinct(plain, clients), count, 0.06 * count);
    EXPECT_EQ(distinct(build_count_distinct({}, true), clients), distinct(plain, clients));
  }
  EXPECT_EQ(distinct(build_count_distinct({2}), {numbered(0, 50), numbered(50, 99)}), 4);
}

TEST(CountDistinct, NoiseFollowsTheBoundOnAClient) {
  std::vector<Strings> clients;
  for (int first = 0; first < 40; first += 10) clients.push_back(numbered(first, first + 10));
  const Computation noisy = build_count_distinct({10, 0.5, 1});
  test::Moments estimates;
  for (int call = 0; call < 200; ++call)
    estimates.add(static_cast<double>(distinct(noisy, clients, call)));
  EXPECT_NEAR(estimates.mean(), 40, 2);
  EXPECT_NEAR(estimates.stddev(), 5, 1);
}

/// Such as "a:3/2", for three in all from two clients.
std::string listed(const Value& result) {
  Strings entries = result["heavy_hitters"].tensor().to_vector<std::string>();
  for (size_t i = 0; i < entries.size(); ++i) {
    entries[i] += fmt::format(":{}/{}", integers(result["heavy_hitters_counts"])[i],
                              integers(result["heavy_hitters_unique_counts"])[i]);
  }
  return join(entries, " ");
}

TEST(HeavyHitters, CountStringsAndClientsUnderEachOption) {
  const std::vector<Strings> clients = {
      {"b", "c", "a", "a", "a", "c"}, {}, {"c", "b", "b", ""}, {"c"}};
  const auto hitters = [&](const HeavyHittersOptions& options, const Contribution& bound = {}) {
    const Value result = run(build_heavy_hitters(options, bound), clients);
    EXPECT_EQ(result["clients"].item<int32_t>(), 4);
    EXPECT_EQ(result["num_not_decoded"].item<int64_t>(), 0);
    return listed(result);
  };
  EXPECT_EQ(hitters({}), "c:4/3 a:3/1 b:3/2 :1/1");
  EXPECT_EQ(hitters({.secure_sum_bitwidth = 8, .repetitions = 4, .hash_seed = 9}), hitters({}));
  EXPECT_EQ(hitters({.multi_contribution = false}), "c:3/3 b:2/2 :1/1 a:1/1");
  EXPECT_EQ(hitters({.k_anonymity = 2}), "c:4/3 b:3/2");
  EXPECT_EQ(hitters({.max_heavy_hitters = 1}), "c:4/3");
  EXPECT_EQ(hitters({}, {2}), "c:3/3 b:2/2");
  EXPECT_EQ(hitters({.multi_contribution = false}, {1}), "a:1/1 b:1/1 c:1/1");
  EXPECT_THROW(hitters({.secure_sum_bitwidth = 1}), ExecutionError);
  EXPECT_EQ(listed(run<std::string>(build_heavy_hitters(), {})), "");
}

TEST(HeavyHitters, CutBetweenCharactersAndKeepAnyBytes) {
  const std::string bytes("\0\xff\0", 3);
  EXPECT_EQ(listed(run<std::string>(build_heavy_hitters({.string_max_bytes = 4}),
                                    {{"abcde", "abcdf", "abc€", bytes}})),
            "abcd:2/1 " + bytes + ":1/1 abc:1/1");
}

TEST(HeavyHitters, DecodeTheirCapacityAndOwnUpToMore) {
  const auto counts = [](int strings) {
    const Value result =
        run<std::string>(build_heavy_hitters(), {numbered(0, strings), numbered(0, 500)});
    const std::vector<int64_t> found = integers(result["heavy_hitters_counts"]);
    return std::pair(std::reduce(found.begin(), found.end()),
                     result["num_not_decoded"].item<int64_t>());
  };
  EXPECT_THAT(counts(1000), testing::Pair(1500, 0));
  const auto [found, lost] = counts(2500);
  EXPECT_GT(lost, 0);
  EXPECT_EQ(found + lost, 3000);
}

TEST(HeavyHitters, NoiseHidesRareStrings) {
  std::vector<Strings> clients;
  for (int client = 0; client < 100; ++client)
    clients.push_back({"common", std::to_string(client)});
  const Computation noisy =
      build_heavy_hitters({.capacity = 101, .multi_contribution = false}, {4, 2, 1});
  test::Moments counts;
  for (int call = 0; call < 100; ++call) {
    const Value result = run(noisy, clients, call);
    ASSERT_THAT(result["heavy_hitters"].tensor().to_vector<std::string>(), ElementsAre("common"));
    ASSERT_EQ(integers(result["heavy_hitters_unique_counts"]),
              integers(result["heavy_hitters_counts"]));
    counts.add(static_cast<double>(result["heavy_hitters_counts"].item<int64_t>()));
  }
  EXPECT_NEAR(counts.mean(), 100, 1.5);
  EXPECT_NEAR(counts.stddev(), 4, 1);
  EXPECT_THAT(test::message_of<ExecutionError>([] {
                run<std::string>(
                    build_heavy_hitters({.capacity = 1, .multi_contribution = false}, {1000, 1}),
                    {numbered(0, 1000)});
              }),
              HasSubstr("raise the capacity"));
}

TEST(Analytics, RefuseBadSettings) {
  EXPECT_THAT(test::message_of([] { build_histogram({}, {.noise_multiplier = 1}); }),
              HasSubstr("set max_per_client"));
  EXPECT_THAT(test::message_of([] {
                build_heavy_hitters({}, {1, 1});
              }),
              HasSubstr("multi_contribution"));
  EXPECT_THROW(build_histogram({1, 1, 1}), ValueError);
  EXPECT_THROW(build_histogram({0, 1, 1'000'000'000}), LimitError);
  EXPECT_THROW(build_quantiles({1.5}, {}), ValueError);
  EXPECT_THROW(build_count_distinct({0}), ValueError);
  EXPECT_THROW(build_heavy_hitters({.repetitions = 2}), ValueError);
  EXPECT_THROW(build_heavy_hitters({.capacity = 10'000'000, .string_max_bytes = 10'000}),
               LimitError);
}

}  // namespace
}  // namespace hansa::analytics
