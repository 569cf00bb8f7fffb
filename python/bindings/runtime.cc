#include "hansa/runtime/runtime.h"

#include <nanobind/stl/filesystem.h>

#include "bindings/common.h"
#include "bindings/ranks.h"
#include "hansa/backends/xla/pjrt/client.h"
#include "hansa/base/python_packages.h"
#include "hansa/engine/registry.h"

namespace hansa::python {
namespace {

void make_runtime(Runtime* self, int threads, std::optional<uint64_t> seed,
                  const std::string& engine, const std::string& device,
                  const std::string& tensorflow, bool allow_io, const XlaOptions& xla,
                  nb::callable on_notice) {
  const RuntimeOptions options{
      .threads = threads,
      .seed = seed,
      .engine = {.kind = engine,
                 .device = device,
                 .tensorflow = {tensorflow, allow_io},
                 .on_notice =
                     [notify = share(std::move(on_notice))](const std::string& notice) {
                       with_python([&] { (*notify)(to_text(notice)); });
                     },
                 .xla = xla},
      .ranks = current_ranks()};
  const Running running;
  new (self) Runtime(options);
}

nb::object run(Runtime& runtime, const Expr& computation, const std::optional<Value>& argument,
               std::optional<int64_t> clients) {
  return value_to_python([&] {
    const Running running;
    return runtime.run(Computation(computation), argument, {.clients = clients});
  }());
}

}  // namespace

void bind_runtime(nb::module_& module) {
  nb::class_<XlaOptions>(module, "XlaOptions")
      .def(
          "__init__",
          [](XlaOptions* self, const std::string& plugin, int group_size) {
            new (self) XlaOptions{.plugin = plugin, .group_size = group_size};
          },
          "plugin"_a, "group_size"_a);
  module.def("set_python_path", set_python_path);
  module.def(
      "xla_counts",
      [] {
        const xla::Counts counts = xla::counts();
        return std::map<std::string, int64_t>{{"compiled", counts.compiled},
                                              {"loaded", counts.loaded},
                                              {"runs", counts.runs},
                                              {"bytes_to_device", counts.bytes_to_device},
                                              {"bytes_to_host", counts.bytes_to_host}};
      },
      "What XLA has done in this process.");
  module.def("engine_names", [] {
    std::vector<std::string> names;
    for (const EngineDef& engine : engines()) names.push_back(engine.name);
    return names;
  });
  nb::class_<Runtime>(module, "Runtime")
      .def("__init__", make_runtime, "threads"_a, "seed"_a.none(), "engine"_a, "device"_a,
           "tensorflow"_a, "allow_io"_a, "xla"_a, "on_notice"_a)
      .def_prop_ro("threads", &Runtime::threads)
      .def("run", run, "computation"_a, "argument"_a.none(), "clients"_a.none(),
           "Gives the result as `Value.unpack` would.");
}

}  // namespace hansa::python
