#include <strings.h>

#include <iostream>

#include "cli/printers/describe.h"
#include "cli/proto_file.h"
#include "hansa/base/file.h"
#include "hansa/formats/computation_format.h"
#include "hansa/formats/json.h"
#include "hansa/formats/value_format.h"
#include "hansa/ir/verify.h"
#include "hansa/program/outputs.h"
#include "hansa/runtime/runtime.h"

namespace hansa::cli {
namespace {

struct Arguments {
  std::string file;
  std::string argument;
  std::string out;
  bool json = false;
  ReadOptions read;
  RuntimeOptions runtime;
};

bool is_json(const std::filesystem::path& path) {
  return strcasecmp(path.extension().c_str(), ".json") == 0;
}

std::optional<Value> read_argument(const Arguments& arguments, const std::optional<Type>& type) {
  if (arguments.argument.empty()) {
    if (!type) return std::nullopt;
    throw TypeError("the computation needs an argument of type {}; give it with --arg", *type);
  }
  if (!type) throw TypeError("the computation takes no argument; leave out --arg");
  return ProtoFile(arguments.argument, arguments.read)
      .read([&](std::string_view bytes, const ReadOptions& options) {
        return is_json(arguments.argument) ? value_from_json(bytes, *type)
                                           : deserialize_value(bytes, *type, options);
      });
}

void run(const Arguments& arguments) {
  if (!arguments.out.empty())
    program::check_output(arguments.out, {arguments.file, arguments.argument});
  Runtime runtime(arguments.runtime);
  const Expr expr = ProtoFile(arguments.file, arguments.read).read(deserialize_computation);
  const Computation computation(expr.type().is_function() ? expr : Expr::lambda({}, expr));
  const Type& type = computation.type();
  check_runnable(type);
  const std::optional<Value> argument = read_argument(arguments, type.parameter());
  const Value result = runtime.run(computation, argument, {.clients = arguments.read.clients});

  // A lazy sequence can still fail while it is read, so all is spelt out before any is written.
  std::string shown;
  if (arguments.json) shown = value_to_json(result, type.result()) + '\n';
  if (!arguments.json && arguments.out.empty()) shown = describe(result) + '\n';
  if (!arguments.out.empty()) {
    const std::string bytes =
        is_json(arguments.out) ? value_to_json(result, type.result()) + '\n'
                               : serialize_value(result, type.result(), encoding_of(arguments.out));
    write_whole_file(arguments.out, bytes);
  }
  print(shown);
}

}  // namespace

void add_run(CLI::App& app) {
  const auto arguments = std::make_shared<Arguments>();
  CLI::App* command = app.add_subcommand("run", "Run a serialized computation");
  add_file_option(*command, arguments->file, "The Computation");
  add_version_option(*command, arguments->read);
  command->add_option("--arg", arguments->argument, "The argument")
      ->type_name("VALUE.pb|VALUE.json")
      ->check(check_not_empty);
  command
      ->add_option("--clients", arguments->read.clients,
                   "The number of clients, if the argument does not tell it")
      ->type_name("N")
      ->check(CLI::Range(int64_t{0}, limits::kClients));
  add_engine_options(*command, arguments->runtime.engine);
  command->add_flag("--json", arguments->json, "Print the whole result, as JSON");
  command->add_option("--out", arguments->out, "Write the result to a file")
      ->type_name("VALUE.pb|VALUE.json")
      ->check(check_not_empty);
  command
      ->add_option("--seed", arguments->runtime.seed,
                   "Keys the random ops that have no seed (default: a new key for each run)")
      ->type_name("N")
      ->check(CLI::NonNegativeNumber);
  command
      ->add_option("--threads", arguments->runtime.threads,
                   "Worker threads (default: all cores); results do not depend on it")
      ->type_name("N")
      ->check(CLI::Range(1, limits::kThreads));
  command->callback([arguments] { run(*arguments); });
}

}  // namespace hansa::cli
