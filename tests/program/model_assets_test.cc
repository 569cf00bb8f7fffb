// Model files and runs whose models have assets.

#include "hansa/program/model_file.h"
#include "hansa/program/saved_model.h"
#include "tests/run/runs.h"
#include "tests/support/frozen.h"

namespace hansa::program {
namespace {

using test::kLargeAsset;
using test::random_asset;
using testing::AllOf;
using testing::SizeIs;

class ModelAssetsTest : public RunsTest {
 protected:
  static learning::Model model(const std::vector<Tensor>& frozen) {
    return test::model_with(frozen, {8, 8, 1}, 4);
  }

  fs::path save(const fs::path& name, const std::vector<Tensor>& frozen) const {
    fs::create_directories((folder_ / name).parent_path());
    write_model_file(folder_ / name, model(frozen));
    return folder_ / name;
  }

  std::vector<fs::path> asset_files(const char* name) const {
    std::vector<fs::path> files;
    for (const auto& entry : fs::directory_iterator(folder_ / name)) {
      if (entry.path().extension() != ".hansa") files.push_back(entry.path());
    }
    return files;
  }

  static Overrides from(const fs::path& file) {
    return {fmt::format("model={{path='{}'}}", file.string()), "rounds=2"};
  }
};

TEST_F(ModelAssetsTest, ASmallModelIsOneFileThatHasEachOnce) {
  const fs::path file =
      save("models/a.hansa", {random_asset(100'000, 1), random_asset(100'000, 1)});
  EXPECT_THAT(asset_files("models"), SizeIs(0));
  EXPECT_LT(fs::file_size(file), 500'000);
  run(from(file));
  run(from(save("plain.hansa", {test::random_floats(100'000, 1), test::random_floats(100'000, 1)})),
      {.folder = "plain"});
  EXPECT_TRUE(read("run/model.safetensors") == read("plain/model.safetensors"));
}

TEST_F(ModelAssetsTest, ManyMiddlingOnesGoToAFileThatModelsShare) {
  std::vector<Tensor> frozen;
  for (uint64_t seed = 0; seed < 20; ++seed) frozen.push_back(random_asset(kLargeAsset / 16, seed));
  const fs::path file = save("models/a.hansa", frozen);
  std::ranges::reverse(frozen);
  save("models/b.hansa", frozen);
  EXPECT_LT(fs::file_size(file), 200'000);
  EXPECT_THAT(asset_files("models"), SizeIs(1));
  EXPECT_EQ(read_model_file(file).assets.at(hash_of_asset(frozen[0])).raw(), frozen[0].raw());
}

TEST_F(ModelAssetsTest, BytesInMemoryAreWhole) {
  const std::string bytes = serialize_model(model({random_asset(kLargeAsset, 1)}));
  EXPECT_GT(serialize_model(parse_model(bytes).model).size(), 4 * kLargeAsset);
}

TEST_F(ModelAssetsTest, SavingAnotherBaseSpoilsNoCopyOfTheOldModel) {
  const fs::path file = save("models/a.hansa", {random_asset(kLargeAsset, 1)});
  fs::copy(file, folder_ / "models/old.hansa");
  save("models/a.hansa", {random_asset(kLargeAsset, 2)});
  fs::rename(folder_ / "models", folder_ / "moved");
  fs::create_symlink("moved/old.hansa", folder_ / "link.hansa");
  EXPECT_EQ(read_model_file(folder_ / "link.hansa").assets.begin()->first,
            hash_of_asset(random_asset(kLargeAsset, 1)));
}

TEST_F(ModelAssetsTest, RunsThatKeepTheModelLinkItsAssetsAndMayMove) {
  const fs::path file = save("models/traced.model.hansa", {random_asset(kLargeAsset, 1)});
  run(from(file), {.folder = "first"});
  run(from(file) + Overrides{"seed=8"});
  run(from(file));
  for (const std::string name : {"first", "run", "run.earlier-1"})
    EXPECT_TRUE(
        fs::equivalent(folder_ / name / "traced.assets.safetensors", asset_files("models")[0]));
  fs::remove_all(folder_ / "models");
  fs::rename(folder_ / "run", folder_ / "moved");
  const auto predictions = [&](const char* name) {
    return predict_with_model({.source = folder_ / name, .data = folder_ / "data"}, true,
                              warnings_);
  };
  EXPECT_EQ(predictions("moved"), predictions("first"));
}

TEST_F(ModelAssetsTest, OneThatIsMissingCutOffOrChangedIsRefusedBeforeTraining) {
  const fs::path file = save("models/a.hansa", {random_asset(kLargeAsset, 1)});
  const fs::path assets = asset_files("models").at(0);
  const auto expect_refusal = [&](const char* cause) {
    EXPECT_THAT(message_of<ValueError>([&] { run(from(file)); }),
                AllOf(HasSubstr("a.hansa: its frozen tensors are in " + assets.string()),
                      HasSubstr(cause), HasSubstr("save the model again")));
    EXPECT_FALSE(fs::exists(folder_ / "run"));
  };
  std::string bytes = read_file(assets);
  bytes[bytes.size() / 2] ^= 1;
  write_file(assets, bytes);
  expect_refusal("has changed");
  fs::resize_file(assets, 5000);
  expect_refusal("cut off");
  fs::remove(assets);
  expect_refusal("No such file");
}

}  // namespace
}  // namespace hansa::program
