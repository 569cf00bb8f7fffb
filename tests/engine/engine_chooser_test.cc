// The choice of engine where TensorFlow is absent. tests/tensorflow/ has the checks that need it.
#include "hansa/backends/tensorflow/confined_ops.h"
#include "hansa/engine/registry.h"
#include "hansa/language/federated.h"
#include "hansa/runtime/runtime.h"
#include "tests/support/files.h"
#include "tests/support/foreign.h"
#include "tests/support/messages.h"

namespace hansa {
namespace {

using test::message_of;
using testing::AllOf;
using testing::HasSubstr;

class EngineChoice : public testing::Test {
 protected:
  RuntimeOptions options(const EngineKind& kind, const std::string& device = "") const {
    return {.threads = 1, .engine = {kind, device, {.library = empty_.path()}}};
  }

  const test::ScratchFolder empty_;
};

TEST_F(EngineChoice, ListsTheMissingOpsOfEveryGraphBeforeAnythingRuns) {
  const Computation round =
      federated_computation(parse_type("{float32}@CLIENTS"), [](const Traced& x) {
        const Traced total = federated_sum(federated_map(test::unary_computation("Spence"), x));
        return federated_map(test::unary_computation("Dawsn"), total);
      });
  const Value clients = Value::clients({"a"}, [](size_t) {
    ADD_FAILURE() << "a client was loaded";
    return Value(1.0F);
  });
  const auto message = [&](const EngineKind& kind) {
    return message_of([&] { Runtime(options(kind)).run(round, clients); });
  };
  EXPECT_EQ(message(EngineKind::kNative), "the native engine lacks these ops: Dawsn, Spence");
  EXPECT_THAT(message(EngineKind::kAuto),
              AllOf(HasSubstr("lacks these ops: Dawsn, Spence"), HasSubstr("libtensorflow")));
}

TEST_F(EngineChoice, NeedsNoTensorFlowForNativeOps) {
  RuntimeOptions automatic = options(EngineKind::kAuto, "/CPU:0");
  automatic.engine.on_notice = [](const std::string& notice) { ADD_FAILURE() << notice; };
  EXPECT_EQ(Runtime(automatic).run(test::unary_computation("Neg"), 2.0F).item<float>(), -2);
}

TEST_F(EngineChoice, AnAbsentDeviceListsThePresentOnes) {
  for (const EngineKind kind : {EngineKind::kAuto, EngineKind::kNative}) {
    EXPECT_THAT(message_of([&] { Runtime(options(kind, "/GPU:0")).threads(); }),
                HasSubstr("the present ones are: /device:CPU:0"));
  }
}

TEST_F(EngineChoice, AnEngineThatRegistersIsChosenByItsNameOrItsDevice) {
  register_engine({.name = "toy",
                   .title = "the toy",
                   .make = [](const EngineOptions& wanted, const NativeOptions& native) {
                     if (wanted.kind != "toy" && wanted.device != "/TOY:0")
                       find_device(wanted.device);
                     return native_engine(native);
                   }});
  const auto negate = test::unary_computation("Neg");
  EXPECT_EQ(Runtime(options("toy")).run(negate, 2.0F).item<float>(), -2);
  RuntimeOptions automatic = options(EngineKind::kAuto, "/TOY:0");
  std::string told;
  automatic.engine.on_notice = [&](const std::string& notice) { told = notice; };
  EXPECT_EQ(Runtime(automatic).run(negate, 2.0F).item<float>(), -2);
  EXPECT_THAT(told, HasSubstr("running on the toy"));
  EXPECT_THAT(message_of([&] { Runtime(options("tyo")).threads(); }), HasSubstr("tensorflow, toy"));
  EXPECT_THROW(register_engine({.name = "native"}), ValueError);
}

TEST_F(EngineChoice, RefusesWhatIsNotTensorFlow) {
  RuntimeOptions forced = options(EngineKind::kTensorFlow);
  const auto message = [&] { return message_of<FileError>([&] { Runtime(forced).threads(); }); };
  EXPECT_THAT(message(), HasSubstr("holds neither"));
  forced.engine.tensorflow.library = empty_ / "absent.so";
  EXPECT_THAT(message(), HasSubstr("absent.so"));
}

TEST(ConfinedOps, AreOnlyThoseKnownToBeHarmless) {
  internal::check_confined({"AddV2", "Svd", "DecodePng", "ReduceDataset"});
  EXPECT_THAT(message_of([] {
                internal::check_confined({"AddV2", "CacheDataset", "DatasetFromGraph", "Novel",
                                          "PrintV2", "ReadFile", "Send"});
              }),
              AllOf(HasSubstr(": CacheDataset, DatasetFromGraph, Novel, PrintV2, ReadFile, Send;"),
                    HasSubstr("--allow-io")));
}

}  // namespace
}  // namespace hansa
