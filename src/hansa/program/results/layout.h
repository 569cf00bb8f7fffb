// Internal. The names in a run's folder. docs/runs.md describes the files.
#pragma once

#include <string>
#include <string_view>

namespace hansa::program::layout {

inline constexpr const char* kMetrics = "metrics.csv";
inline constexpr const char* kModel = "model.safetensors";
inline constexpr const char* kExperiment = "resolved.toml";
inline constexpr const char* kEncoding = "encoding.json";
inline constexpr const char* kRecord = "run.json";
inline constexpr const char* kLedger = "privacy.ledger";
inline constexpr const char* kCheckpoints = "checkpoints";

/// Until a run finishes, its metrics have this name and its other files are in `kUnfinished`.
inline constexpr const char* kUnfinishedMetrics = "metrics.partial.csv";
inline constexpr const char* kUnfinished = "run.partial";
/// What `kUnfinished` is called while a finished run's files move out of it.
inline constexpr const char* kFinishing = "run.finishing";

/// In the folder of a sweep.
inline constexpr const char* kSweep = "sweep.json";

inline std::string client_metrics(const std::string& split) {
  return "client_metrics." + split + ".csv";
}
inline bool is_client_metrics(std::string_view name) {
  return name.starts_with("client_metrics.") && name.ends_with(".csv");
}

}  // namespace hansa::program::layout
