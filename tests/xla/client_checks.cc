// The client, on the CPU plugin of the `python3` in `PATH`.
#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmath>
#include <thread>

#include "hansa/backends/xla/pjrt/client.h"
#include "hansa/base/file.h"
#include "tests/support/files.h"
#include "tests/support/messages.h"
#include "tests/support/variables.h"

namespace hansa::xla {
namespace {

using test::message_of;
using testing::HasSubstr;

const TensorSpec kPair = {DType::kFloat32, {2}};

/// `op` of two pairs of floats.
std::string program(std::string_view op, std::string_view attributes = "") {
  return fmt::format(
      "func.func @main(%a: tensor<2xf32> {1}, %b: tensor<2xf32>) -> tensor<2xf32> {{"
      "  %c = stablehlo.{0} %a, %b : tensor<2xf32>  return %c : tensor<2xf32> }}",
      op, attributes);
}

class CpuClient : public testing::Test {
 protected:
  CpuClient() { variables_.set("HANSA_XLA_CACHE", cache_.path()); }

  Tensor pair(float a, float b) const { return client_->upload(Tensor::vector<float>({a, b})); }
  std::vector<float> run(const std::string& text, const Tensor& a, const Tensor& b) const {
    return client_->compile(text)->run(std::array{a, b}, {&kPair, 1}).at(0).to_vector<float>();
  }

  test::ScratchFolder cache_;
  test::Variables variables_;
  std::shared_ptr<const Client> client_ = open_client({.device = "CPU"});
};

TEST_F(CpuClient, IsOneDeviceOnTheHostsMemory) {
  EXPECT_EQ(client_->devices(), std::vector{Device()});
  EXPECT_EQ(client_->memory(), std::nullopt);
  EXPECT_THROW(open_client({.device = "CPU:1"}), ValueError);
}

TEST_F(CpuClient, CarriesEveryPlainDTypeThereAndBack) {
  for (int code = 1; code < 24; ++code) {
    const auto dtype = static_cast<DType>(code);
    if (!is_plain(dtype)) continue;
    for (const Shape& shape : {Shape(), Shape{2, 3, 5}, Shape{3, 0}, Shape{300, 700}}) {
      Tensor tensor(dtype, shape);
      auto* bytes = static_cast<uint8_t*>(tensor.mutable_raw());
      for (size_t at = 0; at < tensor.bytes(); ++at) bytes[at] = at % (code == 10 ? 2 : 251);
      const Tensor placed = client_->upload(tensor);
      EXPECT_FALSE(placed.is_host());
      EXPECT_TRUE(identical(placed, tensor)) << to_string(tensor.spec());
    }
  }
  EXPECT_THROW(client_->upload(Tensor::scalar<std::string>("a")), TypeError);
}

TEST_F(CpuClient, MovesATensorOnceEachWay) {
  const Counts before = counts();
  const Tensor placed = client_->upload(client_->upload(Tensor::full(DType::kInt32, {50, 4}, 7)));
  EXPECT_EQ(counts().bytes_to_device - before.bytes_to_device, 800);
  EXPECT_EQ(counts().bytes_to_host, before.bytes_to_host);
  {
    std::vector<std::jthread> readers;
    while (readers.size() < 8) {
      readers.emplace_back([&] { EXPECT_EQ(placed.data<int32_t>()[199], 7); });
    }
  }
  EXPECT_EQ(counts().bytes_to_host - before.bytes_to_host, 800);
  EXPECT_TRUE(client_->holds(placed));
  EXPECT_FALSE(client_->holds(placed.reshaped({200})));
  EXPECT_FALSE(client_->holds(placed.rows(1, 2)));
}

TEST_F(CpuClient, NeverGivesAnArgumentAway) {
  const Tensor a = pair(1, 2);
  EXPECT_THAT(run(program("add", "{tf.aliasing_output = 0 : i32}"), a, pair(10, 20)),
              testing::ElementsAre(11, 22));
  EXPECT_THAT(a.to_vector<float>(), testing::ElementsAre(1, 2));
}

TEST_F(CpuClient, KeepsNansInAMaximumAndFlushesDenormals) {
  EXPECT_THAT(run(program("maximum"), pair(NAN, 1), pair(1, NAN)), testing::Each(testing::IsNan()));
  EXPECT_THAT(run(program("multiply"), pair(1e-20F, 1e-40F), pair(1e-20F, 1)), testing::Each(0));
}

TEST_F(CpuClient, RunsAProgramWithNoArgumentsOrResults) {
  EXPECT_TRUE(client_->compile("func.func @main() { return }")->run({}, {}).empty());
}

TEST_F(CpuClient, ThrowsThePluginsFaults) {
  EXPECT_THAT(message_of<ExecutionError>([&] { client_->compile(program("absent")); }),
              HasSubstr("absent"));
  const auto add = client_->compile(program("add"));
  const std::array arguments = {pair(1, 2), pair(3, 4)};
  const TensorSpec longer = {DType::kFloat32, {3}};
  EXPECT_THROW(add->run({arguments.data(), 1}, {&kPair, 1}), ExecutionError);
  EXPECT_THROW(add->run(arguments, {}), ExecutionError);
  EXPECT_THAT(message_of<ExecutionError>([&] {
                add->run(arguments, {&longer, 1});
              }),
              HasSubstr("was to give float32[3], but gave float32[2]"));
}

TEST_F(CpuClient, ThrowsWhenMemoryRunsOut) {
  const TensorSpec vast = {DType::kFloat32, {int64_t{1} << 50}};
  const auto fill = client_->compile(fmt::format(
      "func.func @main() -> {0} {{ %a = stablehlo.iota dim = 0 : {0}  return %a : {0} }}",
      fmt::format("tensor<{}xf32>", vast.shape[0])));
  EXPECT_THROW(fill->run({}, {&vast, 1}), OutOfDeviceMemory);
}

TEST_F(CpuClient, LoadsFromTheCacheAndRecoversFromDamage) {
  const Counts before = counts();
  const auto expect = [&](int64_t compiled, int64_t loaded) {
    EXPECT_THAT(run(program("subtract"), pair(5, 7), pair(1, 2)), testing::ElementsAre(4, 5));
    EXPECT_EQ(counts().compiled - before.compiled, compiled);
    EXPECT_EQ(counts().loaded - before.loaded, loaded);
  };
  expect(1, 0);
  expect(1, 1);
  test::write_file(cache_ / list_folder(cache_.path()).at(0), "damaged");
  expect(2, 1);
  expect(2, 2);
  variables_.set("HANSA_XLA_CACHE", "");
  expect(3, 2);
}

TEST_F(CpuClient, AForkedChildGetsErrors) {
  Tensor placed = pair(1, 2);
  const pid_t child = fork();
  if (child == 0) {
    alarm(20);
    int refused = 0;
    for (const std::function<void()>& use : std::vector<std::function<void()>>{
             [&] { placed.raw(); }, [&] { pair(1, 2); }, [&] { client_->compile(program("add")); },
             [] { open_client({.device = "CPU"}); }}) {
      refused += message_of<ExecutionError>(use).find("forked") != std::string::npos;
    }
    placed.reset();
    _exit(refused);
  }
  int status = 0;
  waitpid(child, &status, 0);
  EXPECT_TRUE(WIFEXITED(status));
  EXPECT_EQ(WEXITSTATUS(status), 4);
}

}  // namespace
}  // namespace hansa::xla
