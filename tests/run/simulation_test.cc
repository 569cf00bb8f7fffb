// Dropouts, stragglers and the virtual clock.
#include <cmath>
#include <map>
#include <numeric>

#include "hansa/program/settings/simulation_settings.h"
#include "tests/support/messages.h"

namespace hansa::test {
namespace {

using namespace program;
using ::testing::HasSubstr;

/// Client `n` has `10 + n % 10` examples.
class Population : public data::ClientData {
 public:
  size_t size() const override { return 4000; }
  std::string id(size_t client) const override { return std::to_string(client); }
  const Type& batch_type() const override { return type_; }
  data::Examples load(size_t client) const override {
    return {nullptr, Tensor::zeros(DType::kInt64, {static_cast<int64_t>(10 + client % 10)})};
  }

  std::vector<size_t> everyone() const {
    std::vector<size_t> all(size());
    std::iota(all.begin(), all.end(), 0);
    return all;
  }

 private:
  Type type_;
};

SimulationSettings read(const std::vector<std::pair<std::string, double>>& entries) {
  Setting::Table table;
  for (const auto& [key, value] : entries)
    table.emplace_back(key, Setting("simulate." + key, {"x.toml:1"}, value));
  return read_simulation_settings(Setting("simulate", {"x.toml:1"}, table));
}

TEST(Simulation, DropsClientsIndependentlyAtTheStatedRate) {
  const Population clients;
  const auto round = [&](uint64_t seed, int64_t number, const std::vector<size_t>& cohort) {
    return simulate_round(read({{"dropout", 0.25}}), seed, number, clients, cohort, {});
  };
  const SimulatedRound first = round(1, 1, clients.everyone());
  EXPECT_NEAR(static_cast<double>(first.dropped), 1000, 100);
  EXPECT_EQ(first.reporting.size() + first.dropped, clients.size());
  EXPECT_EQ(first.seconds, 0);
  EXPECT_EQ(round(1, 1, first.reporting).reporting, first.reporting);
  EXPECT_NEAR(static_cast<double>(round(1, 2, first.reporting).dropped), 750, 100);
  EXPECT_NEAR(static_cast<double>(round(2, 1, first.reporting).dropped), 750, 100);
}

TEST(Simulation, TimesWorkAndBytesAndCutsAtTheDeadline) {
  const Population clients;
  SimulationSettings settings =
      read({{"examples_per_second", 2}, {"speed_spread", 0}, {"bytes_per_second", 100}});
  const auto round = [&](const Workload& workload) {
    return simulate_round(settings, 1, 1, clients, {0, 9, 4}, workload);
  };
  EXPECT_EQ(round({.epochs = 2, .bytes = 300}).seconds, 19 + 3);
  EXPECT_EQ(round({.steps = 3, .batch_size = 4}).seconds, 6);
  settings.deadline = 14;
  const SimulatedRound cut = round({.epochs = 2});
  EXPECT_EQ(cut.reporting, (std::vector<size_t>{0, 4}));
  EXPECT_EQ(cut.late, 1);
  EXPECT_EQ(cut.seconds, 14);
}

TEST(Simulation, AStragglerReportsTheWholeStepsThatItCanSendInTime) {
  SimulationSettings settings =
      read({{"examples_per_second", 1}, {"speed_spread", 0}, {"bytes_per_second", 1}});
  settings.partial_work = true;
  // Ten examples make batches of 4, 4 and 2, and sending takes 3 seconds.
  const auto attempt = [&](double deadline, std::optional<int64_t> steps = {}) {
    settings.deadline = deadline;
    return simulate_client(settings, 1, 1, "a", 10, {2, steps, 4, 3});
  };
  EXPECT_EQ(attempt(6.9).outcome, Attempt::Outcome::kIsLate);
  for (const auto& [deadline, steps, seconds] : std::vector<std::tuple<double, int64_t, double>>{
           {7, 1, 7}, {12.9, 2, 11}, {13, 3, 13}, {16.9, 3, 13}, {17, 4, 17}, {22.9, 5, 21}}) {
    EXPECT_EQ(attempt(deadline).outcome, Attempt::Outcome::kReports);
    EXPECT_EQ(attempt(deadline).steps, steps) << deadline;
    EXPECT_EQ(attempt(deadline).seconds, seconds) << deadline;
  }
  EXPECT_EQ(attempt(23).steps, std::nullopt);
  EXPECT_EQ(attempt(16, 7).steps, 3);
  EXPECT_EQ(attempt(16, 7).seconds, 15);
}

TEST(Simulation, AShareOfTheClientsDrawTheirEpochsAfreshInEachRound) {
  const Population clients;
  const SimulationSettings settings{.min_epochs = 2, .stragglers = 0.8};
  const Workload workload{.epochs = 5, .batch_size = 10};
  std::map<int64_t, double> by_steps;
  double same = 0;
  for (const size_t client : clients.everyone()) {
    const auto steps = [&](int64_t round) {
      return simulate_client(settings, 1, round, clients.id(client), 11, workload)
          .steps.value_or(10);
    };
    ++by_steps[steps(1)];
    same += steps(1) == steps(2) ? 1 : 0;
  }
  EXPECT_EQ(by_steps.size(), 4U);
  for (const int64_t steps : {4, 6, 8}) EXPECT_NEAR(by_steps[steps], 800, 100);
  EXPECT_NEAR(same, 4000 * (3 * 0.2 * 0.2 + 0.4 * 0.4), 120);
  const SimulatedRound round =
      simulate_round(settings, 1, 1, clients, clients.everyone(), workload);
  EXPECT_EQ(round.reporting.size(), 4000U);
  EXPECT_EQ(round.partial, 4000 - by_steps[10]);
  EXPECT_EQ(round.seconds, 0);
}

TEST(Simulation, SpeedsAreLogNormalAndStayWithTheClient) {
  const Population clients;
  const SimulationSettings settings = read({{"examples_per_second", 5}, {"speed_spread", 0.5}});
  const Workload five{.steps = 1, .batch_size = 5};
  double sum = 0;
  double squares = 0;
  for (const size_t client : clients.everyone()) {
    const double seconds = simulate_client(settings, 3, 1, clients, client, five).seconds;
    EXPECT_EQ(simulate_client(settings, 3, 2, clients, client, five).seconds, seconds);
    sum += std::log(seconds);
    squares += std::log(seconds) * std::log(seconds);
  }
  EXPECT_NEAR(sum / 4000, 0, 0.03);
  EXPECT_NEAR(std::sqrt(squares / 4000), 0.5, 0.03);
}

TEST(Simulation, RefusesSettingsOutOfRange) {
  EXPECT_FALSE(read({}).is_active());
  for (const auto& entry : std::vector<std::pair<std::string, double>>{{"dropout", 1},
                                                                       {"dropout", -0.1},
                                                                       {"examples_per_second", 0},
                                                                       {"speed_spread", 11},
                                                                       {"bytes_per_second", -1},
                                                                       {"deadline", 0}}) {
    EXPECT_THAT(message_of([&] { read({entry}); }),
                HasSubstr("x.toml:1: simulate." + entry.first + ": expected"));
  }
}

}  // namespace
}  // namespace hansa::test
