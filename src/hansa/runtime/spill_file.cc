#include "hansa/runtime/spill_file.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <system_error>
#include <utility>

#include "hansa/base/error.h"

namespace hansa::internal {
namespace {

/// Since the first call.
uint64_t count_forks() {
  static std::atomic<uint64_t> forks = 0;
  [[maybe_unused]] static const int status = pthread_atfork(
      nullptr, [] { ++forks; }, nullptr);
  return forks;
}

}  // namespace

SpillFile::Descriptor::Descriptor(Descriptor&& other) noexcept
    : number_(std::exchange(other.number_, -1)) {}

SpillFile::Descriptor& SpillFile::Descriptor::operator=(Descriptor&& other) noexcept {
  std::swap(number_, other.number_);
  return *this;
}

SpillFile::Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

SpillFile::SpillFile(std::filesystem::path folder, int64_t record_bytes)
    : folder_(std::move(folder)), record_bytes_(record_bytes), owner_(getpid()) {
  std::error_code error;
  if (folder_.empty()) folder_ = std::filesystem::temp_directory_path(error);
  if (error) throw FileError("cannot find a temporary folder: {}; set TMPDIR", error.message());
  std::string name = folder_ / "hansa-client-states-XXXXXX";
  file_ = Descriptor(mkostemp(name.data(), O_CLOEXEC));
  if (file_.get() < 0) fail("make a file for", errno);
  unlink(name.c_str());
  start_era();
}

bool SpillFile::is_own() const { return getpid() == owner_; }

SpillFile::Record SpillFile::take() {
  if (count_forks() != forks_) start_era();
  if (free_.empty()) forget_ended_children();
  if (free_.empty()) return {std::exchange(bytes_, bytes_ + record_bytes_), era_};
  const Record record{free_.back(), era_};
  free_.pop_back();
  return record;
}

void SpillFile::release(Record record) {
  // A fork has ended this era, even if no `take` has begun the next one yet.
  if (is_own()) free_or_hold({record, count_forks() == forks_ ? era_ : era_ + 1});
}

void SpillFile::start_era() {
  const uint64_t forks = count_forks();
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) fail("open a pipe for", errno);
  watches_.emplace(++era_, Descriptor(ends[0]));
  token_ = Descriptor(ends[1]);
  forks_ = forks;
  forget_ended_children();
}

void SpillFile::forget_ended_children() {
  const auto has_ended = [&](const auto& watch) {
    pollfd asked{.fd = watch.second.get()};
    return watch.first < era_ && poll(&asked, 1, 0) > 0;
  };
  if (std::erase_if(watches_, has_ended) == 0) return;
  for (const Held& held : std::exchange(held_, {})) free_or_hold(held);
}

void SpillFile::free_or_hold(const Held& held) {
  const auto reader = watches_.lower_bound(held.record.era);
  if (reader != watches_.end() && reader->first < held.until) {
    held_.push_back(held);
  } else {
    free_.push_back(held.record.offset);
  }
}

template <typename Call, typename Byte>
void SpillFile::transfer(Call call, Byte* bytes, size_t count, int64_t offset,
                         const char* action) const {
  while (count > 0) {
    const ssize_t done = call(file_.get(), bytes, count, offset);
    if (done < 0 && errno == EINTR) continue;
    if (done <= 0) fail(action, done == 0 ? EIO : errno);
    bytes += done;
    count -= done;
    offset += done;
  }
}

void SpillFile::write(const void* bytes, size_t count, int64_t offset) const {
  transfer(pwrite, static_cast<const char*>(bytes), count, offset, "write");
}

void SpillFile::read(void* bytes, size_t count, int64_t offset) const {
  transfer(pread, static_cast<char*>(bytes), count, offset, "read");
}

void SpillFile::fail(const char* action, int cause) const {
  throw FileError("{}: cannot {} the clients' states: {}; make room there, or use another folder",
                  folder_.string(), action, std::generic_category().message(cause));
}

}  // namespace hansa::internal
