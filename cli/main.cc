// The `hansa` program: parses the command line, runs one command, and maps errors to exit codes.
#include <csignal>
#include <cstdlib>
#include <iostream>
#include <new>

#include "cli/commands.h"
#include "cli/signals.h"
#include "hansa/base/error.h"
#include "hansa/base/escape.h"
#include "hansa/base/suggest.h"
#include "hansa/base/version.h"
#include "hansa/runtime/ranks.h"

namespace hansa::cli {
namespace {

enum ExitCode { kSuccess = 0, kFailure = 1, kWrongUsage = 2, kSignalled = 128 };

std::string usage_message(const CLI::App* app, const CLI::Error& error) {
  const std::vector<CLI::App*> chosen = app->get_subcommands();
  std::string problem = error.what();
  // CLI11 says only that a command is required, even if the user misspelt one.
  if (chosen.empty() && !app->remaining().empty()) {
    std::vector<std::string> names;
    for (const CLI::App* command : app->get_subcommands({})) names.push_back(command->get_name());
    const std::string word = app->remaining().front();
    problem = word.starts_with('-')
                  ? fmt::format("unknown option '{}'", word)
                  : fmt::format("unknown command '{}'{}", word, suggest(word, names));
  }
  return fmt::format("hansa: {}\nRun 'hansa {}--help' for the usage.\n", problem,
                     chosen.empty() ? "" : chosen.front()->get_name() + " ");
}

/// Each rank would do all of any other command, and write the same files.
void check_runs_on_ranks(const CLI::App& app) {
  for (const CLI::App* command : app.get_subcommands()) {
    if (command->get_name() == "train" || command->get_name() == "sweep") continue;
    throw ValueError(
        "only train and sweep run on several ranks; run 'hansa {}' without a launcher, or set "
        "HANSA_MPI=off for separate copies",
        command->get_name());
  }
}

void parse_and_run(CLI::App& app, int argc, char** argv) {
  const std::shared_ptr<Ranks> ranks = launched_ranks();
  if (!ranks) return app.parse(argc, argv);
  if (ranks->rank() != 0) {
    // Rank 0 hears of every failure, and reports it.
    std::cout.rdbuf(nullptr);
    std::cerr.rdbuf(nullptr);
  }
  app.parse_complete_callback([&] { check_runs_on_ranks(app); });
  ranks->together([&] { app.parse(argc, argv); });
}

int run(int argc, char** argv) {
  CLI::App app("Hansa compiles and runs federated computations.", "hansa");
  app.set_version_flag("--version", fmt::format("hansa {}", version()));
  app.require_subcommand(1);
  app.failure_message(usage_message);
  add_train(app);
  add_sweep(app);
  add_report(app);
  add_evaluate(app);
  add_predict(app);
  add_export(app);
  add_analyze(app);
  add_data(app);
  add_privacy(app);
  add_run(app);
  add_inspect(app);
  add_graph(app);
  add_devices(app);
  add_rpc_commands(app, argv);
  try {
    parse_and_run(app, argc, argv);
  } catch (const Signalled& signalled) {
    return kSignalled + signalled.signal;
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? kSuccess : kWrongUsage;
  }
  return kSuccess;
}

}  // namespace
}  // namespace hansa::cli

int main(int argc, char** argv) {
  // TensorFlow, if it is loaded, would log much. Its errors reach the user through Hansa's own.
  setenv("TF_CPP_MIN_LOG_LEVEL", "3", 0);
  // A file past its quota is then an error with a message.
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    return hansa::cli::run(argc, argv);
  } catch (const std::bad_alloc&) {
    std::cerr << "hansa: error: out of memory\n";
  } catch (const std::exception& error) {
    std::cerr << "hansa: error: " << hansa::without_controls(error.what()) << '\n';
  }
  return hansa::cli::kFailure;
}
