// Internal. An algorithm whose round is one call of a learning process on one cohort.
#pragma once

#include <memory>

#include "hansa/learning/algorithm/build.h"
#include "hansa/run/model_algorithm.h"

namespace hansa::program {

/// What a definition is built for in this run.
algorithm::Clients clients_of(const Setup& setup);

/// With an attack, a client's data is `<batches,float32>`. `is_checked` is as in
/// `RunningProcess`. The run may lack a model.
std::unique_ptr<Algorithm> make_synchronous(const Setup& setup,
                                            const learning::LearningProcess& process,
                                            const Ownership& ownership = {},
                                            bool is_checked = false);

/// A name for each tensor, from its path.
std::vector<std::string> tensor_names(const Type& weights);

}  // namespace hansa::program
