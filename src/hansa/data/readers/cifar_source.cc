// The binary versions of CIFAR-10 and CIFAR-100.
#include <algorithm>

#include "hansa/data/input.h"
#include "hansa/data/readers/readers.h"

namespace hansa::data::internal {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kPixels = 32 * 32;
constexpr int64_t kImageBytes = 3 * kPixels;

/// A record is its labels, one byte each, and then a plane for each colour. `labels` is 1 for
/// CIFAR-10, 2 for CIFAR-100, or 0 if the file's size must tell.
TablePtr read_batch(const fs::path& path, int64_t labels) {
  const std::string bytes = read_bytes(path);
  const int64_t size = std::ssize(bytes);
  const auto fits = [&](int64_t count) { return size > 0 && size % (kImageBytes + count) == 0; };
  if (labels == 0 && fits(1) && fits(2)) {
    throw ValueError("its size fits both CIFAR-10 and CIFAR-100; name its folder in `path`");
  }
  if (labels == 0) labels = fits(2) ? 2 : 1;
  if (!fits(labels)) {
    throw ValueError(
        "its {} bytes are not whole records of {}; it is cut off, or is not CIFAR's binary version",
        size, kImageBytes + labels);
  }
  const int64_t count = size / (kImageBytes + labels);
  Tensor images(DType::kUInt8, {count, 32, 32, 3});
  Tensor fine(DType::kInt32, {count});
  Tensor coarse(DType::kInt32, {count});
  const auto* from = reinterpret_cast<const uint8_t*>(bytes.data());
  for (int64_t row = 0; row < count; ++row, from += labels + kImageBytes) {
    if (labels == 1 ? from[0] >= 10 : from[0] >= 20 || from[1] >= 100) {
      throw ValueError("example {}: {} is not a label of CIFAR-{}; the file is damaged", row,
                       join(std::span(from, labels), " and "), labels == 1 ? 10 : 100);
    }
    coarse.mutable_data<int32_t>()[row] = from[0];
    fine.mutable_data<int32_t>()[row] = from[labels - 1];
    uint8_t* to = images.mutable_data<uint8_t>() + row * kImageBytes;
    for (int64_t at = 0; at < kImageBytes; ++at) to[at] = from[labels + at % 3 * kPixels + at / 3];
  }
  std::vector<Column> columns = {{"image", images, std::nullopt, path.string()},
                                 {"label", fine, std::nullopt, path.string()}};
  if (labels == 2)
    columns.insert(columns.begin(), {"coarse_label", coarse, std::nullopt, path.string()});
  return std::make_shared<const Table>(std::move(columns));
}

/// Null if there are no files.
TablePtr read_batches(const std::vector<fs::path>& files, int64_t labels) {
  std::vector<Examples> parts;
  for (const fs::path& file : files) {
    parts.push_back(all_examples(in_file(file, [&] { return read_batch(file, labels); })));
  }
  if (parts.empty()) return nullptr;
  return parts.size() == 1 ? parts.front().table : concatenate(parts);
}

RawData read_cifar_source(const Source& source, const ReadOptions& options) {
  fs::path folder = source.path;
  if (!fs::is_directory(folder)) return {.train = {read_batches({folder}, 0)}};
  const bool has_ten = fs::is_directory(folder / "cifar-10-batches-bin");
  if (has_ten != fs::is_directory(folder / "cifar-100-binary")) {
    folder /= has_ten ? "cifar-10-batches-bin" : "cifar-100-binary";
  }
  if (fs::exists(folder / "data_batch_1") || fs::exists(folder / "meta")) {
    throw ValueError(
        "{}: this is CIFAR's Python version, whose pickles are never read; fetch the binary "
        "version",
        folder.string());
  }
  const std::vector<std::string> names = list_files(folder, {".bin"});
  const auto find = [&](const std::string& stem) {
    std::vector<fs::path> found;
    for (const std::string& name : names) {
      if (found.empty() && stem_of(name) == stem) found.push_back(folder / name);
    }
    return found;
  };
  std::vector<fs::path> train = find("train");
  const int64_t labels = train.empty() ? 1 : 2;
  for (size_t number = 1; number <= 5; ++number) {
    for (const fs::path& file : find(fmt::format("data_batch_{}", number))) {
      if (labels == 2)
        throw ValueError("{}: it has both CIFAR-10 and CIFAR-100; keep one in a folder",
                         folder.string());
      if (train.size() + 1 < number) {
        throw FileError("{}: data_batch_{}.bin is missing", folder.string(), train.size() + 1);
      }
      train.push_back(file);
    }
  }
  if (train.empty()) {
    throw FileError("{}: the folder has neither data_batch_1.bin nor train.bin", folder.string());
  }
  RawData data{.train = {read_batches(train, labels)}};
  if (options.with_test)
    data.test.table = read_batches(find(labels == 1 ? "test_batch" : "test"), labels);
  return data;
}

}  // namespace

FormatDef cifar_def() {
  return {.format = Format::kCifar,
          .declaration = {"cifar", "A folder, or one `.bin` file"},
          .read = read_cifar_source,
          .own_test = "Yes",
          .columns = FormatDef::Columns::kLabel};
}

}  // namespace hansa::data::internal
