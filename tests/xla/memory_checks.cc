// Groups on a device with little memory, which is the CPU plugin behind a limit.
#include <gmock/gmock.h>

#include "hansa/backends/xla/stacked_function.h"
#include "hansa/backends/xla/tracing/batches.h"
#include "hansa/data/batches.h"

namespace hansa::xla {
namespace {

using testing::HasSubstr;

/// So wide that a group is not rounded up, as one of light clients is.
constexpr int64_t kWidth = 100'000;
constexpr int64_t kClientBytes = kWidth * sizeof(float);

/// It claims `claimed` bytes, but takes no tensor of more than `real`.
class SmallDevice : public Client {
 public:
  SmallDevice(int64_t claimed, int64_t real) : claimed_(claimed), real_(real) {}

  const Device& device() const override { return cpu_->device(); }
  const std::vector<Device>& devices() const override { return cpu_->devices(); }
  std::string description() const override { return "small"; }
  std::optional<int64_t> memory() const override { return claimed_; }
  bool holds(const Tensor& tensor) const override { return cpu_->holds(tensor); }
  Tensor upload(const Tensor& tensor) const override {
    const auto bytes = static_cast<int64_t>(tensor.bytes());
    if (bytes > real_) throw OutOfDeviceMemory("no room for {} bytes", bytes);
    largest = std::max(largest, bytes);
    return cpu_->upload(tensor);
  }
  std::shared_ptr<const Executable> compile(const std::string& program,
                                            Format format) const override {
    return cpu_->compile(program, format);
  }

  mutable int64_t largest = 0;

 private:
  std::shared_ptr<const Client> cpu_ = open_client({.device = "CPU"});
  int64_t claimed_;
  int64_t real_;
};

class XlaMemory : public testing::Test {
 protected:
  /// The sum of the squares of 1 to 20, each of which is a client's.
  float sum_of_squares(const std::shared_ptr<SmallDevice>& device) {
    const EngineOptions options{.on_notice = [&](const auto& text) { notices_.push_back(text); }};
    const auto square = [](Tracer& tracer, const Traceds& x, const Key&) {
      return Traceds{traced(tracer.val(x[0]) * tracer.val(x[0]))};
    };
    const StackedFunction function(std::make_shared<Session>(device, options),
                                   {square, {Reduction::kSum}});
    Column clients;
    for (int value = 1; value <= 20; ++value)
      clients.push_back(Tensor::full(DType::kFloat32, {kWidth}, value));
    std::vector<Tensor> totals;
    function.insist(std::vector<uint64_t>(clients.size()), {&clients, 1}, totals);
    return totals.at(0).values<float>().back();
  }

  std::vector<std::string> notices_;
};

TEST_F(XlaMemory, GroupsAreSizedToIt) {
  const auto large = std::make_shared<SmallDevice>(1 << 30, 1 << 30);
  EXPECT_EQ(sum_of_squares(large), 2870);
  EXPECT_EQ(large->largest, 20 * kClientBytes);
  const auto small = std::make_shared<SmallDevice>(100 * kClientBytes, 10 * kClientBytes);
  EXPECT_EQ(sum_of_squares(small), 2870);
  EXPECT_GT(small->largest, kClientBytes);
  EXPECT_THAT(notices_, testing::IsEmpty());
}

TEST_F(XlaMemory, TooLittleIsRetriedWithSmallerGroups) {
  EXPECT_EQ(sum_of_squares(std::make_shared<SmallDevice>(1 << 30, 6 * kClientBytes)), 2870);
  EXPECT_THAT(notices_, testing::ElementsAre(HasSubstr("20 clients"), HasSubstr("10 clients")));
}

TEST_F(XlaMemory, ATableThatDoesNotFitIsSentInSmallerGroups) {
  const auto table = std::make_shared<data::Table>(
      std::vector<data::Column>{{"x", Tensor::full(DType::kFloat32, {60, kWidth}, 1)}});
  Column clients;
  for (int64_t first = 0; first < 60; first += 3) {
    const Tensor rows = Tensor::vector<int64_t>({first, first + 1, first + 2});
    clients.push_back(to_tensor(data::make_batches({table, rows}, {.batch_size = 2})));
  }
  const auto add_up = [](Tracer& tracer, const Traceds& x, const Key&) {
    return fold_batches(tracer, {x[0], traced(Tensor::scalar(0.0F))}, 1,
                        [&](const Val&, const Traceds& now) {
                          const Val sum = reduce_all(Reduction::kSum, tracer.val(now[1]));
                          return Traceds{traced(tracer.val(now[0]) + sum)};
                        });
  };
  const auto device = std::make_shared<SmallDevice>(1 << 30, 16 * kClientBytes);
  const StackedFunction function(std::make_shared<Session>(device, EngineOptions()),
                                 {add_up, {Reduction::kSum}});
  std::vector<Tensor> totals;
  function.insist(std::vector<uint64_t>(clients.size()), {&clients, 1}, totals);
  EXPECT_EQ(totals.at(0).item<float>(), 60 * kWidth);
  EXPECT_EQ(device->largest, 16 * kClientBytes);
}

TEST_F(XlaMemory, TooLittleForOneClientIsAnError) {
  EXPECT_THAT([&] { sum_of_squares(std::make_shared<SmallDevice>(1 << 30, kClientBytes / 2)); },
              testing::ThrowsMessage<OutOfDeviceMemory>(HasSubstr("even one client")));
}

}  // namespace
}  // namespace hansa::xla
