// Internal. Makes a small federation's certificates. No function here replaces a file.
//
//   FOLDER/authority/    certificate.pem and key.pem, which sign the others; issued/NAME.pem
//   FOLDER/coordinator/  a party's folder (see identity.h), for a server
//   FOLDER/sites/NAME/   a party's folder, for a client, with the other sites' pins
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace hansa::rpc {

inline constexpr std::string_view kAuthorityFolder = "authority";
inline constexpr std::string_view kCoordinatorFolder = "coordinator";
inline constexpr std::string_view kSitesFolder = "sites";

inline constexpr int kDefaultDays = 825;
inline constexpr int kMostDays = 36'500;

/// Those to certify.
struct NewSites {
  /// Their keys are made here.
  std::vector<std::string> names;
  /// Files from `make_request`. Their keys stay where they are.
  std::vector<std::filesystem::path> requests;
};

/// `folder` must be new or empty. `hosts` are the names and IP addresses by which sites dial the
/// coordinator. Certificates are valid for `days` from now, and from a day ago, as clocks differ.
void make_federation(const std::filesystem::path& folder, const std::vector<std::string>& hosts,
                     const NewSites& sites, int days = kDefaultDays);

/// Also pins the new sites and the old ones to each other. They expire with the authority.
void add_sites(const std::filesystem::path& folder, const NewSites& sites);

/// At a site: writes key.pem, and request.pem, whose path it gives.
std::filesystem::path make_request(const std::filesystem::path& folder, const std::string& name);

}  // namespace hansa::rpc
