// Internal. The examples of one of TFF's SQLite files, as they are stored.
#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace hansa::data::internal {

struct SqliteRecords {
  /// Sorted.
  std::vector<std::string> ids;
  /// The serialized `tf.train.Example`s of the client at a place in `ids`. Any thread may call it.
  std::function<std::vector<std::string>(size_t client)> read;
};

/// The clients of a split, or of all splits. A split that the file lacks has none.
SqliteRecords open_sqlite_records(const std::filesystem::path& path,
                                  const std::optional<std::string>& split);

}  // namespace hansa::data::internal
