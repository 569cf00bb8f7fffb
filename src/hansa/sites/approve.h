// Internal. What `hansa approve` does: it tells what a program would do at a site, and approves it.
#pragma once

#include <filesystem>
#include <string>

#include "hansa/sites/site_folder.h"
#include "hansa/sites/site_settings.h"

namespace hansa::sites {

class Approval {
 public:
  /// Throws a `ValueError` unless the site has been offered a program with this hash. It allows a
  /// few seconds for a site that has only just been started.
  Approval(SiteSettings settings, std::string hash);

  /// In plain words: what the program reads and sends, beside what the site has.
  std::string describe() const;
  /// Logs it and records it, also while the site runs. Gives the file that holds the approval.
  std::filesystem::path grant() const;

 private:
  SiteSettings settings_;
  std::string hash_;
  SiteFolder::Kept kept_;
};

}  // namespace hansa::sites
