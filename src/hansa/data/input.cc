#include "hansa/data/input.h"

#include <iconv.h>
#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "hansa/data/cells.h"
#include "hansa/data/limits.h"

namespace hansa::data::internal {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail_to_read() {
  throw FileError("cannot read the file: {}", std::generic_category().message(errno));
}

void check_file_size(uint64_t bytes) {
  if (bytes > limits::kDataFileBytes) {
    throw LimitError("the file has more than the limit of {} GiB; cut it into a file per client",
                     limits::kDataFileBytes >> 30);
  }
}

std::string to_utf8(std::string bytes, const std::string& encoding) {
  iconv_t opened = iconv_open("UTF-8", encoding.c_str());
  if (reinterpret_cast<intptr_t>(opened) == -1) {
    throw ValueError("unknown encoding '{}'; `iconv --list` shows the names", encoding);
  }
  const std::unique_ptr<void, int (*)(iconv_t)> converter(opened, iconv_close);
  std::string text;
  char* from = bytes.data();
  size_t left = bytes.size();
  size_t written = 0;
  bool valid = true;
  while (left > 0 && valid) {
    size_t room = left + 16;
    text.resize(written + room);
    char* to = text.data() + written;
    valid = iconv(opened, &from, &left, &to, &room) != static_cast<size_t>(-1) || errno == E2BIG;
    written = to - text.data();
  }
  text.resize(written);
  const size_t end = std::min(text.find('\0'), written);
  if (!valid || end < written) {
    throw ValueError(
        "{}: this is not {} text; save the file as plain text in UTF-8, or set `encoding`, as to "
        "\"windows-1252\" or \"UTF-16\"",
        line_and_column(text, end), encoding);
  }
  return text;
}

fs::path without_gzip(const fs::path& name) {
  return lowercase(name.extension().string()) == ".gz" ? name.stem() : name;
}

}  // namespace

Input::Input(const fs::path& path) : file_(nullptr, gzclose) {
  const uint64_t size = size_of_file(path);
  file_.reset(gzopen(path.c_str(), "rbe"));
  if (!file_) fail_to_read();
  gzbuffer(file_.get(), std::clamp<uint64_t>(size, 1 << 12, 1 << 17));
}

bool Input::is_compressed() { return gzdirect(file_.get()) == 0; }

uint64_t Input::consumed() { return gzoffset(file_.get()); }

size_t Input::read(void* to, size_t count) {
  const size_t got = gzfread(to, 1, count, file_.get());
  int status = Z_OK;
  gzerror(file_.get(), &status);
  if (status == Z_ERRNO) fail_to_read();
  if (status == Z_BUF_ERROR) throw ValueError("the gzip file is cut off; fetch it again");
  if (status != Z_OK) throw ValueError("the gzip file is damaged; fetch it again");
  return got;
}

uint64_t size_of_file(const fs::path& path) {
  std::error_code error;
  const uint64_t size = fs::file_size(path, error);
  if (error) throw FileError("cannot read the file: {}", error.message());
  return size;
}

void check_expansion(uint64_t stored, uint64_t expanded) {
  if (expanded > limits::kFreeExpansionBytes && expanded / limits::kExpansionRatio > stored) {
    throw LimitError(
        "{} bytes would unpack to {} or more, past the limit of {} MiB or {} times their size; if "
        "the file is sound, store it without compression",
        stored, expanded, limits::kFreeExpansionBytes >> 20, limits::kExpansionRatio);
  }
}

std::string read_bytes(const fs::path& path) {
  Input input(path);
  const uint64_t stored = size_of_file(path);
  check_file_size(stored);
  std::string bytes;
  for (size_t wanted = stored + 1;; wanted = std::min<size_t>(bytes.size(), 16 << 20)) {
    const size_t start = bytes.size();
    bytes.resize(start + wanted);
    bytes.resize(start + input.read(bytes.data() + start, wanted));
    check_expansion(input.consumed(), bytes.size());
    check_file_size(bytes.size());
    if (bytes.size() < start + wanted) return bytes;
  }
}

std::string read_text(const fs::path& path, const std::string& encoding) {
  std::string text = to_utf8(read_bytes(path), encoding);
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  size_t kept = 0;
  for (size_t at = text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0; at < text.size();
       ++at) {
    if (text[at] != '\r') {
      text[kept++] = text[at];
    } else if (text[at + 1] != '\n') {
      text[kept++] = '\n';
    }
  }
  text.resize(kept);
  return text;
}

std::string line_and_column(std::string_view text, size_t offset) {
  const std::string_view before = text.substr(0, offset);
  const std::string_view line = before.substr(before.rfind('\n') + 1);
  return fmt::format("line {}, column {}", std::count(before.begin(), before.end(), '\n') + 1,
                     std::count_if(line.begin(), line.end(), starts_character) + 1);
}

std::string stem_of(const std::string& name) { return without_gzip(name).stem().string(); }

std::string ending_of(const std::string& name) {
  return lowercase(without_gzip(name).extension().string());
}

std::vector<std::string> list_files(const fs::path& folder,
                                    const std::vector<std::string>& endings) {
  std::error_code error;
  std::vector<std::string> names;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    std::string name = entry->path().filename().string();
    // Office keeps "~$NAME" beside a file that is open.
    if (name.starts_with('.') || name.starts_with("~$")) continue;
    if (std::count(endings.begin(), endings.end(), ending_of(name)) == 0) continue;
    std::error_code unreadable;
    if (!entry->is_directory(unreadable)) names.push_back(std::move(name));
  }
  if (error) throw FileError("{}: cannot read the folder: {}", folder.string(), error.message());
  if (names.empty()) {
    throw FileError("{}: the folder has no file that ends in {}", folder.string(),
                    join(endings, " or "));
  }
  std::sort(names.begin(), names.end());
  return names;
}

}  // namespace hansa::data::internal
