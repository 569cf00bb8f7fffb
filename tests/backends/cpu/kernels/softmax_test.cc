#include "hansa/backends/cpu/kernels/softmax.h"

#include <algorithm>
#include <cmath>

#include "tests/backends/cpu/kernels/support.h"

namespace hansa::kernels {
namespace {

HANSA_ON_EVERY_TARGET(SoftmaxTest);

std::vector<double> reference_log_softmax(const std::vector<float>& logits, size_t classes) {
  std::vector<double> out;
  for (auto row = logits.begin(); row != logits.end(); row += classes) {
    const double max = *std::max_element(row, row + classes);
    double total = 0;
    for (size_t c = 0; c < classes; ++c) total += std::exp(row[c] - max);
    for (size_t c = 0; c < classes; ++c) out.push_back(row[c] - max - std::log(total));
  }
  return out;
}

TEST_P(SoftmaxTest, MatchesDoublePrecision) {
  for (size_t classes = 1; classes <= 70; ++classes) {
    SCOPED_TRACE(classes);
    const size_t rows = between(0, 35);
    auto logits = random_floats(rows * classes, coin() ? 3 : 200);
    const float shift = between(-1, 1) * 1000;
    for (float& logit : logits) logit += shift;
    std::vector<int64_t> labels(rows);
    for (int64_t& label : labels) label = between(0, classes - 1);

    std::vector<Sum> logs, probabilities, losses;
    for (const double log : reference_log_softmax(logits, classes)) {
      logs.push_back({log, 1 - log});
      probabilities.push_back({std::exp(log), std::exp(log) * (1 - log) + 1e-38});
    }
    std::vector<Sum> gradients = probabilities;
    for (size_t r = 0; r < rows; ++r) {
      const size_t at = r * classes + labels[r];
      losses.push_back({-logs[at].value, logs[at].scale});
      gradients[at].add(-1);
    }

    for (const bool in_place : {false, true}) {
      const auto result = [&](const auto& kernel) {
        const Array x(logits), separate(logits.size());
        const Array& out = in_place ? x : separate;
        kernel(x, rows, classes, out);
        return out.values();
      };
      EXPECT_TRUE(matches(result(softmax).data(), probabilities));
      EXPECT_TRUE(matches(result(log_softmax).data(), logs));
      const Array loss(rows);
      const auto gradient = result([&](const float* x, size_t, size_t, float* out) {
        softmax_cross_entropy(x, labels.data(), rows, classes, loss, out);
      });
      EXPECT_TRUE(matches(gradient.data(), gradients));
      EXPECT_TRUE(matches(loss, losses));
    }
  }
}

TEST_P(SoftmaxTest, NonFiniteLogitsStayInTheirRow) {
  const Array logits({-kInf, 5, kNan, 1, 1, kNan, kInf, 1, 2, -kInf});
  const int64_t labels[] = {1, 1, 0, 1, 1};
  const Array out(10), loss(5);
  softmax(logits, 5, 2, out);
  EXPECT_TRUE(same_bits(out.values(), {0, 1, kNan, kNan, kNan, kNan, kNan, kNan, 1, 0}));
  log_softmax(logits, 5, 2, out);
  EXPECT_TRUE(same_bits(out.values(), {-kInf, 0, kNan, kNan, kNan, kNan, kNan, kNan, 0, -kInf}));
  softmax_cross_entropy(logits, labels, 5, 2, loss, out);
  EXPECT_TRUE(same_bits(out.values(), {0, 0, kNan, kNan, kNan, kNan, kNan, kNan, 1, -1}));
  EXPECT_TRUE(same_bits(loss.values(), {0, kNan, kNan, kNan, kInf}));
}

}  // namespace
}  // namespace hansa::kernels
