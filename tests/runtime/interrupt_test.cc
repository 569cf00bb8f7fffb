#include "hansa/base/interrupt.h"

#include <gtest/gtest.h>

#include <latch>
#include <stdexcept>

#include "hansa/language/federated.h"
#include "hansa/runtime/runtime.h"

namespace hansa {
namespace {

class Endless : public Dataset {
 public:
  std::unique_ptr<Iterator> iterate() const override { return std::make_unique<Ones>(); }

 private:
  class Ones : public Iterator {
    bool next(std::vector<Tensor>& element) override {
      element = {Tensor::scalar(1.0F)};
      return true;
    }
  };
};

void give_up() { throw std::range_error("enough"); }

void expect_given_up(const std::function<void()>& work) {
  const Interruption interruption(give_up);
  try {
    work();
    ADD_FAILURE() << "the work was not stopped";
  } catch (const Interrupted& interrupted) {
    EXPECT_THROW(std::rethrow_exception(interrupted.cause()), std::range_error);
  }
}

TEST(Interruption, StopsAnEndlessLoopAndLeavesTheRuntimeUsable) {
  const Type number = DType::kFloat32;
  const Computation total = federated_computation(Type::sequence(number), sequence_sum);
  Runtime runtime({.threads = 1});
  expect_given_up(
      [&] { runtime.run(total, Value::sequence(std::make_shared<Endless>(), number)); });
  EXPECT_EQ(runtime.run(total, Value::sequence({2.0F, 3.0F}, number)).item<float>(), 5);
}

TEST(Interruption, StopsAWorkerWhileTheCallerHasNothingToDo) {
  const Type number = DType::kFloat32;
  const Computation total =
      federated_computation(at_clients(Type::sequence(number)),
                            [](const Traced& data) { return federated_sum(sequence_sum(data)); });
  const std::thread::id caller = std::this_thread::get_id();
  std::latch both_started(2);
  const Value clients = Value::clients({"a", "b"}, [&](size_t) {
    both_started.arrive_and_wait();
    if (std::this_thread::get_id() == caller) return Value::sequence({1.0F}, number);
    return Value::sequence(std::make_shared<Endless>(), number);
  });
  Runtime runtime({.threads = 2});
  expect_given_up([&] { runtime.run(total, clients); });
}

}  // namespace
}  // namespace hansa
