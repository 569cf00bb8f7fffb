// Sites fetch a model's assets once, and keep them.

#include "hansa/base/file.h"
#include "hansa/program/model_file.h"
#include "tests/sites/federation.h"
#include "tests/support/frozen.h"

namespace hansa::sites {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::SizeIs;

class SiteAssetsTest : public FederationTest {
 protected:
  SiteAssetsTest() {
    save(1);
    set({fmt::format("model={{path='{}'}}", (folder_ / "model.hansa").string()), "rounds=2"});
  }

  /// The first asset takes 3 megabytes, and so several pieces.
  void save(uint64_t seed) const {
    program::write_model_file(
        folder_ / "model.hansa",
        test::model_with({test::random_asset(700'000, 0), test::random_asset(300, seed)}, {5}, 3));
  }

  std::vector<std::string> kept() const { return list_folder(folder_ / "a/assets"); }

  /// Of the one site a, before it has trained.
  void expect_refusal(Process& coordinator, Process& site, const std::string& reason) const {
    EXPECT_TRUE(coordinator.says(reason));
    EXPECT_TRUE(site.says(reason));
    EXPECT_THAT(audit('a'), Not(HasSubstr(R"("ran")")));
  }
};

TEST_F(SiteAssetsTest, AreFetchedOnceOverRunsAndGiveTheSimulationsModel) {
  run_all();
  EXPECT_EQ(distance(weights(), simulate()), 0);
  start_afresh();
  run_all();
  EXPECT_EQ(count_of(audit('a'), R"("fetched")"), 1);
  EXPECT_THAT(audit('a'), HasSubstr(R"("bytes":2801200)"));

  save(2);
  start_afresh();
  run_all();
  EXPECT_EQ(distance(weights(), simulate()), 0);
  EXPECT_THAT(audit('a'), HasSubstr(R"("bytes":1200)"));
  EXPECT_THAT(kept(), SizeIs(3));
  // The hash of a program covers those of its assets.
  const std::vector<std::string> programs = list_folder(folder_ / "a/programs");
  ASSERT_THAT(programs, SizeIs(4));
  EXPECT_LT(fs::file_size(folder_ / "a/programs" / programs[1]), 500'000);
}

TEST_F(SiteAssetsTest, AreNotFetchedBeforeTheApproval) {
  set_sites("a");
  Process& coordinator = serve();
  join('a', {"policy.programs=[]"});
  ASSERT_TRUE(coordinator.says("a declined the program"));
  EXPECT_THAT(kept(), SizeIs(0));
  const std::string output = coordinator.output();
  Process& approval =
      start({"approve", folder_ / "a.toml", output.substr(output.find("hash is ") + 8, 64), "--set",
             "certs=" + (folder_ / "certs/sites/a").string()});
  EXPECT_TRUE(approval.says("frozen tensors take 3 megabytes"));
  EXPECT_EQ(coordinator.exit_code(), 0);
}

TEST_F(SiteAssetsTest, ThatDoNotFitTheMemoryAreRefused) {
  set_sites("a");
  program::write_model_file(
      folder_ / "model.hansa",
      test::model_with({make_asset(Tensor::zeros(DType::kFloat32, {10 << 20}))}, {5}, 3));
  Process& coordinator = serve();
  expect_refusal(coordinator, join('a', {"policy.megabytes=32"}),
                 "more than the site's 32 megabytes: the model's frozen tensors take 40");
  EXPECT_THAT(kept(), SizeIs(0));
}

TEST_F(SiteAssetsTest, ThatDoNotFitTheDiskAreRefused) {
  set_sites("a");
  test::write_file(folder_ / "a/assets/earlier", std::string(2 << 20, 'x'));
  Process& coordinator = serve();
  expect_refusal(coordinator, join('a', {"policy.asset_megabytes=4"}),
                 "need 3 more megabytes of disk, and the site keeps at most 4");
  EXPECT_THAT(kept(), SizeIs(1));
}

TEST_F(SiteAssetsTest, ThatComeWithOtherElementsAreNotKept) {
  set_sites("a");
  Process& coordinator = serve();
  const auto spoil = [](const wire::Task& /*task*/, wire::ToSite& message) {
    if (message.has_piece()) message.mutable_piece()->mutable_elements()->at(0) ^= 1;
  };
  Process& site = join('a', {}, tap('a', {.down = spoil}).address());
  expect_refusal(coordinator, site, "does not have that hash");
  EXPECT_THAT(kept(), testing::Each(testing::EndsWith(".partial")));
}

TEST_F(SiteAssetsTest, ThatHaveChangedOnTheDiskAreRefusedUntilTheyAreRemoved) {
  set_sites("a");
  run_all();
  const fs::path file = folder_ / "a/assets" / kept().at(0);
  std::string bytes = test::read_file(file);
  bytes.back() ^= 1;
  test::write_file(file, bytes);
  fs::remove(folder_ / "a/audit.jsonl");
  start_afresh();
  Process& coordinator = serve();
  Process& site = join('a');
  expect_refusal(coordinator, site, "assets/" + file.filename().string() + " is cut off, changed");
  EXPECT_THAT(site.output(), AllOf(HasSubstr(file.string()), HasSubstr("has changed")));
  fs::remove(file);
  EXPECT_EQ(coordinator.exit_code(), 0);
  EXPECT_EQ(distance(weights(), simulate()), 0);
}

}  // namespace
}  // namespace hansa::sites
