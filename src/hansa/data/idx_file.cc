#include "hansa/data/idx_file.h"

#include <array>

#include "hansa/data/input.h"

namespace hansa::data {
namespace {

using internal::Input;

constexpr uint8_t kUnsignedBytes = 0x08;
constexpr uint8_t kLastElementType = 0x0E;
/// Deflate cannot shrink data by more.
constexpr uint64_t kBestCompression = 1032;

std::array<uint8_t, 4> read_header_word(Input& input) {
  std::array<uint8_t, 4> word{};
  if (input.read(word.data(), word.size()) < word.size()) {
    throw ValueError("the file is cut off within its header; fetch it again");
  }
  return word;
}

Shape read_header(Input& input) {
  const auto [first, second, type, rank] = read_header_word(input);
  if (first != 0 || second != 0 || type < kUnsignedBytes || type > kLastElementType || rank == 0) {
    throw ValueError(
        "not an IDX file: expected it to start with 00 00 08 and a rank, got "
        "{:02x} {:02x} {:02x} {:02x}",
        first, second, type, rank);
  }
  if (type != kUnsignedBytes) {
    throw ValueError("expected unsigned bytes (IDX type 0x08), got type {:#04x}", type);
  }
  std::vector<int64_t> dims(rank);
  for (int64_t& dim : dims) {
    for (const uint8_t byte : read_header_word(input)) dim = dim * 256 + byte;
  }
  return Shape(dims);
}

[[noreturn]] void fail_cut_off(const Shape& shape, std::string_view found) {
  throw ValueError("the file is cut off: its header declares {} bytes of shape {}, but {}",
                   shape.elements(), shape, found);
}

Tensor read_tensor(const std::filesystem::path& path) {
  Input input(path);
  const Shape shape = read_header(input);
  check_tensor_size(DType::kUInt8, shape);
  const auto declared = static_cast<uint64_t>(shape.elements());
  const uint64_t on_disk = std::filesystem::file_size(path);
  if (declared > on_disk * (input.is_compressed() ? kBestCompression : 1)) {
    fail_cut_off(shape, fmt::format("the whole file has only {}", on_disk));
  }
  internal::check_expansion(on_disk, declared);

  // Asking for one byte too many finds surplus data, and makes zlib go on to the checksum.
  Tensor bytes(DType::kUInt8, {shape.elements() + 1});
  const size_t got = input.read(bytes.mutable_raw(), bytes.size());
  if (got < declared) fail_cut_off(shape, fmt::format("only {} follow", got));
  if (got > declared) {
    throw ValueError(
        "the file is damaged: it goes on after the {} bytes of shape {} that its "
        "header declares",
        declared, shape);
  }
  return bytes.rows(0, shape.elements()).reshaped(shape);
}

}  // namespace

Tensor read_idx_file(const std::filesystem::path& path) {
  return with_context([&] { return path.string(); }, [&] { return read_tensor(path); });
}

}  // namespace hansa::data
