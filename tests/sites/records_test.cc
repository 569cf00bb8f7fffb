// A site's ledger, its epsilon, its audit log and its approvals, on disks that may be full.
#include <sys/resource.h>

#include <cmath>
#include <csignal>

#include "hansa/sites/audit_log.h"
#include "hansa/sites/ledger.h"
#include "hansa/sites/site_folder.h"
#include "tests/sites/federation.h"

namespace hansa::sites {
namespace {

namespace fs = std::filesystem;
using testing::Throws;
using testing::ThrowsMessage;

/// While it lives, no file grows past so many bytes.
class FullDisk {
 public:
  explicit FullDisk(size_t bytes) : handler_(std::signal(SIGXFSZ, SIG_IGN)) {
    getrlimit(RLIMIT_FSIZE, &before_);
    const rlimit limit{bytes, before_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &limit);
  }
  ~FullDisk() {
    setrlimit(RLIMIT_FSIZE, &before_);
    std::signal(SIGXFSZ, handler_);
  }

 private:
  void (*handler_)(int);
  rlimit before_{};
};

class Records : public FederationTest {
 protected:
  const fs::path ledger_ = folder_ / "ledger";
  const fs::path log_ = folder_ / "audit.jsonl";
  const std::string first_ = std::string(64, 'a');
  const std::string second_ = std::string(64, 'b');
};

TEST_F(Records, OfVersion1OpenWithTheirNoise) {
  test::write_file(ledger_,
                   "hansa site ledger 1\nmasked " + first_ + "\nnoised\nnoised\nmasked 12");
  test::write_file(
      log_, R"({"version":1,"time":"2026-01-01T00:00:00Z","event":"sending","clip_norm":1.0,)"
            R"("noise_multiplier":4.0})"
            "\n");
  Ledger(folder_.path()).record({second_}, 2.0);
  const Ledger ledger(folder_.path());
  EXPECT_TRUE(ledger.has_masked(first_));
  EXPECT_TRUE(ledger.has_masked(second_));
  EXPECT_FALSE(ledger.has_masked(std::string(64, 'c')));
  EXPECT_EQ(ledger.spending().noised, 3);
  EXPECT_EQ(ledger.spending().precision, 1.0 / 16 + 1.0 / 4);
  EXPECT_THAT(ledger.spending().describe(1e-5),
              testing::EndsWith("2 noised results; it leaves out 1 whose noise is not on record"));
  EXPECT_EQ(status(log_).permissions(), fs::perms::owner_read | fs::perms::owner_write);
}

TEST_F(Records, OfVersion2OpenAndDamageIsNamed) {
  const auto reading = [&](const std::string& text) {
    test::write_file(ledger_, text);
    return [&] { return Ledger(folder_.path()).spending(); };
  };
  const Spending spent =
      reading("hansa site ledger 2\nmasked " + first_ + "\nnoised 0.5\nunnoised\nnoised 1")();
  EXPECT_EQ(spent.precision, 4);
  EXPECT_THAT(spent.describe(1e-5), HasSubstr("does not cover the results that were sent without"));
  for (const auto& [text, reason] :
       {std::pair{"hansa site ledger 1\nmasked 12\n", "ledger:2: the line is"},
        {"hansa site ledger 2\nnoised -1\n", "ledger:2: the line is"},
        {"hansa site ledger 3\n", "of a newer Hansa"},
        {"", "damaged"}}) {
    EXPECT_THAT(reading(text), ThrowsMessage<Error>(HasSubstr(reason)));
  }

  const SiteFolder site(folder_.path());
  test::write_file(folder_ / "approved" / first_, "hansa site approval 1\n");
  EXPECT_TRUE(site.is_approved(first_));
  EXPECT_FALSE(site.is_approved(second_));
  test::write_file(folder_ / "approved" / first_, "hansa site approval 2\n");
  EXPECT_THROW(site.is_approved(first_), FileError);
}

TEST_F(Records, GiveTheEpsilonOfTwiceTheClip) {
  Spending spent;
  for (int round = 0; round < 30; ++round) spent.add(5.0);
  // The exact delta of a Gaussian mechanism (Balle and Wang 2018).
  const double shift = 2 * std::sqrt(30) / 5;
  const double epsilon = spent.epsilon(1e-5);
  const auto tail = [](double x) { return std::erfc(x / std::sqrt(2)) / 2; };
  EXPECT_NEAR(
      tail(epsilon / shift - shift / 2) - std::exp(epsilon) * tail(epsilon / shift + shift / 2),
      1e-5, 1e-8);
  EXPECT_NEAR(epsilon, 11.19, 0.005);
  spent.add(0.0);
  EXPECT_EQ(spent.epsilon(1e-5), INFINITY);
}

TEST_F(Records, OfEpsilonOutliveARestart) {
  set({"sites.noise={clip_norm=1,multiplier=5}", "rounds=15"});
  run_all();
  Process& coordinator = serve({"rounds=30"});
  Process& site = join('a');
  for (Process* process : {&join('b'), &join('c'), &site, &coordinator})
    ASSERT_EQ(process->exit_code(), 0);
  EXPECT_THAT(site.output(), testing::ContainsRegex("So far, .* for 15 noised results"));
  EXPECT_THAT(site.output(), HasSubstr("epsilon 11.19 at delta 1e-05, for 30 noised results\n"));
  EXPECT_THAT(audit('a'), testing::ContainsRegex(R"("epsilon":11\.1[89])"));
}

TEST_F(Records, HaveOnlyWholeLinesOnAFullDisk) {
  const AuditLog audit(folder_.path());
  Ledger ledger(folder_.path());
  audit.record("joined", {});
  ledger.record({first_}, 1.0);
  const auto expect_no_trace = [](const fs::path& file, const std::function<void()>& write) {
    const std::string before = test::read_file(file);
    const auto on_full_disk = [&] {
      const FullDisk disk(before.size() + 10);
      write();
    };
    EXPECT_THAT(on_full_disk, Throws<FileError>());
    EXPECT_EQ(test::read_file(file), before);
  };
  expect_no_trace(log_, [&] { audit.record("sending", {}); });
  expect_no_trace(ledger_, [&] { ledger.record({second_}, 1.0); });
  EXPECT_FALSE(ledger.has_masked(second_));
  EXPECT_EQ(ledger.spending().noised, 1);

  test::write_file(log_, test::read_file(log_) + R"({"version":1,"time":"20)");
  audit.record("finished", {});
  EXPECT_THAT(test::read_file(log_), testing::MatchesRegex("(\\{[^{}\n]*\\}\n){2}"));
}

TEST_F(Records, ThatCannotBeWrittenStopAResult) {
  Process& coordinator = serve();
  const auto fill_the_disk = [this](const wire::Task&, wire::ToSite& message) {
    if (!message.has_collect()) return;
    fs::remove(folder_ / "a/audit.jsonl");
    fs::create_symlink("/dev/full", folder_ / "a/audit.jsonl");
  };
  const Tap& watcher = tap('a', {.down = fill_the_disk});
  Process& site = join('a', {}, watcher.address());
  join('b');
  join('c');
  EXPECT_EQ(site.exit_code(), 1);
  EXPECT_THAT(site.output(), HasSubstr("audit.jsonl: cannot write the file: No space left"));
  EXPECT_TRUE(coordinator.says("because of a"));
  EXPECT_THAT(watcher.uploads(), testing::IsEmpty());
}

TEST_F(Records, NeverGoIntoAnotherFile) {
  for (const char* name : {"a/audit.jsonl", "a/ledger"}) {
    const std::string rows = R"({"p":1,"label":0})";
    test::write_file(folder_ / name, rows);
    Process& site = join('a');
    EXPECT_EQ(site.exit_code(), 1);
    EXPECT_THAT(site.output(), HasSubstr(name));
    EXPECT_EQ(test::read_file(folder_ / name), rows);
    fs::remove(folder_ / name);
  }
}

}  // namespace
}  // namespace hansa::sites
