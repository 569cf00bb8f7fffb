// The sums and means.
#include "hansa/ops/math.h"
#include "tests/support/aggregators.h"

namespace hansa::test {
namespace {

using namespace aggregators;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

const Type kNumbers = at_clients(DType::kFloat32);

TEST(Means, GiveTheirDefinitions) {
  const Rows rows = {{1, 2}, {3, 6}};
  EXPECT_THAT(Rounds(sum(), "float32[2]").run_rows(rows), ElementsAre(4, 8));
  EXPECT_THAT(Rounds(mean(), "float32[2]").run_rows(rows, {3, 1}), ElementsAre(1.5, 3));
  EXPECT_THAT(Rounds(as_weighted(unweighted_mean()), "float32[2]").run_rows(rows, {3, 1}),
              ElementsAre(2, 4));
  EXPECT_THAT(Rounds(without_weights(mean()), "float32[2]").run_rows(rows), ElementsAre(2, 4));
}

TEST(Means, HaveTheStructuresOfTff) {
  const Rounds weighted(mean(), "float32");
  EXPECT_EQ(weighted.state_type(), "<value_sum_process=<>,weight_sum_process=<>>");
  EXPECT_EQ(weighted.measurements_type(), "<mean_value=<>,mean_weight=<>>");
  const Rounds plain(unweighted_mean(), "float32");
  EXPECT_EQ(plain.state_type(), "<<>,<>>");
  EXPECT_EQ(plain.measurements_type(), "<mean_value=<>,mean_count=<>>");
}

TEST(Means, OfNoWeightAreNanUnlessAskedOtherwise) {
  EXPECT_FALSE(all_finite(Rounds(mean(), "float32").run({1.0F}, {0})));
  EXPECT_FALSE(all_finite(Rounds(unweighted_mean(), "float32").run({})));
  EXPECT_EQ(Rounds(mean({.no_nan_division = true}), "float32").run({1.0F}, {0}).item<float>(), 0);
}

TEST(Means, RefuseWhatTheyCannotTake) {
  const Type number = DType::kFloat32;
  EXPECT_THAT(message_of<TypeError>([&] { mean().create(DType::kInt32, number); }),
              HasSubstr("a mean's value must be floating-point tensors, but is int32"));
  EXPECT_THROW(mean().create(number), TypeError);
  EXPECT_THROW(mean().create(number, parse_type("float32[2]")), TypeError);
  EXPECT_THROW(sum().create(number, number), TypeError);
  EXPECT_THROW(sum().create(kNumbers), TypeError);
  EXPECT_THROW(mean({.value_sum = mean()}), TypeError);
  EXPECT_THROW(as_weighted(mean()), TypeError);
  EXPECT_THROW(without_weights(sum()), TypeError);
}

}  // namespace
}  // namespace hansa::test
