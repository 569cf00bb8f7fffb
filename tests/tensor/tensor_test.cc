#include "hansa/tensor/tensor.h"

#include <bit>
#include <cmath>
#include <thread>

#include "hansa/tensor/dataset.h"
#include "tests/support/messages.h"

namespace hansa::test {
namespace {

using ::testing::HasSubstr;

TEST(Shape, KnowsWhatIsUnknown) {
  const Shape partial = {kUnknown, 3};
  EXPECT_EQ(to_string(partial), "[?,3]");
  EXPECT_FALSE(partial.is_static());
  EXPECT_TRUE(partial.covers({2, 3}));
  EXPECT_FALSE(Shape({2, 3}).covers(partial));
  EXPECT_TRUE(Shape::unknown_rank().covers(partial));
  EXPECT_EQ(partial.merge({2, kUnknown}), Shape({2, 3}));
  EXPECT_FALSE(partial.merge({2, 4}));
  EXPECT_FALSE(partial.merge({3}));
  EXPECT_EQ(broadcast_shapes({kUnknown, 1, kUnknown}, {4, 5}), Shape({kUnknown, 4, 5}));
}

TEST(Shape, HoldsManyDimensions) {
  const Shape shape = Shape{1, 2, 3, 4}.concat({5, 6, 7});
  EXPECT_EQ(shape.elements(), 5040);
  EXPECT_EQ(shape.with_dim(-1, 1).slice(4), Shape({5, 6, 1}));
  EXPECT_NE(shape, shape.with_dim(6, 8));
}

TEST(Shape, RefusesSizesThatMakeNoSense) {
  EXPECT_THROW(Shape({-2}), ValueError);
  EXPECT_THROW(Shape({0, int64_t{1} << 40, int64_t{1} << 40}), LimitError);
  EXPECT_THROW(Shape::unknown_dims(300), LimitError);
  EXPECT_THAT(message_of<LimitError>([] { Tensor(DType::kFloat32, {int64_t{1} << 40}); }),
              HasSubstr("limit of 16 GiB"));
}

TEST(Tensor, ViewsShareTheirElements) {
  const Tensor whole = Tensor::of<int32_t>({3, 2}, {1, 2, 3, 4, 5, 6});
  EXPECT_TRUE(whole.is_unique());
  const Tensor last = whole.rows(1, 2);
  EXPECT_FALSE(whole.is_unique());
  EXPECT_EQ(last.data<int32_t>(), whole.data<int32_t>() + 2);
  EXPECT_EQ(to_string(last.row(1)), "[5,6]");
  EXPECT_EQ(to_string(whole.reshaped({6}), 3), "[1,2,3,...]");
  EXPECT_TRUE(identical(last, last.clone()));
  EXPECT_FALSE(identical(last, whole.rows(0, 2)));
  EXPECT_THROW(whole.rows(2, 2), ValueError);
  EXPECT_THROW(whole.data<float>(), TypeError);
  EXPECT_THROW(whole.item<int32_t>(), ValueError);
}

TEST(Tensor, ReleasesHandlesWithItsLastView) {
  DatasetPtr dataset = make_dataset({{Tensor::scalar<std::string>("text")}});
  const std::weak_ptr<Dataset> watch = dataset;
  Tensor carrier = to_tensor(std::move(dataset));
  Tensor view = carrier.reshaped({1});
  carrier.reset();
  EXPECT_EQ(to_string(read_all(*to_dataset(view))[0][0]), "\"text\"");
  // Another thread may free what this one made.
  std::thread([&] { view.reset(); }).join();
  EXPECT_TRUE(watch.expired());
}

TEST(Half, EveryValueSurvivesFloat) {
  for (uint32_t bits = 0; bits <= 0xffff; ++bits) {
    const auto half = std::bit_cast<Float16>(static_cast<uint16_t>(bits));
    const auto brain = std::bit_cast<BFloat16>(static_cast<uint16_t>(bits));
    ASSERT_TRUE(std::isnan(float{half}) ? (bits & 0x7fff) > 0x7c00
                                        : Float16(float{half}).bits == bits)
        << bits;
    ASSERT_TRUE(std::isnan(float{brain}) ? (bits & 0x7fff) > 0x7f80
                                         : BFloat16(float{brain}).bits == bits)
        << bits;
  }
}

TEST(Tensor, GivesItsBooleansAsAVector) {
  EXPECT_EQ(Tensor::zeros(DType::kBool, {3}).to_vector<bool>(), std::vector<bool>(3, false));
}

TEST(Half, RoundsToNearestEven) {
  EXPECT_EQ(Float16(1.0F).bits, 0x3c00);
  EXPECT_EQ(float{Float16(2049.0F)}, 2048);
  EXPECT_EQ(float{Float16(2051.0F)}, 2052);
  EXPECT_EQ(float{Float16(65519.0F)}, 65504);
  EXPECT_TRUE(std::isinf(float{Float16(65520.0F)}));
  EXPECT_EQ(Float16(0x1.8p-24F).bits, 2);
  EXPECT_EQ(float{BFloat16(257.0F)}, 256);
}

TEST(OwnedMemory, LivesAsLongAsItsViewsAndIsNeverTakenOver) {
  struct Owner : BufferOwner {
    std::vector<float> elements = {1, 2, 3, 4};
  };
  auto owner = std::make_shared<Owner>();
  const std::weak_ptr<Owner> alive = owner;
  const float* elements = owner->elements.data();
  Tensor row = Tensor::over(DType::kFloat32, {2, 2}, elements, std::move(owner)).row(1);
  EXPECT_EQ(row.data<float>(), elements + 2);
  EXPECT_EQ(row.owner(), alive.lock().get());
  EXPECT_FALSE(row.is_unique());
  EXPECT_EQ(row.clone().owner(), nullptr);
  row.reset();
  EXPECT_TRUE(alive.expired());
}

}  // namespace
}  // namespace hansa::test
