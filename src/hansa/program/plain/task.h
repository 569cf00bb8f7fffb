// Internal. What a plain client is asked to fit, and its answer as a round's program takes it.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "hansa/program/plain/clients.h"
#include "hansa/program/settings/setting.h"
#include "hansa/types/value.h"

namespace hansa::program {

struct PlainTask {
  /// `<changes=<...>,examples=int64,metrics=<float64,...>>`
  Type answer_type() const;
  /// Of that type. A metric that the answer lacks is NaN.
  Value value_of(const PlainAnswer& answer) const;

  std::vector<TensorSpec> parameters;
  /// Those that are recorded.
  std::vector<std::string> metrics;
  /// A JSON object.
  std::string config;
};

/// JSON with a format version. A site gets it in place of an encoding.
std::string to_json(const PlainTask& task);
/// Nothing if the text is an encoding. Throws a `ValueError` if it is damaged, or newer.
std::optional<PlainTask> parse_plain_task(std::string_view json);

/// A table as `PlainTask::config`.
std::string config_of(const Setting& table);

}  // namespace hansa::program
