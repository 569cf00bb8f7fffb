#include <thread>

#include "hansa/tff/worker/executors.h"
#include "tests/support/foreign.h"
#include "tests/tff/worker/serving.h"

namespace hansa::worker {
namespace {

using LifetimesTest = ServingTest;

/// A sequence, and a way to see whether it is still in memory.
Term watched(std::weak_ptr<Dataset>& watch) {
  const DatasetPtr dataset = make_dataset({});
  watch = dataset;
  return {Value::sequence(dataset, DType::kInt32), Type::sequence(DType::kInt32)};
}

/// For a minute at most.
bool eventually(const std::function<bool()>& condition) {
  for (int tries = 0; tries < 6000; ++tries) {
    if (condition()) return true;
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return false;
}

/// Adds up a sequence.
Expr sequence_total() {
  return Expr::intrinsic(Intrinsic::kSequenceSum, parse_type("(int64* -> int64)"));
}

TEST(ExecutorTest, AValueIsFreedWithItsLastUser) {
  for (const bool beside_function : {false, true}) {
    Executor executor(3);
    std::weak_ptr<Dataset> watch;
    const std::string sequence = executor.add(watched(watch));
    const Term other = beside_function ? Term(sequence_total()) : Term(1, DType::kInt32);
    const std::string pair =
        executor.add(Term::structure({{"", executor.at(sequence)}, {"", other}}));
    executor.add(executor.at(pair).select(1));
    executor.dispose(sequence);
    EXPECT_FALSE(watch.expired());
    executor.dispose(pair);
    EXPECT_TRUE(watch.expired());
  }
}

TEST_F(LifetimesTest, ClosingAnExecutorFreesItsValues) {
  Executors executors;
  std::weak_ptr<Dataset> watch;
  const std::string id = executors.open(3, "peer");
  executors.find(id, "peer")->add(watched(watch));
  EXPECT_FALSE(watch.expired());
  executors.close(id);
  EXPECT_TRUE(watch.expired());
}

TEST_F(LifetimesTest, ADisposedValueIsGoneButWhatWasMadeOfItStays) {
  const Ref one = put_int(1);
  const Ref two = put_int(2);
  const Ref pair = client_.structure({{"", one}, {"", two}});
  client_.dispose({one, two, one, "never made"});
  EXPECT_THAT([&] { client_.get(one); }, is_refused("INVALID_ARGUMENT", "disposed"));
  EXPECT_THAT([&] { client_.get(two); }, is_refused("INVALID_ARGUMENT", "disposed"));
  EXPECT_EQ(to_string(client_.get(pair)), "<1,2>");
}

TEST_F(LifetimesTest, ExecutorsKeepApart) {
  const Ref one = put_int(1);
  Client other = client_;
  other.open(3);
  EXPECT_THAT([&] { other.get(one); }, is_refused("INVALID_ARGUMENT", "has no value"));
  other.close();
  other.close();
  other.dispose({one});
  EXPECT_THAT([&] { sum_on(other); }, is_refused("FAILED_PRECONDITION", "no executor"));
  EXPECT_EQ(client_.get(one).item<int32_t>(), 1);
}

TEST_F(LifetimesTest, AnotherWorkerDoesNotKnowTheExecutor) {
  const Server restarted(options());
  Client other(restarted.address());
  other.open(3);
  other.executor = client_.executor;
  EXPECT_THAT([&] { sum_on(other); }, is_refused("FAILED_PRECONDITION", "restarted"));
}

TEST_F(LifetimesTest, WhatAVanishedProgramLeftIsDropped) {
  Client next(server_->address());
  // Asking for the executor adopts it, so each try abandons another.
  auto wait = std::chrono::milliseconds(10);
  EXPECT_TRUE(eventually([&] {
    std::string abandoned;
    {
      Client vanishing(server_->address());
      vanishing.open(3);
      abandoned = vanishing.executor;
    }
    if (wait > std::chrono::seconds(10)) throw Error("the executor stays");
    std::this_thread::sleep_for(wait *= 2);
    next.open(3);
    next.executor = abandoned;
    return testing::Matches(is_refused("FAILED_PRECONDITION"))([&] { sum_on(next); });
  }));
  EXPECT_EQ(sum_on(client_), 7);
}

TEST_F(LifetimesTest, AConnectionKeepsItsMostRecentExecutors) {
  Client oldest = client_;
  oldest.open(3);
  Client latest = client_;
  for (size_t count = 2; count < kExecutorsPerConnection; ++count) latest.open(3);
  EXPECT_EQ(sum_on(oldest), 7);
  EXPECT_EQ(sum_on(client_), 7);
  for (size_t count = 1; count < kExecutorsPerConnection; ++count) latest.open(3);
  EXPECT_THAT([&] { sum_on(oldest); }, is_refused("FAILED_PRECONDITION"));
  EXPECT_EQ(sum_on(client_), 7);
}

TEST_F(LifetimesTest, ACallStopsWhenItsClientGivesUp) {
  const Attrs layout = {{"output_types", std::vector{DType::kInt64}},
                        {"output_shapes", std::vector{Shape()}}};
  const Computation repeat = test::raw_computation(
      "(int64* -> int64*)",
      {{.name = "count",
        .op = "Const",
        .attrs = {{"dtype", DType::kInt64}, {"value", Tensor::scalar(int64_t{-1})}}},
       {.name = "y", .op = "RepeatDataset", .inputs = {{"x"}, {"count"}}, .attrs = layout}});
  const Ref zero = client_.put(Value::sequence({Value(int64_t{0})}, DType::kInt64),
                               Type::sequence(DType::kInt64));
  const Ref zeros = client_.call(client_.put(repeat.expr()), zero);
  const Ref sum = client_.put(sequence_total());
  Client hasty = client_;
  hasty.patience = std::chrono::milliseconds(200);
  // On a loaded machine, a call may run out of time before it reaches the worker.
  ASSERT_TRUE(eventually([&] {
    EXPECT_THAT([&] { hasty.call(sum, zeros); }, is_refused("DEADLINE_EXCEEDED"));
    return !log().empty();
  }));
  EXPECT_THAT(log().front(), testing::HasSubstr("cancelled"));
  EXPECT_EQ(sum_on(client_), 7);
}

}  // namespace
}  // namespace hansa::worker
