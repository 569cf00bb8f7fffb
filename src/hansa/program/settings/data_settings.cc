#include "hansa/program/settings/data_settings.h"

#include "hansa/base/file.h"
#include "hansa/base/limits.h"
#include "hansa/data/format_defs.h"
#include "hansa/data/limits.h"
#include "hansa/program/settings/column_settings.h"
#include "hansa/program/settings/declared_settings.h"
#include "hansa/program/settings/kinds.h"
#include "hansa/program/settings/model_settings.h"
#include "hansa/program/settings/partition_settings.h"
#include "hansa/program/settings/python_data.h"
#include "hansa/run/layout.h"

namespace hansa::program {
namespace {

using data::Partitioner;
using data::internal::FormatDef;
using Names = std::vector<std::string>;

double read_positive(const Setting& setting) {
  if (setting.number() <= 0) {
    setting.fail(fmt::format("expected a positive number, got {}", setting.number()));
  }
  return setting.number();
}

double read_fraction(const Setting& setting) {
  if (setting.number() < 0 || setting.number() >= 1) {
    setting.fail(fmt::format("expected at least 0 and less than 1, got {}", setting.number()));
  }
  return setting.number();
}

/// A list, or a count that stands for the numbers from 0.
Names read_classes(const Setting& setting) {
  if (!setting.is_integer()) return read_names(setting);
  Names names(setting.integer(2, limits::kClasses));
  for (size_t index = 0; index < names.size(); ++index) names[index] = std::to_string(index);
  return names;
}

std::map<std::string, Names> read_categories(const Setting& table) {
  std::map<std::string, Names> categories;
  for (const auto& [column, list] : table.entries()) {
    if (list.items().empty() || std::ssize(list.items()) > limits::kCategories)
      list.fail(fmt::format("expected from 1 to {} values, got {}", limits::kCategories,
                            list.items().size()));
    categories[column] = read_names(list);
  }
  return categories;
}

using Reader = std::function<data::Federation(const DataRequest&)>;

/// Has `read` use the table's `seed` and its `public_encoding`, unless the request brings an
/// encoding of its own.
Reader with_own_request(const Setting& table, Reader read) {
  if (const Setting* key = table.find("seed")) {
    read = [inner = std::move(read), seed = key->integer(0)](DataRequest request) {
      request.seed = seed;
      return inner(request);
    };
  }
  const Setting* key = table.find("public_encoding");
  if (key == nullptr) return read;
  return [read = std::move(read), path = key->path(), place = key->place()](DataRequest request) {
    if (!request.encoding)
      request.encoding = with_context([&] { return place; }, [&] { return read_encoding(path); });
    return read(request);
  };
}

/// Sets either the column of the clients or the partition.
void read_clients_of(const Setting& table, data::Roles& roles, data::Preparation& preparation) {
  const Setting* column = table.find("client_column");
  if (column != nullptr) roles.client = read_name(*column);
  const Setting* partition = table.find("partition");
  if (partition == nullptr) return;
  if (column != nullptr) {
    partition->fail(
        "the clients are already given by `client_column`; remove that, and list the `features` "
        "if that column should not become one");
  }
  const auto by_column = [&](const Setting& own) {
    roles.client = read_name(own["column"]);
    return Partitioner();
  };
  std::vector<Kind<Partitioner>> kinds = partition_kinds();
  kinds.push_back({"column", {"column"}, by_column});
  preparation.partition = read_kind(*partition, kinds);
  const std::string& kind = (*partition)["kind"].text();
  preparation.partition_ignores_labels = kind == "iid" || kind == "quantity_skew";
}

void read_held_out(const Setting& table, data::Preparation& preparation) {
  if (const Setting* flag = table.find("test_at_clients"))
    preparation.test_at_clients = flag->boolean();
  if (const Setting* flag = table.find("merge_test")) preparation.merge_test = flag->boolean();
  if (const Setting* fraction = table.find("test_fraction")) {
    // Beside a path, zero says only what the path implies: that nothing is held out.
    if (table.find("test_path") == nullptr || preparation.merge_test) {
      preparation.test_fraction = read_fraction(*fraction);
    } else if (read_fraction(*fraction) > 0) {
      fraction->fail("the test examples are already given by `test_path`; remove one of the two");
    }
  }
  if (const Setting* is_public = table.find("public_test"))
    preparation.public_test = is_public->boolean();
  const Setting* fraction = table.find("validation_fraction");
  if (fraction != nullptr) preparation.validation_fraction = read_fraction(*fraction);
  if (const Setting* clients = table.find("validation_clients")) {
    if (fraction != nullptr) clients->fail("expected this or `validation_fraction`, not both");
    if (clients->is_array()) {
      preparation.validation_ids = read_names(*clients);
    } else {
      preparation.validation_clients = clients->integer(0, limits::kClients);
    }
  }
}

data::Preparation read_preparation(const Setting& table, const Names& keys, data::Roles& roles) {
  read_columns(table, roles);

  data::Preparation preparation;
  read_clients_of(table, roles, preparation);
  read_held_out(table, preparation);
  // A default is read only where its key is allowed, so that the resolved file can be read again.
  if (std::count(keys.begin(), keys.end(), "missing") > 0) {
    preparation.missing = static_cast<data::Missing>(
        table.get("missing", "error").choice(data::missing_rule_names()));
    preparation.standardize = table.get("standardize", false).boolean();
  }
  if (const Setting* rule = table.find("unknown_categories")) {
    preparation.ignore_unknown = rule->choice({"error", "ignore"}) == 1;
  }
  if (const Setting* classes = table.find("classes")) preparation.classes = read_classes(*classes);
  if (const Setting* lists = table.find("categories"))
    preparation.categories = read_categories(*lists);
  if (const Setting* by = table.find("divide_by")) preparation.divide_by = read_positive(*by);
  if (const Setting* shape = table.find("shape")) {
    std::vector<int64_t> dims;
    for (const Setting& dim : shape->items()) dims.push_back(dim.integer(1));
    preparation.shape = with_context([&] { return shape->place(); }, [&] { return Shape(dims); });
  }
  return preparation;
}

/// No format stands for a table in memory.
Names keys_of(const FormatDef* format) {
  Names keys = {"partition",       "test_fraction",   "validation_clients", "validation_fraction",
                "classes",         "public_encoding", "public_test",        "seed",
                "test_at_clients", "merge_test"};
  const auto add_if = [&](bool applies, const Names& more) {
    if (applies) keys.insert(keys.end(), more.begin(), more.end());
  };
  using enum FormatDef::Columns;
  const FormatDef::Columns columns = format != nullptr ? format->columns : kAll;
  add_if(format != nullptr, {"path"});
  add_if(format != nullptr && format->takes_test_path, {"test_path"});
  add_if(columns != kNone, {"label_column"});
  add_if(columns == kAll, {"client_column", "features", "categorical", "categories",
                           "unknown_categories", "inputs", "weight_column"});
  add_if(format == nullptr || format->has_numbers,
         {"standardize", "missing", "shape", "divide_by"});
  if (format != nullptr) add_if(true, format->declaration.parameter_names());
  return keys;
}

data::Source read_file_options(const Setting& table, const FormatDef& format) {
  data::Source source{.format = format.format};
  source.path = table["path"].path();
  if (const Setting* path = table.find("test_path")) source.test_path = path->path();
  source.options = read_values(table, format.declaration);
  // These keys have fields of their own.
  const declared::Values& values = source.options;
  if (const Setting* encoding = table.find("encoding")) source.encoding = read_name(*encoding);
  if (const Setting* delimiter = table.find("delimiter")) {
    const std::string& text = delimiter->text();
    if (text.size() != 1 || text == "\"" || text == "\n" || text == "\r") {
      delimiter->fail(
          fmt::format("expected one character, such as \";\" or \"\\t\", got {:?}", text));
    }
    source.delimiter = text.front();
  }
  if (values.has("decimal")) source.decimal = values.text("decimal").front();
  if (values.has("header_line")) source.header_line = values.integer("header_line");
  if (const Setting* split = table.find("split")) source.split = read_name(*split);
  if (const Setting* split = table.find("test_split")) source.test_split = read_name(*split);
  if (values.has("by")) source.by_file = values.text("by") == "file";
  if (values.has("sequence_length")) source.sequence_length = values.integer("sequence_length");
  return source;
}

DataSettings read_format(const Setting& table, const FormatDef& format) {
  data::Source source = read_file_options(table, format);
  const data::Preparation preparation = read_preparation(table, keys_of(&format), source.roles);
  const auto read = [=, place = table["path"].place()](const DataRequest& request) {
    return with_context([&] { return place; },
                        [&] { return data::read_federation(source, preparation, request); });
  };
  return {with_own_request(table, read), source};
}

}  // namespace

DataSettings with_validation(DataSettings settings, const Setting& table) {
  const Setting* key = table.find("validation_clients");
  if (key == nullptr) key = table.find("validation_fraction");
  if (key == nullptr) return settings;
  data::Preparation preparation;
  read_held_out(table, preparation);
  settings.read = [read = settings.read, preparation,
                   place = key->place()](const DataRequest& request) {
    data::Federation federation = read(request);
    with_context([&] { return place; },
                 [&] { hold_out_validation(federation, preparation, request.seed); });
    return federation;
  };
  return settings;
}

DataSettings read_data_settings(const Setting& table) {
  std::vector<Kind<DataSettings>> kinds;
  for (const FormatDef& format : data::internal::format_defs()) {
    kinds.push_back({format.declaration.name, keys_of(&format),
                     [&format](const Setting& own) { return read_format(own, format); }});
  }
  kinds.push_back(
      {kPythonFormat, {"path", "validation_clients", "validation_fraction"}, read_python_format});
  return read_kind(table, kinds, "format");
}

DataSettings read_data_settings(const Setting& table, data::TablePtr train, data::TablePtr test) {
  table.allow_keys(keys_of(nullptr));
  data::RawData raw{.train = {std::move(train)},
                    .test = {std::move(test)},
                    .test_fraction = 0.2,
                    .origin = "the table"};
  const data::Preparation preparation = read_preparation(table, keys_of(nullptr), raw.roles);
  if (raw.test && preparation.test_fraction && !preparation.merge_test) {
    table["test_fraction"].fail("the test examples are already given; remove one of the two");
  }
  return {with_own_request(table, [=](const DataRequest& request) {
    return data::federate(raw, preparation, request);
  })};
}

void ask_for(const learning::Model& model, DataRequest& request) {
  request.model_batch = model.batch;
  request.ignored_label = model.ignored_label;
  request.tokens = model.tokens;
}

data::Encoding read_encoding(const std::filesystem::path& path) {
  const std::filesystem::path file = is_directory(path) ? path / layout::kEncoding : path;
  const std::string text = read_small_file(file, limits::kDataFileBytes);
  return with_context([&] { return file.string(); }, [&] { return data::parse_encoding(text); });
}

data::Federation read_data_alone(const Setting& top) {
  DataRequest request{.seed = static_cast<uint64_t>(top.get("seed", 0).integer(0)),
                      .regression = std::nullopt,
                      .is_private = top.find("privacy") != nullptr,
                      .is_preview = true};
  if (const Setting* model = top.find("model")) {
    const ModelSettings own = model->find("path") != nullptr
                                  ? read_model_settings(*model)
                                  : ModelSettings{.loss = read_loss(*model)};
    request.regression = needs_numbers(own.loss, top);
    if (own.file) ask_for(own.file->model, request);
  }
  return read_data_settings(top["data"]).read(request);
}

}  // namespace hansa::program
