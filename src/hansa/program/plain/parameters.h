// Internal. A plain client's list of parameters, as the server keeps it.
#pragma once

#include <string>
#include <vector>

#include "hansa/language/computation.h"
#include "hansa/learning/model.h"
#include "hansa/program/settings/setting.h"
#include "hansa/tensor/tensor.h"

namespace hansa::program {

/// The positions, with as many digits each as the last has, so that they sort in order.
std::vector<std::string> parameter_names(size_t count);

class Parameters {
 public:
  /// Reads `statistics` and `frozen` of the table `train`. The first is by default what looks like
  /// batch norm's. Throws a `ValueError` unless the tensors are real numbers, with a weight among
  /// them.
  Parameters(const std::vector<Tensor>& first, const Setting& train);

  const std::vector<TensorSpec>& specs() const { return specs_; }
  /// Positions in the list. The first go through the aggregator and the server's optimizer, and the
  /// second become the clients' mean.
  const std::vector<size_t>& weights() const { return weights_; }
  const std::vector<size_t>& statistics() const { return statistics_; }
  const std::vector<size_t>& frozen() const { return frozen_; }

  /// It has only weights, which start as zeros: `weights()` are trainable, and the others are
  /// `statistics()` and then `frozen()`. Floats of 16 bits are float32 there.
  learning::Model model() const;
  /// A tuple of `specs()`.
  Type list_type() const;
  /// From that to the model's weights, and back.
  Computation to_weights() const;
  Computation to_list() const;

 private:
  std::vector<TensorSpec> specs_;
  std::vector<size_t> weights_;
  std::vector<size_t> statistics_;
  std::vector<size_t> frozen_;
  /// The position of each of the model's tensors.
  std::vector<size_t> order_;
  Type weights_type_;
};

}  // namespace hansa::program
