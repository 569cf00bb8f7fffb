#include <gmock/gmock.h>

#include "tests/cli/program.h"

namespace hansa::cli {
namespace {

using Devices = ProgramTest;

TEST_F(Devices, AreListedEvenWithoutTensorFlow) {
  const Outcome outcome = hansa({"devices"}, "PATH=.");
  EXPECT_EQ(outcome.exit_code, 0) << outcome.errors;
  EXPECT_THAT(outcome.out, testing::StartsWith("native      /device:CPU:0\nxla         none: "));
  EXPECT_THAT(outcome.out, testing::HasSubstr("pip install xla-cpu-pjrt"));
  EXPECT_THAT(outcome.out, testing::HasSubstr("\ntensorflow  none: "));
}

TEST_F(Devices, AWrongPathToTensorFlowIsAnError) {
  const Outcome outcome = hansa({"devices", "--tensorflow", "absent.so"});
  EXPECT_EQ(outcome.exit_code, 1);
  EXPECT_THAT(outcome.errors, testing::HasSubstr("absent.so"));
}

TEST_F(Devices, ARunAndItsModelTakeAnEngineAndADevice) {
  for (const Arguments& command : std::vector<Arguments>{{"train", "quarters.toml", "--out=run"},
                                                         {"sweep", "quarters.toml", "--seeds=1"},
                                                         {"evaluate", "run"},
                                                         {"predict", "run", "--data=data"}}) {
    const auto on = [&](const char* device) {
      Arguments arguments = command;
      arguments.insert(arguments.end(), {"--engine=native", "--device", device});
      return hansa(arguments);
    };
    EXPECT_THAT(on("/GPU:0").errors, testing::HasSubstr("the present ones are: /device:CPU:0"));
    EXPECT_EQ(on("/CPU:0").exit_code, 0) << command.front();
  }
}

}  // namespace
}  // namespace hansa::cli
