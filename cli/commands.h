// The subcommands, one per file. Each adds its options and a callback, which fails by throwing.
#pragma once

#include <CLI/CLI.hpp>

namespace hansa {
struct EngineOptions;
}

namespace hansa::cli {

void add_analyze(CLI::App& app);
void add_data(CLI::App& app);
void add_devices(CLI::App& app);
void add_evaluate(CLI::App& app);
void add_export(CLI::App& app);
void add_graph(CLI::App& app);
void add_inspect(CLI::App& app);
void add_predict(CLI::App& app);
void add_privacy(CLI::App& app);
void add_report(CLI::App& app);
void add_run(CLI::App& app);
void add_sweep(CLI::App& app);
void add_train(CLI::App& app);

/// The commands that need gRPC. `hansa-rpc` has them, and `hansa` passes `argv` on to that program.
void add_rpc_commands(CLI::App& app, char** argv);

void add_tensorflow_option(CLI::App& command, std::string& library);
/// What `auto` has to say goes to the standard error, once.
void add_engine_options(CLI::App& command, EngineOptions& options);
void add_overrides_option(CLI::App& command, std::vector<std::string>& overrides);
void add_threads_option(CLI::App& command, int& threads);

/// A check for CLI11: it returns the complaint, or nothing.
inline std::string check_not_empty(const std::string& text) {
  return text.empty() ? "expected a path, got an empty string" : "";
}

}  // namespace hansa::cli
