// The states that a site keeps in its folder.
#include <gmock/gmock.h>

#include "hansa/base/file.h"
#include "hansa/sites/site_states.h"
#include "tests/support/files.h"

namespace hansa::sites {
namespace {

TEST(SiteStates, KeepTheLastFewThatWereCounted) {
  const test::ScratchFolder folder;
  const SiteStates states(folder.path(), "run");
  EXPECT_FALSE(states.go_on_from(0));
  for (int32_t round = 1; round <= 5; ++round) {
    states.save(round, 100 + round, {Tensor::scalar(-1)});
    states.save(round, 200 + round, {Tensor::scalar(round)});
    EXPECT_EQ(states.go_on_from(200 + round).value().at(0).item<int32_t>(), round);
  }
  EXPECT_THAT(list_folder(folder / "states/run"),
              testing::ElementsAre("000000000003-00000000000000cb.counted",
                                   "000000000004-00000000000000cc.counted",
                                   "000000000005-00000000000000cd.counted"));
  EXPECT_EQ(states.go_on_from(203).value().at(0).item<int32_t>(), 3);
  EXPECT_FALSE(states.go_on_from(105));
}

}  // namespace
}  // namespace hansa::sites
