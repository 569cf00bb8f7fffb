// The reference experiments, on MNIST.
#include <gtest/gtest.h>

#include <cstdlib>

#include "hansa/program/training.h"

namespace hansa::program {
namespace {

Experiment read_shared(const std::string& name, const std::vector<std::string>& overrides = {}) {
  const char* shared = std::getenv("HANSA_SHARED");
  if (shared == nullptr) throw ValueError("HANSA_SHARED is not set; run `make conformance`");
  return read_experiment(std::filesystem::path(shared) / "experiments" / name, overrides);
}

size_t count_parameters(const Training& training) {
  size_t count = 0;
  for (size_t index = 0; index < training.weights().size(); ++index) {
    count += training.weights()[index].tensor().size();
  }
  return count;
}

double final_accuracy(Training& training) {
  RoundResult result;
  while (!training.is_finished()) result = training.run_round();
  return result.metrics["test_accuracy"].value();
}

TEST(ExperimentsTest, MlpReachesTheAccuracyOfTheReferenceRun) {
  Training training(read_shared("mlp.toml"));
  EXPECT_EQ(count_parameters(training), 199'210U);
  EXPECT_NEAR(final_accuracy(training), 0.955, 0.005);
}

// The next two bounds are a little below what the same rounds in PyTorch reach.

TEST(ExperimentsTest, CohortLearns) {
  Training training(read_shared("cohort.toml"));
  EXPECT_GT(final_accuracy(training), 0.80);
}

TEST(ExperimentsTest, CnnLearns) {
  Training training(read_shared("cnn.toml"));
  EXPECT_EQ(count_parameters(training), 1'663'370U);
  EXPECT_GT(final_accuracy(training), 0.92);
}

TEST(ExperimentsTest, MlpHasTheSameBitsAtOneTwoAndSevenThreads) {
  const auto weights = [](int threads) {
    Training training(read_shared("mlp.toml", {"rounds=2"}), threads);
    final_accuracy(training);
    return training.weights();
  };
  const Value expected = weights(1);
  for (const int threads : {2, 7}) {
    const Value actual = weights(threads);
    for (size_t index = 0; index < expected.size(); ++index) {
      EXPECT_TRUE(identical(actual[index].tensor(), expected[index].tensor()))
          << expected.name(index) << " at " << threads << " threads";
    }
  }
}

}  // namespace
}  // namespace hansa::program
