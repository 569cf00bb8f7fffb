#include "tests/support/aggregators.h"

#include "hansa/tensor/convert.h"

namespace hansa::test {

Rounds::Rounds(const aggregators::Factory& factory, std::string_view type, int threads)
    : process(factory.weighted ? factory.create(parse_type(type), DType::kFloat32)
                               : factory.create(parse_type(type))),
      runtime({.threads = threads, .seed = 1}),
      state(runtime.run(process.initialize)) {}

Value Rounds::run(const std::vector<Value>& values, std::vector<float> weights) {
  std::vector<Value> arguments = {state, Value::clients(values)};
  weights.resize(values.size(), 1);
  if (process.is_weighted())
    arguments.push_back(Value::clients(std::vector<Value>(weights.begin(), weights.end())));
  traffic = {};
  const Value output = runtime.run(process.next, Value::tuple(arguments), {.traffic = &traffic});
  state = output["state"];
  measurements = output["measurements"];
  return output["result"];
}

std::vector<float> Rounds::run_rows(const Rows& rows, const std::vector<float>& weights) {
  std::vector<Value> values;
  std::ranges::transform(rows, std::back_inserter(values), vector_of);
  return run(values, weights).tensor().to_vector<float>();
}

std::string Rounds::state_type() const { return to_string(process.state_type().member()); }

std::string Rounds::measurements_type() const {
  return to_string(process.next.type().result()["measurements"].member());
}

Rows random_rows(uint64_t seed, size_t count, int64_t length) {
  Random random(seed);
  Rows rows(count);
  for (std::vector<float>& row : rows) row = random_tensor(random, {length}).to_vector<float>();
  return rows;
}

bool all_finite(const Value& value) {
  return std::ranges::all_of(flatten(value, type_of(value)), [](const Tensor& tensor) {
    return dispatch(kRealTypes, tensor.dtype(), [&]<typename T>() {
      return std::ranges::all_of(tensor.values<T>(),
                                 [](T x) { return std::isfinite(convert<double>(x)); });
    });
  });
}

double distance(const std::vector<float>& a, const std::vector<float>& b) {
  double sum = 0;
  for (size_t index = 0; index < a.size(); ++index)
    sum += std::pow(double{a[index]} - b.at(index), 2);
  return std::sqrt(sum);
}

}  // namespace hansa::test
