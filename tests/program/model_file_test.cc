#include "hansa/program/model_file.h"

#include <cmath>
#include <regex>

#include "hansa/formats/archive.h"
#include "hansa/learning/sequential.h"
#include "hansa/program/saved_model.h"
#include "hansa/program/training.h"
#include "hansa/types/type_parser.h"
#include "tests/run/runs.h"

namespace hansa::program {
namespace {

using learning::Loss;
using testing::AllOf;

class ModelFileTest : public RunsTest {
 protected:
  ModelFileTest() { save("<x=float32[?,8,8,1],y=int32[?]>"); }

  /// The layers of the experiment's own model.
  void save(const std::string& batch, int64_t classes = 4,
            Loss loss = Loss::kSoftmaxCrossEntropy) const {
    const std::vector<learning::LayerPtr> layers = {
        learning::flatten(), learning::dense(16, learning::Activation::kRelu),
        learning::dense(classes)};
    write_model_file(model_, learning::sequential_model(parse_type(batch), layers, loss));
  }

  Overrides from_file() const { return {fmt::format("model={{path='{}'}}", model_.string())}; }

  std::string refusal(const Overrides& overrides = {}) {
    std::string message = message_of<Error>([&] { run(from_file() + overrides); });
    EXPECT_FALSE(fs::exists(folder_ / "run"));
    return message;
  }

  void write_with_checksum(std::string bytes) const {
    const uint32_t checksum = extend_checksum(0, bytes);
    write_file(model_, bytes.append(reinterpret_cast<const char*>(&checksum), sizeof checksum));
  }

  fs::path model_ = folder_ / "model.hansa";
};

TEST_F(ModelFileTest, TrainsAsItsLayersDo) {
  run({"rounds=1"}, {.folder = "first"});
  const std::string start = "model.initial_weights=" + (folder_ / "first").string();
  // Up to `bytes_up`, which also counts two totals that an experiment adds to a file's.
  const auto metrics = [&](const char* name) {
    const std::string all =
        results(name).substr(fs::file_size(folder_ / name / "model.safetensors"));
    return std::regex_replace(all, std::regex(",[0-9]+,0,0\n"), "\n");
  };
  for (const char* choice : {"train.algorithm=fed_avg", "train.algorithm=scaffold",
                             "train.local=['dense_1']", "evaluate.personalize={}"}) {
    run({start, choice}, {.folder = "layers"});
    run(from_file() + Overrides{start, choice});
    EXPECT_TRUE(read("run/model.safetensors") == read("layers/model.safetensors")) << choice;
    EXPECT_EQ(metrics("run"), metrics("layers"));
  }
  const auto predictions = [&](const char* name) {
    return predict_with_model({.source = folder_ / name, .data = folder_ / "data"}, true,
                              warnings_);
  };
  EXPECT_EQ(predictions("run"), predictions("layers"));
}

TEST_F(ModelFileTest, TheKeptFileOfVersion1StillTrains) {
  // From Keras: Flatten and Dense(4, "softmax") on float32[?,8,8] and int64 labels, all weights 0.
  const std::string text = read("quarters.toml");
  write_file(file_, text.substr(0, text.find("[model]")) + "[model]\npath = 'kept/a.hansa'\n" +
                        text.substr(text.find("[train]")));
  write_file(folder_ / "kept/a.hansa", read_file(HANSA_SAMPLES "/keras.hansa"));
  Training training(read_experiment(file_), 2);
  EXPECT_NEAR(*training.evaluate().metrics["test_loss"], std::log(4), 1e-5);
  while (!training.is_finished()) training.run_round();
  EXPECT_GT(training.evaluate().metrics["test_accuracy"], 0.95);
  EXPECT_EQ(training.weights()["sequential/dense/kernel"].tensor().shape(), (Shape{64, 4}));
  EXPECT_EQ(training.predict(Tensor::zeros(DType::kFloat32, {3, 8, 8, 1})).shape(), (Shape{3, 4}));
}

TEST_F(ModelFileTest, ResumingComparesItsContentAndNotItsPlace) {
  run(from_file(), {.folder = "unbroken"});
  ASSERT_EQ(run(from_file(), {.stop_after = 2}), RunEnd::kStopped);
  const std::string bytes = read("model.hansa");
  save("<x=float32[?,8,8],y=int32[?]>");
  EXPECT_THAT(message_of([&] { resume(from_file()); }),
              HasSubstr("model.path was a file with the checksum"));
  model_ = folder_ / "moved.hansa";
  write_file(model_, bytes);
  resume(from_file());
  EXPECT_TRUE(results() == results("unbroken"));
}

TEST_F(ModelFileTest, ImagesMayHaveTheirChannelsFirst) {
  save("<x=float32[?,4,2,8],y=int64[?]>");
  Training training(read_experiment(file_, from_file() + Overrides{"data.shape=[2,8,4]"}), 1);
  const ModelFile file = read_model_file(model_);
  std::vector<float> last(64);
  std::vector<float> first(64);
  for (size_t at = 0; at < 64; ++at) last[at] = first[at % 4 * 16 + at / 4] = std::sin(1.0F * at);
  const Computation predict =
      local_computation(Type::tuple({file.model.weights, file.model.batch[0]}), file.model.predict);
  const Value weights =
      unflatten(flatten(training.weights(), type_of(training.weights())), file.model.weights);
  const Value expected =
      Runtime().run(predict, Value::tuple({weights, Tensor::vector(first).reshaped({1, 4, 2, 8})}));
  EXPECT_TRUE(
      identical(training.predict(Tensor::vector(last).reshaped({1, 2, 8, 4})), expected.tensor()));
}

TEST_F(ModelFileTest, FloatLabelsAreNumbers) {
  save("<x=float32[?,8,8,1],y=float32[?,1]>", 1, Loss::kMeanSquaredError);
  Training training(
      read_experiment(file_, from_file() + Overrides{"train.client_optimizer.learning_rate=0.02"}));
  EXPECT_TRUE(training.data().classes.empty());
  while (!training.is_finished()) training.run_round();
  EXPECT_LT(training.evaluate().metrics["test_mean_absolute_error"], 0.5);
}

TEST_F(ModelFileTest, DataThatDoesNotFitIsRefused) {
  save("<x=float32[?,28,28],y=int32[?]>");
  EXPECT_THAT(refusal(), AllOf(HasSubstr("model.path: the model takes features of shape [28,28]"),
                               HasSubstr("have [8,8,1]")));
  save("<x=float32[?,64],y=int32[?]>");
  EXPECT_THAT(refusal(), HasSubstr("set data.shape = [64]"));
  save("<x=float32[?,8,8],y=float32[?,4]>", 4, Loss::kMeanSquaredError);
  EXPECT_THAT(refusal(), HasSubstr("labels of shape [4]"));
  save("<x=float32[?,8,8],y=int32[?]>", 3);
  EXPECT_THAT(refusal(), AllOf(HasSubstr("label"), HasSubstr("3")));
}

TEST_F(ModelFileTest, FractionsAreNotRoundedForAModelOfIntegers) {
  save("<x=uint8[?,8,8],y=int32[?]>");
  EXPECT_THAT(message_of<ExecutionError>([&] { run(from_file()); }),
              HasSubstr("takes features of uint8, but the data has other numbers"));
  EXPECT_EQ(run(from_file() + Overrides{"data.divide_by=1"}), RunEnd::kFinished);
}

TEST_F(ModelFileTest, ADamagedOrForeignFileIsRefused) {
  const std::string whole = read("model.hansa");
  for (const size_t size : {size_t{0}, size_t{5}, size_t{14}, whole.size() / 2, whole.size() - 1}) {
    write_file(model_, whole.substr(0, size));
    EXPECT_THAT(refusal(), AllOf(HasSubstr("model.hansa"), HasSubstr("cut off"))) << size;
  }
  std::string changed = whole;
  changed[whole.size() / 2] ^= 1;
  write_file(model_, changed);
  EXPECT_THAT(refusal(), HasSubstr("damaged"));

  changed = whole.substr(0, whole.size() - 4);
  write_with_checksum(changed.substr(0, changed.size() / 2));
  EXPECT_THAT(refusal(), HasSubstr("not a valid model file"));
  write_with_checksum(changed + std::string(8, '\0'));
  EXPECT_THAT(refusal(), HasSubstr("a name of its own"));
  changed[8] = 3;
  write_with_checksum(changed);
  EXPECT_THAT(refusal(), HasSubstr("format version 3"));

  write_file(model_, whole);
  EXPECT_THAT(refusal({"model.loss=mean_squared_error"}), HasSubstr("remove one of the two keys"));
  for (const char* other : {HANSA_SAMPLES, HANSA_SAMPLES "/model.safetensors"}) {
    model_ = other;
    EXPECT_THAT(refusal(), HasSubstr("goes in model.initial_weights"));
  }
  model_ = folder_ / "absent";
  EXPECT_THAT(refusal(), HasSubstr("No such file"));
}

TEST_F(ModelFileTest, AModelThatNoExperimentCanFeedIsNotSaved) {
  const std::string before = read("model.hansa");
  EXPECT_THAT(message_of<TypeError>([&] { save("<x=float32[5,8],y=int32[5]>"); }),
              HasSubstr("a first axis of any size"));
  EXPECT_TRUE(read("model.hansa") == before);
}

}  // namespace
}  // namespace hansa::program
