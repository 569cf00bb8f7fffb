#include "hansa/backends/xla/pjrt/program_cache.h"

#include <sodium.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <tuple>
#include <vector>

#include "hansa/base/environment.h"
#include "hansa/base/error.h"
#include "hansa/base/file.h"

namespace hansa::xla {
namespace {

namespace fs = std::filesystem;

// An entry is the hash of its key and its program, and then the program.
constexpr size_t kHashLetters = size_t{2} * crypto_generichash_BYTES;
constexpr std::string_view kEnding = ".program";

bool make_private_folder(const fs::path& folder) {
  std::error_code ignored;
  fs::create_directories(folder.parent_path(), ignored);
  mkdir(folder.c_str(), S_IRWXU);
  struct stat status {};
  return stat(folder.c_str(), &status) == 0 && S_ISDIR(status.st_mode) &&
         status.st_uid == geteuid() && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

/// Also true of what a writer that died has left. The folder may hold a user's other files.
bool is_entry(std::string_view name) {
  return name.find_first_not_of("0123456789abcdef") == kHashLetters &&
         name.substr(kHashLetters).starts_with(kEnding);
}

}  // namespace

fs::path ProgramCache::usual_folder() {
  if (const char* named = std::getenv("HANSA_XLA_CACHE")) return named;
  if (const fs::path caches = environment_variable("XDG_CACHE_HOME"); caches.is_absolute()) {
    return caches / "hansa/xla";
  }
  const fs::path home = environment_variable("HOME");
  return home.is_absolute() ? home / ".cache/hansa/xla" : fs::path();
}

std::string ProgramCache::key_of(std::initializer_list<std::string_view> parts) {
  HANSA_CHECK(sodium_init() >= 0);
  std::array<unsigned char, crypto_generichash_BYTES> hash;
  crypto_generichash_state state;
  crypto_generichash_init(&state, nullptr, 0, hash.size());
  for (const std::string_view part : parts) {
    const uint64_t size = part.size();
    crypto_generichash_update(&state, reinterpret_cast<const unsigned char*>(&size), sizeof size);
    crypto_generichash_update(&state, reinterpret_cast<const unsigned char*>(part.data()), size);
  }
  crypto_generichash_final(&state, hash.data(), hash.size());
  std::array<char, kHashLetters + 1> letters;
  return sodium_bin2hex(letters.data(), letters.size(), hash.data(), hash.size());
}

ProgramCache::ProgramCache(fs::path folder, int64_t most_bytes)
    : folder_(std::move(folder)), most_bytes_(most_bytes) {
  if (!folder_.has_filename()) folder_ = folder_.parent_path();
  if (!folder_.empty() && !make_private_folder(folder_)) folder_.clear();
}

std::optional<std::string> ProgramCache::find(const std::string& key) const {
  if (!is_usable()) return std::nullopt;
  const fs::path file = folder_ / (key + std::string(kEnding));
  std::string entry;
  try {
    entry = read_small_file(file, most_bytes_);
  } catch (const Error&) {
    return std::nullopt;
  }
  const std::string hash = entry.substr(0, kHashLetters);
  entry.erase(0, kHashLetters);
  if (hash != key_of({key, entry})) return std::nullopt;
  std::error_code ignored;
  fs::last_write_time(file, fs::file_time_type::clock::now(), ignored);
  return entry;
}

void ProgramCache::add(const std::string& key, std::string_view program) const {
  if (!is_usable() || std::cmp_greater(kHashLetters + program.size(), most_bytes_)) return;
  const fs::path file = folder_ / (key + std::string(kEnding));
  // Ranks on several machines may write one entry at once. The hash makes syncing needless.
  const fs::path partial = fmt::format("{}.{:08x}", file.string(), randombytes_random());
  try {
    {
      OutputFile output(partial, OutputFile::kEmpty, Readers::kOwner);
      output.write(key_of({key, program}));
      output.write(program);
    }
    move_file(partial, file);
  } catch (const FileError&) {
    std::error_code ignored;
    fs::remove(partial, ignored);
  }
  trim();
}

void ProgramCache::trim() const {
  std::vector<std::tuple<fs::file_time_type, uintmax_t, fs::path>> entries;
  std::error_code fault;
  for (fs::directory_iterator at(folder_, fault), end; !fault && at != end; at.increment(fault)) {
    if (!is_entry(at->path().filename().native())) continue;
    std::error_code gone;
    const uintmax_t size = at->file_size(gone);
    if (!gone) entries.emplace_back(at->last_write_time(gone), size, at->path());
  }
  std::ranges::sort(entries, std::greater());
  uintmax_t total = 0;
  for (const auto& [time, size, file] : entries) {
    total += size;
    if (std::cmp_greater(total, most_bytes_)) fs::remove(file, fault);
  }
}

}  // namespace hansa::xla
