// TensorBoard's event files.
#pragma once

#include <filesystem>
#include <string_view>

#include "hansa/base/file.h"
#include "hansa/formats/event_format.h"

namespace hansa::program {

/// Seconds since 1970.
double wall_time();

class EventFile {
 public:
  /// Starts a file in `folder`, under a new name that TensorBoard sorts after earlier ones.
  explicit EventFile(const std::filesystem::path& folder);

  /// Whether that is a name that this class gives.
  static bool is_own_name(std::string_view name);

  /// TensorBoard can read the event at once.
  void write(const Event& event);
  void sync() { file_.sync(); }

 private:
  OutputFile file_;
};

}  // namespace hansa::program
