// Internal. Federated averaging around the answers of plain clients.
#pragma once

#include "hansa/learning/training_options.h"
#include "hansa/program/plain/parameters.h"
#include "hansa/program/plain/task.h"

namespace hansa::program {

/// The field for the task's metric of that number. A client's own names may be any text.
std::string metric_field(size_t number);

/// A client's data is its answer. A metric is the mean, by examples, over the clients that gave it
/// as a finite number, and else NaN. Unless it `has_metrics`, clients send only their updates.
learning::LearningProcess build_plain_process(const Parameters& parameters, const PlainTask& task,
                                              const learning::TrainingOptions& options,
                                              bool has_metrics);

}  // namespace hansa::program
