// Internal. Bytes and text from users' files. Errors leave the file's name to the caller, except
// where a function says otherwise.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "hansa/base/error.h"

struct gzFile_s;

namespace hansa::data::internal {

/// The content of a plain or gzip file.
class Input {
 public:
  explicit Input(const std::filesystem::path& path);

  bool is_compressed();
  /// How many of the stored bytes have been used so far.
  uint64_t consumed();
  /// Returns fewer than `count` only at the end.
  size_t read(void* to, size_t count);

 private:
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> file_;
};

/// Throws a `FileError` unless `path` is a regular file.
uint64_t size_of_file(const std::filesystem::path& path);

/// Throws a `LimitError` if `stored` bytes may not unpack to `expanded`.
void check_expansion(uint64_t stored, uint64_t expanded);

/// All of a plain or gzip file.
std::string read_bytes(const std::filesystem::path& path);

/// The text of a plain or gzip file in an encoding that iconv knows, as UTF-8 with no byte order
/// mark, and with "\n" at the ends of lines.
std::string read_text(const std::filesystem::path& path, const std::string& encoding);

/// "line 3, column 7", counting from 1, of a byte of UTF-8 text.
std::string line_and_column(std::string_view text, size_t offset);

/// The sorted names of a folder's files that end in one of `endings`, in any letter case and with
/// or without ".gz". Hidden files are left out. Errors name the folder, and there being none is
/// one.
std::vector<std::string> list_files(const std::filesystem::path& folder,
                                    const std::vector<std::string>& endings);

/// A file's name without ".gz" and its ending.
std::string stem_of(const std::string& name);
/// Such as ".csv", in lower case, for "A.CSV" or "a.csv.gz".
std::string ending_of(const std::string& name);

/// Calls `body`, and puts the path before the message of any error.
template <typename Body>
decltype(auto) in_file(const std::filesystem::path& path, const Body& body) {
  return with_context([&] { return path.string(); }, body);
}

}  // namespace hansa::data::internal
