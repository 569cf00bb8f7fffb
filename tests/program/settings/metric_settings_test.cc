#include <cmath>

#include "hansa/learning/sequential.h"
#include "hansa/program/model_file.h"
#include "hansa/program/training.h"
#include "hansa/types/type_parser.h"
#include "tests/program/quarters.h"
#include "tests/support/messages.h"

namespace hansa::program {
namespace {

using test::message_of;
using testing::HasSubstr;

constexpr const char* kAll =
    "evaluate.metrics=['auroc','average_precision','precision','recall','f1']";

class MetricSettingsTest : public QuartersTest {
 protected:
  RoundResult first_round(std::vector<std::string> overrides) const {
    overrides.insert(overrides.begin(), {"rounds=1", kAll});
    return Training(read(overrides), 1).run_round();
  }

  std::string refusal(const std::vector<std::string>& overrides) const {
    return message_of([&] { Training(read(overrides), 1); });
  }

  std::string model_file(const char* batch, int64_t outputs, learning::Loss loss) const {
    write_model_file(folder_ / "m.hansa",
                     learning::sequential_model(
                         parse_type(batch), {learning::flatten(), learning::dense(outputs)}, loss));
    return fmt::format("model={{path='{}'}}", (folder_ / "m.hansa").string());
  }
};

TEST_F(MetricSettingsTest, EvaluationsGainColumnsAndTrainingStaysAsItWas) {
  const RoundResult with = first_round({"data.validation_clients=2", "evaluate.personalize={}"});
  const RoundResult without =
      first_round({"data.validation_clients=2", "evaluate.personalize={}", "evaluate.metrics=[]"});
  for (const Metric& metric : without.metrics.entries)
    EXPECT_EQ(with.metrics[metric.name], metric.value) << metric.name;
  EXPECT_EQ(with.metrics.entries.size(), without.metrics.entries.size() + 20);
  for (const char* name : {"test_auroc", "validation_auroc", "personalized_average_precision"})
    EXPECT_GT(with.metrics[name], 0.6) << name;
  // The test set has nearly as many examples of each class.
  EXPECT_NEAR(*with.metrics["test_recall"], *with.metrics["test_accuracy"], 0.02);
  ASSERT_FALSE(with.clients.empty());
  for (const ClientMetrics& client : with.clients) EXPECT_TRUE(client.metrics["f1"].has_value());
}

TEST_F(MetricSettingsTest, FedEvalGivesTheSameWhateverTheBatchesAndClients) {
  const auto measure = [&](int64_t clients, const char* size) {
    return first_round({"train={algorithm='fed_eval'}", fmt::format("train.batch_size={}", size),
                        fmt::format("data.partition.clients={}", clients)})
        .metrics;
  };
  const Metrics whole = measure(1, "full");
  const Metrics pieces = measure(7, "3");
  for (const std::string& name : learning::classification_metric_names())
    EXPECT_NEAR(pieces["train_" + name].value(), whole["train_" + name].value(), 1e-4) << name;
}

TEST_F(MetricSettingsTest, OtherAlgorithmsAndModelFilesHaveThemToo) {
  const std::string file =
      model_file("<x=float32[?,8,8,1],y=int64[?]>", 4, learning::Loss::kSoftmaxCrossEntropy);
  for (const std::vector<std::string>& choice : std::vector<std::vector<std::string>>{
           {file},
           {"train.algorithm=fed_buff"},
           {"train.algorithm=fed_recon", "train.local=['dense_1']"}}) {
    EXPECT_GT(first_round(choice).metrics["test_auroc"], 0.5) << choice[0];
  }
}

TEST_F(MetricSettingsTest, WhatIsUndefinedHasNoValueAndIsNeverNaN) {
  const RoundResult few = first_round({"data.partition.clients=300", "evaluate.train_clients=30"});
  size_t undefined = 0;
  for (const ClientMetrics& client : few.clients) {
    undefined += client.metrics["auroc"] ? 0 : 1;
    for (const Metric& metric : client.metrics.entries)
      EXPECT_FALSE(std::isnan(metric.value.value_or(0))) << metric.name;
  }
  EXPECT_GT(undefined, 0);
  const RoundResult rejected = first_round({"train.client_optimizer.learning_rate=1e38"});
  ASSERT_EQ(rejected.rejected.size(), 6);
  EXPECT_FALSE(rejected.metrics["train_loss"].has_value());
}

TEST_F(MetricSettingsTest, RefusesBeforeTraining) {
  EXPECT_THAT(refusal({"evaluate.metrics=['aurocc']"}), HasSubstr("did you mean 'auroc'"));
  EXPECT_THAT(refusal({"evaluate.metrics=['f1','f1']"}), HasSubstr("twice"));
  EXPECT_THAT(refusal({"evaluate.threshold=0.3"}), HasSubstr("lists none"));
  EXPECT_THAT(refusal({kAll, "evaluate.threshold=0.3"}), HasSubstr("remove the threshold"));
  EXPECT_THAT(refusal({kAll, "train={algorithm='kmeans'}"}), HasSubstr("kmeans has none"));
  EXPECT_THAT(refusal({kAll, "model.loss=mean_squared_error"}), HasSubstr("a regression"));
  const std::string file =
      model_file("<x=float32[?,8,8,1],y=float32[?]>", 1, learning::Loss::kMeanSquaredError);
  EXPECT_THAT(refusal({kAll, file}), HasSubstr("other than 0 and 1"));
}

}  // namespace
}  // namespace hansa::program
