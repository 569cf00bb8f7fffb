// TFRecord files of `tf.train.Example` messages: one file, or a folder with a file per client.
#include <array>
#include <bit>
#include <cstring>

#include "hansa/data/input.h"
#include "hansa/data/readers/crc32c.h"
#include "hansa/data/readers/readers.h"
#include "hansa/data/readers/tf_example.h"

namespace hansa::data::internal {
namespace {

namespace fs = std::filesystem;

static_assert(std::endian::native == std::endian::little);

template <typename T>
T load(std::string_view bytes, size_t offset) {
  T value;
  std::memcpy(&value, bytes.data() + offset, sizeof(T));
  return value;
}

/// Entry `[k][b]` is the remainder of the byte `b` followed by `k` zero bytes.
constexpr auto kRemainders = [] {
  std::array<std::array<uint32_t, 256>, 8> table{};
  for (uint32_t byte = 0; byte < 256; ++byte) {
    uint32_t crc = byte;
    for (auto& row : table) {
      for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ ((crc & 1) != 0 ? 0x82F63B78 : 0);
      row[byte] = crc;
    }
  }
  return table;
}();

/// A record is its length, that length's checksum, its bytes, and their checksum.
std::vector<std::string_view> split_records(std::string_view bytes) {
  constexpr size_t kHeader = 12;
  constexpr size_t kFooter = 4;
  std::vector<std::string_view> records;
  while (!bytes.empty()) {
    if (bytes.size() >= kHeader && masked_crc32c(bytes.substr(0, 8)) != load<uint32_t>(bytes, 8)) {
      if (records.empty()) throw ValueError("not a TFRecord file, either plain or with GZIP");
      throw ValueError("example {}: the length's checksum is wrong; the file is damaged",
                       records.size());
    }
    if (bytes.size() < kHeader + kFooter ||
        load<uint64_t>(bytes, 0) > bytes.size() - kHeader - kFooter) {
      throw ValueError("example {}: the file is cut off; fetch it again", records.size());
    }
    const std::string_view record = bytes.substr(kHeader, load<uint64_t>(bytes, 0));
    if (masked_crc32c(record) != load<uint32_t>(bytes, kHeader + record.size())) {
      throw ValueError("example {}: the checksum is wrong; the file is damaged", records.size());
    }
    records.push_back(record);
    bytes.remove_prefix(kHeader + record.size() + kFooter);
  }
  return records;
}

}  // namespace

uint32_t masked_crc32c(std::string_view bytes) {
  uint32_t crc = ~uint32_t{0};
  for (; bytes.size() >= 8; bytes.remove_prefix(8)) {
    const uint64_t word = load<uint64_t>(bytes, 0) ^ crc;
    crc = 0;
    for (int byte = 0; byte < 8; ++byte) crc ^= kRemainders[7 - byte][(word >> (8 * byte)) & 0xFF];
  }
  for (const char byte : bytes)
    crc = (crc >> 8) ^ kRemainders[0][(crc ^ static_cast<uint8_t>(byte)) & 0xFF];
  return std::rotr(~crc, 15) + 0xA282EAD8;
}

namespace {

RawData read_tfrecord_source(const Source& source, const ReadOptions& /*options*/) {
  const auto read = [roles = source.roles](const fs::path& path) {
    const std::string bytes = read_bytes(path);
    return parse_examples(split_records(bytes), roles, path.string());
  };
  if (fs::is_directory(source.path)) {
    std::vector<std::string> names = list_files(source.path, {".tfrecord", ".tfrecords", ".tfrec"});
    return {.train = {nullptr, file_per_client(source.path, std::move(names), read)}};
  }
  const TablePtr table = in_file(source.path, [&] { return read(source.path); });
  if (!table) throw ValueError("{}: it has no examples", source.path.string());
  return {.train = {table}};
}

}  // namespace

FormatDef tfrecord_def() {
  return {
      .format = Format::kTfRecord,
      .declaration = {"tfrecord", "A file, or a folder of `.tfrecord`, `.tfrecords` and `.tfrec`"},
      .read = read_tfrecord_source,
      .own_clients = "A folder's files"};
}

}  // namespace hansa::data::internal
