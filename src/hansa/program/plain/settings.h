// Internal. An experiment with `train.algorithm = "plain"`, whose clients bring their own loop.
#pragma once

#include <memory>
#include <optional>

#include "hansa/program/algorithms/algorithms.h"
#include "hansa/program/experiment.h"

namespace hansa::program {

class PlainClients;

/// `train` is that table, or null.
bool has_plain_clients(const Setting* train);

/// Refuses the keys of the table `train` that mean nothing to such clients.
AlgorithmDef plain_def(const Setting& train);

/// Refuses likewise in the other tables, and an experiment with neither `clients` nor `sites`. It
/// gives the latter, or settings that await `use_plain_clients`.
DataSettings check_plain_tables(const Setting& top, std::optional<DataSettings> sites,
                                const PlainClients* clients);

/// Gives the experiment its data, its first weights and its algorithm. `clients` is null at sites.
void use_plain_clients(Experiment& experiment, const std::shared_ptr<PlainClients>& clients);

}  // namespace hansa::program
