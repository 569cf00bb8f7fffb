// `hansa evaluate`, `hansa predict` and `hansa export`.
#include <charconv>
#include <cmath>
#include <iostream>
#include <optional>

#include "cli/commands.h"
#include "hansa/base/file.h"
#include "hansa/program/checkpoint_model.h"
#include "hansa/program/outputs.h"
#include "hansa/program/saved_model.h"
#include "hansa/run/csv_cells.h"

namespace hansa::cli {
namespace {

struct Arguments {
  program::SavedModelOptions options() const {
    return program::at_round({source, model, overrides, data, threads, engine}, round);
  }

  std::string source;
  std::string model;
  std::vector<std::string> overrides;
  std::string data;
  int threads = 0;
  EngineOptions engine;
  std::optional<int64_t> round;
  std::optional<std::string> client;
  /// Where CSV or the model goes.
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

void export_model(const Arguments& arguments) {
  const program::SavedModelOptions options = arguments.options();
  std::cerr << program::export_model(options, arguments.client, arguments.out);
  print(fmt::format("Wrote {} from {}\n", arguments.out,
                    (options.model.empty() ? options.source : options.model).string()));
}

int64_t parse_round(const std::string& text) {
  if (text == "last") return program::kNewestRound;
  int64_t round = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), round);
  if (error == std::errc() && end == text.data() + text.size() && round > 0) return round;
  throw CLI::ValidationError("--round",
                             fmt::format("expected a round from 1, or 'last', got '{}'", text));
}

void add_source_options(CLI::App& command, Arguments& arguments) {
  command.add_option("run", arguments.source, "A run's folder, or an experiment")
      ->type_name("DIR|FILE.toml")
      ->check(check_not_empty)
      ->required();
  command.add_option("--model", arguments.model, "The weights (default: the run's)")
      ->type_name("FILE.safetensors|FILE.ckpt")
      ->check(check_not_empty);
  const auto choose = [&arguments](const std::string& text) {
    arguments.round = parse_round(text);
  };
  command
      .add_option_function<std::string>("--round", choose, "Use the run's checkpoint of that round")
      ->type_name("N|last");
  add_overrides_option(command, arguments.overrides);
  add_engine_options(command, arguments.engine);
}

/// Gives the option `--data`.
CLI::Option* add_model_options(CLI::App& command, Arguments& arguments) {
  add_source_options(command, arguments);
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

void add_export(CLI::App& app) {
  const auto arguments = std::make_shared<Arguments>();
  CLI::App* command =
      app.add_subcommand("export", "Write a checkpoint's model as a safetensors file");
  add_source_options(*command, *arguments);
  command
      ->add_option_function<std::string>(
          "--client", [arguments](const std::string& id) { arguments->client = id; },
          "That client's own model, where clients have such")
      ->type_name("ID");
  command->add_option("--out", arguments->out, "The file to write")
      ->type_name("FILE.safetensors")
      ->check(check_not_empty)
      ->required();
  command->callback([arguments] { export_model(*arguments); });
}

}  // namespace hansa::cli
