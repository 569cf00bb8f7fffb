#include "cli/commands.h"
#include "cli/proto_file.h"
#include "hansa/formats/json.h"
#include "hansa/program/analysis.h"
#include "hansa/program/settings/settings_file.h"

namespace hansa::cli {

void add_analyze(CLI::App& app) {
  struct Arguments {
    std::string file;
    std::vector<std::string> overrides;
    int threads = 0;
  };
  const auto arguments = std::make_shared<Arguments>();
  CLI::App* command =
      app.add_subcommand("analyze", "Print a statistic of the clients' data, as JSON");
  command->add_option("file", arguments->file, "A file with [data] and [analytics]")
      ->type_name("FILE.toml")
      ->check(check_not_empty)
      ->required();
  add_overrides_option(*command, arguments->overrides);
  add_threads_option(*command, arguments->threads);
  command->callback([arguments] {
    const Value result = program::analyze(
        program::read_settings(arguments->file, arguments->overrides), arguments->threads);
    print(value_to_json(result, type_of(result)) + '\n');
  });
}

}  // namespace hansa::cli
