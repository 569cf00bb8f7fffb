// NumPy's archives: one file, or a folder with a file per client.
#include <zip.h>

#include <algorithm>

#include "hansa/data/cells.h"
#include "hansa/data/input.h"
#include "hansa/data/limits.h"
#include "hansa/data/readers/npy.h"
#include "hansa/data/readers/readers.h"

namespace hansa::data::internal {
namespace {

namespace fs = std::filesystem;
using Names = std::vector<std::string>;

/// What a name such as "x_train" or "test_labels" says.
struct ArrayName {
  std::string column;
  /// "train", "test", "val", or empty.
  std::string split;
};

ArrayName parse_name(const std::string& name) {
  const std::string lower = lowercase(name);
  for (const std::string split : {"train", "test", "val", "valid", "validation"}) {
    const size_t rest = name.size() - std::min(name.size(), split.size() + 1);
    const std::string kind = split.starts_with("val") ? "val" : split;
    if (rest > 0 && lower.ends_with("_" + split)) return {name.substr(0, rest), kind};
    if (rest > 0 && lower.starts_with(split + "_")) return {name.substr(split.size() + 1), kind};
  }
  return {name, ""};
}

class Archive {
 public:
  explicit Archive(const fs::path& path)
      : path_(path.string()), size_(size_of_file(path)), zip_(nullptr, zip_discard) {
    int code = 0;
    zip_.reset(zip_open(path.c_str(), ZIP_RDONLY, &code));
    if (code == ZIP_ER_OPEN || code == ZIP_ER_READ) throw FileError("cannot read the file");
    if (!zip_) throw ValueError("it is cut off, or is not an archive from `numpy.savez`");
    const int64_t entries = zip_get_num_entries(zip_.get(), 0);
    if (entries > limits::kColumns) {
      throw LimitError("it has more than the limit of {} arrays", limits::kColumns);
    }
    for (int64_t index = 0; index < entries; ++index) {
      zip_stat_t entry;
      if (zip_stat_index(zip_.get(), index, 0, &entry) != 0) fail(zip_get_error(zip_.get()));
      const std::string name = entry.name;
      if (!name.ends_with(".npy") || name.starts_with("__MACOSX/")) continue;
      arrays_.push_back({parse_name(name.substr(0, name.size() - 4)), name, index, entry.size});
    }
    if (columns("train").empty() && columns("test").empty()) throw ValueError("it holds no arrays");
    std::sort(arrays_.begin(), arrays_.end(),
              [](const Array& a, const Array& b) { return a.name.column < b.name.column; });
  }

  Names columns(std::string_view split) const {
    Names names;
    for (const Array& array : arrays_) {
      if (array.is_in(split)) names.push_back(array.name.column);
    }
    return names;
  }

  /// The split to train on. An archive of test examples alone has only that.
  std::string main_split() const { return columns("train").empty() ? "test" : "train"; }

  TablePtr read(std::string_view split, const Roles& roles) {
    with_context([&] { return features_key(roles); },
                 [&] {
                   for (const std::string& name : roles.features) find_name(columns(split), name);
                 });
    std::vector<Column> found;
    for (const Array& array : arrays_) {
      if (!array.is_in(split) || !is_wanted(array.name.column, roles)) continue;
      if (!found.empty() && found.back().name == array.name.column) {
        throw ValueError("two arrays would both be the {} column '{}'", split, array.name.column);
      }
      Tensor values = with_context([&] { return array.file; }, [&] { return read_array(array); });
      found.push_back(
          {array.name.column, std::move(values), std::nullopt, path_ + ": " + array.file});
    }
    return std::make_shared<const Table>(std::move(found));
  }

 private:
  struct Array {
    ArrayName name;
    std::string file;
    int64_t index;
    uint64_t size;

    bool is_in(std::string_view split) const {
      return name.split == split || (name.split.empty() && split == "train");
    }
  };

  [[noreturn]] static void fail(zip_error_t* error) {
    throw ValueError("the archive is damaged: {}", zip_error_strerror(error));
  }

  Tensor read_array(const Array& array) {
    check_expansion(size_, array.size);
    check_expansion(size_, unpacked_ += array.size);
    const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> file(
        zip_fopen_index(zip_.get(), array.index, 0), zip_fclose);
    if (!file) fail(zip_get_error(zip_.get()));
    const auto read_some = [&](void* to, size_t count) {
      const int64_t got = zip_fread(file.get(), to, count);
      if (got < 0) fail(zip_file_get_error(file.get()));
      return static_cast<size_t>(got);
    };
    Tensor values = read_npy(array.size, [&](void* to, size_t count) {
      for (size_t done = 0; done < count;) {
        const size_t got =
            read_some(static_cast<char*>(to) + done, std::min<size_t>(count - done, 1 << 30));
        if (got == 0) throw ValueError("it is cut off");
        done += got;
      }
    });
    // The checksum is compared only when a read meets the end.
    if (char surplus = 0; read_some(&surplus, 1) > 0)
      throw ValueError("it is longer than it declares");
    return values;
  }

  std::string path_;
  uint64_t size_;
  uint64_t unpacked_ = 0;
  std::unique_ptr<zip_t, void (*)(zip_t*)> zip_;
  std::vector<Array> arrays_;
};

/// The user's roles, without "train" in their names, and with the usual names for the rest.
Roles roles_in(const Archive& archive, Roles roles, bool finds_clients) {
  const Names columns = archive.columns(archive.main_split());
  roles.label = parse_name(roles.label).column;
  roles.client = parse_name(roles.client).column;
  roles.weight = parse_name(roles.weight).column;
  for (std::optional<Grouping>* grouping : {&roles.inputs, &roles.targets}) {
    if (!*grouping) continue;
    for (Names& names : (*grouping)->columns) {
      for (std::string& name : names) name = parse_name(name).column;
    }
  }
  for (std::string& name : roles.features) name = parse_name(name).column;
  for (std::string& name : roles.categorical) name = parse_name(name).column;
  if (roles.features.empty() && has_name(columns, "x")) roles.features = {"x"};
  for (const char* usual : {"client", "clients", "client_id", "client_ids"}) {
    if (finds_clients && roles.client.empty() && has_name(columns, usual)) roles.client = usual;
  }
  return roles;
}

RawData read_npz_source(const Source& source, const ReadOptions& options) {
  if (!fs::is_directory(source.path)) {
    return in_file(source.path, [&] {
      Archive archive(source.path);
      RawData data{.roles = roles_in(archive, source.roles, true)};
      data.train.table = archive.read(archive.main_split(), data.roles);
      if (options.with_test && archive.main_split() != "test" && !archive.columns("test").empty()) {
        data.test.table = archive.read("test", data.roles);
      }
      return data;
    });
  }
  const Names names = list_files(source.path, {".npz"});
  const fs::path first_path = source.path / names.front();
  const Archive first = in_file(first_path, [&] { return Archive(first_path); });
  RawData data{.roles = roles_in(first, source.roles, false)};
  const auto clients = [&](const std::string& split) {
    return file_per_client(source.path, names, [split, roles = data.roles](const fs::path& path) {
      TablePtr table = Archive(path).read(split, roles);
      return table->size() > 0 ? table : nullptr;
    });
  };
  data.train.clients = clients(first.main_split());
  if (options.with_test && first.main_split() != "test" && !first.columns("test").empty()) {
    data.test.clients = clients("test");
  }
  return data;
}

}  // namespace

FormatDef npz_def() {
  return {.format = Format::kNpz,
          .declaration = {"npz", "A file, or a folder of `.npz`"},
          .read = read_npz_source,
          .own_clients = "An array `client` or `client_id`, or a folder's files",
          .own_test = "Arrays such as `x_test`"};
}

}  // namespace hansa::data::internal
