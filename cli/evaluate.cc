// `hansa evaluate` and `hansa predict`.
#include <cmath>
#include <iostream>

#include "cli/commands.h"
#include "hansa/base/file.h"
#include "hansa/program/outputs.h"
#include "hansa/program/saved_model.h"
#include "hansa/run/csv_cells.h"

namespace hansa::cli {
namespace {

struct Arguments {
  program::SavedModelOptions options() const { return {source, model, overrides, data, threads}; }

  std::string source;
  std::string model;
  std::vector<std::string> overrides;
  std::string data;
  int threads = 0;
  /// Where CSV goes.
  std::string out;
  bool json = false;
  bool probabilities = false;
};

void print(const std::string& text) {
  if (!(std::cout << text << std::flush)) fail_on_file("standard output", "write");
}

std::string clients_csv(const std::vector<program::ClientMetrics>& clients) {
  if (clients.empty()) throw ValueError("--per-client: these examples belong to no clients");
  std::string csv = "split,client" + program::header_cells(clients.front().metrics) + "\n";
  for (const program::ClientMetrics& client : clients) {
    csv += fmt::format("{},{}{}\n", client.split, program::text_cell(client.id),
                       program::number_cells(client.metrics));
  }
  return csv;
}

void evaluate(const Arguments& arguments) {
  const bool per_client = !arguments.out.empty();
  if (per_client)
    program::check_output(arguments.out, inputs_of(arguments.options()),
                          program::layout::kClientScores);
  const program::RoundResult result =
      program::evaluate_model(arguments.options(), per_client, std::cerr);
  if (per_client) write_whole_file(arguments.out, clients_csv(result.clients));
  std::vector<std::string> entries;
  for (const auto& [name, value, is_public] : result.metrics.entries) {
    const std::string number = program::number_cell(value);
    entries.push_back(arguments.json
                          ? fmt::format("{:?}: {}", name, std::isfinite(*value) ? number : "null")
                          : fmt::format("{} {}", name, number));
  }
  print(arguments.json ? "{" + join(entries) + "}\n" : join(entries, "\n") + "\n");
}

void predict(const Arguments& arguments) {
  if (!arguments.out.empty())
    program::check_output(arguments.out, inputs_of(arguments.options()),
                          program::layout::kPredictions);
  const std::string csv =
      program::predict_with_model(arguments.options(), arguments.probabilities, std::cerr);
  if (arguments.out.empty()) return print(csv);
  write_whole_file(arguments.out, csv);
}

/// Gives the option `--data`.
CLI::Option* add_model_options(CLI::App& command, Arguments& arguments) {
  command.add_option("run", arguments.source, "A finished run's folder, or an experiment")
      ->type_name("DIR|FILE.toml")
      ->check(check_not_empty)
      ->required();
  command.add_option("--model", arguments.model, "The weights (default: the run's)")
      ->type_name("FILE.safetensors")
      ->check(check_not_empty);
  add_overrides_option(command, arguments.overrides);
  add_threads_option(command, arguments.threads);
  return command.add_option("--data", arguments.data, "Examples in the experiment's data.format")
      ->type_name("PATH")
      ->check(check_not_empty);
}

}  // namespace

void add_evaluate(CLI::App& app) {
  const auto arguments = std::make_shared<Arguments>();
  CLI::App* command = app.add_subcommand("evaluate", "Measure a saved model on test data");
  add_model_options(*command, *arguments);
  command->add_flag("--json", arguments->json, "Print the metrics as JSON");
  command->add_option("--per-client", arguments->out, "Also write each client's metrics")
      ->type_name("FILE.csv")
      ->check(check_not_empty);
  command->callback([arguments] { evaluate(*arguments); });
}

void add_predict(CLI::App& app) {
  const auto arguments = std::make_shared<Arguments>();
  CLI::App* command = app.add_subcommand("predict", "Apply a saved model to new examples");
  add_model_options(*command, *arguments)->required();
  command->add_flag("--probabilities", arguments->probabilities, "Add a column for each class");
  command->add_option("--out", arguments->out, "Write the predictions there, and not print them")
      ->type_name("FILE.csv")
      ->check(check_not_empty);
  command->callback([arguments] { predict(*arguments); });
}

}  // namespace hansa::cli
