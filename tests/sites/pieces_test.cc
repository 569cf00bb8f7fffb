// What travels between sites: pieces of tensors, fixed point, and another party's text.
#include <gmock/gmock.h>

#include <cmath>
#include <deque>
#include <numeric>

#include "hansa/sites/fixed_point.h"
#include "hansa/sites/pieces.h"
#include "hansa/sites/stream.h"

namespace hansa::sites {
namespace {

using Pieces = std::deque<wire::Piece>;

auto is_refused_with(const std::string& reason) {
  return testing::ThrowsMessage<Error>(testing::HasSubstr(reason));
}

Pieces cut(const Tensor& tensor) {
  Pieces pieces;
  send_tensor(tensor, [&](wire::Piece piece) { pieces.push_back(std::move(piece)); });
  return pieces;
}

Tensor assemble(Pieces pieces, const TensorSpec& expected, int64_t spare_bytes = 0) {
  const auto next = [&] {
    wire::Piece piece = pieces.at(0);
    pieces.pop_front();
    return piece;
  };
  Tensor tensor = receive_tensor(expected, next, spare_bytes);
  EXPECT_TRUE(pieces.empty());
  return tensor;
}

TEST(Pieces, CarryTensorsOfAnySize) {
  constexpr auto kWhole = static_cast<int64_t>(kPieceBytes / sizeof(int32_t));
  for (const auto& [size, count] :
       {std::pair<int64_t, size_t>{0, 1}, {kWhole, 1}, {kWhole + 1, 2}}) {
    std::vector<int32_t> numbers(size);
    std::iota(numbers.begin(), numbers.end(), 0);
    const Tensor tensor = Tensor::vector(numbers);
    EXPECT_EQ(cut(tensor).size(), count);
    EXPECT_TRUE(identical(assemble(cut(tensor), tensor.spec()), tensor));
  }
}

TEST(Pieces, AreCheckedBeforeMemoryIsSpent) {
  const Tensor flags = Tensor::vector<bool>({true, false});
  const auto after = [&](void (*change)(wire::Piece&), int64_t size = 2) {
    Pieces pieces = cut(flags);
    change(pieces[0]);
    return [=] { assemble(pieces, {DType::kBool, {size}}, 100); };
  };
  EXPECT_THAT(after([](wire::Piece& piece) { piece.set_dtype(4); }),
              is_refused_with("expected a tensor of bool[2], got uint8[2]"));
  EXPECT_THAT(after([](wire::Piece& piece) { piece.set_dtype(999); }),
              is_refused_with("malformed"));
  EXPECT_THAT(after([](wire::Piece& piece) { piece.clear_shape(); }), is_refused_with("malformed"));
  EXPECT_THAT(after([](wire::Piece& piece) { piece.mutable_shape()->set_dims(0, -1); }, kUnknown),
              is_refused_with("malformed"));
  EXPECT_THAT(after([](wire::Piece& piece) { piece.mutable_shape()->set_dims(0, 101); }, kUnknown),
              is_refused_with("past the limit"));
  EXPECT_THAT(after([](wire::Piece& piece) { piece.set_elements("\1\1\1"); }),
              is_refused_with("expected 2 more bytes"));
  EXPECT_THAT(after([](wire::Piece& piece) { piece.set_elements("\1\2"); }),
              is_refused_with("neither true nor false"));
}

TEST(FixedPoint, KeepsSmallWeightsAndLargeScalars) {
  for (const Tensor& values : {Tensor::vector<float>({0, 0x1p-32F, -0.3F, 3e8F}),
                               Tensor::scalar(-1e15 - 0.25), Tensor::vector<int32_t>({-7})}) {
    check_fixed_point_range(values, 3);
    const Tensor steps = to_fixed_point(values);
    EXPECT_EQ(steps.spec(), fixed_point_spec(values.spec()));
    EXPECT_TRUE(identical(from_fixed_point(steps, values.spec()), values)) << to_string(values);
  }
}

TEST(FixedPoint, RefusesWhatASumCouldNotHold) {
  for (const Tensor& values :
       {Tensor::vector<float>({4e8F}), Tensor::scalar(NAN), Tensor::scalar(-2e18)}) {
    EXPECT_THAT([&] { check_fixed_point_range(values, 3); }, is_refused_with("takes at most"));
  }
}

TEST(Printable, KeepsAnotherPartysTextOnOneShortLine) {
  EXPECT_EQ(printable("a\n\x1b[2J\xff"), R"(a\x0a\x1b[2J\xff)");
  EXPECT_EQ(printable(std::string(5000, 'x')).size(), 1003);
}

}  // namespace
}  // namespace hansa::sites
