// Internal. A site's folder, and the programs and approvals in it. docs/sites.md lists its files.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "hansa/sites/protocol.pb.h"

namespace hansa::sites {

inline constexpr const char* kAssetsFolder = "assets";
inline constexpr const char* kAuditFile = "audit.jsonl";
inline constexpr const char* kLedgerFile = "ledger";
inline constexpr const char* kStatesFolder = "states";

/// Each `hash` is that of a program, and has been checked to be hexadecimal.
class SiteFolder {
 public:
  explicit SiteFolder(std::filesystem::path path) : path_(std::move(path)) {}

  void keep_accepted(const std::string& hash, const wire::Program& program) const;
  /// It takes the place of the last one, so that no coordinator can fill the disk. Gives the file
  /// of the computation.
  std::filesystem::path keep_refused(const std::string& hash, const wire::Program& program) const;

  struct Kept {
    std::filesystem::path file;
    wire::Program program;
  };
  /// One that was accepted or refused, and that still has this hash.
  std::optional<Kept> find_program(const std::string& hash) const;

  /// It asks the disk each time. Throws a `FileError` for an approval that cannot be read.
  bool is_approved(const std::string& hash) const;
  /// Gives the file, whose removal withdraws the approval.
  std::filesystem::path approve(const std::string& hash) const;

 private:
  std::filesystem::path path_;
};

}  // namespace hansa::sites
