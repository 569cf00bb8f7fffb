#include "hansa/formats/asset.h"

#include <gmock/gmock.h>

#include "hansa/formats/asset_file.h"
#include "hansa/formats/asset_references.h"
#include "hansa/formats/computation_format.h"
#include "hansa/formats/safetensors.h"
#include "hansa/hansa.h"
#include "tests/support/files.h"
#include "tests/support/frozen.h"
#include "tests/support/messages.h"

namespace hansa::test {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::HasSubstr;

constexpr const char* kHashOfOnes =
    "189030f5cc63962fb3c971591eee06d0a94ea3792c79beb3c427141e5d0a8177";

Tensor ones(const Shape& shape, DType dtype = DType::kFloat32) {
  return make_asset(Tensor::full(dtype, shape, 1));
}

Assets by_hash(const std::vector<Tensor>& list) {
  Assets assets;
  for (const Tensor& asset : list) assets.emplace(hash_of_asset(asset), asset);
  return assets;
}

TEST(AssetTest, ItsHashCoversItsDTypeShapeAndElements) {
  // From Python's hashlib.
  EXPECT_EQ(hash_of_asset(ones({16, 16})), kHashOfOnes);
  EXPECT_NE(hash_of_asset(ones({256})), kHashOfOnes);
  EXPECT_NE(hash_of_asset(ones({512}, DType::kBFloat16)),
            hash_of_asset(ones({512}, DType::kFloat16)));
  Tensor other = Tensor::full(DType::kFloat32, {16, 16}, 1);
  other.mutable_data<float>()[255] = 2;
  EXPECT_NE(hash_of_asset(make_asset(other)), kHashOfOnes);
}

TEST(AssetTest, AProcessHoldsItOnceAndOnlyWhileItIsUsed) {
  const TensorSpec spec{DType::kFloat32, {16, 16}};
  {
    const Tensor first = ones(spec.shape);
    EXPECT_EQ(ones(spec.shape).raw(), first.raw());
    EXPECT_EQ(find_asset(kHashOfOnes, spec).value().raw(), first.raw());
    EXPECT_FALSE(is_asset(first.rows(0, 8)));
  }
  EXPECT_FALSE(find_asset(kHashOfOnes, spec));
  EXPECT_FALSE(is_asset(ones({3})));
}

TEST(AssetTest, AComputationNamesItOrStaysWhole) {
  const Tensor asset = random_asset(10'000, 1);
  const Computation sum = local_computation(
      [&](const GraphBuilder& graph) -> Symbols { return reduce_sum(graph.constant(asset)); });
  Assets assets;
  const std::string named = serialize_computation(without_assets(sum.expr(), assets));
  EXPECT_LT(named.size(), 1000);
  const Expr referring = deserialize_computation(named);
  EXPECT_EQ(assets_named_in(referring), specs_of(assets));
  EXPECT_THAT(message_of<ValueError>([&] { with_assets(referring, {}); }),
              HasSubstr("lacks the asset " + hash_of_asset(asset)));
  const std::string whole = serialize_computation(sum.expr());
  EXPECT_GT(whole.size(), asset.bytes());
  EXPECT_TRUE(serialize_computation(with_assets(referring, assets)) == whole);
}

class AssetFileTest : public testing::Test {
 protected:
  static Assets some() { return by_hash({random_asset(257, 1), random_asset(1024, 2)}); }
  void keep(const fs::path& file, const Assets& assets) const {
    keep_assets(file, folder_ / "partial", assets);
  }

  const ScratchFolder folder_;
  const fs::path file_ = folder_ / "assets.safetensors";
  const AssetSpecs specs_ = specs_of(some());
};

TEST_F(AssetFileTest, IsSafetensorsAndIsMappedOnce) {
  keep(file_, some());
  const Assets opened = open_assets(file_, specs_);
  const Safetensors plain = read_safetensors(file_);
  for (const auto& [hash, asset] : some()) {
    EXPECT_EQ(opened.at(hash).raw(), asset.raw());
    EXPECT_EQ(reinterpret_cast<uintptr_t>(asset.raw()) % 64, 0);
    EXPECT_EQ(open_assets(file_, specs_).at(hash).raw(), asset.raw());
    EXPECT_TRUE(identical(plain.tensors.at(hash), asset));
  }
}

TEST_F(AssetFileTest, Version1Opens) {
  std::string header = fmt::format(
      R"({{"__metadata__":{{"hansa_assets":"1"}},"{}":{{"data_offsets":[0,1024],"dtype":"F32",)"
      R"("shape":[16,16]}}}})",
      kHashOfOnes);
  header.resize(184, ' ');
  const std::string start = std::string("\xb8\0\0\0\0\0\0\0", 8) + header;
  const std::string whole = start + std::string(bytes_in(ones({16, 16})));
  write_file(file_, whole);
  const Assets opened = open_assets(file_, {{kHashOfOnes, {DType::kFloat32, {16, 16}}}});
  EXPECT_EQ(opened.at(kHashOfOnes).data<float>()[255], 1);
}

TEST_F(AssetFileTest, ASecondIsALinkToASoundFirst) {
  const Assets assets = some();
  keep(file_, assets);
  keep(folder_ / "second", assets);
  EXPECT_TRUE(fs::equivalent(file_, folder_ / "second"));

  const std::string whole = read_file(file_);
  write_file(file_, whole.substr(0, whole.size() - 1) + "x");
  fs::last_write_time(file_, {});
  keep(folder_ / "third", assets);
  keep(file_, assets);
  EXPECT_TRUE(read_file(folder_ / "third") == whole && read_file(file_) == whole);
}

TEST_F(AssetFileTest, OneThatIsCutOffOrChangedIsRefusedEvenIfItsAssetsAreHeld) {
  keep(file_, some());
  const std::string whole = read_file(file_);
  for (const bool is_held : {false, true}) {
    const Assets held = is_held ? some() : Assets();
    const auto refusal = [&](const std::string& content) {
      write_file(folder_ / "bad", content);
      return message_of<ValueError>([&] { open_assets(folder_ / "bad", specs_); });
    };
    EXPECT_THAT(refusal(whole.substr(0, 3000)), AllOf(HasSubstr("/bad: "), HasSubstr("cut off")));
    EXPECT_THAT(refusal(""), HasSubstr("cut off"));
    EXPECT_THAT(refusal(whole.substr(0, whole.size() - 1) + "x"), HasSubstr("has changed"));
  }
}

}  // namespace
}  // namespace hansa::test
