// An algorithm of a user's own, on the installed headers: each client sends its gradient's signs.
#include <hansa/hansa.h>
#include <hansa/learning/client_work.h>
#include <hansa/learning/local_passes.h>

#include <algorithm>

namespace {

using namespace hansa;
using namespace hansa::learning;

LearningProcess build_sign_sgd(const Model& model, const TrainingOptions& options) {
  const WeightRoles roles = assign_roles(model, options.roles);
  refuse_local(roles, "sign_sgd");
  const Computation pass = gradient_pass(model, roles.sent);

  ClientRule rule{stateless_initialize()};
  rule.message = [](const Symbols& state) { return state; };
  rule.passes = [&](const Traced& weights, const Traced&, const Traced& batches, const Traced&) {
    return pass(weights, batches);
  };
  rule.conclude = [](const Symbols&, const Symbols&, const Symbols& sums) {
    const Symbols signs = map_leaves(sums["gradients"], [](const Symbol& g) { return sign(g); });
    return Outcome{signs, sums["non_trainable"]};
  };
  rule.advance = [](const Traced& state, const Traced&, const Traced&) { return state; };
  return compose_training(model, build_client_work(model, roles, options, rule), options);
}

}  // namespace

int main() {
  const Model model = sequential_classifier({1}, {dense(2)});
  const LearningProcess process = build_sign_sgd(model, {.server_optimizer = sgd(0.25)});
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
