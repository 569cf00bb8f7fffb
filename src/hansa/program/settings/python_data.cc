#include "hansa/program/settings/python_data.h"

#include <algorithm>
#include <map>

#include "hansa/formats/archive.h"
#include "hansa/formats/computation_format.h"
#include "hansa/program/settings/privacy_settings.h"
#include "hansa/program/settings/settings_file.h"

namespace hansa::program {
namespace {

using data::PooledExamples;
using Fields = std::vector<std::pair<std::string, Value>>;

constexpr int64_t kVersion = 1;

/// Whether reading again for `request` would give the same.
bool serves(const data::Federation& loaded, const DataRequest& request) {
  const data::Encoding& encoding = loaded.encoding;
  if (request.is_private || request.encoding || encoding.inputs || encoding.targets) return false;
  if (request.tokens && !request.tokens->tensors.empty()) return false;
  if (request.model_batch &&
      (request.model_batch->leaf_count() != 2 || !encoding.weight_column.empty()))
    return false;
  const int64_t classes = std::ssize(encoding.classes);
  return request.regression.value_or(classes == 0) == (classes == 0) &&
         request.model_classes.value_or(classes) == classes;
}

data::Federation follow(const Recipe& recipe, const PythonData& data, DataRequest request) {
  if (request.is_private && !request.encoding) check_clients_are_independent(recipe.keys);
  if (!request.regression) request.regression = recipe.regression;
  const bool with_test = request.with_test;
  request.with_test = with_test && !data.test;
  data::Federation federation =
      data.loaded && serves(*data.loaded, request) ? *data.loaded : recipe.settings().read(request);
  if (!request.with_test) {
    federation.test = nullptr;
    federation.test_has_clients = false;
  }
  if (with_test && data.test) data::replace_test(federation, *data.test, request);
  return federation;
}

data::Federation read_data(const PythonData& data, DataRequest request) {
  if (data.batch) request.model_batch = data.batch;
  if (data.recipe) return follow(*data.recipe, data, request);
  if (data.batch || !request.model_batch) return federate(data.train.value(), data.test, request);
  return federate(PooledExamples(data.train.value().given(), request.model_batch), data.test,
                  request);
}

Value value_of(const data::Table& table) {
  Fields columns;
  for (const data::Column& column : table.columns())
    columns.emplace_back(column.name, column.values);
  return Value::structure(std::move(columns));
}

data::TablePtr table_of(const Value& value, const std::string& origin) {
  std::vector<data::Column> columns;
  for (size_t index = 0; index < value.size(); ++index)
    columns.push_back({value.name(index), value[index].tensor(), std::nullopt, origin});
  return std::make_shared<const data::Table>(std::move(columns));
}

Value value_of(const PooledExamples& examples) {
  const data::GivenExamples given = examples.given();
  return Value::tuple({Tensor::vector(given.ids), Value::tuple(given.values)});
}

PooledExamples examples_of(const Value& value, const std::string& origin) {
  data::GivenExamples given{origin, value[size_t{0}].tensor().to_vector<std::string>()};
  for (size_t index = 0; index < value[1].size(); ++index) given.values.push_back(value[1][index]);
  if (given.values.size() != std::max<size_t>(given.ids.size(), 1))
    throw ValueError("its clients and their ids differ in number");
  return PooledExamples(given);
}

void write_file(const std::filesystem::path& path, const Fields& parts) {
  write_archive(path, [&](const AddValue& add) {
    add(kVersion);
    add(Value::structure(parts));
  });
}

PythonData read_file(const std::filesystem::path& path) {
  ArchiveReader reader(path);
  const Value version = reader.next();
  if (type_of(version) != Type(DType::kInt64) || reader.at_end())
    throw ValueError("{}: this is not data that Python saved for a run", path.string());
  if (version.item<int64_t>() != kVersion) {
    throw ValueError("{}: the data has format version {}, and this Hansa reads {}", path.string(),
                     version.item<int64_t>(), kVersion);
  }
  const Value all = reader.next();
  std::map<std::string, Value> parts;
  for (size_t index = 0; index < all.size(); ++index) parts[all.name(index)] = all[index];
  PythonData data;
  if (parts.contains("batch")) data.batch = deserialize_type(parts["batch"].item<std::string>());
  if (parts.contains("test")) data.test = examples_of(parts["test"], "test");
  if (!parts.contains("keys")) {
    data.train = examples_of(all["train"], "data");
    return data;
  }
  Recipe& recipe = data.recipe.emplace();
  recipe.keys = parse_setting("data", parts["keys"].item<std::string>(), {path.string(), {}});
  if (const Setting* format = recipe.keys.find("format"); format && format->text() == kPythonFormat)
    format->fail("expected a format of files");
  if (parts.contains("regression")) recipe.regression = parts["regression"].item<bool>();
  if (parts.contains("table")) recipe.table = table_of(parts["table"], "the table");
  if (parts.contains("test_table"))
    recipe.test_table = table_of(parts["test_table"], "the test table");
  return data;
}

}  // namespace

DataSettings Recipe::settings() const {
  return table ? read_data_settings(keys, table, test_table) : read_data_settings(keys);
}

DataSettings python_data_settings(PythonData data) {
  const auto shared = std::make_shared<const PythonData>(std::move(data));
  DataSettings settings{
      .read = [shared](const DataRequest& request) { return read_data(*shared, request); },
      .python = shared};
  if (shared->recipe && !shared->recipe->table && !shared->test) {
    settings.source =
        read_data_settings(settings.table.emplace(copy_as("data", shared->recipe->keys))).source;
  } else {
    settings.table =
        parse_setting("data", fmt::format("{{ format = {:?} }}", kPythonFormat), {"data", {}});
  }
  return settings;
}

void save_python_data(const DataSettings& settings, uint64_t seed,
                      const std::filesystem::path& path) {
  HANSA_CHECK(settings.python != nullptr);
  settings.read({.seed = seed, .regression = std::nullopt});
  const PythonData& data = *settings.python;
  Fields parts;
  if (const std::optional<Recipe>& recipe = data.recipe) {
    parts.emplace_back("keys", to_toml(recipe->keys));
    if (recipe->regression) parts.emplace_back("regression", *recipe->regression);
    if (recipe->table) parts.emplace_back("table", value_of(*recipe->table));
    if (recipe->test_table) parts.emplace_back("test_table", value_of(*recipe->test_table));
  }
  if (data.train) parts.emplace_back("train", value_of(*data.train));
  if (data.test) parts.emplace_back("test", value_of(*data.test));
  if (data.batch) parts.emplace_back("batch", serialize_type(*data.batch));
  write_file(path, parts);
}

void save_site_examples(const PooledExamples& examples, const std::filesystem::path& path) {
  write_file(path, {{"train", value_of(examples)}});
}

data::RawData read_site_examples(const std::filesystem::path& path) {
  const PythonData data = read_file(path);
  if (!data.train)
    throw ValueError("{}: expected saved examples, but it names other data", path.string());
  return {.train = data.train->split(true), .origin = "data"};
}

DataSettings read_python_format(const Setting& table) {
  if (const Setting* key = table.find("path")) {
    const auto read = [path = key->path(), place = key->place()](const DataRequest& request) {
      return with_context([&] { return place; },
                          [&] { return read_data(read_file(path), request); });
    };
    return with_validation({read}, table);
  }
  return {[format = table["format"]](const DataRequest&) -> data::Federation {
    format.fail(
        "this run's data came from Python, and is not kept with it. To evaluate or predict, give "
        "the examples with --data FILE.npz or FILE.csv. To train, give it to hansa.train again, or "
        "name a file: --set 'data={format=\"npz\", path=\"FILE.npz\"}'");
  }};
}

}  // namespace hansa::program
