// The `[data]` table of an experiment. docs/data.md describes its keys.
#pragma once

#include <functional>

#include "hansa/data/federation.h"
#include "hansa/program/settings/setting.h"

namespace hansa::program {

using data::DataRequest;

struct DataSettings {
  /// Nothing is read until this is called.
  std::function<data::Federation(const DataRequest&)> read;
  /// What it reads. With another `path`, it serves `data::read_new_examples`.
  data::Source source;
};

DataSettings read_data_settings(const Setting& table);

/// The same settings, but for `format` and those of files, applied to tables that are in memory.
/// `test` may be null.
DataSettings read_data_settings(const Setting& table, data::TablePtr train, data::TablePtr test);

/// From an encoding.json, or from the folder of a run.
data::Encoding read_encoding(const std::filesystem::path& path);

/// A table such as `{ kind = "iid", clients = 10 }`.
data::Partitioner read_partitioner(const Setting& table);

/// The data of a file's top table, as training would split it. It needs only `[data]`, and takes
/// account of `seed`, `model.loss` and `[privacy]` if they are there. It is a preview.
data::Federation read_data_alone(const Setting& top);

}  // namespace hansa::program
