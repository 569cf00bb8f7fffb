#include "hansa/formats/archive.h"

#include <zlib.h>

#include <bit>
#include <span>
#include <utility>
#include <vector>

#include "hansa/base/nesting.h"

namespace hansa {
namespace {

static_assert(std::endian::native == std::endian::little, "the format is little-endian");

constexpr std::string_view kMagic = "HANSACKP";
constexpr int64_t kHeadBytes = kMagic.size() + sizeof kCheckpointVersion;
constexpr int64_t kTailBytes = sizeof(uint32_t);
enum Tag : uint8_t { kTensorTag = 0, kStructTag = 1 };

class Writer {
 public:
  explicit Writer(OutputFile& file) : file_(file) {
    bytes(kMagic);
    number(kCheckpointVersion);
  }

  void value(const Value& whole) {
    if (whole.kind() != Value::Kind::kStruct) return tensor(whole.tensor());
    number(kStructTag);
    number<uint64_t>(whole.size());
    for (size_t index = 0; index < whole.size(); ++index) {
      text(whole.name(index));
      value(whole[index]);
    }
  }

  void finish() {
    flush();
    number(checksum_);
    file_.write(pending_);
  }

 private:
  static constexpr size_t kBufferBytes = 1 << 16;

  void emit(std::string_view piece) {
    checksum_ = extend_checksum(checksum_, piece);
    file_.write(piece);
  }
  void flush() {
    emit(pending_);
    pending_.clear();
  }
  void bytes(std::string_view piece) {
    if (pending_.size() + piece.size() > kBufferBytes) flush();
    if (piece.size() > kBufferBytes) return emit(piece);
    pending_ += piece;
  }
  template <typename T>
  void number(T item) {
    bytes({reinterpret_cast<const char*>(&item), sizeof item});
  }
  void text(std::string_view item) {
    number<uint64_t>(item.size());
    bytes(item);
  }
  void tensor(const Tensor& item) {
    number(kTensorTag);
    number(item.dtype());
    number<uint32_t>(item.rank());
    for (const int64_t size : item.shape().dims()) number(size);
    if (is_plain(item.dtype())) return bytes({static_cast<const char*>(item.raw()), item.bytes()});
    if (item.dtype() != DType::kString) {
      throw TypeError("a checkpoint cannot hold a tensor of {}", item.dtype());
    }
    for (const std::string& element : item.values<std::string>()) text(element);
  }

  OutputFile& file_;
  std::string pending_;
  uint32_t checksum_ = 0;
};

}  // namespace

uint32_t extend_checksum(uint32_t before, std::string_view bytes) {
  // zlib takes a null pointer as a request for the first value.
  if (bytes.empty()) return before;
  return crc32_z(before, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

void read_elements(InputFile& file, Tensor& tensor) {
  file.read(tensor.mutable_raw(), tensor.bytes());
  if (tensor.dtype() != DType::kBool) return;
  // Any other byte in a `bool` is undefined behaviour.
  for (uint8_t& byte : std::span(static_cast<uint8_t*>(tensor.mutable_raw()), tensor.size())) {
    byte = byte != 0 ? 1 : 0;
  }
}

void write_archive(const std::filesystem::path& path,
                   const std::function<void(const AddValue& add)>& fill) {
  write_atomically(
      path,
      [&](OutputFile& file) {
        Writer writer(file);
        fill([&](const Value& value) { writer.value(value); });
        writer.finish();
      },
      Readers::kOwner);
}

ArchiveReader::ArchiveReader(const std::filesystem::path& path) : path_(path), file_(path) {
  const int64_t size = file_.size();
  if (size < kHeadBytes + kTailBytes) throw DamageError("{}: the file is cut off", path.string());
  uint32_t computed = 0;
  file_.stream(size - kTailBytes,
               [&](std::string_view piece) { computed = extend_checksum(computed, piece); });
  uint32_t stored = 0;
  file_.read(&stored, sizeof stored);
  std::string magic(kMagic.size(), ' ');
  file_.seek(0);
  file_.read(magic.data(), magic.size());
  if (stored != computed || magic != kMagic) {
    throw DamageError("{}: the file is damaged or cut off: its checksum does not match",
                      path.string());
  }
  left_ = size - kTailBytes - magic.size();
  version_ = number<uint32_t>();
  if (version_ < 1 || version_ > kCheckpointVersion) {
    throw ValueError(
        "{}: the checkpoint has format version {}, and this Hansa reads up to version {}; use the "
        "Hansa that wrote it",
        path.string(), version_, kCheckpointVersion);
  }
}

Value ArchiveReader::next() { return value(0); }

void ArchiveReader::expect(uint64_t count, uint64_t size) const {
  if (count > left_ / size) {
    throw ValueError("{}: not a valid checkpoint: a value runs past its end", path_.string());
  }
}

template <typename T>
T ArchiveReader::number() {
  expect(1, sizeof(T));
  T item{};
  file_.read(&item, sizeof item);
  left_ -= sizeof item;
  return item;
}

std::string ArchiveReader::text() {
  const auto length = number<uint64_t>();
  expect(length, 1);
  std::string item(length, ' ');
  file_.read(item.data(), length);
  left_ -= length;
  return item;
}

Tensor ArchiveReader::tensor() {
  const auto dtype = number<DType>();
  const auto rank = number<uint32_t>();
  expect(rank, sizeof(int64_t));
  std::vector<int64_t> dims(rank);
  for (int64_t& size : dims) size = number<int64_t>();
  const Shape shape(dims);
  const bool of_strings = dtype == DType::kString;
  if (!shape.is_static() || !is_supported(dtype) || !(of_strings || is_plain(dtype))) {
    throw ValueError("{}: not a valid checkpoint: it has a tensor of {}", path_.string(),
                     TensorSpec{dtype, shape});
  }
  expect(shape.elements(), of_strings ? sizeof(uint64_t) : size_of(dtype));
  Tensor item(dtype, shape);
  if (of_strings) {
    for (std::string& element : item.mutable_values<std::string>()) element = text();
  } else {
    read_elements(file_, item);
    left_ -= item.bytes();
  }
  return item;
}

Value ArchiveReader::value(int depth) {
  check_nesting(depth, "a checkpoint's value");
  if (number<uint8_t>() == kTensorTag) return tensor();
  std::vector<std::pair<std::string, Value>> fields;
  for (auto count = number<uint64_t>(); count > 0; --count) {
    std::string name = text();
    fields.emplace_back(std::move(name), value(depth + 1));
  }
  return Value::structure(std::move(fields));
}

}  // namespace hansa
