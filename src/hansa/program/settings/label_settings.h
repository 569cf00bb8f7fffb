// `train.class_weight`, and what else an experiment needs to know of its labels' values.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "hansa/data/federation.h"
#include "hansa/program/settings/setting.h"

namespace hansa::program {

struct ClassWeightSettings {
  /// For messages.
  Setting key;
  /// Empty for "balanced".
  std::vector<float> listed;
};

/// `top` is the experiment's file. Nothing, if it does not set the key.
std::optional<ClassWeightSettings> read_class_weight(const Setting& top);

/// A weight for each class. `ignored` is a label that is none. Throws a `ValueError` unless each
/// example has one class, and a list fits the classes.
std::vector<float> class_weights(const ClassWeightSettings& settings, const data::Federation& data,
                                 std::optional<int64_t> ignored);

/// Throws a `ValueError` unless the data has two classes or, as far as it is on this machine,
/// labels from 0 to 1.
void check_binary_labels(const data::Federation& data);

}  // namespace hansa::program
