// Internal. In a sweep over `train.algorithm`, a run gets only the keys that its algorithm takes.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "hansa/program/sweep.h"

namespace hansa::program {

/// The settings of `[train]`, with each of `train.arguments` in the place of that table.
std::vector<Setting> train_keys(const Setting& top);

class SweptAlgorithms {
 public:
  /// `sweep` outlives it.
  explicit SweptAlgorithms(const Sweep& sweep) : sweep_(sweep) {}

  /// Those of `train_keys` that only other algorithms take, by their whole keys. For one of the
  /// sweep's own algorithms, this may read the data and trace it.
  std::vector<std::string> idle_in(const Setting& top);
  /// The experiment without those keys.
  Experiment read(const Setting& top, const std::vector<std::string>& idle) const;

 private:
  const Sweep::OwnAlgorithm* own_in(const Setting& top) const;
  /// Those of `option_keys` that it applies.
  const std::vector<std::string>& options_of(const Setting& top,
                                             const std::vector<std::string>& idle);

  const Sweep& sweep_;
  /// By an algorithm's name and arguments.
  std::map<std::string, std::vector<std::string>> options_;
};

}  // namespace hansa::program
