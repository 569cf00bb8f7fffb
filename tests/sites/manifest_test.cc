// What a stage's manifest lets a site send.
#include <gmock/gmock.h>

#include "hansa/compiler/compile.h"
#include "hansa/language/computation.h"
#include "hansa/language/federated.h"
#include "hansa/sites/manifest.h"

namespace hansa::sites {
namespace {

auto is_refused_with(const std::string& reason) {
  return testing::ThrowsMessage<Error>(testing::HasSubstr(reason));
}

TEST(Manifest, RefusesWhatProtectionWouldNotCover) {
  const auto stage_of = [](const Type& member, Traced (*send)(const Traced&), Protection cover) {
    return [=] {
      make_manifest(compiler::compile(federated_computation(at_clients(member), send).expr()), 0,
                    cover);
    };
  };
  const auto sum = [](const Traced& x) { return federated_sum(x); };
  const auto most = [](const Traced& x) { return federated_max(x); };
  const Type any_length = Type::tensor(DType::kFloat32, {kUnknown});
  EXPECT_NO_THROW(stage_of(DType::kInt32, most, {})());
  EXPECT_NO_THROW(stage_of(DType::kInt32, sum, {.masked = true})());
  EXPECT_THAT(stage_of(DType::kInt32, most, {.masked = true}),
              is_refused_with("a federated_max, but masks can cover only sums and means"));
  EXPECT_THAT(stage_of(DType::kInt32, sum, {.noised = true}),
              is_refused_with("int32, which noise cannot cover"));
  EXPECT_THAT(stage_of(any_length, sum, {.masked = true}),
              is_refused_with("float32[?], which masks cannot cover"));
}

TEST(Manifest, WithholdsASitesOwnValuesUnderProtection) {
  const compiler::StagedProgram program = compiler::compile(
      federated_computation(at_clients(DType::kFloat32), [](const Traced& x) { return x; }).expr());
  EXPECT_EQ(make_manifest(program, 0, {}).parcels.size(), 1);
  EXPECT_TRUE(make_manifest(program, 0, {.masked = true}).parcels.empty());
  EXPECT_TRUE(make_manifest(program, 0, {.noised = true}).parcels.empty());
}

}  // namespace
}  // namespace hansa::sites
