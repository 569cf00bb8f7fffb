// Hands the commands that need gRPC to the program `hansa-rpc`, which lies beside this one.
#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "cli/commands.h"
#include "hansa/base/error.h"
#include "hansa/base/file.h"
#include "hansa/base/system.h"

namespace hansa::cli {
namespace {

[[noreturn]] void forward(const std::string& name, char** argv) {
  const std::filesystem::path program =
      std::filesystem::read_symlink(own_program_link()).replace_filename("hansa-rpc");
  execv(program.c_str(), argv);
  if (errno != ENOENT) fail_on_file(program, "run the program");
  throw FileError(
      "'hansa {}' needs the program {}, which is built only where gRPC is installed; on Debian, "
      "install libgrpc++-dev, libssl-dev, pkgconf and protobuf-compiler-grpc, and build again",
      name, program.string());
}

}  // namespace

void add_rpc_commands(CLI::App& app, char** argv) {
  const auto add = [&](const std::string& name, const std::string& description) {
    CLI::App* command = app.add_subcommand(name, description);
    command->set_help_flag();
    command->allow_extras()->prefix_command()->callback([name, argv] { forward(name, argv); });
  };
  add("serve", "Coordinate training at real sites");
  add("join", "Train on this site's data for a coordinator");
  add("approve", "Show what a program reads and sends at this site, and allow it");
  add("certs", "Make a federation's certificates");
  add("worker", "Be the remote runtime of a TensorFlow Federated program");
}

}  // namespace hansa::cli
