// Internal. The steps of a round, each as a computation of its own, for a front end that runs a
// round's function on values. Tensors of weights are flat tuples, in the model's own layouts.
#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "hansa/learning/algorithm/build.h"

namespace hansa::algorithm::internal {

class Steps {
 public:
  /// Throws a `ValueError` for an option that only a traced round can apply.
  Steps(const learning::Model& model, const learning::TrainingOptions& options);

  const learning::Model& model() const { return model_; }
  const learning::TrainingOptions& options() const { return options_; }
  /// All trainable tensors, and those that are not frozen. Only their names mean anything.
  const Weights& all() const { return all_; }
  const Weights& sent() const { return sent_; }
  /// The places of the averaged ones among the weights that are not trainable.
  std::vector<size_t> statistics() const;
  /// A pass on no values, which knows the taps, and words the errors about them.
  Pass sample() const;

  /// `(<trainable,others,totals,batch> -> <loss,examples,totals,others,trainable,outputs,more>)`,
  /// as in `learning::BatchOutput`, with `<>` for what is not set. `more` has the gradients for the
  /// tensors of `at`, or else the taps.
  Computation pass(bool training, const std::optional<Weights>& at) const;
  /// `(int32 -> S)` from the number of rounds done, and `(<S,weights,gradients> -> <S,weights>)`.
  std::pair<Computation, Computation> optimizer(const Weights& part, bool of_server) const;
  /// `(<before,after> -> after)`, if the model has constraints.
  std::optional<Computation> constrain(const Weights& part, bool has_own_loss) const;
  /// `(<first,last> -> C)` on the weights that are not trainable, and
  /// `(<W@SERVER,{C}@CLIENTS,{float32}@CLIENTS> -> W@SERVER)`.
  std::pair<Computation, Computation> averaging() const;
  /// `(<{totals}@CLIENTS,{bool}@CLIENTS> -> M@SERVER)`, where the flag tells who was rejected.
  Computation metrics() const;

  /// The process around the rounds, whose own `next` changes nothing. `kept` is `( -> K)`, what the
  /// server first has as `client_work`.
  learning::LearningProcess frame(const Computation& kept) const;

 private:
  explicit Steps(const Session& session);
  Stepper stepper(const GraphBuilder& graph, const Weights& part, bool of_server,
                  const Symbols& hparams = {}) const;

  learning::Model model_;
  learning::TrainingOptions options_;
  learning::WeightRoles roles_;
  Weights all_, sent_;
};

}  // namespace hansa::algorithm::internal
