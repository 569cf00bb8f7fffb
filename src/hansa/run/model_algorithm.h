// Internal. What the algorithms that train a `learning::Model` share.
#pragma once

#include <optional>

#include "hansa/run/algorithm.h"
#include "hansa/run/own_models.h"

namespace hansa::program {

/// How the examples that are measured on are batched.
data::Batching evaluation_batching(const Setup& setup);

/// The number in a scalar tensor of any real dtype.
double number_of(const Value& scalar);
/// The scalars of a struct, but for `examples`.
Metrics means_of(const Value& metrics);
/// The scalars anywhere in metrics or an aggregator's measurements, each under its last name. A
/// metric that its examples leave undefined has no value.
Metrics measurements_of(const Value& measurements);

/// A flat struct of the tensors of `weights`, under `names`.
Value named_weights(const Value& weights, const Type& type, const std::vector<std::string>& names);
/// The inverse. Throws a `ValueError` that names the tensor, unless the names and shapes fit.
Value weights_from_named(const Value& named, const Type& type,
                         const std::vector<std::string>& names);

/// What an algorithm turns out to do with the weights. Both are as in `algorithm::Built`.
struct Ownership {
  std::optional<Computation> own_weights;
  bool changes_weights = true;
};

class ModelAlgorithm : public Algorithm {
 public:
  const Ownership& ownership() const { return ownership_; }

  std::vector<std::string> metric_names() const override;
  Evaluation evaluate(const data::ClientDataPtr& clients, bool per_client,
                      const CallOptions& call) override;
  Evaluation evaluate_untrained(const data::ClientDataPtr& clients) override;
  Value weights() const override;
  void set_weights(const Value& named) override;
  Value predict(const Value& features) override;

 protected:
  /// Throws a `ValueError` if the experiment has no model.
  explicit ModelAlgorithm(const Setup& setup, Ownership ownership = {});

  /// Of the type of the model's weights.
  virtual Value model_weights() const = 0;
  virtual void set_model_weights(const Value& weights) = 0;

  const Setup& setup_;
  const learning::Model& model_;
  const learning::Model& measured_;
  /// As in `learning::EvaluationOptions`.
  std::optional<Computation> evaluation_pass_;
  data::Batching evaluation_batching_ = evaluation_batching(setup_);

 private:
  /// Without `own_states`, the clients' local tensors are untrained.
  Evaluation measure(const Value& weights, const data::ClientDataPtr& clients, bool per_client,
                     bool own_states, const CallOptions& call);

  const Ownership ownership_;
  std::optional<OwnModels> own_models_;
  /// Without and with the clients' states, and then each client's metrics.
  std::optional<Computation> evaluations_[2][2];
  std::optional<Computation> prediction_;
};

}  // namespace hansa::program
