// Settings, and the files that `hansa.program` writes.
#include <nanobind/stl/filesystem.h>

#include "bindings/common.h"
#include "bindings/ranks.h"
#include "hansa/base/nesting.h"
#include "hansa/formats/archive.h"
#include "hansa/formats/value_format.h"
#include "hansa/program/lent_model_file.h"
#include "hansa/program/model_file.h"
#include "hansa/program/settings/settings_file.h"
#include "hansa/program/stored_experiment.h"
#include "hansa/run/csv_cells.h"
#include "hansa/run/event_file.h"
#include "hansa/run/sampling.h"

namespace hansa::python {
namespace {

namespace fs = std::filesystem;
using program::Setting;

/// `value` holds only dictionaries, lists and Python's own scalars.
Setting to_setting(const std::string& key, nb::handle value, const Setting::Origin& origin,
                   int depth = 0) {
  check_nesting(depth, "the experiment");
  Setting::Content content;
  if (nb::isinstance<nb::dict>(value)) {
    auto& table = content.emplace<Setting::Table>();
    for (const auto& [python_name, entry] : nb::cast<nb::dict>(value)) {
      const auto name = nb::cast<std::string>(python_name);
      table.emplace_back(name, to_setting(Setting::child_key(key, name), entry, origin, depth + 1));
    }
  } else if (nb::isinstance<nb::list>(value)) {
    auto& array = content.emplace<Setting::Array>();
    for (const nb::handle item : value) {
      array.push_back(to_setting(Setting::child_key(key, array.size()), item, origin, depth + 1));
    }
  } else if (nb::isinstance<nb::bool_>(value)) {
    content = nb::cast<bool>(value);
  } else if (nb::isinstance<nb::int_>(value)) {
    content = nb::cast<int64_t>(value);
  } else if (nb::isinstance<nb::float_>(value)) {
    content = nb::cast<double>(value);
  } else {
    content = nb::cast<std::string>(value);
  }
  return {key, origin, std::move(content)};
}

void write_archive(const fs::path& path, const std::vector<Tensor>& tensors) {
  hansa::write_archive(path, [&](const AddValue& add) {
    for (const Tensor& tensor : tensors) add(tensor);
  });
}

std::optional<std::vector<Tensor>> read_archive(const fs::path& path) {
  try {
    std::vector<Tensor> tensors;
    for (ArchiveReader archive(path); !archive.at_end();) {
      tensors.push_back(archive.next().tensor());
    }
    return tensors;
  } catch (const DamageError&) {
    return std::nullopt;
  }
}

void write_event(program::EventFile& file, int64_t step,
                 const std::vector<std::pair<std::string, Tensor>>& entries) {
  Event event{.wall_time = program::wall_time(), .step = step};
  for (const auto& [tag, values] : entries) {
    if (values.size() == 1) {
      event.scalars.emplace_back(tag, values.item<double>());
    } else {
      event.histograms.emplace_back(tag, values.to_vector<double>());
    }
  }
  file.write(event);
}

}  // namespace

void bind_program(nb::module_& module) {
  nb::class_<Setting>(module, "Settings")
      .def_static("from_file",
                  [](const fs::path& file) { return program::read_experiment_settings(file, {}); })
      .def_static("to_serve",
                  [](const fs::path& file) { return program::read_settings_to_serve(file, {}); })
      .def("has",
           [](const Setting& settings, const nb::args& names) {
             const Setting* at = &settings;
             for (const nb::handle name : names)
               at = at != nullptr ? at->find(nb::cast<std::string>(name)) : nullptr;
             return at != nullptr;
           })
      .def_static("from_dict",
                  [](const nb::dict& table, const std::string& source) {
                    return to_setting("", table, {source, {}});
                  })
      .def("parse_override", program::apply_override)
      .def("override", [](Setting& settings, const std::string& key, nb::handle value) {
        const Setting::Origin origin{"overrides", {}};
        settings.assign(key, origin, [&](const std::string& spelling) {
          return to_setting(spelling, value, origin);
        });
      });
  module.def("write_model_file", program::write_model_file, nb::call_guard<Running>());
  nb::class_<program::LentModelFile>(module, "LentModelFile")
      .def("__init__",
           [](program::LentModelFile* self, const fs::path& path, const learning::Model& model) {
             const std::shared_ptr<Ranks> ranks = current_ranks();
             const Running running;
             new (self) program::LentModelFile(path, model, ranks.get());
           })
      .def("write_assets", &program::LentModelFile::write_assets, nb::call_guard<Running>());

  module.def("write_archive", write_archive, nb::call_guard<Running>());
  module.def("read_archive", read_archive, nb::call_guard<Running>(), "None if it is damaged.");
  module.def("write_atomically", [](const fs::path& path, const nb::bytes& content) {
    write_atomically(path, view_of(content));
  });
  module.def("sample_cohort", program::sample_cohort, "population"_a, "cohort"_a, "seed"_a,
             "round"_a);
  module.def("text_cell", program::text_cell);
  nb::class_<program::EventFile>(module, "EventFile")
      .def(nb::init<const fs::path&>())
      .def("write", write_event, "One number is a scalar, and several are a histogram.");

  module.def("serialize_value", [](const Value& value, const Type& type) {
    return to_bytes([&] {
      const Running running;
      return serialize_value(value, type);
    }());
  });
  module.def("deserialize_value", [](const nb::bytes& bytes) {
    const Type type = deserialize_value_type(view_of(bytes));
    return std::pair(deserialize_value(view_of(bytes), type), type);
  });
}

}  // namespace hansa::python
