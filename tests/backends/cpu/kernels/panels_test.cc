#include "hansa/backends/cpu/kernels/panels.h"

#include "tests/backends/cpu/kernels/support.h"

namespace hansa::kernels {
namespace {

HANSA_ON_EVERY_TARGET(PanelsTest);

TEST_P(PanelsTest, MultipliesAgainAndAgainInEitherOrientation) {
  for (size_t rows = 1; rows <= 27; ++rows) {
    const size_t depth = between(1, 40), columns = between(1, 150);
    const bool transposed = coin();
    const Array matrix(random_floats(depth * columns));
    Panels panels(matrix, depth, columns, transposed, rows);
    EXPECT_EQ(panels.product(rows - 1)[columns - 1], 0);
    for (int step = 0; step < 2; ++step) {
      const Array a(random_floats(rows * depth));
      panels.multiply(a);
      for (size_t row = 0; row < rows; ++row) {
        std::vector<Sum> expected(columns);
        for (size_t at = 0; at < depth * columns; ++at) {
          const size_t term = transposed ? at % depth : at / columns;
          expected[transposed ? at / depth : at % columns].add(double{a[row * depth + term]} *
                                                               matrix[at]);
        }
        ASSERT_TRUE(matches(panels.product(row), expected))
            << rows << " " << depth << " " << columns;
      }
    }
  }
}

}  // namespace
}  // namespace hansa::kernels
