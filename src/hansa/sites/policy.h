// Internal. What a site is willing to run and to send. docs/sites.md describes the keys of
// `[policy]`.
#pragma once

#include <optional>
#include <set>
#include <string>

#include "hansa/program/settings/setting.h"
#include "hansa/sites/manifest.h"
#include "hansa/sites/protocol.pb.h"

namespace hansa::sites {

using Names = std::set<std::string>;

/// Each check throws a `ValueError`, whose message the coordinator may see.
struct Policy {
  enum class Results { kAny, kSecure, kNoised, kSecureOrNoised };

  /// `noised_so_far` counts the noised results that the site has ever sent.
  void check_protection(const wire::Task& task, int64_t noised_so_far) const;
  void check_ops(const Names& used) const;

  /// Not set means all the native engine's.
  std::optional<Names> ops;
  /// Those that need no approval. Not set means all.
  std::optional<Names> programs = Names();
  int64_t memory_bytes = 0;
  /// On the disk.
  int64_t asset_bytes = 0;
  double seconds = 0;
  Results results = Results::kSecure;
  int64_t fewest_sites = 0;
  double noise_multiplier = 0;
  std::optional<int64_t> noised_results;
  /// For the site's own epsilon.
  double delta = 0;
};

Policy read_policy(const program::Setting& table);

Protection protection_of(const wire::Task& task);

/// Those of all that clients run, in any stage.
Names client_ops(const compiler::StagedProgram& program);

}  // namespace hansa::sites
