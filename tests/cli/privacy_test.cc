#include <gmock/gmock.h>

#include "tests/cli/program.h"

namespace hansa::cli {
namespace {

using testing::HasSubstr;

class PrivacyTest : public ProgramTest {
 protected:
  Outcome privacy(Arguments more) const {
    more.insert(more.begin(), {"privacy", "--population", "3383", "--clients-per-round", "120",
                               "--rounds", "100", "--delta", "1e-5"});
    return hansa(more);
  }
};

TEST_F(PrivacyTest, PrintsOneNumber) {
  const Outcome rdp = privacy({"--noise-multiplier", "1.2"});
  EXPECT_THAT(rdp.out, testing::MatchesRegex("1\\.986[0-9]*\n"));
  EXPECT_EQ(rdp.errors, "");
  EXPECT_NEAR(std::stod(privacy({"--noise-multiplier", "1.2", "--accountant", "pld"}).out), 1.707,
              0.002);
  EXPECT_EQ(privacy({"--epsilon", "1.9862"}).out, "1.2\n");
}

TEST_F(PrivacyTest, NeedsExactlyOneOfNoiseAndEpsilon) {
  EXPECT_EQ(privacy({}).exit_code, 2);
  EXPECT_EQ(privacy({"--noise-multiplier", "1", "--epsilon", "1"}).exit_code, 2);
  const Outcome negative = privacy({"--noise-multiplier", "-1"});
  EXPECT_EQ(negative.exit_code, 1);
  EXPECT_EQ(negative.out, "");
  EXPECT_THAT(negative.errors, HasSubstr("the noise multiplier must be"));
}

}  // namespace
}  // namespace hansa::cli
