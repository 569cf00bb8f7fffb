// Internal. The names in a run's folder. docs/runs.md describes the files.
#pragma once

#include <array>
#include <string>
#include <string_view>

namespace hansa::program::layout {

inline constexpr const char* kMetrics = "metrics.csv";
inline constexpr const char* kModel = "model.safetensors";
inline constexpr const char* kExperiment = "resolved.toml";
inline constexpr const char* kEncoding = "encoding.json";
inline constexpr const char* kRecord = "run.json";
inline constexpr const char* kLedger = "privacy.ledger";
/// What came from Python: the model, and the algorithm or the aggregator.
inline constexpr const char* kTracedModel = "traced.model.hansa";
inline constexpr const char* kTracedProgram = "traced.program.pb";
/// The assets of those two. It has no checksum, since each asset has a hash.
inline constexpr const char* kTracedAssets = "traced.assets.safetensors";
inline constexpr const char* kCheckpoints = "checkpoints";
/// In `kCheckpoints`.
inline constexpr const char* kJournal = "metrics.journal";
inline constexpr const char* kDiagnostics = "diagnostics.NOT-PRIVATE.csv";

/// Until a run finishes, its metrics have this name and its other files are in `kUnfinished`.
inline constexpr const char* kUnfinishedMetrics = "metrics.partial.csv";
inline constexpr const char* kUnfinished = "run.partial";
/// In `kUnfinished`, an empty file: the run did its rounds, and diverged.
inline constexpr const char* kDiverged = "diverged";
/// What `kUnfinished` is called while a finished run's files move out of it.
inline constexpr const char* kFinishing = "run.finishing";

/// A file that is made from a run's results, and can be made again.
struct Derived {
  /// Its usual one.
  const char* name;
  /// If Hansa wrote it, its first kilobyte holds one of these.
  std::array<std::string_view, 2> marks;
};
inline constexpr Derived kReport = {"report.html", {"<title>Hansa report</title>"}};
inline constexpr Derived kTrace = {"trace.json", {R"("ph":"X","pid":1,"tid":)"}};
inline constexpr Derived kPredictions = {"predictions.csv",
                                         {"example,prediction", "example,client,prediction"}};
inline constexpr Derived kClientScores = {"clients.csv", {"split,client,"}};
inline constexpr std::array kDerived = {kReport, kTrace, kPredictions, kClientScores};

/// In the folder of a sweep.
inline constexpr const char* kSweep = "sweep.json";

/// The values of `ClientMetrics::split`.
inline constexpr std::array kSplits = {"train",    "test",     "validation",
                                       "own_data", "baseline", "personalized"};

inline std::string client_metrics(const std::string& split) {
  return "client_metrics." + split + ".csv";
}

}  // namespace hansa::program::layout
