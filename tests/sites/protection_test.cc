// What a coordinator receives under masks and under noise.
#include <cmath>
#include <csignal>

#include "hansa/sites/fixed_point.h"
#include "tests/sites/federation.h"

namespace hansa::sites {
namespace {

using testing::Each;
using testing::ElementsAre;
using Numbers = std::vector<uint64_t>;

constexpr size_t kKernelSize = 24 * 200;

/// The largest tensor of an upload: the update of a kernel.
Tensor kernel_of(const Upload& upload) {
  return *std::ranges::find(upload.pieces, kKernelSize, &Tensor::size);
}

/// Modulo 2^64.
void add_to(Numbers& total, const Tensor& steps, int sign = 1) {
  total.resize(steps.size());
  for (size_t index = 0; index < total.size(); ++index)
    total[index] += static_cast<uint64_t>(steps.data<int64_t>()[index]) * sign;
}

/// Pearson's statistic for all bytes being equally likely. It has 255 degrees of freedom, so chance
/// takes it past 450 less than once in 10^12 times.
double unevenness(const Upload& upload) {
  std::array<double, 256> counts{};
  double expected = 0;
  for (const Tensor& piece : upload.pieces) {
    for (const uint8_t byte : std::span(static_cast<const uint8_t*>(piece.raw()), piece.bytes()))
      ++counts[byte];
    expected += static_cast<double>(piece.bytes()) / 256;
  }
  double statistic = 0;
  for (const double count : counts) statistic += (count - expected) * (count - expected) / expected;
  return statistic;
}

class Protected : public FederationTest {
 protected:
  Protected() {
    // With one full batch, only the model and the examples decide an update.
    set({"model.layers=[{kind='dense',units=24},{kind='dense',units=200},{kind='dense',units=3}]",
         "train.batch_size=full", "rounds=1"});
  }

  /// Has each site join through a tap, and `special` through one with `hooks`.
  std::vector<const Tap*> join_tapped(const std::string& sites, const Words& settings = {},
                                      char special = 0, const Hooks& hooks = {}) {
    std::vector<const Tap*> taps;
    for (const char site : sites) {
      taps.push_back(&tap(site, site == special ? hooks : Hooks()));
      sites_[site] = &join(site, settings, taps.back()->address());
    }
    return taps;
  }

  /// What each site sends in the first round of a run without protection.
  std::vector<Upload> true_uploads(const std::string& sites) {
    Process& coordinator = serve();
    std::vector<Upload> uploads;
    const std::vector<const Tap*> taps = join_tapped(sites);
    EXPECT_EQ(coordinator.exit_code(), 0);
    for (const Tap* watcher : taps) uploads.push_back(watcher->uploads().at(0));
    for (const char site : sites) EXPECT_EQ(sites_[site]->exit_code(), 0);
    start_afresh();
    return uploads;
  }

  std::map<char, Process*> sites_;
  std::atomic<Process*> victim_ = nullptr;
};

TEST_F(Protected, ASecureSumSendsUniformNoiseThatAddsUpToTheTotal) {
  const std::vector<Upload> plain = true_uploads("abc");
  set({"rounds=3", "sites.secure=true"});
  Process& coordinator = serve();
  const std::vector<const Tap*> taps = join_tapped("abc", {"policy.results=secure"});
  ASSERT_EQ(coordinator.exit_code(), 0);

  Numbers received;
  Numbers expected;
  for (size_t site = 0; site < 3; ++site) {
    const Upload masked = taps[site]->uploads().at(0);
    EXPECT_LT(unevenness(masked), 450);
    EXPECT_GT(unevenness(plain[site]), 450);
    // Weights, counts and metrics are masked too, and the site's own report is not sent.
    ASSERT_EQ(masked.pieces.size(), plain[site].pieces.size() - 1);
    for (const Tensor& piece : masked.pieces) {
      if (piece.dtype() == DType::kInt64) {
        EXPECT_GT(std::abs(static_cast<double>(piece.data<int64_t>()[0])), 0x1p24);
      }
    }
    add_to(received, kernel_of(masked));
    add_to(expected, to_fixed_point(kernel_of(plain[site])));
    if (site == 1) {
      const Tensor pair = Tensor::vector(received);
      EXPECT_LT(unevenness({.pieces = {pair}}), 450) << "two of three tell nothing either";
    }
  }
  EXPECT_EQ(received, expected);
  EXPECT_LT(distance(weights(), simulate()), 1e-6);
  EXPECT_THAT(column("examples"), Each("102"));
  EXPECT_THAT(column("rejected"), Each(""));
  EXPECT_THAT(audit('a'), HasSubstr(R"("masked_with":["a","b","c"])"));
}

TEST_F(Protected, TheSecureSumAggregatorIsMaskedWithoutBeingAsked) {
  const Value unquantized = simulate();
  use_defaults();
  set({"train.aggregator={kind='secure_sum',bound=20,bits=24,most_clients=3}"});
  Process& coordinator = serve();
  const std::vector<const Tap*> taps = join_tapped("abc", {"policy.programs=any"});
  ASSERT_EQ(coordinator.exit_code(), 0);
  EXPECT_EQ(kernel_of(taps[0]->uploads().at(0)).dtype(), DType::kInt32);
  for (const Tap* watcher : taps) EXPECT_LT(unevenness(watcher->uploads().at(0)), 450);
  EXPECT_EQ(distance(weights(), simulate()), 0);
  EXPECT_LT(distance(weights(), unquantized), 1e-6);
}

TEST_F(Protected, ADropoutBeforeAnythingIsSentCostsNoUpdate) {
  set_sites("abcd");
  set({"sites.secure=true", "sites.minimum=3"});
  Process& coordinator = serve();
  const auto taps = join_tapped("abcd", {}, 'd', {.up = [](const auto&, wire::FromSite& message) {
                                  if (message.has_ready()) throw Cut();
                                }});
  ASSERT_EQ(coordinator.exit_code(), 0);
  EXPECT_THAT(column("attempts"), ElementsAre("2"));
  EXPECT_EQ(taps[0]->uploads().size(), 1);
  EXPECT_LT(distance(weights(), simulate({"abc"})), 1e-6);
}

TEST_F(Protected, TheDifferenceOfTwoTotalsIsNotALateSitesUpdate) {
  set_sites("abcd");
  const std::vector<Upload> plain = true_uploads("abcd");
  set({"sites.secure=true", "sites.minimum=3"});
  Process& coordinator = serve();
  // The tap keeps what d sends, as a coordinator could that claims it came too late.
  const auto taps = join_tapped("abcd", {}, 'd', {.up = [](const auto&, wire::FromSite& message) {
                                  if (message.has_piece()) throw Cut();
                                }});
  ASSERT_EQ(coordinator.exit_code(), 0);
  EXPECT_THAT(coordinator.output(), HasSubstr("a, b, c trained on a resample"));

  Numbers first;
  Numbers truth;
  for (size_t site = 0; site < 4; ++site) {
    add_to(first, kernel_of(taps[site]->uploads().at(0)));
    add_to(truth, to_fixed_point(kernel_of(plain[site])));
  }
  ASSERT_EQ(first, truth);
  Numbers difference = first;
  for (size_t site = 0; site < 3; ++site)
    add_to(difference, kernel_of(taps[site]->uploads().at(1)), -1);
  const Tensor late = to_fixed_point(kernel_of(plain[3]));
  double error = 0;
  double size = 0;
  for (size_t index = 0; index < kKernelSize; ++index) {
    const auto step = static_cast<double>(late.data<int64_t>()[index]);
    error += std::pow(static_cast<double>(static_cast<int64_t>(difference[index])) - step, 2);
    size += step * step;
  }
  EXPECT_GT(std::sqrt(error / size), 0.05);
  // The round still learns.
  EXPECT_LT(distance(weights(), simulate({"abc"})), 0.1);
}

TEST_F(Protected, NoRestartPutsAnUpdateIntoASumWithOtherSites) {
  set_sites("abcd");
  const Upload plain_d = true_uploads("abcd").at(3);
  set_sites("abc");
  set({"sites.secure=true"});
  Process& first = serve();
  victim_ = &first;
  // The coordinator dies with all but one message of the sum.
  const Hooks kill = {.up = [this](const auto&, wire::FromSite& message) {
    if (!message.has_end()) return;
    eventually([&] { return count_of(audit('b') + audit('c'), R"("event":"sent")") == 4; });
    if (const Process* victim = victim_.exchange(nullptr)) victim->signal(SIGKILL);
  }};
  const auto before = join_tapped("abc", {}, 'a', kill);
  ASSERT_EQ(first.exit_code(), 128 + SIGKILL);
  for (const char site : {'a', 'b', 'c'}) {
    sites_[site]->signal(SIGKILL);
    sites_[site]->exit_code();
  }
  start_afresh();
  set_sites("abcd");
  Process& second = serve();
  const auto after = join_tapped("abcd");
  ASSERT_EQ(second.exit_code(), 0);
  EXPECT_THAT(second.output(), HasSubstr("a, b, c trained on a resample"));
  // Were a, b and c to repeat themselves, the totals would differ by the update of d.
  Numbers difference;
  for (size_t site = 0; site < 3; ++site) {
    ASSERT_TRUE(eventually([&] { return !before[site]->uploads().empty(); }));
    add_to(difference, kernel_of(before[site]->uploads().at(0)));
  }
  for (const Tap* watcher : after) add_to(difference, kernel_of(watcher->uploads().at(0)), -1);
  add_to(difference, to_fixed_point(kernel_of(plain_d)));
  EXPECT_LT(std::ranges::count(difference, 0), kKernelSize / 10);
  EXPECT_THAT(column("train_loss"), ElementsAre(""));
}

TEST_F(Protected, ASiteThatCanGiveNoOtherUpdateDeclines) {
  test::write_file(folder_ / "a.csv", "p,q,r,s,t,label\n1,2,3,4,5,1\n");
  set({"sites.secure=true"});
  run_all();
  start_afresh();
  set_sites("abd");
  Process& coordinator = serve();
  const auto taps = join_tapped("abd");
  EXPECT_TRUE(coordinator.says("a: it declined: this update has been in a secure sum before"));
  for (const Tap* watcher : taps) EXPECT_THAT(watcher->uploads(), testing::IsEmpty());
}

struct Trick {
  const char* name;
  /// What the coordinator changes in its messages to site a.
  std::function<void(wire::ToSite&)> change;
  const char* reason;
};

class Tricks : public Protected, public testing::WithParamInterface<Trick> {};

TEST_P(Tricks, GetNothingFromASite) {
  set({"train.aggregator=secure_sum", "sites.secure=true"});
  Process& coordinator = serve();
  const auto taps = join_tapped(
      "abc", {}, 'a', {.down = [change = GetParam().change](const auto&, wire::ToSite& message) {
        change(message);
      }});
  EXPECT_TRUE(coordinator.says(GetParam().reason));
  EXPECT_THAT(taps[0]->uploads(), testing::IsEmpty());
}

INSTANTIATE_TEST_SUITE_P(
    , Tricks,
    testing::Values(Trick{"NoMasks",
                          [](wire::ToSite& message) {
                            if (message.has_task()) message.mutable_task()->clear_roster();
                          },
                          "but the task would send it unmasked"},
                    Trick{"TwoSites",
                          [](wire::ToSite& message) {
                            if (message.has_task())
                              message.mutable_task()->mutable_roster()->RemoveLast();
                          },
                          "a secure sum needs at least 3 sites, got 2"},
                    Trick{"AnInventedSite",
                          [](wire::ToSite& message) {
                            if (message.has_task()) message.mutable_task()->set_roster(2, "e");
                          },
                          "the site 'e' is in a secure sum, but is not pinned here"},
                    Trick{
                        "AnotherKey",
                        [](wire::ToSite& message) {
                          if (message.has_collect())
                            message.mutable_collect()->mutable_offers(1)->mutable_public_key()->at(
                                0) ^= 1;
                        },
                        "the key of 'b' is not signed by its pinned certificate"},
                    Trick{"AnotherModel",
                          [](wire::ToSite& message) {
                            if (message.piece().elements().size() == kKernelSize * sizeof(float))
                              message.mutable_piece()->mutable_elements()->at(0) ^= 1;
                          },
                          "its key for the secure sum is not signed for this task"}),
    [](const auto& info) { return info.param.name; });

double root_mean_square(const Upload& upload) {
  double squares = 0;
  double count = 0;
  for (const Tensor& piece : upload.pieces) {
    for (const float element : piece.values<float>()) squares += double{element} * element;
    count += static_cast<double>(piece.size());
  }
  return std::sqrt(squares / count);
}

TEST_F(Protected, ASiteClipsAllThatItSends) {
  set({"sites.noise={clip_norm=0.01,multiplier=0}"});
  Process& coordinator = serve();
  const Upload upload = [&] {
    const auto taps = join_tapped("abc");
    EXPECT_EQ(coordinator.exit_code(), 0);
    return taps[0]->uploads().at(0);
  }();
  // Three kernels and three biases, and no count, weight or metric.
  ASSERT_EQ(upload.pieces.size(), 6);
  EXPECT_NEAR(root_mean_square(upload) * std::sqrt(6 * 24 + 25 * 200 + 201 * 3), 0.01, 1e-6);
  EXPECT_THAT(column("train_loss"), ElementsAre(""));
  set({"train.weighting=uniform", "train.aggregator={kind='clip',norm=0.01}"});
  EXPECT_LT(distance(weights(), simulate()), 1e-7);
}

TEST_F(Protected, ASiteAddsItsOwnNoiseUntilItsBudgetIsSpent) {
  set({"sites.noise={clip_norm=0.01,multiplier=2}", "rounds=3"});
  Process& coordinator = serve();
  const auto taps = join_tapped(
      "abc", {"policy.results=noised", "policy.noise_multiplier=2", "policy.noised_results=2"});
  // Declining ends a runner, so the second refusal comes from the ledger on disk.
  EXPECT_TRUE(
      coordinator.says("Round 3: abandoned attempt 2 because of a: it declined: the site's policy "
                       "asks for at most 2 "
                       "noised results"));
  ASSERT_EQ(taps[0]->uploads().size(), 2);
  // Its standard error is under 1%.
  for (const Upload& upload : taps[0]->uploads())
    EXPECT_NEAR(root_mean_square(upload), 0.02, 0.0015);
  EXPECT_FALSE(identical(kernel_of(taps[0]->uploads()[0]), kernel_of(taps[1]->uploads()[0])));
}

}  // namespace
}  // namespace hansa::sites
