// The robust rules, and sampling.
#include <numeric>
#include <set>

#include "hansa/aggregators/robust_rules.h"
#include "hansa/aggregators/sampling.h"
#include "tests/support/aggregators.h"

namespace hansa::test {
namespace {

using namespace aggregators;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::IsNan;

std::vector<float> plain_trimmed_mean(const Rows& rows, int dropped) {
  std::vector<float> means;
  for (size_t index = 0; index < rows[0].size(); ++index) {
    std::vector<float> column;
    for (const std::vector<float>& row : rows) column.push_back(row[index]);
    std::ranges::sort(column);
    means.push_back(std::accumulate(column.begin() + dropped, column.end() - dropped, 0.0F) /
                    static_cast<float>(std::ssize(column) - int64_t{2} * dropped));
  }
  return means;
}

/// The rows, by rising score.
Rows plain_krum(const Rows& rows, int byzantine) {
  const auto score = [&](const std::vector<float>& row) {
    std::vector<double> squares;
    for (const std::vector<float>& other : rows)
      squares.push_back(std::pow(distance(row, other), 2));
    std::ranges::sort(squares);
    return std::accumulate(squares.begin(), squares.end() - byzantine - 1, 0.0);
  };
  Rows sorted = rows;
  std::ranges::sort(sorted, {}, score);
  return sorted;
}

TEST(RobustRules, AgreeWithPlainCalculations) {
  Rounds middle(median(), "float32[7]");
  Rounds trimmed(trimmed_mean(0.29), "float32[7]");
  Rounds single(krum(2), "float32[7]");
  Rounds several(krum(2, 3), "float32[7]");
  for (const int count : {1, 2, 7, 8, 13, 100}) {
    const Rows rows = random_rows(count, count, 7);
    EXPECT_THAT(middle.run_rows(rows), are_near(plain_trimmed_mean(rows, (count - 1) / 2)));
    EXPECT_THAT(trimmed.run_rows(rows), are_near(plain_trimmed_mean(rows, 29 * count / 100)));
    if (count < 7) continue;
    const Rows best = plain_krum(rows, 2);
    EXPECT_EQ(single.run_rows(rows), best[0]);
    EXPECT_THAT(several.run_rows(rows),
                are_near(plain_trimmed_mean({best[0], best[1], best[2]}, 0)));
  }
}

TEST(RobustRules, LeaveOutZeroWeightsAndIgnoreTheOthers) {
  const Rows good = random_rows(4, 6, 2);
  Rows all = good;
  all.insert(all.begin() + 2, {{0, 0}, {NAN, 1}, {0, 0}, {1, -INFINITY}});
  for (const Factory& rule : {median(), trimmed_mean(0.2), krum(1)}) {
    Rounds rounds(rule, "float32[2]");
    const std::vector<float> expected = rounds.run_rows(good);
    EXPECT_THAT(rounds.run_rows(all, {1000, 1, 0, 1, 0, 1, 0.001}), are_near(expected, 1e-7));
    EXPECT_EQ(to_string(rounds.measurements), "<used_count=6>");
  }
}

TEST(RobustRules, WithstandAFifthOfTheClients) {
  for (const float scale : {-100.0F, 3e38F}) {
    Rows rows = random_rows(5, 10, 20);
    rows[0] = rows[6] = std::vector<float>(20, scale);
    for (const Factory& rule : {median(), trimmed_mean(0.2), krum(2), krum(2, 8)})
      EXPECT_THAT(Rounds(rule, "float32[20]").run_rows(rows), are_near(std::vector<float>(20), 1));
  }
}

TEST(RobustRules, GiveNanForTooFewClients) {
  for (const Factory& rule : {median(), trimmed_mean(0.4), krum(0)}) {
    Rounds rounds(rule, "float32[2]");
    EXPECT_THAT(rounds.run_rows({}), Each(IsNan()));
    EXPECT_THAT(rounds.run_rows({{1, 2}, {3, 4}, {5, 6}}, {0, 0, 0}), Each(IsNan()));
  }
  EXPECT_THAT(Rounds(krum(1), "float32[2]").run_rows(random_rows(1, 4, 2)), Each(IsNan()));
  EXPECT_THAT(Rounds(krum(9), "float32[2]").run_rows(random_rows(1, 1, 2)), Each(IsNan()));
  EXPECT_THAT(Rounds(krum(1, 5), "float32[2]").run_rows(random_rows(1, 5, 2)), Each(IsNan()));
}

TEST(RobustRules, KeepStructuresAndDtypes) {
  const auto value = [](double x) {
    return Value::tuple({Tensor::full(DType::kFloat64, {1, 2}, x),
                         Tensor::full(DType::kFloat16, {}, -x), vector_of({})});
  };
  for (const Factory& rule : {median(), krum(1)}) {
    Rounds rounds(without_weights(rule), "<y=float64[1,2],x=float16,z=float32[0]>");
    EXPECT_EQ(to_string(rounds.run({value(1), value(90), value(3), value(4), value(2.5)})),
              "<y=[[3,3]],x=-3,z=[]>");
  }
}

TEST(Krum, TellsCloseClientsApartFarFromTheOrigin) {
  Rows rows = random_rows(6, 9, 50);
  for (std::vector<float>& row : rows) std::ranges::for_each(row, [](float& x) { x += 10000; });
  EXPECT_EQ(Rounds(krum(2), "float32[50]").run_rows(rows), plain_krum(rows, 2)[0]);
}

TEST(RobustRules, RefuseBadArguments) {
  EXPECT_THROW(trimmed_mean(0.5), ValueError);
  EXPECT_THROW(krum(-1), ValueError);
  EXPECT_THROW(krum(1, 0), ValueError);
  EXPECT_THROW(median().create(DType::kInt32, DType::kFloat32), TypeError);
  EXPECT_THROW(median().create(parse_type("float32[?]"), DType::kFloat32), TypeError);
}

TEST(Sampling, TakesEachClientEquallyOftenAndNoneTwice) {
  Rounds rounds(reservoir_sampling(3), "int32", 1);
  std::vector<float> share(6);
  for (int round = 0; round < 500; ++round) {
    const std::vector<int32_t> taken = rounds.run({0, 1, 2, 3, 4, 5}).tensor().to_vector<int32_t>();
    ASSERT_EQ(std::set(taken.begin(), taken.end()).size(), 3);
    for (const int32_t client : taken) share[client] += 1.0F / 500;
  }
  EXPECT_THAT(share, are_near(std::vector<float>(6, 0.5), 0.08));
}

TEST(Sampling, TakesAllOfASmallCohortAndCountsWhatIsNotFinite) {
  Rounds rounds(reservoir_sampling(5, true), "<id=str,x=float32[2]>");
  const Value result = rounds.run({Value::tuple({"a", vector_of({1, NAN})})});
  EXPECT_EQ(to_string(result["samples"]["x"]), "[[1,nan]]");
  EXPECT_THAT(result["samples"]["id"].tensor().to_vector<std::string>(), ElementsAre("a"));
  EXPECT_EQ(result["random_values"].tensor().size(), 1);
  EXPECT_EQ(to_string(rounds.measurements), "<id=0,x=1>");
  EXPECT_EQ(rounds.run({})["samples"]["x"].tensor().shape(), Shape({0, 2}));
  EXPECT_THROW(reservoir_sampling(0), ValueError);
}

TEST(Sampling, IsAnOperatorToo) {
  const Computation two = federated_computation(
      at_clients(DType::kInt32), [](const Traced& x) { return federated_sample(x, 2); });
  EXPECT_EQ(to_string(Runtime().run(two, Value::clients({1, 1, 1}))), "[1,1]");
  EXPECT_THROW(federated_sample(nothing_at_server()), TypeError);
}

}  // namespace
}  // namespace hansa::test
