// An algorithm of a user's own, on the installed headers: each client sends its gradient's signs.
#include <hansa/hansa.h>
#include <hansa/learning/algorithm/build.h>

#include <algorithm>

namespace {

using namespace hansa;
using namespace hansa::learning;

using algorithm::Client, algorithm::Cohort, algorithm::Network, algorithm::Server;

void sign_sgd(const Network& /*model*/, const Server& server, const Cohort& cohort) {
  const auto signs = cohort.map([&](const Client& client) {
    return client.gradient(server.weights).map([](const Symbol& g) { return sign(g); });
  });
  server.step(signs.mean());
}

}  // namespace

int main() {
  const Model model = sequential_classifier({1}, {dense(2)});
  const LearningProcess process =
      algorithm::build(model, {"sign_sgd", sign_sgd}, {.server_optimizer = sgd(0.25)}).process;
  const Value batch =
      Value::tuple({Tensor::full(DType::kFloat32, {1, 1}, 1), Tensor::vector<int32_t>({0})});
  const Value cohort = Value::clients({Value::sequence({batch}, model.batch)});

  Runtime runtime;
  const Value result =
      runtime.run(process.next, Value::tuple({runtime.run(process.initialize), cohort}));
  // The biases start at zero, and the one example is of class 0.
  const Tensor bias = result["state"]["global_model_weights"]["trainable"]["dense.bias"].tensor();
  return std::ranges::equal(bias.values<float>(), std::vector<float>{0.25F, -0.25F}) ? 0 : 1;
}
