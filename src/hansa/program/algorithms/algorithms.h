// Internal. The values of `train.algorithm`. Each is declared in the file that makes it.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "hansa/program/settings/setting.h"
#include "hansa/run/plan.h"

namespace hansa::program {

struct AlgorithmDef {
  std::string name;
  /// Its keys in `[train]`, besides those of all algorithms.
  std::vector<std::string> keys;
  Traits traits;
  /// Reads those keys.
  std::function<AlgorithmMaker(const Setting& train)> read;
  /// Those of all algorithms' keys that it refuses, besides the ones that follow from its traits.
  std::vector<std::string> idle_keys;
};

/// One for each of `algorithm::baseline_defs`.
std::vector<AlgorithmDef> baseline_algorithm_defs();

const std::vector<AlgorithmDef>& algorithm_defs();

}  // namespace hansa::program
