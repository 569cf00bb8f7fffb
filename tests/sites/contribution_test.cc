// Every site of a masked sum adds something of its own, and a repeat gives nothing new away.
#include "tests/sites/federation.h"

namespace hansa::sites {
namespace {

using testing::Each;
using testing::ElementsAre;

class Masked : public FederationTest {
 protected:
  Masked() { set({"sites.secure=true", "rounds=2"}); }

  /// As if the site used far smaller units than the others.
  void magnify(char site, const std::string& exponent) const {
    const std::filesystem::path file = folder_ / fmt::format("{}.csv", site);
    std::string rows = test::read_file(file);
    for (size_t at = 0; (at = rows.find("e-2,", at)) != std::string::npos;)
      rows.replace(at, 3, exponent);
    test::write_file(file, rows);
  }

  /// Gives what the coordinator printed.
  std::string expect_failure(const std::string& sites) {
    Process& coordinator = serve();
    std::vector<Process*> all;
    for (const char site : sites) all.push_back(&join(site, {"patience=0.1"}));
    EXPECT_EQ(coordinator.exit_code(), 1);
    for (Process* site : all) site->exit_code();
    EXPECT_FALSE(exists(folder_ / "run/model.safetensors"));
    return coordinator.output();
  }

  void simulate_in_folder() {
    ASSERT_EQ(
        start({"train", folder_ / "run/resolved.toml", "--out", folder_ / "alone"}).exit_code(), 0);
  }
};

struct Emptiness {
  const char* name;
  const char* aggregator;
  const char* exponent;
  const char* reason;
};

class NothingToAdd : public Masked, public testing::WithParamInterface<Emptiness> {};

TEST_P(NothingToAdd, KeepsTheOneOtherUpdateAtHome) {
  set({fmt::format("train.aggregator={}", GetParam().aggregator)});
  for (const char site : {'b', 'c'}) magnify(site, GetParam().exponent);
  const std::string output = expect_failure("abc");
  for (const char site : {'b', 'c'})
    EXPECT_THAT(output, HasSubstr(fmt::format("{}: it declined: {}", site, GetParam().reason)));
  EXPECT_THAT(audit('a'), Not(HasSubstr("sending")));
}

INSTANTIATE_TEST_SUITE_P(
    , NothingToAdd,
    testing::Values(
        Emptiness{"NotFinite", "mean", "e30", "its update is not finite"},
        Emptiness{"NotFiniteAndQuantized", "secure_aggregator", "e30", "its update is not finite"},
        Emptiness{"Zeroed", "{kind='zero',norm=5}", "e2", "its result is all zeros"},
        Emptiness{"ZeroedAndQuantized", "secure_aggregator", "e2", "its result is all zeros"}),
    [](const auto& info) { return info.param.name; });

TEST_F(Masked, RoundsGoOnWithoutASiteThatDiverges) {
  set_sites("abcd");
  magnify('d', "e30");
  run_all();
  EXPECT_THAT(column("clients"), Each("3"));
  EXPECT_THAT(audit('a'), HasSubstr(R"("masked_with":["a","b","c"])"));
  EXPECT_LT(distance(weights(), simulate({"abc", "abc"})), 1e-6);
}

TEST_F(Masked, ALearningRateMayDecayToZero) {
  set({"rounds=3", "train.client_optimizer.schedule={kind='cosine',rounds=2}"});
  run_all();
  EXPECT_THAT(column("clients"), ElementsAre("3", "3", "0"));
  EXPECT_LT(distance(weights(), simulate()), 1e-6);
}

TEST_F(Masked, ARunWithTheSameSitesRepeatsToTheBit) {
  run_all();
  const Value first = weights();
  const Words losses = column("train_loss");
  start_afresh();
  run_all();
  EXPECT_EQ(distance(weights(), first), 0);
  EXPECT_EQ(column("train_loss"), losses);
  EXPECT_THAT(audit('a'), Not(HasSubstr(R"("resampled":true)")));
}

TEST_F(Masked, NoSiteRepeatsItsUpdateIfOneCannot) {
  run_all();
  start_afresh();
  test::write_file(folder_ / "c.csv", test::read_file(folder_ / "c.csv") + "c,1,0,0,0,0,0\n");
  run_all();
  for (const char site : {'a', 'b', 'c'})
    EXPECT_EQ(count_of(audit(site), R"("resampled":true)"), 1) << site;
  EXPECT_THAT(column("attempts"), ElementsAre("2", "1"));
  EXPECT_THAT(column("train_loss"), ElementsAre("", Not("")));
  EXPECT_THAT(column("train_accuracy"), ElementsAre("", Not("")));
}

TEST_F(Masked, AModelMeasuresTheSameEachTime) {
  set({"train.algorithm=fed_eval", "rounds=3"});
  run_all();
  EXPECT_FALSE(std::filesystem::exists(folder_ / "run/client_metrics.train.csv"));
  simulate_in_folder();
  const auto expect_the_simulations = [&] {
    EXPECT_EQ(column("train_accuracy"), column("train_accuracy", "alone/metrics.csv"));
    for (const std::string& loss : column("train_loss"))
      EXPECT_NEAR(std::stod(loss), std::stod(column("train_loss", "alone/metrics.csv")[0]), 1e-5);
  };
  expect_the_simulations();
  start_afresh();
  set({"train.batch_size=5"});
  run_all();
  expect_the_simulations();
}

TEST_F(Masked, AModelIsNotMeasuredInTwoSumsThatCouldBeSubtracted) {
  set({"train.algorithm=fed_eval", "rounds=1"});
  run_all();
  start_afresh();
  set_sites("abcd");
  EXPECT_THAT(expect_failure("abcd"), HasSubstr("has measured this model in another secure sum"));

  start_afresh();
  set_sites("abc");
  set({"train.local_epochs=2"});
  EXPECT_THAT(expect_failure("abc"), HasSubstr("has measured this model"));

  start_afresh();
  set({"train.local_epochs=1"});
  test::write_file(folder_ / "c.csv", test::read_file(folder_ / "c.csv") + "c,1,0,0,0,0,0\n");
  EXPECT_THAT(expect_failure("abc"), HasSubstr("c: it declined: it has measured this model"));
  EXPECT_EQ(count_of(audit('a') + audit('d'), R"("event":"sending")"), 1);
}

}  // namespace
}  // namespace hansa::sites
