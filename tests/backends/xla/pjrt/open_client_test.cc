#include <dlfcn.h>
#include <gmock/gmock.h>

#include "hansa/backends/xla/pjrt/client.h"
#include "tests/support/files.h"
#include "tests/support/messages.h"
#include "tests/support/variables.h"

namespace hansa::xla {
namespace {

namespace fs = std::filesystem;
using test::message_of;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

/// Each copy of the mock is a plugin that the process has not seen.
class OpenClient : public testing::Test {
 protected:
  void SetUp() override {
#ifdef __SANITIZE_ADDRESS__
    GTEST_SKIP() << "no plugin loads under AddressSanitizer";
#endif
    // The mock has the driver's name, under which it is found once it is loaded.
    ASSERT_NE(dlopen(HANSA_MOCK_PLUGIN, RTLD_NOW), nullptr);
    test::write_file(folder_ / "python3",
                     fmt::format("#!/bin/sh\nprintf '\\0%s\\0' '{}'\n", folder_.path().string()));
    fs::permissions(folder_ / "python3", fs::perms::owner_all);
    variables_.set("PATH", folder_.path());
    variables_.set("HANSA_XLA_CACHE", "");
    for (const char* name : {"CUDA_VISIBLE_DEVICES", "XLA_FLAGS", "SLURM_STEP_TASKS_PER_NODE"}) {
      variables_.set(name, std::nullopt);
    }
  }

  fs::path install(const fs::path& file = "jax_plugins/xla_cuda12/xla_cuda_plugin.so") {
    fs::create_directories((folder_ / file).parent_path());
    fs::copy_file(HANSA_MOCK_PLUGIN, folder_ / file);
    return folder_ / file;
  }
  void be_rank(int rank, int size) {
    variables_.set("OMPI_COMM_WORLD_LOCAL_RANK", std::to_string(rank));
    variables_.set("OMPI_COMM_WORLD_LOCAL_SIZE", std::to_string(size));
  }
  static std::string file_error(const EngineOptions& options = {.device = "GPU"}) {
    return message_of<FileError>([&] { open_client(options); });
  }

  test::ScratchFolder folder_;
  test::Variables variables_;
};

TEST_F(OpenClient, SaysWhatToInstallForTheDevice) {
  EXPECT_THAT(file_error({.device = "/GPU:1"}),
              AllOf(HasSubstr("jax-cuda13"), Not(HasSubstr("cpu"))));
  EXPECT_THAT(file_error({.device = "cpu"}), HasSubstr("pip install xla-cpu-pjrt"));
  EXPECT_THAT(file_error({}), AllOf(HasSubstr("libtpu"), HasSubstr("--xla-plugin")));
  EXPECT_THAT(message_of([] { open_client({.device = "/FPGA:0"}); }), HasSubstr("no device"));
}

TEST_F(OpenClient, FindsAnInstalledPluginAndSharesItsClient) {
  const fs::path file = install();
  const auto client = open_client({.device = "/GPU:1"});
  EXPECT_EQ(client->device(), (Device{"GPU", 1}));
  EXPECT_EQ(client->devices(), (std::vector<Device>{{"GPU", 1}, {"GPU", 0}}));
  EXPECT_EQ(client->description(), "allocator=bfc preallocate=0 memory_fraction=0.750000 card=1");
  EXPECT_EQ(client->memory(), 1000);
  EXPECT_EQ(open_client({.device = "gpu:1", .xla = {file.parent_path()}}), client);
  EXPECT_EQ(open_client({})->device(), (Device{"GPU", 0}));
  EXPECT_THAT(message_of([] { open_client({.device = "/GPU:2"}); }),
              HasSubstr("the present ones are: /device:GPU:0, /device:GPU:1"));
}

TEST_F(OpenClient, TurnsToTheNextPluginAndSaysWhy) {
  test::write_file(folder_ / "jax_plugins/xla_cuda13/xla_cuda_plugin.so", "damaged");
  install();
  std::string told;
  open_client({.on_notice = [&](const std::string& notice) { told = notice; }});
  EXPECT_THAT(told, AllOf(HasSubstr("of xla_cuda12, since cannot load"), HasSubstr("xla_cuda13")));
}

TEST_F(OpenClient, RefusesWhatIsNoPlugin) {
  EXPECT_THAT(file_error({.xla = {folder_ / "absent"}}),
              HasSubstr("absent: there is no XLA plugin"));
  EXPECT_THAT(file_error({.xla = {folder_.path()}}), HasSubstr("holds 0 libraries"));
  Dl_info other{};
  ASSERT_NE(dladdr(dlsym(RTLD_DEFAULT, "sodium_init"), &other), 0);
  EXPECT_THAT(file_error({.xla = {other.dli_fname}}), HasSubstr("lacks GetPjrtApi"));
}

TEST_F(OpenClient, RefusesOtherVersions) {
  install();
  variables_.set("MOCK_STABLEHLO", "3");
  EXPECT_THAT(file_error(), HasSubstr("too old: it reads StableHLO 1.3.0, and Hansa needs 1.4.0"));
  variables_.set("MOCK_MINOR", "40");
  EXPECT_THAT(file_error(), AllOf(HasSubstr("too old: it has version 0.40"), HasSubstr("pip")));
  variables_.set("MOCK_MAJOR", "1");
  EXPECT_THAT(file_error(), HasSubstr("upgrade Hansa"));
}

TEST_F(OpenClient, ExplainsADriverThatFails) {
  install();
  variables_.set("MOCK_FAILS", "1");
  EXPECT_THAT(file_error(), AllOf(HasSubstr("No visible GPU"), HasSubstr("with-cuda")));
  variables_.set("MOCK_DRIVER_STATUS", "100");
  EXPECT_THAT(file_error(), HasSubstr("finds no GPU"));
  variables_.set("MOCK_DRIVER_STATUS", "803");
  EXPECT_THAT(file_error(), HasSubstr("error 803"));
}

TEST_F(OpenClient, ARankStartsOnlyItsOwnGpuAndSharesItsMemory) {
  be_rank(3, 5);
  install();
  EXPECT_THAT(open_client({.device = "GPU"})->description(),
              HasSubstr("memory_fraction=0.375000 visible_devices=1 card=1"));
  EXPECT_THAT(message_of([] { open_client({.device = "GPU:0"}); }), HasSubstr("a rank has one"));
  EXPECT_THAT(open_client({.device = "/GPU:0", .xla = {install("b/cuda.so")}})->description(),
              HasSubstr("memory_fraction=0.150000 visible_devices=0 card=0"));
  EXPECT_EQ(open_client({.xla = {install("c/rocm.so")}})->device(), (Device{"GPU", 1}));
}

TEST_F(OpenClient, ATaskOfSlurmTakesItsGpu) {
  variables_.set("SLURM_LOCALID", "1");
  variables_.set("SLURM_STEP_TASKS_PER_NODE", "2(x3)");
  install();
  EXPECT_THAT(open_client({})->description(), HasSubstr("0.750000 visible_devices=1 card=1"));
  variables_.set("MOCK_GPUS", "1");
  variables_.set("CUDA_VISIBLE_DEVICES", "5");
  EXPECT_THAT(open_client({.xla = {install("b/cuda.so")}})->description(),
              HasSubstr("0.750000 card=0"));
}

TEST_F(OpenClient, TakesTheShareOfMemoryFromAVariable) {
  install();
  variables_.set("HANSA_XLA_MEMORY", "half");
  EXPECT_THAT(message_of([] { open_client({}); }), HasSubstr("HANSA_XLA_MEMORY must be"));
  variables_.set("HANSA_XLA_MEMORY", "0.5");
  EXPECT_THAT(open_client({})->description(), HasSubstr("memory_fraction=0.500000"));
}

TEST_F(OpenClient, TellsALackOfMemoryFromOtherFaults) {
  install();
  EXPECT_THAT(message_of<OutOfDeviceMemory>([] { open_client({})->upload(Tensor::scalar(1.0F)); }),
              HasSubstr("no room"));
}

TEST_F(OpenClient, SaysWhereCudasLibrariesComeFrom) {
  install();
  EXPECT_THAT(message_of<ExecutionError>([] {
                open_client({.device = "GPU:1"})->compile("DNN library initialization failed.");
              }),
              HasSubstr("with-cuda"));
}

TEST_F(OpenClient, AsksForDeterministicOpsUnlessXlaFlagsSpeaksOfThem) {
  install();
  test::write_file(folder_ / "nvidia/cuda_nvcc/bin/ptxas", "");
  // The mock's fault is the options that it was given, which have no zero byte before these.
  const auto options = [](const char* device) {
    return message_of<ExecutionError>([&] { open_client({.device = device})->compile(""); });
  };
  variables_.set("XLA_FLAGS", "--xla_allow_excess_precision --xla_gpu_enable_fast_min_max");
  EXPECT_THAT(options("GPU:1"), AllOf(HasSubstr("xla_gpu_deterministic_ops\x12\x02\x10\x01"),
                                      HasSubstr("nvidia/cuda_nvcc"), Not(HasSubstr("min_max"))));
}

}  // namespace
}  // namespace hansa::xla
