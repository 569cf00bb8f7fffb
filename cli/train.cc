// `hansa train`, `hansa sweep` and `hansa report`.
#include <unistd.h>

#include <iostream>
#include <optional>

#include "cli/commands.h"
#include "cli/printers/profile_report.h"
#include "cli/signals.h"
#include "hansa/backends/xla/pjrt/client.h"
#include "hansa/base/file.h"
#include "hansa/base/limits.h"
#include "hansa/engine/engine_chooser.h"
#include "hansa/program/outputs.h"
#include "hansa/program/run_experiment.h"
#include "hansa/program/stored_experiment.h"
#include "hansa/program/sweep.h"
#include "hansa/report/report_file.h"
#include "hansa/runtime/ranks.h"

namespace hansa::cli {
namespace {

namespace fs = std::filesystem;

namespace layout = program::layout;

struct Arguments {
  std::string file;
  std::string out;
  std::vector<std::string> overrides;
  int threads = 0;
  EngineOptions engine;
  bool resume = false;
  bool profile = false;
  std::vector<int64_t> seeds;
  std::vector<std::string> grid;
};

// CLI11's checks return the complaint, or nothing.

std::string check_override(const std::string& text) {
  const size_t equals = text.find('=');
  if (equals != std::string::npos && equals > 0) return "";
  return fmt::format("expected KEY=VALUE, got '{}'", text);
}

program::RunOptions run_options(const Arguments& arguments, const std::string& suffix) {
  const fs::path file = arguments.file;
  std::string usual = "out/" + file.stem().string() + suffix;
  if (is_directory(file)) usual = fs::proximate(fs::canonical(file)).string() + suffix;
  return {.folder = arguments.out.empty() ? usual : arguments.out,
          .threads = arguments.threads,
          // mpirun gives its ranks a terminal, wherever its own output goes.
          .live = isatty(STDOUT_FILENO) != 0 && !launched_ranks(),
          .resume = arguments.resume,
          .should_stop = catch_stop_signals(),
          .ranks = launched_ranks(),
          .engine = arguments.engine};
}

bool writes(const program::RunOptions& options) {
  return !options.ranks || options.ranks->rank() == 0;
}

/// Empty unless XLA has run something.
std::string describe_xla(EngineOptions options) {
  const xla::Counts counts = xla::counts();
  if (counts.runs == 0) return "";
  options.on_notice = nullptr;
  if (!asks_for_xla(options) && options.device.empty()) options.device = "CPU";
  return fmt::format(
      "XLA on {}: {} programs compiled, {} from the cache, {} runs, {} bytes to the device, {} "
      "back\n",
      xla::open_client(options)->description(), counts.compiled, counts.loaded, counts.runs,
      counts.bytes_to_device, counts.bytes_to_host);
}

void train(const Arguments& arguments) {
  const program::RunOptions options = run_options(arguments, "");
  const program::Experiment experiment = program::read_experiment(
      program::read_experiment_settings(arguments.file, arguments.overrides));
  std::optional<Profile> profile;
  if (arguments.profile && writes(options)) {
    if (experiment.privacy) {
      throw ValueError(
          "--profile: a trace names each cohort's clients, which a private run keeps secret; "
          "profile the experiment without [privacy]");
    }
    program::check_output(options.folder, layout::kTrace);
    profile.emplace();
  }
  const program::RunEnd end = program::run_experiment(experiment, options, std::cout, std::cerr);
  if (profile && !profile->spans().empty()) {
    const fs::path trace = options.folder / layout::kTrace.name;
    write_whole_file(trace, chrome_trace(*profile));
    std::cout << describe_profile(*profile) << describe_xla(options.engine) << "Wrote "
              << trace.string() << '\n';
  }
  if (end == program::RunEnd::kStopped) throw signalled();
}

void sweep(const Arguments& arguments) {
  const program::RunOptions options = run_options(arguments, "-sweep");
  program::Sweep plan{arguments.file, arguments.overrides, arguments.grid};
  if (!arguments.seeds.empty()) {
    plan.overrides.push_back(fmt::format("sweep.seeds=[{}]", join(arguments.seeds)));
  }
  if (report::run_sweep_with_report(plan, options, std::cout, std::cerr) ==
      program::RunEnd::kStopped)
    throw signalled();
}

void add_experiment_options(CLI::App& command, Arguments& arguments, const std::string& out_help) {
  command.add_option("file", arguments.file, "The experiment, or a run's folder")
      ->type_name("FILE.toml|DIR")
      ->check(check_not_empty)
      ->required();
  command.add_option("--out", arguments.out, out_help)->type_name("DIR")->check(check_not_empty);
  add_overrides_option(command, arguments.overrides);
  add_threads_option(command, arguments.threads);
  add_engine_options(command, arguments.engine);
}

}  // namespace

void add_overrides_option(CLI::App& command, std::vector<std::string>& overrides) {
  command
      .add_option("--set", overrides, "Override a key, as in train.batch_size=20; may be repeated")
      ->type_name("KEY=VALUE")
      ->check(check_override)
      ->allow_extra_args(false);
}

void add_threads_option(CLI::App& command, int& threads) {
  command
      .add_option("--threads", threads,
                  "Worker threads (default: the cores that the process may use)")
      ->type_name("N")
      ->check(CLI::Range(1, limits::kThreads).description(""));
}

void add_train(CLI::App& app) {
  const auto arguments = std::make_shared<Arguments>();
  CLI::App* command = app.add_subcommand("train", "Train the model of an experiment file");
  add_experiment_options(*command, *arguments,
                         "The folder for metrics.csv and model.safetensors (default: out/FILE)");
  command->add_flag("--resume", arguments->resume,
                    "Go on from the folder's newest checkpoint, if it has one");
  command->add_flag("--profile", arguments->profile,
                    "Print where the time went, and write trace.json");
  command->callback([arguments] { train(*arguments); });
}

void add_sweep(CLI::App& app) {
  const auto arguments = std::make_shared<Arguments>();
  CLI::App* command = app.add_subcommand("sweep", "Train over seeds and a grid of settings");
  add_experiment_options(*command, *arguments, "The folder for the runs (default: out/FILE-sweep)");
  command->add_option("--seeds", arguments->seeds, "The seeds for each point of the grid")
      ->type_name("N,N,...")
      ->delimiter(',')
      ->allow_extra_args(false);
  command
      ->add_option("--grid", arguments->grid,
                   "An axis, as in train.batch_size=10,20; may be repeated")
      ->type_name("KEY=VALUE,VALUE,...")
      ->check(check_override)
      ->allow_extra_args(false);
  command->add_flag("--resume", arguments->resume,
                    "Go on where it stopped, as a sweep always does");
  command->callback([arguments] { sweep(*arguments); });
}

void add_report(CLI::App& app) {
  const auto folders = std::make_shared<std::vector<std::string>>();
  const auto out = std::make_shared<std::string>();
  CLI::App* command = app.add_subcommand("report", "Write one HTML page about runs and sweeps");
  command->add_option("folders", *folders, "The folders of runs or sweeps")
      ->type_name("DIR")
      ->check(check_not_empty)
      ->required();
  command
      ->add_option("--out", *out,
                   "The page (default: report.html, in DIR if there is one, and else here)")
      ->type_name("FILE.html")
      ->check(check_not_empty);
  command->callback([folders, out] {
    const fs::path usual = folders->size() == 1 ? folders->front() : "";
    if (out->empty()) {
      program::check_output(usual, layout::kReport);
    } else {
      program::check_output(*out, {folders->begin(), folders->end()}, layout::kReport);
    }
    report::write_report({folders->begin(), folders->end()},
                         out->empty() ? usual / layout::kReport.name : fs::path(*out), std::cout,
                         std::cerr);
  });
}

}  // namespace hansa::cli
