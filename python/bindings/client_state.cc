#include "bindings/common.h"
#include "bindings/ranks.h"
#include "hansa/runtime/client_state_store.h"

namespace hansa::python {
namespace {

nb::object run_round(ClientStateStore& store, Runtime& runtime, const Computation& computation,
                     const Value& argument) {
  return value_to_python([&] {
    const Running running;
    store.discard();
    Value result = runtime.run(computation, argument, {.sinks = {{"client_state", store.sink()}}});
    store.commit();
    return result;
  }());
}

}  // namespace

void bind_client_state(nb::module_& module) {
  nb::class_<ClientStateStore>(module, "Store")
      .def("__init__",
           [](ClientStateStore* self, const Value& initial, int64_t memory_bytes,
              const nb::bytes& folder) {
             new (self) ClientStateStore(initial, {memory_bytes, view_of(folder)});
             if (const std::shared_ptr<Ranks> ranks = current_ranks()) self->spread(*ranks);
           })
      .def("get", &ClientStateStore::get)
      .def("set",
           [](ClientStateStore& store, const std::string& id, const Value& state) {
             store.discard();
             store.stage(id, state);
             store.commit();
           })
      .def("ids", &ClientStateStore::ids)
      .def("bytes_on_disk", &ClientStateStore::bytes_on_disk)
      .def("cohort", &ClientStateStore::cohort)
      .def("run", run_round);
}

}  // namespace hansa::python
