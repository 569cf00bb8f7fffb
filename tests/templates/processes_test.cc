// The process templates.
#include "hansa/ops/math.h"
#include "tests/support/aggregators.h"

namespace hansa::test {
namespace {

using namespace aggregators;
using Fault = TemplateError::Fault;

const Type kCount = at_server(DType::kInt32);
const Type kNumbers = at_clients(DType::kFloat32);

Traced one_at_server() { return federated_value(1, kServer); }
Computation start() { return federated_computation(one_at_server); }

template <typename Process>
std::optional<Fault> fault_of(const Computation& initialize, const Computation& next) {
  try {
    Process(initialize, next);
  } catch (const TemplateError& error) {
    return error.fault();
  }
  return std::nullopt;
}

/// Adds its state to the value, counts up, and measures the value that it was given.
MeasuredProcess adder() {
  return {start(), federated_computation({{"state", kCount}, {"value", kCount}},
                                         [](const Traced& state, const Traced& value) {
                                           return measured_output(state + one_at_server(),
                                                                  state + value, value);
                                         })};
}

TEST(Templates, AnIterativeProcessPassesItsStateOn) {
  const auto same = [](const Traced& x) { return x; };
  EXPECT_EQ(IterativeProcess(start(), federated_computation(kCount, same)).state_type(), kCount);
  EXPECT_EQ(IterativeProcess(start(), adder().next).state_type(), kCount);
  EXPECT_EQ(fault_of<IterativeProcess>(adder().next, adder().next), Fault::kInitializeHasParameter);
  for (const Computation& next :
       {start(), federated_computation(kNumbers, same),
        federated_computation(kCount, [](const Traced&) { return nothing_at_server(); })}) {
    EXPECT_EQ(fault_of<IterativeProcess>(start(), next), Fault::kStateNotAssignable);
  }
  EXPECT_EQ(fault_of<MeasuredProcess>(start(), federated_computation(kCount, same)),
            Fault::kNotMeasuredOutput);
}

TEST(Templates, AnAggregationGoesFromTheClientsToTheServer) {
  const auto next = [](const Type& parameter, Traced (*result)(const Traced&)) {
    return federated_computation(parameter, [&](const Traced& all) {
      return measured_output(all[0], result(all[1]), nothing_at_server());
    });
  };
  const Type two = Type::tuple({kCount, kNumbers});
  EXPECT_FALSE(AggregationProcess(start(), next(two, federated_sum)).is_weighted());
  EXPECT_TRUE(
      AggregationProcess(start(), next(Type::tuple({kCount, kNumbers, kNumbers}), federated_sum))
          .is_weighted());
  EXPECT_EQ(fault_of<AggregationProcess>(start(), adder().next), Fault::kPlacement);
  EXPECT_EQ(fault_of<AggregationProcess>(start(), next(two, [](const Traced& x) { return x; })),
            Fault::kPlacement);
  EXPECT_EQ(fault_of<AggregationProcess>(
                start(), next(Type::tuple({kCount, kNumbers, kNumbers, kNumbers}), federated_sum)),
            Fault::kArgumentCount);
}

TEST(Templates, AnEstimateCanBeMapped) {
  const Computation twice = federated_computation(kCount, [](const Traced& x) { return x + x; });
  const EstimationProcess process(start(), twice, twice);
  EXPECT_EQ(Runtime().run(process.map(twice).report, 3).item<int32_t>(), 12);
  EXPECT_THROW(EstimationProcess(start(), twice, start()), TemplateError);
}

TEST(Templates, ProcessesChainAndConcatenate) {
  Runtime runtime;
  const NamedProcesses both = {{"a", adder()}, {"b", adder()}};
  const auto first_round = [&](const MeasuredProcess& process, const Value& value) {
    return to_string(
        runtime.run(process.next, Value::tuple({runtime.run(process.initialize), value})));
  };
  EXPECT_EQ(first_round(chain_measured_processes(both), 10),
            "<state=<a=2,b=2>,result=12,measurements=<a=10,b=11>>");
  EXPECT_EQ(first_round(concatenate_measured_processes(both), Value::tuple({10, 20})),
            "<state=<a=2,b=2>,result=<a=11,b=21>,measurements=<a=10,b=20>>");
  EXPECT_THROW(chain_measured_processes({}), ValueError);
}

}  // namespace
}  // namespace hansa::test
