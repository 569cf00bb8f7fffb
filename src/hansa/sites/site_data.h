// Internal. A site's `[data]` table, and its examples.
#pragma once

#include <optional>
#include <string>

#include "hansa/data/encoding.h"
#include "hansa/data/source.h"
#include "hansa/program/settings/setting.h"

namespace hansa::sites {

struct SiteData {
  data::Source source;
  /// If set, only this client of the source is the site's.
  std::optional<std::string> client;
  /// Whether the source's path is a file that Python saved.
  bool is_saved = false;
};

/// Throws a `FileError` if there is nothing at the path.
SiteData read_site_data(const program::Setting& table);

/// The source's training examples, encoded as the coordinator says. They are held in memory.
data::Examples read_examples(const SiteData& site, const data::Encoding& encoding);

}  // namespace hansa::sites
