#include "hansa/backends/cpu/kernels/permutation.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>

namespace hansa::kernels {
namespace {

TEST(Permutation, EveryOrderOfTheAxesMovesEachElementToItsPlace) {
  int tiled = 0;
  for (const std::vector<int64_t>& shape :
       {std::vector<int64_t>{5, 3, 2, 9}, {70, 1, 4, 33}, {2, 67, 3, 2}}) {
    std::vector<float> x(shape[0] * shape[1] * shape[2] * shape[3]);
    std::iota(x.begin(), x.end(), 0.0F);
    const int64_t strides[] = {shape[1] * shape[2] * shape[3], shape[2] * shape[3], shape[3], 1};
    std::vector<int64_t> order = {0, 1, 2, 3};
    do {
      const std::optional<Permutation> permutation = Permutation::of(shape, order);
      if (!permutation) continue;
      ++tiled;
      std::vector<float> out(x.size(), -1);
      permutation->run(x.data(), out.data());
      for (int64_t position = 0; position < std::ssize(out); ++position) {
        int64_t source = 0;
        for (int64_t axis = 3, rest = position; axis >= 0; rest /= shape[order[axis--]])
          source += rest % shape[order[axis]] * strides[order[axis]];
        ASSERT_EQ(out[position], x[source]) << testing::PrintToString(order);
      }
    } while (std::next_permutation(order.begin(), order.end()));
  }
  EXPECT_GT(tiled, 30);
}

}  // namespace
}  // namespace hansa::kernels
