// With no policy and no `secure`, a site waits for its owner's approval, and then only masks.
#include "hansa/run/checkpoint.h"
#include "tests/sites/federation.h"

namespace hansa::sites {
namespace {

namespace fs = std::filesystem;
using testing::Each;

class Defaults : public FederationTest {
 protected:
  Defaults() { use_defaults(); }

  Process& approve(char site, const std::string& hash, const Words& more = {}) {
    Words arguments = {"approve", folder_ / fmt::format("{}.toml", site), hash, "--set",
                       fmt::format("certs={}/certs/sites/{}", folder_.path().string(), site)};
    arguments.insert(arguments.end(), more.begin(), more.end());
    return start(arguments);
  }

  /// Waits until it is printed.
  static std::string hash_of(Process& coordinator) {
    EXPECT_TRUE(coordinator.says("hash is "));
    return coordinator.output().substr(coordinator.output().find("hash is ") + 8, 64);
  }
};

TEST_F(Defaults, HaveSitesWaitForApprovalAndThenMask) {
  Process& coordinator = serve();
  const std::string hash = hash_of(coordinator);
  // It need not wait for the others to read the program.
  const Tap& watcher = tap('a');
  std::vector<Process*> all = {&join('a', {}, watcher.address())};
  ASSERT_TRUE(all[0]->says(
      fmt::format("hansa approve {} {} --set certs=", (folder_ / "a.toml").string(), hash)));
  ASSERT_TRUE(coordinator.says("a declined the program until it is approved there"));

  Process& shown = approve('a', hash, {"--show"});
  ASSERT_EQ(shown.exit_code(), 0);
  // 219 weights, their weight, and totals of the loss, the hits and the examples.
  for (const char* part :
       {"trains a model", R"(reads the columns "p", "q", "r", "s", "t", and the label "label")",
        "sends 223 numbers in each round, all into sums", "has 27 rows, with 162 numbers",
        "room for every row", "only masked, in a sum of at least 3 sites"}) {
    EXPECT_THAT(shown.output(), HasSubstr(part));
  }

  all.insert(all.end(), {&join('b'), &join('c'), &coordinator});
  for (const char site : {'b', 'c'}) ASSERT_EQ(approve(site, hash).exit_code(), 0);
  ASSERT_TRUE(coordinator.says("c has approved the program"));
  EXPECT_THAT(watcher.uploads(), testing::IsEmpty());
  EXPECT_THAT(audit('a'), Not(HasSubstr(R"("event":"loaded")")));

  ASSERT_EQ(approve('a', hash).exit_code(), 0);
  for (Process* process : all) ASSERT_EQ(process->exit_code(), 0);
  EXPECT_THAT(column("attempts"), Each("1"));
  EXPECT_LT(distance(weights(), simulate()), 1e-6);
  EXPECT_THAT(test::read_file(folder_ / "run/resolved.toml"), HasSubstr("secure = true"));
  EXPECT_EQ(count_of(audit('a'), R"("masked_with":["a","b","c"])"), 4);
  for (const char* event : {"joined", "refused", "approved"})
    EXPECT_EQ(count_of(audit('a'), fmt::format(R"("event":"{}")", event)), 1) << event;
  for (const fs::path& entry : fs::recursive_directory_iterator(folder_ / "a")) {
    EXPECT_EQ(status(entry).permissions() & (fs::perms::group_all | fs::perms::others_all),
              fs::perms::none)
        << entry;
  }

  // An approval lasts, and is for that program alone.
  start_afresh();
  run_all();
  start_afresh();
  Process& other = serve({"train={algorithm='kmeans',clusters=5000}", "sites.patience=2"});
  for (const char site : {'a', 'b', 'c'}) join(site);
  EXPECT_EQ(other.exit_code(), 1);
  EXPECT_THAT(other.output(), HasSubstr("a (it has not approved the program)"));
  EXPECT_EQ(count_of(audit('a'), R"("event":"sending")"), 8);
  Process& warned = approve('a', hash_of(other), {"--show"});
  EXPECT_TRUE(warned.says("sends 30002 numbers"));
}

TEST_F(Defaults, StopASiteOnceItsApprovalIsWithdrawn) {
  Process& coordinator = serve();
  const std::string hash = hash_of(coordinator);
  const auto is_withdrawn = std::make_shared<bool>();
  const auto withdraw = [=, this](const wire::Task& task, wire::ToSite&) {
    if (task.round() == 3 && !std::exchange(*is_withdrawn, true))
      fs::remove(folder_ / "a/approved" / hash);
  };
  join('a', {}, tap('a', {.down = withdraw}).address());
  join('b', {"policy.programs=any"});
  join('c', {fmt::format("policy.programs=['{}']", hash)});
  ASSERT_EQ(approve('a', hash).exit_code(), 0);
  ASSERT_TRUE(coordinator.says("a: it declined: the site has not approved the program"));
  EXPECT_EQ(count_of(audit('a'), R"("event":"sending")"), 2);
  ASSERT_EQ(approve('a', hash).exit_code(), 0);
  EXPECT_EQ(coordinator.exit_code(), 0);
}

TEST_F(Defaults, ApproveNoProgramUnseen) {
  const std::string hash(64, 'a');
  test::write_file(folder_ / "a/refused" / (hash + ".json"), "{}");
  test::write_file(folder_ / "a/refused" / (hash + ".pb"), "another program");
  for (const auto& [given, reason] :
       {std::pair<std::string, const char*>{"../x", "expected 64 hexadecimal digits"},
        {hash, "has not been offered the program"}}) {
    Process& process = approve('a', given);
    EXPECT_EQ(process.exit_code(), 1);
    EXPECT_THAT(process.output(), HasSubstr(reason));
  }
  EXPECT_FALSE(exists(folder_ / "a/approved"));
}

TEST_F(Defaults, SendNothingPlainWhereMasksCannotApply) {
  const std::string remedy = R"(policy.results = "any")";
  set_sites("ab");
  Process& coordinator = serve();
  EXPECT_TRUE(coordinator.says(remedy));
  const Tap& watcher = tap('a');
  Process& site = join('a', {"policy.programs=any"}, watcher.address());
  join('b', {"policy.programs=any", "policy.results=any"});
  EXPECT_TRUE(site.says(remedy));
  EXPECT_TRUE(coordinator.says("a: it declined: the site's policy asks for a secure sum"));
  EXPECT_THAT(watcher.uploads(), testing::IsEmpty());

  has_tls_ = false;
  Process& insecure = join('c');
  EXPECT_EQ(insecure.exit_code(), 1);
  EXPECT_THAT(insecure.output(), HasSubstr(remedy));
}

TEST_F(Defaults, NeverDropTheMasksForASetting) {
  for (const char* setting :
       {"train.aggregator=median", "train.aggregator=quantize", "sites.minimum=2",
        "train.clients_per_round=2", "train.per_client_metrics=true"}) {
    Process& coordinator = start(serve_arguments({setting}));
    EXPECT_EQ(coordinator.exit_code(), 1) << setting;
    EXPECT_THAT(coordinator.output(),
                HasSubstr(R"(set sites.secure = false here, and policy.results = "any" at each)"));
    start_afresh();
  }
}

TEST_F(Defaults, LeaveARunThatDoesNotRecordSecureAsItWas) {
  const Words open = {"policy.programs=any", "policy.results=any"};
  const auto run = [&](const Words& settings) {
    Process& coordinator = serve(settings);
    for (Process* process : {&join('a', open), &join('b', open), &join('c', open), &coordinator})
      ASSERT_EQ(process->exit_code(), 0);
  };
  run({"sites.secure=false", "rounds=2"});
  // As version 1 of run.json has it.
  program::RunRecord record = program::read_run_record(folder_ / "run").value();
  record.identity.erase(program::kWholeData);
  record.files.clear();
  program::write_run_record(folder_ / "run", record);
  for (const fs::path& file : program::list_checkpoints(folder_ / "run")) {
    program::Checkpoint checkpoint = program::CheckpointReader(file).checkpoint();
    checkpoint.identity = record.identity;
    program::write_checkpoint(folder_ / "run", checkpoint, nullptr);
  }
  run({});
  EXPECT_EQ(distance(weights(), simulate()), 0);
  EXPECT_THAT(audit('a'), Not(HasSubstr("masked_with")));
}

}  // namespace
}  // namespace hansa::sites
