// Internal. A model as local computations, which is how Python hands one over and a file holds one.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "hansa/language/computation.h"
#include "hansa/learning/model.h"

namespace hansa::learning {

struct ModelParts {
  Type batch;
  std::vector<std::string> weight_names;
  /// These two take no argument.
  Computation initial_weights;
  Computation initial_totals;
  /// `(<weights,totals,batch> -> <loss,examples,totals,non_trainable>)`. In training it also gives
  /// `gradients`, and may give `trainable`. It may give `outputs` and `taps`. It is asked for only
  /// when it is needed, since tracing may be slow.
  std::function<Computation(bool training)> step;
  /// `(totals -> metrics)`
  Computation finalize;
  /// `(<weights,features> -> outputs)`. It may be left empty.
  std::function<Computation()> predict;
  /// `(weight -> weight)`, by the name of a trainable weight.
  std::map<std::string, Computation> constraints;
  // As in `Model`.
  std::function<std::set<std::string>()> unreached;
  std::optional<int64_t> ignored_label;
  /// Whether the first weights and the steps draw as in the model that was taken apart.
  bool keeps_draws = false;
  // As in `Model`.
  std::vector<Layout> layouts;
  std::shared_ptr<const Constants> constants;
  data::TokenRules tokens;
};

/// Throws if a constraint or a layout does not fit a trainable weight.
Model assemble_model(const ModelParts& parts);
/// The inverse. The parts refer to `model`.
ModelParts take_apart(const Model& model);

/// The index in a batch of its features, and then that of its labels: by the names `x` and `y` if
/// it has those, and else in order. Throws a `TypeError` unless it is a struct of two, or of
/// three with the examples' weights.
std::pair<size_t, size_t> features_and_labels(const Type& batch);

}  // namespace hansa::learning
