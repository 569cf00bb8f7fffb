#include <iostream>

#include "cli/commands.h"
#include "hansa/data/summary.h"
#include "hansa/program/settings/data_settings.h"
#include "hansa/program/settings/settings_file.h"

namespace hansa::cli {
namespace {

struct Arguments {
  std::string file;
  std::vector<std::string> overrides;
  bool json = false;
};

void describe_data(const Arguments& arguments) {
  const data::Federation federation =
      program::read_data_alone(program::read_settings(arguments.file, arguments.overrides));
  (arguments.json ? data::write_summary_json : data::write_summary)(federation, std::cout);
  if (!std::cout.flush()) throw FileError("cannot write to standard output");
}

}  // namespace

void add_data(CLI::App& app) {
  const auto arguments = std::make_shared<Arguments>();
  CLI::App* command = app.add_subcommand("data", "Check an experiment's data, and describe it");
  command->add_option("file", arguments->file, "The experiment; only [data] is needed")
      ->type_name("FILE.toml")
      ->check(check_not_empty)
      ->required();
  add_overrides_option(*command, arguments->overrides);
  command->add_flag("--json", arguments->json, "Print JSON, with every client");
  command->callback([arguments] { describe_data(*arguments); });
}

}  // namespace hansa::cli
