#include <iostream>

#include "cli/rpc/commands.h"
#include "hansa/base/error.h"
#include "hansa/base/file.h"
#include "hansa/rpc/authority.h"
#include "hansa/rpc/identity.h"

namespace hansa::cli {
namespace {

namespace fs = std::filesystem;

struct Arguments {
  std::string folder;
  std::vector<std::string> hosts;
  std::vector<std::string> names;
  std::vector<std::string> requests;
  std::string name;
  int days = rpc::kDefaultDays;

  rpc::NewSites sites() const { return {names, {requests.begin(), requests.end()}}; }
};

void print(const fs::path& file) {
  const rpc::Certificate certificate = rpc::Certificate::read(file);
  std::cout << fmt::format("{}  {}  {}\n", certificate.fingerprint(), certificate.expiry(),
                           file.string());
}

void show(const fs::path& folder) {
  std::vector<fs::path> files;
  if (is_directory(folder / rpc::kAuthorityFolder)) {
    files = {folder / rpc::kAuthorityFolder / rpc::kCertificateFile,
             folder / rpc::kCoordinatorFolder / rpc::kCertificateFile};
    for (const std::string& site : list_folder(folder / rpc::kSitesFolder)) {
      files.push_back(folder / rpc::kSitesFolder / site / rpc::kCertificateFile);
    }
    // A party's folder may have been moved to its owner.
    std::erase_if(files, [](const fs::path& file) { return !exists(file); });
  } else {
    files = {folder / rpc::kAuthorityFile, folder / rpc::kCertificateFile};
    for (const auto& [site, pin] : rpc::read_pins(folder)) {
      files.push_back(folder / rpc::kPeersFolder / (site + ".pem"));
    }
  }
  std::cout << fmt::format("{:64}  {:20}  File\n", "SHA-256 fingerprint", "Expires");
  for (const fs::path& file : files) print(file);
  if (!std::cout.flush()) throw FileError("cannot write to standard output");
}

CLI::App* add_action(CLI::App& certs, const std::string& name, const std::string& description,
                     std::string& folder, const std::string& folder_help) {
  CLI::App* command = certs.add_subcommand(name, description);
  command->add_option("folder", folder, folder_help)
      ->type_name("DIR")
      ->check(check_not_empty)
      ->required();
  return command;
}

void add_site_options(CLI::App& command, Arguments& arguments) {
  command.add_option("--site", arguments.names, "A site whose key is made here; may be repeated")
      ->type_name("NAME")
      ->allow_extra_args(false);
  command
      .add_option("--request", arguments.requests,
                  "A request from a site that keeps its own key; may be repeated")
      ->type_name("FILE")
      ->check(check_not_empty)
      ->allow_extra_args(false);
}

}  // namespace

void add_certs(CLI::App& app) {
  const auto arguments = std::make_shared<Arguments>();
  CLI::App& certs = *app.add_subcommand("certs", "Make a federation's certificates");
  certs.require_subcommand(1);

  CLI::App* make =
      add_action(certs, "new", "Make an authority, and certify a coordinator and sites",
                 arguments->folder, "A new or empty folder");
  make->add_option("--host", arguments->hosts,
                   "A name or IP address by which sites dial the coordinator; may be repeated")
      ->type_name("HOST")
      ->allow_extra_args(false)
      ->required();
  add_site_options(*make, *arguments);
  make->add_option("--days", arguments->days, "How long the certificates are valid")
      ->type_name("N")
      ->capture_default_str()
      ->check(CLI::Range(1, rpc::kMostDays).description(""));
  make->callback([arguments] {
    rpc::make_federation(arguments->folder, arguments->hosts, arguments->sites(), arguments->days);
    show(arguments->folder);
    std::cout << "Give each party its own folder, and keep the authority's to yourself.\n";
  });

  CLI::App* add = add_action(certs, "add", "Certify more sites", arguments->folder,
                             "The folder that 'hansa certs new' made");
  add_site_options(*add, *arguments);
  add->callback([arguments] {
    if (arguments->names.empty() && arguments->requests.empty()) {
      throw CLI::RequiredError("--site or --request");
    }
    rpc::add_sites(arguments->folder, arguments->sites());
    show(arguments->folder);
    std::cout << "Give each new site its folder, and each other site its new files in peers/.\n";
  });

  CLI::App* request =
      add_action(certs, "request", "At a site: make a key, and a request for its certificate",
                 arguments->folder, "The site's folder");
  request->add_option("--site", arguments->name, "The site's name")->type_name("NAME")->required();
  request->callback([arguments] {
    const fs::path file = rpc::make_request(arguments->folder, arguments->name);
    std::cout << fmt::format(
        "Send {} to whoever has the authority, and copy the files that come back into {}.\n",
        file.string(), arguments->folder);
  });

  add_action(certs, "show", "List fingerprints and dates of expiry", arguments->folder,
             "A federation's folder, or one party's")
      ->callback([arguments] { show(arguments->folder); });
}

}  // namespace hansa::cli
