// What the learning algorithms need to know about a model.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "hansa/data/token_rules.h"
#include "hansa/learning/layout.h"
#include "hansa/local/symbols.h"
#include "hansa/types/type.h"

namespace hansa::learning {

struct Constants;

/// What a model makes of one batch.
struct BatchOutput {
  /// The scalar that training lowers: the mean loss of the batch's examples.
  Symbol loss;
  /// The number of examples, as an integer scalar.
  Symbol examples;
  /// The totals with this batch counted in.
  Symbols totals;
  /// The next values of the weights that are not trainable, such as moving statistics.
  Symbols non_trainable;
  /// Of the loss, in the structure of the trainable weights. If not set, Hansa derives them.
  std::optional<Symbols> gradients;
  /// Set if the pass itself changes trainable weights, as spectral normalization does. The
  /// optimizer then steps from these.
  std::optional<Symbols> trainable;
  /// What the loss is computed from, such as the logits. An algorithm with a loss of its own needs
  /// it.
  std::optional<Symbols> outputs;
  /// A struct with what each inner layer or module gave, under its name, in the order in which they
  /// finished.
  Symbols taps;
};

/// A model is a pure function of its weights. Each function builds into its arguments' graph.
struct Model {
  /// `<trainable=T,non_trainable=N>`
  Type weights;
  /// One for each tensor of `weights`, in order.
  std::vector<std::string> weight_names;
  Type batch;
  std::function<Symbols(const GraphBuilder& graph)> initial_weights;

  /// The totals, from which the metrics come, before any batch. Clients' totals are added up.
  std::function<Symbols(const GraphBuilder& graph)> initial_totals;
  std::function<BatchOutput(const Symbols& weights, const Symbols& totals, const Symbols& batch,
                            bool training)>
      forward;
  /// From totals to a struct of named metrics.
  std::function<Symbols(const Symbols& totals)> finalize;

  /// The outputs for a batch's features. Training and evaluation do without it.
  std::function<Symbols(const Symbols& weights, const Symbols& features)> predict;

  /// By the name of a trainable weight: what becomes of it after each step of a client's optimizer,
  /// and of the server's.
  std::map<std::string, std::function<Symbol(const Symbol& weight)>> constraints;
  /// If set, it names the trainable weights to which the loss gives no gradient. They are put back
  /// after each of those steps, so that neither decay nor noise moves them. Only training asks.
  std::function<std::set<std::string>()> unreached;
  /// A label that the loss leaves out, as any metric that is added to the model should.
  std::optional<int64_t> ignored_label;
  /// Empty, or one for each trainable tensor. It is a hint, and changes no result: a loop over
  /// batches holds the weights so, and then no step transposes one.
  std::vector<Layout> layouts;
  /// What the user's framework saves beside the weights, as `learning/constants.h` has it. It may
  /// be null.
  std::shared_ptr<const Constants> constants;
  /// What a run checks its examples against, and pads them by.
  data::TokenRules tokens;
};

/// The type of the model's totals.
Type totals_type(const Model& model);

/// The place among the trainable tensors of the one that has a constraint under `name`. Throws a
/// `ValueError` if there is none.
size_t constrained_index(const Model& model, const std::string& name);

}  // namespace hansa::learning
