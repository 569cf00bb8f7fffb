#include "hansa/data/source.h"

#include <algorithm>

#include "hansa/data/idx_folder.h"
#include "hansa/data/input.h"
#include "hansa/data/readers.h"

namespace hansa::data {
namespace {

RawData read_idx(const Source& source, const ReadOptions& options) {
  const Splits splits = read_idx_folder(source.path, options.with_test);
  return {.train = {splits.train}, .test = {splits.test}};
}

RawData read_path(const Source& source, const ReadOptions& options) {
  switch (source.format) {
    case Format::kIdx:
      return read_idx(source, options);
    case Format::kText:
      return internal::read_text_source(source, options);
    default:
      throw ValueError("unknown format");
  }
}

}  // namespace

std::vector<std::string> internal::ids_of_files(const std::filesystem::path& folder,
                                                const std::vector<std::string>& names) {
  std::vector<std::string> ids;
  ids.reserve(names.size());
  for (const std::string& name : names) ids.push_back(stem_of(name));
  std::vector<std::string_view> sorted(ids.begin(), ids.end());
  std::sort(sorted.begin(), sorted.end());
  if (const auto twice = std::adjacent_find(sorted.begin(), sorted.end()); twice != sorted.end()) {
    throw ValueError("{}: two files would both be the client '{}'; remove or rename one",
                     folder.string(), *twice);
  }
  return ids;
}

const std::vector<std::string>& format_names() {
  static const std::vector<std::string> names = {
      "idx", "csv", "npz", "leaf", "tff_sqlite", "tff_hdf5", "tfrecord", "cifar", "text"};
  return names;
}

RawData read_source(const Source& source, const ReadOptions& options) {
  const bool test_is_apart = !source.test_path.empty();
  RawData data = read_path(
      source, {options.with_test && !test_is_apart, options.with_labels, options.needs_clients});
  data.origin = source.path.string();
  if (data.roles.label.empty()) data.roles.label = source.roles.label;
  if (data.roles.features.empty()) data.roles.features = source.roles.features;
  if (data.roles.categorical.empty()) data.roles.categorical = source.roles.categorical;
  data.roles.client = source.roles.client;
  if (!test_is_apart) return data;
  data.test_fraction = 0;
  if (options.with_test) {
    Source test = source;
    test.path = source.test_path;
    test.roles = data.roles;
    test.split = source.test_split;
    data.test = read_path(test, {false, options.with_labels, false}).train;
  }
  return data;
}

}  // namespace hansa::data
