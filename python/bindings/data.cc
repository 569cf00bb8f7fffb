#include <nanobind/stl/filesystem.h>

#include <sstream>

#include "bindings/common.h"
#include "hansa/base/random.h"
#include "hansa/data/input.h"
#include "hansa/data/packed.h"
#include "hansa/data/readers/readers.h"
#include "hansa/data/readers/sqlite_source.h"
#include "hansa/data/readers/text_source.h"
#include "hansa/data/summary.h"
#include "hansa/engine/engine.h"
#include "hansa/language/computation.h"
#include "hansa/ops/tf/loader_ops.h"
#include "hansa/program/settings/python_data.h"
#include "hansa/tensor/random_dataset.h"

namespace hansa::python {
namespace {

using program::Setting;
using Columns = std::vector<std::pair<std::string, Tensor>>;

struct Clients {
  data::ClientDataPtr source;

  size_t checked(size_t client) const {
    if (client >= source->size()) throw ValueError("there is no client at index {}", client);
    return client;
  }
};

/// With what it was made from, which a run may have to read again.
struct Loaded {
  data::Federation federation;
  program::Recipe recipe;
};

Loaded load(program::Recipe recipe) {
  data::Federation federation = recipe.settings().read({.regression = recipe.regression});
  recipe.keys = recipe.keys.resolved();
  return {std::move(federation), std::move(recipe)};
}

std::optional<Clients> clients_of(const data::ClientDataPtr& source) {
  return source ? std::optional(Clients{source}) : std::nullopt;
}

data::TablePtr table_of(const Columns& columns, const std::string& origin) {
  std::vector<data::Column> all;
  for (const auto& [name, values] : columns) {
    const auto locate = [origin, name = name](int64_t row) {
      return fmt::format("{}: row {}, column '{}'", origin, row, name);
    };
    all.push_back({name, values, std::nullopt, origin, locate});
  }
  return std::make_shared<const data::Table>(std::move(all));
}

std::vector<Tensor> arrays_of(const data::Examples& examples) {
  auto batches = read_all(*data::make_batches(examples, {.batch_size = 0}));
  if (!batches.empty()) return std::move(batches.front());
  std::vector<Tensor> empty;
  for (const Type& leaf : examples.table->batch_type().leaves()) {
    empty.emplace_back(leaf.dtype(), leaf.shape().with_dim(0, 0));
  }
  return empty;
}

/// Bytes that are not UTF-8 come back whole, as those of a file's name do in Python.
nb::str text_of(const std::string& bytes) {
  PyObject* text = PyUnicode_DecodeUTF8(bytes.data(), std::ssize(bytes), "surrogateescape");
  if (text == nullptr) throw nb::python_error();
  return nb::steal<nb::str>(text);
}

/// Puts a dataset's components in another order.
class Permuted : public Dataset, public internal::RandomDataset {
 public:
  Permuted(DatasetPtr source, std::vector<size_t> order)
      : source_(std::move(source)), order_(std::move(order)) {}

  std::unique_ptr<Iterator> iterate() const override { return std::make_unique<Pass>(*this); }
  DatasetPtr with_key(uint64_t key) const override {
    return std::make_shared<Permuted>(internal::keyed(source_, key), order_);
  }

 private:
  struct Pass : Iterator {
    explicit Pass(const Permuted& dataset)
        : order(dataset.order_), source(dataset.source_->iterate()) {}

    bool next(std::vector<Tensor>& element) override {
      element.clear();
      if (!source->next(declared)) return false;
      for (const size_t leaf : order) element.push_back(std::move(declared.at(leaf)));
      return true;
    }

    const std::vector<size_t>& order;
    std::unique_ptr<Iterator> source;
    std::vector<Tensor> declared;
  };

  DatasetPtr source_;
  std::vector<size_t> order_;
};

Computation loading_computation(nb::callable load, const Type& element) {
  const auto loader = std::make_shared<internal::DatasetLoader>();
  loader->load = [load = share(std::move(load)),
                  order = graph_component_order(element)](const std::string& id) {
    const Value sequence = with_python([&] { return nb::cast<Value>((*load)(text_of(id))); });
    return std::make_shared<Permuted>(sequence.dataset(), order);
  };
  return local_computation(DType::kString, [&](const Symbols& id) {
    const GraphBuilder& graph = id.symbol().graph();
    const Symbol handle = graph.constant(Tensor::scalar<Handle>(loader));
    return Symbols::sequence(graph.apply("HansaLoadDataset", {handle, id.symbol()}), element);
  });
}

/// A struct is a list of names and parts, and anything else an array.
Value structure_of(nb::handle part) {
  if (!nb::isinstance<nb::list>(part)) return tensor_from_python(part);
  std::vector<std::pair<std::string, Value>> fields;
  for (const nb::handle field : part)
    fields.emplace_back(nb::cast<std::string>(field[0]), structure_of(field[1]));
  return Value::structure(std::move(fields));
}

void bind_given(nb::module_& module) {
  using data::PooledExamples;
  nb::class_<program::DataSettings>(module, "DataSettings")
      .def(
          "read",
          [](const program::DataSettings& self, uint64_t seed, bool is_private) {
            return Loaded{
                self.read({.seed = seed, .regression = std::nullopt, .is_private = is_private})};
          },
          "seed"_a = 0, "private"_a = false, nb::call_guard<Running>(),
          "As a run with no model would, to look at.");
  nb::class_<PooledExamples>(module, "Examples")
      .def(
          "__init__",
          [](PooledExamples* self, const std::string& origin, const std::vector<std::string>& ids,
             const nb::list& values, const std::optional<Type>& batch) {
            data::GivenExamples given{origin, ids};
            for (const nb::handle value : values) given.values.push_back(structure_of(value));
            const Running running;
            new (self) PooledExamples(given, batch);
          },
          "origin"_a, "ids"_a, "values"_a, "batch"_a.none());
  module.def(
      "given_settings",
      [](const PooledExamples& train, const std::optional<PooledExamples>& test,
         const std::optional<Type>& batch) {
        return program::python_data_settings({.train = train, .test = test, .batch = batch});
      },
      "train"_a, "test"_a.none(), "batch"_a.none());
  module.def(
      "loaded_settings",
      [](const Loaded& data, const std::optional<PooledExamples>& test,
         const std::optional<Type>& batch) {
        return program::python_data_settings(
            {.recipe = data.recipe, .loaded = data.federation, .test = test, .batch = batch});
      },
      "data"_a, "test"_a.none(), "batch"_a.none());
  module.def("save", program::save_python_data, "settings"_a, "request_seed"_a, "path"_a,
             nb::call_guard<Running>());
}

void bind_texts(nb::module_& module) {
  module.def("pack", [](const Tensor& values, const std::vector<int64_t>& lengths) {
    return data::internal::pack(values, lengths);
  });
  module.def("save_for_site", program::save_site_examples, nb::call_guard<Running>());
  module.def(
      "read_text",
      [](const std::filesystem::path& path, const std::string& encoding) {
        return data::internal::in_file(path,
                                       [&] { return data::internal::read_text(path, encoding); });
      },
      nb::call_guard<Running>());
  module.def("list_files", data::internal::list_files);
  module.def("ids_of_files", data::internal::ids_of_files);
  module.def(
      "read_passages",
      [](const Setting& keys) {
        return data::internal::read_passages(program::read_data_settings(keys).source);
      },
      nb::call_guard<Running>());
}

void bind_clients(nb::module_& module) {
  nb::class_<Clients>(module, "Clients")
      .def("ids",
           [](const Clients& self) {
             std::vector<nb::str> ids;
             for (size_t client = 0; client < self.source->size(); ++client) {
               ids.push_back(text_of(self.source->id(client)));
             }
             return ids;
           })
      .def("batch_type", [](const Clients& self) { return self.source->batch_type(); })
      .def(
          "load",
          [](const Clients& self, size_t client) {
            return arrays_of(self.source->load(self.checked(client)));
          },
          nb::call_guard<Running>())
      .def("cohort", [](const Clients& self, std::vector<size_t> cohort, int64_t batch_size,
                        int64_t epochs, std::optional<uint64_t> key, std::optional<int64_t> steps,
                        int64_t crop, bool flip, bool shuffle) {
        const data::Batching batching{batch_size, epochs, key, steps, {crop, flip}, shuffle};
        data::check_batching(batching, self.source->batch_type());
        return data::cohort_batches(self.source, std::move(cohort), batching);
      });
  module.def(
      "member",
      [](const Value& cohort, size_t position, uint64_t key) {
        const Value batches = cohort.client(position);
        return Value::sequence(internal::keyed(batches.dataset(), derive_key(key, position)),
                               batches.element_type());
      },
      nb::call_guard<Running>(), "`key` serves for the draws that are made outside any call.");
  module.def(
      "load_natively",
      [](const Expr& compiled) { native_engine()->load_program(*graph_program_of(compiled)); },
      nb::call_guard<Running>(), "Raises an error if the native engine cannot run it.");
  module.def("loading_computation", loading_computation,
             "`(str -> element*)`, which calls the function on a worker thread.");
}

void bind_federation(nb::module_& module) {
  nb::class_<Loaded>(module, "Federation")
      .def("splits",
           [](const Loaded& self) {
             const data::Federation& all = self.federation;
             return std::tuple(Clients{all.train}, clients_of(all.test),
                               clients_of(all.validation));
           })
      .def_prop_ro("test_has_clients",
                   [](const Loaded& self) { return self.federation.test_has_clients; })
      .def_prop_ro("classes", [](const Loaded& self) { return self.federation.classes; })
      .def("encoding", [](const Loaded& self) { return data::to_json(self.federation.encoding); })
      .def(
          "summary",
          [](const Loaded& self, bool as_json) {
            std::ostringstream out;
            (as_json ? data::write_summary_json : data::write_summary)(self.federation, out);
            return out.str();
          },
          nb::call_guard<Running>());
  module.def(
      "load",
      [](const Setting& keys, std::optional<bool> regression) {
        return load({.keys = keys, .regression = regression});
      },
      nb::call_guard<Running>());
  module.def(
      "from_tables",
      [](const Setting& keys, const Columns& train, const std::optional<Columns>& test,
         std::optional<bool> regression) {
        return load({keys, regression, table_of(train, "the table"),
                     test ? table_of(*test, "the test table") : nullptr});
      },
      nb::call_guard<Running>());
  module.def(
      "read_clients",
      [](const Setting& keys) {
        const data::RawData raw =
            data::read_source(program::read_data_settings(keys).source, {.as_stored = true});
        return std::pair(clients_of(data::clients_as_stored(raw.train, raw.roles)),
                         clients_of(data::clients_as_stored(raw.test, raw.roles)));
      },
      nb::call_guard<Running>());
  module.def("feature_names", [](const std::string& json) {
    std::vector<std::string> names;
    for (const data::Feature& feature : data::parse_encoding(json).features)
      names.push_back(feature.name);
    return names;
  });
  module.def(
      "encode",
      [](const std::string& encoding, const Columns& columns) {
        const data::Examples raw = data::all_examples(table_of(columns, "the table"));
        const data::Examples x = data::encode(data::parse_encoding(encoding), raw, false);
        return std::pair(x.table->batch_type()[0], arrays_of(x));
      },
      nb::call_guard<Running>());
  module.def(
      "partition",
      [](const Setting& keys, const Tensor& labels, uint64_t seed) {
        const data::Partition partition = program::read_partitioner(keys)(
            labels.values<int32_t>(), derive_key(seed, "partition"));
        return std::pair(partition.rows, Tensor::vector(partition.bounds));
      },
      nb::call_guard<Running>());
}

void bind_sqlite_records(nb::module_& module) {
  using data::internal::SqliteRecords;
  nb::class_<SqliteRecords>(module, "SqliteRecords")
      .def_ro("ids", &SqliteRecords::ids)
      .def("read", [](const SqliteRecords& self, size_t client) {
        const std::vector<std::string> records = [&] {
          const Running running;
          return self.read(client);
        }();
        std::vector<nb::bytes> all;
        for (const std::string& record : records) all.push_back(to_bytes(record));
        return all;
      });
  module.def("open_sqlite_records", data::internal::open_sqlite_records, "path"_a, "split"_a.none(),
             nb::call_guard<Running>());
}

}  // namespace

void bind_data(nb::module_& module) {
  bind_clients(module);
  bind_federation(module);
  bind_sqlite_records(module);
  bind_given(module);
  bind_texts(module);
}

}  // namespace hansa::python
