// Training outlives its sites, its links and its coordinator. The model is always that of a
// simulation with the cohorts that were counted, so no round and no site counts twice.
#include <csignal>

#include "tests/sites/federation.h"
#include "tests/sites/relay.h"

namespace hansa::sites {
namespace {

using testing::ElementsAre;

class Faults : public FederationTest {
 protected:
  /// SCAFFOLD's sites keep a state, which must roll back with each attempt that is not counted.
  Faults() { set({"train.algorithm=scaffold", "train.per_client_metrics=true"}); }

  void expect_sound_end(Process& coordinator) {
    ASSERT_EQ(coordinator.exit_code(), 0);
    EXPECT_THAT(column("round"), ElementsAre("1", "2", "3", "4"));
    EXPECT_EQ(distance(weights(), simulate(cohorts())), 0);
  }

  /// Hooks run on other threads, and may outlive a test's body.
  std::atomic<Process*> victim_ = nullptr;

  /// Signals the victim, once, when a site has been sent a message of that kind in that round.
  Hooks strike(uint64_t round, wire::ToSite::KindCase kind, int signal) {
    return {.down = [=, this](const wire::Task& task, wire::ToSite& message) {
      if (task.round() != round || message.kind_case() != kind) return;
      if (const Process* victim = victim_.exchange(nullptr)) victim->signal(signal);
    }};
  }
};

TEST_F(Faults, ASiteThatIsKilledMidRoundIsLeftOutAndRejoins) {
  Process& coordinator = serve({"sites.minimum=2"});
  Process& first = join('c', {}, tap('c', strike(2, wire::ToSite::kCollect, SIGKILL)).address());
  victim_ = &first;
  const auto is_held = std::make_shared<std::atomic<bool>>();
  const auto hold_round_3 = [is_held, &coordinator](const wire::Task& task, wire::ToSite&) {
    if (task.round() != 3 || is_held->exchange(true)) return;
    eventually([&] { return count_of(coordinator.output(), "c joined") == 2; });
  };
  join('a', {}, tap('a', {.down = hold_round_3}).address());
  join('b');
  ASSERT_EQ(first.exit_code(), 128 + SIGKILL);
  ASSERT_TRUE(eventually([&] { return is_held->load(); }));
  join('c');
  expect_sound_end(coordinator);
  EXPECT_THAT(cohorts(), ElementsAre("abc", "ab", "ab", "abc"));
  EXPECT_THAT(column("attempts"), ElementsAre("1", "2", "1", "1"));
  EXPECT_THAT(coordinator.output(),
              HasSubstr("Round 2: abandoned attempt 1 because of c: the link was lost"));
}

TEST_F(Faults, ASiteThatHangsMissesTheDeadline) {
  // On a slow machine the others may miss it too, and are then called back.
  Process& coordinator = serve({"sites.minimum=2", "sites.deadline=2"});
  Process& hung = join('c', {}, tap('c', strike(2, wire::ToSite::kEnd, SIGSTOP)).address());
  victim_ = &hung;
  join('a');
  join('b');
  expect_sound_end(coordinator);
  EXPECT_THAT(coordinator.output(), HasSubstr("because of c: it missed the deadline of 2 seconds"));
  EXPECT_EQ(cohorts().back(), "ab");
}

TEST_F(Faults, ARoundWaitsForItsMinimumWhileALinkIsCut) {
  Process& coordinator = serve({"sites.deadline=2"});
  // The handshake and a round take less than this, and four rounds more.
  Relay relay(address_, 7000);
  Process& site = join('c', {}, relay.address());
  join('a');
  join('b');
  ASSERT_TRUE(coordinator.says("waiting for c; it has 2 of the 3 sites"));
  ASSERT_TRUE(coordinator.says("because of c: it missed the deadline"));
  ASSERT_TRUE(eventually([&] { return relay.bytes_up() >= 7000; }));
  relay.mend();
  expect_sound_end(coordinator);
  EXPECT_EQ(site.exit_code(), 0);
  EXPECT_THAT(site.output(), HasSubstr("Lost the link"));
  EXPECT_THAT(cohorts(), testing::Each("abc"));
}

TEST_F(Faults, ACoordinatorThatIsKilledGoesOnFromItsCheckpoint) {
  Process& first = serve();
  victim_ = &first;
  const Tap& watcher = tap('a', strike(3, wire::ToSite::kCollect, SIGKILL));
  const std::vector<Process*> sites = {&join('a', {}, watcher.address()), &join('b'), &join('c')};
  ASSERT_EQ(first.exit_code(), 128 + SIGKILL);
  // It falls back a further round, which all sites had been told was counted.
  test::write_file(folder_ / "run/run.partial/checkpoints/round-000002.ckpt", "damaged");
  Process& second = serve();
  expect_sound_end(second);
  EXPECT_THAT(second.output(), HasSubstr("Resuming after round 1"));
  EXPECT_THAT(cohorts(), testing::Each("abc"));
  for (Process* site : sites) EXPECT_EQ(site->exit_code(), 0);
}

TEST_F(Faults, ACoordinatorStopsForASignalMidRoundAndSitesWaitForIt) {
  Process& first = serve();
  victim_ = &first;
  Hooks hooks = strike(2, wire::ToSite::kEnd, SIGTERM);
  hooks.up = [&first](const wire::Task& task, wire::FromSite& message) {
    if (task.round() == 2 && message.has_ready())
      eventually([&] { return count_of(first.output(), "Stopped") > 0; });
  };
  join('a', {}, tap('a', hooks).address());
  join('b');
  join('c');
  ASSERT_EQ(first.exit_code(), 128 + SIGTERM);
  EXPECT_THAT(first.output(), HasSubstr("Stopped, and saved 1 of 4 rounds"));
  expect_sound_end(serve());
}

TEST_F(Faults, EachSideGivesUpWhenItsPatienceEnds) {
  Process& coordinator = serve({"sites.patience=0.2"});
  EXPECT_EQ(coordinator.exit_code(), 1);
  EXPECT_THAT(coordinator.output(), HasSubstr("round 1: it needs 3 sites, and has been without a, "
                                              "b, c for longer than sites.patience"));
  // The relay holds a port, and closes each connection, since nothing is behind it.
  const Relay relay(address_);
  Process& site = join('a', {"patience=0.2"}, relay.address());
  EXPECT_EQ(site.exit_code(), 1);
  EXPECT_THAT(site.output(), HasSubstr("for the 0.2 seconds of `patience`"));
}

}  // namespace
}  // namespace hansa::sites
