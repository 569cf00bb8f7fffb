// Errors' context, and their suggestions.
#include "hansa/base/suggest.h"
#include "tests/support/messages.h"

namespace hansa::test {
namespace {

TEST(Errors, KeepTheirKindAsTheyGainContext) {
  const auto fail = [] {
    with_context([] { return "inner"; }, [] { throw TypeError("got {}", 3); });
  };
  EXPECT_EQ(message_of<TypeError>([&] { with_context([] { return "outer"; }, fail); }),
            "outer: inner: got 3");
}

TEST(Suggest, NamesTheNearestOrElseAll) {
  const std::vector<std::string> keys = {"batch_size", "rounds"};
  EXPECT_EQ(suggest("Batchsize", keys), "; did you mean 'batch_size'?");
  EXPECT_EQ(suggest("momentum", keys), "; expected one of batch_size, rounds");
}

}  // namespace
}  // namespace hansa::test
