// Internal. An experiment's algorithm or aggregator that is no built-in one: it is traced for the
// run, or read from `train.program`.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "hansa/program/settings/setting.h"
#include "hansa/program/traced/program_file.h"
#include "hansa/run/plan.h"

namespace hansa::program {

struct EagerProcess;
class PlainClients;

/// What a front end gives in place of `train.algorithm` and `train.aggregator`.
struct Tracers {
  struct Request {
    const Setup& setup;
    /// The table `train.arguments`, which may be empty.
    const Setting& arguments;
    /// Whether the experiment asks for `setup.options.aggregator`, rather than leaving it as it is.
    bool has_aggregator = false;
  };
  struct Result {
    learning::LearningProcess process;
    bool depends_on_population = false;
    /// As in `algorithm::Built`.
    std::optional<Computation> own_weights;
    /// Those of `option_keys` that it has applied. The others are refused.
    std::vector<std::string> keys;
    /// Whether a round may change the server's weights.
    bool changes_weights = true;
    /// If set, it runs the rounds. `process` is then its frame, and `keys` are not yet known.
    std::shared_ptr<const EagerProcess> eager;
  };

  std::function<Result(const Request&)> algorithm;
  std::optional<aggregators::Factory> aggregator;
  /// For an experiment whose clients bring their own loop.
  std::shared_ptr<PlainClients> clients;
};

/// The keys of `[train]` that only some algorithms from Python have a use for.
const std::vector<std::string>& option_keys();
/// `asked`, and those of `option_keys` that apply whatever a round's function does.
std::vector<std::string> with_common_keys(std::vector<std::string> asked);

struct Experiment;

class Tracing : public std::enable_shared_from_this<Tracing> {
 public:
  /// Null if there are no tracers, and the table `train` names no program.
  static std::shared_ptr<Tracing> of(const Setting& train, const Tracers& tracers);

  bool has_process() const { return tracers_.algorithm || program_.process; }
  /// Those of the process. All are known only if it was read from a file.
  Traits traits() const;
  /// Likewise.
  bool has_secure_sum() const;

  /// Puts the algorithm or the aggregator into the experiment's plan.
  void apply(const Experiment& experiment, Plan& plan);

  // These are for when the plan's algorithm has been made.

  /// Throws a `ValueError` if a stored program was traced for other settings than the plan's.
  void check_fits() const;
  /// The program's file.
  const std::string& bytes();
  /// Those that the file names, by hash.
  std::map<std::string, Tensor> assets() const { return assets_of(program_); }
  /// Whether it has noise, though the run is not private.
  bool has_uncounted_noise() const { return has_uncounted_noise_; }

 private:
  aggregators::Factory aggregator();
  std::unique_ptr<Algorithm> make_algorithm(const Setup& setup, const AlgorithmMaker& builtin,
                                            const Setting& train, bool has_aggregator);

  Tracers tracers_;
  TracedProgram program_;
  bool is_stored_ = false;
  bool has_uncounted_noise_ = false;
  std::string place_;
  std::string bytes_;
  /// What the plan would be traced for.
  Identity settings_;
};

}  // namespace hansa::program
