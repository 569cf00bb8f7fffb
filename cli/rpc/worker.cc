#include <iostream>
#include <thread>

#include "cli/rpc/commands.h"
#include "cli/signals.h"
#include "hansa/rpc/transport.h"
#include "hansa/tff/worker/server.h"

namespace hansa::cli {
namespace {

constexpr int kMebibyte = 1 << 20;
constexpr int kMostMebibytes = limits::kMessageBytes / kMebibyte;

struct Arguments {
  worker::ServerOptions server;
  std::string certificates;
  int request_mebibytes = kMostMebibytes;
};

/// In one piece, since any thread may call it.
void log(std::string_view line) { std::cerr << fmt::format("hansa: {}\n", line); }

void serve(const Arguments& arguments) {
  const std::function<bool()> should_stop = catch_stop_signals();
  worker::ServerOptions options = arguments.server;
  rpc::check_host(options.address.host);
  if (!arguments.certificates.empty()) {
    options.identity.emplace(arguments.certificates, rpc::Role::kServer);
  }
  options.request_bytes = arguments.request_mebibytes * kMebibyte;
  options.runtime.engine.on_notice = options.on_refusal = log;
  rpc::route_grpc_log(log);
  const worker::Server server(options);
  std::cout << fmt::format("Listening on {}, {}\n", server.address(),
                           options.identity ? "with mutual TLS" : "without TLS")
            << std::flush;
  while (!should_stop()) std::this_thread::sleep_for(std::chrono::milliseconds(50));
  throw signalled();
}

}  // namespace

void add_worker(CLI::App& app) {
  const auto arguments = std::make_shared<Arguments>();
  CLI::App& command =
      *app.add_subcommand("worker", "Be the remote runtime of a TensorFlow Federated program");
  command.add_option("--port", arguments->server.address.port, "The port; 0 takes any free one")
      ->type_name("N")
      ->check(CLI::Range(0, int{UINT16_MAX}).description(""))
      ->required();
  command
      .add_option("--host", arguments->server.address.host,
                  "The address to listen on; any but loopback needs --certs")
      ->type_name("HOST")
      ->capture_default_str();
  command
      .add_option("--certs", arguments->certificates,
                  "Use mutual TLS, with the folder 'coordinator' that 'hansa certs new' made")
      ->type_name("DIR")
      ->check(check_not_empty);
  command.add_option("--max-request-mib", arguments->request_mebibytes, "Refuse a larger request")
      ->type_name("N")
      ->capture_default_str()
      ->check(CLI::Range(1, kMostMebibytes).description(""));
  add_engine_options(command, arguments->server.runtime.engine);
  add_threads_option(command, arguments->server.runtime.threads);
  command.callback([arguments] { serve(*arguments); });
}

}  // namespace hansa::cli
