// First-order optimizers, for clients and for the server. Their states and defaults are TFF's.
#pragma once

#include <functional>
#include <optional>

#include "hansa/local/symbols.h"

namespace hansa::learning {

struct OptimizerStep {
  Symbols state;
  Symbols weights;
};

/// An optimizer is a set of pure functions that build into a graph.
struct Optimizer {
  std::function<Symbols(const GraphBuilder& graph, const Type& weights)> initial_state;
  std::function<OptimizerStep(const Symbols& state, const Symbols& weights,
                              const Symbols& gradients)>
      next;
  /// The hyperparameters, such as `<learning_rate>`, are part of the state. By default none.
  std::function<Symbols(const Symbols& state)> get_hparams = [](const Symbols&) {
    return Symbols();
  };
  std::function<Symbols(const Symbols& state, const Symbols& hparams)> set_hparams =
      [](const Symbols& state, const Symbols&) { return state; };
  /// Whether a weight's elements may be given to it in any order and shape, which spares a step two
  /// transposes for a model from PyTorch.
  bool is_elementwise = false;
};

struct AdamOptions {
  double learning_rate = 0.001;
  double beta_1 = 0.9;
  double beta_2 = 0.999;
  double epsilon = 1e-7;
};

struct YogiOptions {
  double learning_rate = 0.01;
  double beta_1 = 0.9;
  double beta_2 = 0.999;
  double epsilon = 1e-3;
  double initial_preconditioner = 1e-6;
};

// Each throws a `ValueError` that names a setting that is out of range.

/// accumulator = momentum * accumulator + gradient; weights -= learning_rate * accumulator
Optimizer sgd(double learning_rate = 0.01, double momentum = 0);
/// Kingma and Ba (2015), with the bias correction folded into the rate.
Optimizer adam(const AdamOptions& options = {});
/// Adam, and weights -= learning_rate * weight_decay * weights (Loshchilov and Hutter 2019).
Optimizer adamw(const AdamOptions& options = {}, double weight_decay = 0.004);
/// Zaheer et al. (2018), with Adam's bias correction.
Optimizer yogi(const YogiOptions& options = {});
Optimizer adagrad(double learning_rate = 0.01, double initial_preconditioner = 0.1,
                  double epsilon = 1e-7);
Optimizer rmsprop(double learning_rate = 0.001, double decay = 0.9, double epsilon = 1e-7);

/// Adds `strength` times the weights to the gradients.
Optimizer with_weight_decay(const Optimizer& inner, double strength);
/// Scales the gradients down, if need be, so that their joint L2 norm is at most `norm`.
Optimizer with_gradient_clipping(const Optimizer& inner, double norm);

}  // namespace hansa::learning
