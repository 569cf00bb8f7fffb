// Internal. Any learning process as a run's algorithm.
#pragma once

#include "hansa/run/algorithm.h"

namespace hansa::program {

/// Throws a `ValueError` that says what to add if the process lacks something that a run needs.
/// A private run checks it as `check_private` does, unless it `is_checked`.
std::unique_ptr<Algorithm> make_process_algorithm(const Setup& setup,
                                                  const learning::LearningProcess& process,
                                                  bool is_checked);

/// For the tensors of weights that no model names: their paths, such as "layers.0.bias".
std::vector<std::string> tensor_names(const Type& weights);

}  // namespace hansa::program
