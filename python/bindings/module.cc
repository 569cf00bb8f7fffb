// The module `hansa._core`. Each area defines `void bind_AREA(nb::module_& m)` in its own file.
#include "bindings/common.h"
#include "hansa/base/version.h"

// The classes that all areas share are in the module itself; any other area has a submodule.
#define HANSA_SHARED(area)                     \
  void bind_##area(nanobind::module_& module); \
  bind_##area(module)
#define HANSA_AREA(area)                                \
  void bind_##area(nanobind::module_& module);          \
  nanobind::module_ area = module.def_submodule(#area); \
  bind_##area(area)

namespace hansa::python {

void bind_all(nb::module_& module) {
  HANSA_SHARED(errors);
  HANSA_SHARED(arrays);
  HANSA_SHARED(types);
  HANSA_SHARED(values);
  HANSA_SHARED(expr);
  HANSA_SHARED(symbols);
  HANSA_SHARED(running);
  HANSA_SHARED(runtime);

  HANSA_AREA(aggregators);
  HANSA_AREA(privacy);
  HANSA_AREA(analytics);

  HANSA_AREA(data);

  HANSA_AREA(language);
  HANSA_AREA(local);
  HANSA_AREA(framework);
  HANSA_AREA(graph);

  HANSA_AREA(program);

  HANSA_AREA(templates);

  HANSA_AREA(client_state);
  HANSA_AREA(ranks);

  HANSA_AREA(learning);
  HANSA_AREA(metrics);
  HANSA_AREA(algorithm);

  HANSA_AREA(run);
  HANSA_AREA(plain);
  HANSA_AREA(eager);
}

}  // namespace hansa::python

NB_MODULE(_core, module) {
  // Computations at the top of a user's module may well outlive the interpreter.
  nanobind::set_leak_warnings(false);
  module.attr("version") = std::string(hansa::version());
  hansa::python::bind_all(module);
}
