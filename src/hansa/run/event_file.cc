#include "hansa/run/event_file.h"

#include <unistd.h>

#include <chrono>

#include "hansa/base/format.h"
#include "hansa/data/readers/crc32c.h"

namespace hansa::program {
namespace {

constexpr std::string_view kPrefix = "events.out.tfevents.";
constexpr std::string_view kSuffix = ".hansa";

template <typename T>
std::string bytes_of(T number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

std::string with_checksum(const std::string& bytes) {
  return bytes + bytes_of<uint32_t>(data::internal::masked_crc32c(bytes));
}

std::string record(const std::string& content) {
  return with_checksum(bytes_of<uint64_t>(content.size())) + with_checksum(content);
}

}  // namespace

double wall_time() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

EventFile::EventFile(const std::filesystem::path& folder)
    : file_(folder / fmt::format("{}{:.6f}.{}{}", kPrefix, wall_time(), getpid(), kSuffix)) {
  file_.write(record(serialize_first_event(wall_time())));
}

bool EventFile::is_own_name(std::string_view name) {
  return name.starts_with(kPrefix) && name.ends_with(kSuffix);
}

void EventFile::write(const Event& event) { file_.write(record(serialize_event(event))); }

}  // namespace hansa::program
