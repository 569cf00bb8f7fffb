// Internal. All that the rest of Hansa knows of a data format. Each is declared beside its reader.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "hansa/base/declaration.h"
#include "hansa/data/source.h"

namespace hansa::data::internal {

struct FormatDef {
  /// Which of its columns the user may give roles to.
  enum class Columns { kNone, kLabel, kAll };

  Format format;
  /// Its summary says what `path` may be. Its parameters are the keys that it has for itself, whose
  /// values `read` finds in `Source::options`, or in the field of their own that some have there.
  declared::Declaration declaration;
  /// Reads `source.path`, and the test examples that are kept with it.
  std::function<RawData(const Source& source, const ReadOptions& options)> read;
  /// For the docs: what it makes clients of, and which test examples it has. Empty for none.
  std::string own_clients;
  std::string own_test;
  Columns columns = Columns::kAll;
  /// Whether its features are numbers, which may be missing, scaled or reshaped.
  bool has_numbers = true;
  bool takes_test_path = true;
  /// One file that is read a client at a time, which takes far longer than reading its bytes.
  bool is_database = false;
  /// Whether it would take the files of a run for examples, if they were in its folder.
  bool reads_results = false;
};

const std::vector<FormatDef>& format_defs();
const FormatDef& def_of(Format format);

}  // namespace hansa::data::internal
