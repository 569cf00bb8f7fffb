// Internal. Plain clients as a run's algorithm.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "hansa/program/plain/clients.h"
#include "hansa/program/settings/setting.h"
#include "hansa/run/algorithm.h"

namespace hansa::program {

struct PlainRun {
  /// Null if the clients are at sites.
  std::shared_ptr<PlainClients> clients;
  Setting train;
  /// As in a `PlainTask`.
  std::string config;
  std::vector<Tensor> first_parameters;
  /// Those of `fit`. If not set, they are those that its first call gives.
  std::optional<std::vector<std::string>> metrics;
  std::vector<std::string> evaluation_metrics;
  /// Whether those are the experiment's, and not those of the first calls.
  bool lists_evaluation_metrics = false;
};

std::unique_ptr<Algorithm> make_plain_algorithm(const Setup& setup, PlainRun run);

}  // namespace hansa::program
