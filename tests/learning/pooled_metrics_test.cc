#include "hansa/learning/pooled_metrics.h"

#include <cmath>
#include <functional>
#include <map>

#include "hansa/base/random.h"
#include "hansa/hansa.h"
#include "hansa/learning/evaluation.h"
#include "hansa/ops/math.h"
#include "hansa/ops/nn.h"
#include "tests/support/messages.h"

namespace hansa::learning {
namespace {

using test::message_of;
using testing::HasSubstr;
using Numbers = std::map<std::string, double>;

/// The five metrics of outputs that are the features, or `last` of those, over clients of batches.
Numbers measure(const Tensor& outputs, const Tensor& labels, const Reading& reading = {},
                int64_t batch_size = 700, const std::function<Symbol(const Symbol&)>& last = {}) {
  const auto batched = [](const Tensor& all) {
    return Type::tensor(all.dtype(), all.shape().with_dim(0, kUnknown));
  };
  const Type batch = Type::tuple({batched(outputs), batched(labels)});
  Model model{.weights = DType::kFloat32, .batch = batch};
  model.initial_totals = [](const GraphBuilder&) { return Symbols(); };
  model.forward = [](const Symbols&, const Symbols&, const Symbols&, bool) {
    return BatchOutput();
  };
  model.finalize = [](const Symbols&) { return Symbols(); };
  model.predict = [&](const Symbols&, const Symbols& x) { return last ? Symbols(last(x)) : x; };
  const PooledMetrics metrics =
      classification_metrics(classification_metric_names(), batch[0], batch[1], reading);

  std::vector<Value> batches[2];
  for (int64_t first = 0; first < labels.shape()[0]; first += batch_size) {
    const int64_t count = std::min(batch_size, labels.shape()[0] - first);
    batches[first / batch_size % 2].push_back(
        Value::tuple({outputs.rows(first, count), labels.rows(first, count)}));
  }
  const Value clients =
      Value::clients({Value::sequence(batches[0], batch), Value::sequence(batches[1], batch)});
  const Value result =
      Runtime({.threads = 1})
          .run(build_evaluation(with_metrics(model, metrics)), Value::tuple({0.0F, clients}));
  Numbers numbers;
  for (size_t index = 0; index < result.size(); ++index)
    numbers[result.name(index)] = result[index].item<double>();
  return numbers;
}

/// By sorting. The areas are those of the trapezoids and of the steps between distinct scores.
std::pair<double, double> areas(const std::vector<double>& scores, const std::vector<int32_t>& y) {
  std::map<double, std::array<double, 2>, std::greater<>> ties;
  for (size_t index = 0; index < y.size(); ++index) ++ties[scores[index]][y[index]];
  double hits = 0;
  double misses = 0;
  double roc = 0;
  double steps = 0;
  for (const auto& [score, counts] : ties) {
    roc += counts[0] * (2 * hits + counts[1]) / 2;
    hits += counts[1];
    misses += counts[0];
    steps += counts[1] * hits / (hits + misses);
  }
  return {roc / (hits * misses), steps / hits};
}

double uniform(Random& random) {
  return (static_cast<double>(random.below(1 << 30)) + 0.5) / (1 << 30);
}

double normal(Random& random) {
  const double radius = std::sqrt(-2 * std::log(uniform(random)));
  return radius * std::cos(2 * M_PI * uniform(random));
}

const std::map<std::string, std::function<double(double)>> kScales = {
    {"plain", [](double z) { return 2 * z - 6; }},
    {"huge", [](double z) { return 1e30 * z; }},
    {"tiny", [](double z) { return 1e-20 * z; }},
    {"bunched", [](double z) { return 5 + 1e-2 * z; }},
    {"tight", [](double z) { return -20 + 1e-4 * z; }},
    {"saturated", [](double z) { return 1 / (1 + std::exp(-12 * z)); }},
    {"tied", [](double z) { return std::round(z) * 0.3; }},
    {"half tied", [](double z) { return std::min(z, 1.1); }},
    {"two bunches", [](double z) { return (z > 1.5 ? 9 : 3) + 1e-2 * z; }},
    {"outlier", [](double z) { return z < -3 ? -1e9 : 3 + 0.1 * z; }}};

void expect_areas(int64_t count, double tolerance) {
  Random random(count);
  std::vector<double> latent;
  std::vector<int32_t> labels;
  for (int64_t index = 0; index < count; ++index) {
    latent.push_back(normal(random));
    labels.push_back(uniform(random) < 1 / (1 + std::exp(6 - 2 * latent.back())) ? 1 : 0);
  }
  for (const auto& [name, scale] : kScales) {
    std::vector<float> scores;
    scores.reserve(latent.size());
    for (const double z : latent) scores.push_back(static_cast<float>(scale(z)));
    const auto [roc, precision] = areas({scores.begin(), scores.end()}, labels);
    const Numbers found = measure(Tensor::vector(scores), Tensor::vector(labels));
    EXPECT_NEAR(found.at("auroc"), roc, tolerance) << name;
    EXPECT_NEAR(found.at("average_precision"), precision, tolerance) << name;
  }
}

TEST(PooledMetricsTest, AreasOfFewScoresAreExactAtAnyScale) { expect_areas(3000, 1e-12); }

TEST(PooledMetricsTest, AreasOfManyScoresAreCloseAtAnyScale) { expect_areas(40000, 3e-4); }

TEST(PooledMetricsTest, OneLogitTwoLogitsAndProbabilitiesAgree) {
  const Tensor labels = Tensor::vector<int32_t>({1, 1, 1, 0, 0, 0, 0, -100});
  const Tensor one = Tensor::of<float>({8, 1}, {2, 0.25, -1, 1, 0.125, -0.0F, -3, 9});
  const Tensor two =
      Tensor::of<float>({8, 2}, {1, 3, 0, 0.25, 5, 4, -1, 0, 0, 0.125, 7, 7, 3, 0, 0, 9});
  for (const Numbers& found :
       {measure(one, labels, {}, 1), measure(two, labels, {}, 3),
        measure(one, labels, {}, 8,
                [](const Symbol& x) {
                  return reshape(sigmoid(x), {-1, 1});
                }),
        measure(two, labels, {}, 2, [](const Symbol& x) { return softmax(x); })}) {
    EXPECT_NEAR(found.at("auroc"), 8.0 / 12, 1e-12);
    EXPECT_NEAR(found.at("average_precision"), (1 + 2.0 / 3 + 3.0 / 6) / 3, 1e-12);
    EXPECT_NEAR(found.at("precision"), 0.5, 1e-12);
    EXPECT_NEAR(found.at("recall"), 2.0 / 3, 1e-12);
    EXPECT_NEAR(found.at("f1"), 4.0 / 7, 1e-12);
  }
  EXPECT_EQ(measure(one, labels, {.threshold = 0.8}).at("precision"), 1);
  EXPECT_NEAR(measure(one, labels, {.probabilities = true}).at("recall"), 1.0 / 3, 1e-12);
}

TEST(PooledMetricsTest, ClassesAreRankedByTheirProbabilitiesAndAveraged) {
  constexpr int64_t kCount = 600;
  constexpr int64_t kClasses = 5;
  for (const double scale : {1.0, 1e-7}) {
    Random random(1);
    std::vector<float> logits;
    std::vector<int32_t> labels;
    for (int64_t row = 0; row < kCount; ++row) {
      // The last class never occurs.
      labels.push_back(static_cast<int32_t>(random.below(kClasses - 1)));
      for (int64_t column = 0; column < kClasses; ++column)
        logits.push_back(static_cast<float>(scale * (normal(random) + (column == labels[row]))));
    }
    double roc = 0;
    double precision = 0;
    for (int64_t column = 0; column < kClasses - 1; ++column) {
      std::vector<double> chances;
      std::vector<int32_t> truth;
      for (int64_t row = 0; row < kCount; ++row) {
        double sum = 0;
        for (int64_t other = 0; other < kClasses; ++other)
          sum += std::exp(double{logits[row * kClasses + other]});
        chances.push_back(std::exp(double{logits[row * kClasses + column]}) / sum);
        truth.push_back(labels[row] == column ? 1 : 0);
      }
      roc += areas(chances, truth).first / (kClasses - 1);
      precision += areas(chances, truth).second / (kClasses - 1);
    }
    const Numbers found =
        measure(Tensor::of({kCount, kClasses}, logits), Tensor::vector(labels), {}, 64);
    EXPECT_NEAR(found.at("auroc"), roc, 1e-5);
    EXPECT_NEAR(found.at("average_precision"), precision, 1e-5);
  }
}

TEST(PooledMetricsTest, TokensCountOnlyWhereTheyHaveLabels) {
  // The predictions are 0, 1 and 1, 2. Class 3 is neither predicted nor a label.
  const Tensor logits = Tensor::of<float>(
      {2, 3, 4},
      {900, 0, 0, 0, 0, 900, 0, 0, NAN, 0, 0, 0, 0, 900, 800, 0, 0, 0, 900, 0, 0, 0, 0, 900});
  const Tensor labels = Tensor::of<int64_t>({2, 3}, {0, 1, -1, 2, 2, 255});
  const Numbers found = measure(logits, labels, {.ignored = 255}, 1);
  EXPECT_NEAR(found.at("precision"), (1 + 0.5 + 1) / 3, 1e-12);
  EXPECT_NEAR(found.at("recall"), (1 + 1 + 0.5) / 3, 1e-12);
  EXPECT_NEAR(found.at("f1"), (1 + 2.0 / 3 + 2.0 / 3) / 3, 1e-12);
  EXPECT_EQ(found.at("auroc"), 1);
  EXPECT_EQ(measure(logits, labels, {.ignored = 255, .micro = true}).at("f1"), 0.75);
  EXPECT_THAT(message_of<ExecutionError>([&] { measure(logits, labels); }),
              HasSubstr("a whole number from 0 to 3"));
}

TEST(PooledMetricsTest, EachOfSeveralLabelsIsItsOwnQuestion) {
  const Tensor logits = Tensor::of<float>({3, 2}, {1, -1, 2, 3, -1, 5});
  const Numbers found = measure(logits, Tensor::of<float>({3, 2}, {1, 0, 0, 1, 0, NAN}));
  EXPECT_EQ(found.at("auroc"), (0.5 + 1) / 2);
  EXPECT_EQ(found.at("precision"), (0.5 + 1) / 2);
  EXPECT_EQ(found.at("recall"), 1);
}

TEST(PooledMetricsTest, OneClassHasNoCurveAndOutputsThatAreNaNHaveNothing) {
  const Numbers negatives =
      measure(Tensor::vector<float>({-1, 1}), Tensor::vector<int32_t>({0, 0}));
  EXPECT_TRUE(std::isnan(negatives.at("auroc")) && std::isnan(negatives.at("average_precision")));
  EXPECT_EQ(negatives.at("f1"), 0);
  const Numbers positives =
      measure(Tensor::vector<float>({-1, 1}), Tensor::vector<int32_t>({1, 1}));
  EXPECT_TRUE(std::isnan(positives.at("auroc")));
  EXPECT_EQ(positives.at("average_precision"), 1);
  for (const auto& [name, value] :
       measure(Tensor::vector<float>({NAN, 1}), Tensor::vector<int32_t>({0, 1})))
    EXPECT_TRUE(std::isnan(value)) << name;
}

TEST(PooledMetricsTest, RefusesWhatIsNoClassifier) {
  const auto refusal = [](const char* name, const Shape& outputs, const Shape& labels) {
    return message_of([&] {
      classification_metrics({name}, Type::tensor(DType::kFloat32, outputs),
                             Type::tensor(DType::kInt32, labels));
    });
  };
  EXPECT_THAT(refusal("aucroc", {kUnknown}, {kUnknown}), HasSubstr("did you mean 'auroc'"));
  EXPECT_THAT(refusal("f1", {kUnknown, 3}, {kUnknown, 2}), HasSubstr("[?,3] and the labels [?,2]"));
  EXPECT_THAT(refusal("f1", {kUnknown, 3, 4}, {kUnknown, 3, 4}), HasSubstr("class_axis"));
  EXPECT_THAT(refusal("auroc", {kUnknown, 5000}, {kUnknown}), HasSubstr("at most 1024 classes"));
  EXPECT_THAT(message_of<ExecutionError>([] {
                measure(Tensor::vector<float>({1, 2}), Tensor::vector<float>({0, -0.5}));
              }),
              HasSubstr("for a classifier"));
}

}  // namespace
}  // namespace hansa::learning
