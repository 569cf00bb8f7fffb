#include "hansa/sites/serve.h"

#include <iostream>

#include "cli/rpc/commands.h"
#include "cli/signals.h"
#include "hansa/program/stored_experiment.h"
#include "hansa/rpc/transport.h"
#include "hansa/sites/stream.h"

namespace hansa::cli {
namespace {

struct Arguments {
  std::string file;
  std::string listen;
  std::string certs;
  bool insecure = false;
  std::string out;
  std::vector<std::string> overrides;
  int threads = 0;
  bool resume = false;
};

/// Only gRPC's log tells of a caller that failed the TLS handshake.
void log_grpc(std::string_view message) {
  const bool is_handshake = message.starts_with("Handshake failed");
  std::cerr << fmt::format("warning: {}: {}\n", is_handshake ? "refused a connection" : "gRPC",
                           sites::printable(message));
}

void serve(const Arguments& arguments) {
  if (arguments.certs.empty() && !arguments.insecure)
    throw CLI::RequiredError("--certs, or on loopback --insecure,");
  const std::filesystem::path file = arguments.file;
  std::filesystem::path folder = arguments.out;
  if (folder.empty() && is_directory(file)) {
    if (!arguments.resume) throw CLI::RequiredError("With a run's folder, --out or --resume");
    folder = file;
  }
  const program::RunOptions options{.folder = folder.empty() ? "out" / file.stem() : folder,
                                    .threads = arguments.threads,
                                    .resume = arguments.resume,
                                    .should_stop = catch_stop_signals()};
  rpc::route_grpc_log(log_grpc);
  std::optional<rpc::Identity> identity;
  if (!arguments.insecure) identity.emplace(arguments.certs, rpc::Role::kServer);
  const program::RunEnd end =
      sites::serve(program::read_settings_to_serve(arguments.file, arguments.overrides),
                   rpc::parse_address(arguments.listen), identity, options, std::cout, std::cerr);
  if (end == program::RunEnd::kStopped) throw signalled();
}

}  // namespace

void add_serve(CLI::App& app) {
  const auto arguments = std::make_shared<Arguments>();
  CLI::App* command = app.add_subcommand("serve", "Coordinate training at real sites");
  command
      ->add_option("file", arguments->file,
                   "The experiment, with a table [sites], or a run's folder")
      ->type_name("FILE.toml|DIR")
      ->check(check_not_empty)
      ->required();
  command->add_option("--listen", arguments->listen, "Where sites dial; port 0 takes any free one")
      ->type_name("HOST:PORT")
      ->required();
  CLI::Option* certs =
      command
          ->add_option("--certs", arguments->certs, "The coordinator's folder from 'hansa certs'")
          ->type_name("DIR")
          ->check(check_not_empty);
  command->add_flag("--insecure", arguments->insecure, "Go without TLS, on loopback only")
      ->excludes(certs);
  command->add_option("--out", arguments->out, "The folder for the results (default: out/FILE)")
      ->type_name("DIR")
      ->check(check_not_empty);
  add_overrides_option(*command, arguments->overrides);
  add_threads_option(*command, arguments->threads);
  command->add_flag("--resume", arguments->resume,
                    "Go on from the folder's newest checkpoint, if it has one");
  command->callback([arguments] { serve(*arguments); });
}

}  // namespace hansa::cli
