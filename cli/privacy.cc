#include <optional>

#include "cli/commands.h"
#include "cli/proto_file.h"
#include "hansa/base/format.h"
#include "hansa/privacy/accountant.h"

namespace hansa::cli {
namespace {

struct Arguments {
  privacy::Mechanism mechanism;
  std::optional<double> epsilon;
  int64_t rounds = 0;
  double delta = 0;
  std::string accountant = "rdp";
  std::string protocol = "poisson";
};

double answer(Arguments arguments) {
  using enum privacy::Protocol;
  const auto& [mechanism, epsilon, rounds, delta, accountant, protocol] = arguments;
  arguments.mechanism.protocol = protocol == "tree"     ? kTree
                                 : protocol == "cyclic" ? kCyclic
                                                        : kPoisson;
  const auto accounting =
      accountant == "pld" ? privacy::Accounting::kPld : privacy::Accounting::kRdp;
  return epsilon ? privacy::noise_multiplier_for(mechanism, *epsilon, delta, rounds, accounting)
                 : privacy::Accountant(mechanism, delta, accounting).epsilon(rounds);
}

}  // namespace

void add_privacy(CLI::App& app) {
  const auto arguments = std::make_shared<Arguments>();
  CLI::App* command =
      app.add_subcommand("privacy", "Print the epsilon of a private run, or the noise for one");
  privacy::Mechanism& mechanism = arguments->mechanism;
  command->add_option("--population", mechanism.population, "The number of clients")
      ->type_name("N")
      ->required();
  command
      ->add_option("--clients-per-round", mechanism.clients_per_round,
                   "The expected size of a cohort")
      ->type_name("K")
      ->required();
  command->add_option("--rounds", arguments->rounds, "The number of rounds")
      ->type_name("T")
      ->required();
  command->add_option("--delta", arguments->delta, "The delta of the guarantee")
      ->type_name("D")
      ->required();
  CLI::App* given = command->add_option_group("Given", "It prints the other")->require_option(1);
  given
      ->add_option("--noise-multiplier", mechanism.noise_multiplier,
                   "The noise's standard deviation over the clip")
      ->type_name("Z");
  given->add_option("--epsilon", arguments->epsilon, "The most to spend")->type_name("E");
  command->add_option("--accountant", arguments->accountant, "pld is tighter (default: rdp)")
      ->check(CLI::IsMember({"rdp", "pld"}));
  command
      ->add_option("--protocol", arguments->protocol,
                   "Poisson cohorts, clients in turn, or DP-FTRL (default: poisson)")
      ->check(CLI::IsMember({"poisson", "cyclic", "tree"}));
  command->callback([arguments] { print(fmt::format("{:.11g}\n", answer(*arguments))); });
}

}  // namespace hansa::cli
