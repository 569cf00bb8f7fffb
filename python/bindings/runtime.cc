#include "hansa/runtime/runtime.h"

#include "bindings/common.h"
#include "bindings/ranks.h"
#include "hansa/engine/registry.h"

namespace hansa::python {
namespace {

void make_runtime(Runtime* self, int threads, std::optional<uint64_t> seed,
                  const std::string& engine, const std::string& device,
                  const std::string& tensorflow, bool allow_io, nb::callable on_notice) {
  const RuntimeOptions options{
      .threads = threads,
      .seed = seed,
      .engine = {.kind = engine,
                 .device = device,
                 .tensorflow = {tensorflow, allow_io},
                 .on_notice =
                     [notify = share(std::move(on_notice))](const std::string& notice) {
                       with_python([&] { (*notify)(to_text(notice)); });
                     }},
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
  module.def("engine_names", [] {
    std::vector<std::string> names;
    for (const EngineDef& engine : engines()) names.push_back(engine.name);
    return names;
  });
  nb::class_<Runtime>(module, "Runtime")
      .def("__init__", make_runtime, "threads"_a, "seed"_a.none(), "engine"_a, "device"_a,
           "tensorflow"_a, "allow_io"_a, "on_notice"_a)
      .def_prop_ro("threads", &Runtime::threads)
      .def("run", run, "computation"_a, "argument"_a.none(), "clients"_a.none(),
           "Gives the result as `Value.unpack` would.");
}

}  // namespace hansa::python
