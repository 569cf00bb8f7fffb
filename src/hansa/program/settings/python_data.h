// Internal. Data that a Python program hands to a run, and `format = "python"`, which stands for
// it.
//
// Its file is an archive (formats/archive.h) of two values: the format's version, and a struct with
// those of `keys`, `regression`, `table`, `test_table`, `train`, `test` and `batch` that are set.
#pragma once

#include <filesystem>
#include <optional>

#include "hansa/data/given_examples.h"
#include "hansa/program/settings/data_settings.h"

namespace hansa::program {

inline constexpr char kPythonFormat[] = "python";

/// What `hansa.data.load` or `from_table` was given.
struct Recipe {
  /// Those of `[data]`, with its own `seed`.
  Setting keys;
  /// For a run that does not say.
  std::optional<bool> regression;
  /// Null if the keys name files.
  data::TablePtr table;
  data::TablePtr test_table;

  DataSettings settings() const;
};

/// It has a `recipe` or else `train`.
struct PythonData {
  std::optional<Recipe> recipe;
  /// What the recipe gave. It is read again for a run that would have asked for anything else.
  std::optional<data::Federation> loaded;
  std::optional<data::PooledExamples> train;
  /// With a recipe, they take the place of its own.
  std::optional<data::PooledExamples> test;
  /// The model's, if it is known.
  std::optional<Type> batch;
};

/// Its `table` has the recipe's keys if those are all that it takes, and else `format = "python"`.
DataSettings python_data_settings(PythonData data);

/// For another process, in a file that only its owner may read. The data is first read as a run
/// with that seed would, so that a fault shows in this one.
void save_python_data(const DataSettings& settings, uint64_t seed,
                      const std::filesystem::path& path);

/// The same for a site, whose examples the coordinator's encoding will be applied to.
void save_site_examples(const data::PooledExamples& examples, const std::filesystem::path& path);
/// Those of either kind of file, in their `usual_columns`.
data::RawData read_site_examples(const std::filesystem::path& path);

/// `settings`, less the validation clients that `table` asks for, if it does.
DataSettings with_validation(DataSettings settings, const Setting& table);

/// A table with `format = "python"`. Without a `path`, reading the data fails, and says what to do.
DataSettings read_python_format(const Setting& table);

}  // namespace hansa::program
