#include "hansa/base/declaration.h"

#include <gmock/gmock.h>

#include "hansa/base/error.h"

namespace hansa::declared {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

const Declaration kPress = {"press",
                            "",
                            {number("force"), integer("passes", 2).within(1, 9), flag("hot", false),
                             choice("side", {"top", "bottom"}), text("label").or_absent()}};

Values with(const std::string& name, const Scalar& value) {
  Values given{{{"force", 1.5}}};
  given.by_name[name] = value;
  return kPress.complete(given);
}

TEST(Declaration, FillsInTheDefaults) {
  const Values values = with("force", int64_t{3});
  EXPECT_EQ(values.number("force"), 3.0);
  EXPECT_EQ(values.integer("passes"), 2);
  EXPECT_FALSE(values.flag("hot"));
  EXPECT_EQ(values.text("side"), "top");
  EXPECT_FALSE(values.has("label"));
  EXPECT_EQ(with("side", "bottom").text("side"), "bottom");
}

TEST(Declaration, NamesAValueThatDoesNotFit) {
  EXPECT_THAT([] { kPress.complete({}); },
              ThrowsMessage<TypeError>(HasSubstr("press needs the parameter 'force'")));
  EXPECT_THAT([] { with("pases", 1.0); },
              ThrowsMessage<TypeError>(HasSubstr("did you mean 'passes'?")));
  EXPECT_THAT([] { with("passes", 1.0); },
              ThrowsMessage<TypeError>(HasSubstr("passes must be an integer, got a number")));
  EXPECT_THAT([] { with("side", "left"); },
              ThrowsMessage<ValueError>(HasSubstr("there is no side \"left\"")));
}

TEST(Declaration, BoundsIncludeTheirEnds) {
  const auto check = [](int64_t passes) { kPress.check_bounds(with("passes", passes)); };
  EXPECT_NO_THROW(check(1));
  EXPECT_NO_THROW(check(9));
  EXPECT_THAT([&] { check(0); }, ThrowsMessage<ValueError>(HasSubstr("at least 1, got 0")));
  EXPECT_THAT([&] { check(10); }, ThrowsMessage<ValueError>(HasSubstr("at most 9, got 10")));
}

}  // namespace
}  // namespace hansa::declared
