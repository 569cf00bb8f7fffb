// The `[data]` table of an experiment. docs/data.md describes its keys.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "hansa/data/federation.h"
#include "hansa/learning/model.h"
#include "hansa/program/settings/setting.h"

namespace hansa::program {

using data::DataRequest;

struct PythonData;

struct DataSettings {
  /// Nothing is read until this is called.
  std::function<data::Federation(const DataRequest&)> read;
  /// What it reads. With another `path`, it serves `data::read_new_examples`. Its path is empty if
  /// the data is from no file of examples.
  data::Source source;
  /// Set if the data was made in Python: the `[data]` table that stands for it in resolved.toml.
  std::optional<Setting> table;
  /// Set likewise.
  std::shared_ptr<const PythonData> python;
};

DataSettings read_data_settings(const Setting& table);

/// The same settings, but for `format` and those of files, applied to tables that are in memory.
/// `test` may be null.
DataSettings read_data_settings(const Setting& table, data::TablePtr train, data::TablePtr test);

/// Adds what a model with a batch of its own asks of the data.
void ask_for(const learning::Model& model, DataRequest& request);

/// From an encoding.json, or from the folder of a run.
data::Encoding read_encoding(const std::filesystem::path& path);

/// A table such as `{ kind = "iid", clients = 10 }`.
data::Partitioner read_partitioner(const Setting& table);

/// The data of a file's top table, as training would split it. It needs only `[data]`, and takes
/// account of `seed`, `model.loss` and `[privacy]` if they are there. It is a preview.
data::Federation read_data_alone(const Setting& top);

}  // namespace hansa::program
