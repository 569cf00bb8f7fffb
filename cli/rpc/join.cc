// What is typed at a site: `hansa join`, with the runner that it starts, and `hansa approve`.
#include "hansa/sites/join.h"

#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <iostream>

#include "cli/rpc/commands.h"
#include "hansa/program/settings/setting_edits.h"
#include "hansa/program/settings/settings_file.h"
#include "hansa/rpc/transport.h"
#include "hansa/sites/approve.h"
#include "hansa/sites/runner.h"
#include "hansa/sites/runner_process.h"

namespace hansa::cli {
namespace {

struct Arguments {
  std::string address;
  std::string file;
  std::vector<std::string> overrides;
  int threads = 0;
  std::string client_socket;
  std::string hash;
  bool yes = false;
  bool show = false;
};

/// A site's records tell of its data. The runner inherits this.
void write_for_owner_alone() { umask(S_IRWXG | S_IRWXO); }

std::string for_shell(const std::string& word) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) || std::string_view("/._-=:").find(letter) != std::string::npos;
  };
  if (std::ranges::all_of(word, is_plain)) return word;
  std::string text = "'";
  for (const char letter : word) text += letter == '\'' ? "'\\''" : std::string(1, letter);
  return text + "'";
}

/// It may be typed in another terminal, and the overrides may move the site's folder.
std::string approve_command(const Arguments& arguments, const std::string& hash) {
  std::string command = fmt::format(
      "hansa approve {} {}", for_shell(std::filesystem::absolute(arguments.file).string()), hash);
  for (const std::string& override : arguments.overrides)
    command += " --set " + for_shell(override);
  return command;
}

/// A site's records are on disk at every moment, so any signal may end it.
void join_site(const Arguments& arguments) {
  std::signal(SIGPIPE, SIG_IGN);
  write_for_owner_alone();
  // The site says in its own words why a link failed.
  rpc::route_grpc_log([](std::string_view /*message*/) {});
  const rpc::Address address = rpc::parse_address(arguments.address);
  program::Setting top = program::read_settings(arguments.file, arguments.overrides);
  if (!arguments.client_socket.empty())
    program::set_text(top, "client_socket", arguments.client_socket, "hansa.join");
  sites::join_run(address, top, arguments.threads,
                  {.log = [](const std::string& line) { std::cout << line + '\n'
                                                                  << std::flush; },
                   .approve_command =
                       [&](const std::string& hash) { return approve_command(arguments, hash); }});
}

/// Without a terminal there is nobody to ask, and the command itself is the consent.
bool is_confirmed() {
  if (isatty(STDIN_FILENO) == 0) return true;
  std::cerr << "Approve it? [y/N] " << std::flush;
  std::string answer;
  std::getline(std::cin, answer);
  return answer == "y" || answer == "Y" || answer == "yes";
}

void approve(const Arguments& arguments) {
  write_for_owner_alone();
  const sites::Approval approval(
      sites::read_site_settings(program::read_settings(arguments.file, arguments.overrides)),
      arguments.hash);
  if (!(std::cout << approval.describe() << std::flush))
    throw FileError("cannot write to standard output");
  if (arguments.show) return;
  if (!arguments.yes && !is_confirmed()) throw ValueError("the program was not approved");
  const std::filesystem::path file = approval.grant();
  std::cout << fmt::format("Approved. To withdraw that, remove {}\n", file.string());
}

void add_site_file(CLI::App& command, Arguments& arguments) {
  command.add_option("file", arguments.file, "The site's data and policy")
      ->type_name("SITE.toml")
      ->check(check_not_empty)
      ->required();
  add_overrides_option(command, arguments.overrides);
}

}  // namespace

void add_join(CLI::App& app) {
  const auto arguments = std::make_shared<Arguments>();
  CLI::App* command = app.add_subcommand("join", "Train on this site's data for a coordinator");
  command->add_option("address", arguments->address, "The coordinator")
      ->type_name("HOST:PORT")
      ->required();
  add_site_file(*command, *arguments);
  add_threads_option(*command, arguments->threads);
  command->add_option("--client-socket", arguments->client_socket)->group("");
  command->callback([arguments] { join_site(*arguments); });

  // An empty group hides it.
  app.add_subcommand(sites::kRunnerCommand)->group("")->callback(sites::be_runner);
}

void add_approve(CLI::App& app) {
  const auto arguments = std::make_shared<Arguments>();
  CLI::App* command = app.add_subcommand(
      "approve", "Show what a program reads and sends at this site, and allow it");
  add_site_file(*command, *arguments);
  command->add_option("hash", arguments->hash, "The program's, as 'hansa join' printed it")
      ->type_name("HASH")
      ->required();
  CLI::Option* yes = command->add_flag("--yes", arguments->yes, "Do not ask, even on a terminal");
  command->add_flag("--show", arguments->show, "Only show it")->excludes(yes);
  command->callback([arguments] { approve(*arguments); });
}

}  // namespace hansa::cli
