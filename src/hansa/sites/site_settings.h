// Internal. A site's file. docs/sites.md describes its keys.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "hansa/sites/policy.h"
#include "hansa/sites/site_data.h"

namespace hansa::sites {

struct SiteSettings {
  /// Exactly one of these is set. Without certificates there is no TLS.
  std::optional<std::filesystem::path> certs;
  std::optional<std::string> name;
  /// For the audit log, the ledger, the programs and the client state.
  std::filesystem::path folder;
  /// The seconds for which it tries to reach the coordinator.
  double patience = 0;
  /// A site with a client of its own needs none.
  std::optional<SiteData> data;
  /// Where `hansa.join` runs that client. It sets this key itself.
  std::optional<std::filesystem::path> client_socket;
  Policy policy;
};

SiteSettings read_site_settings(const program::Setting& top);

}  // namespace hansa::sites
