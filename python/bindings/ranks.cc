// The ranks of this process's job.
#include "bindings/ranks.h"

#include <pthread.h>

#include "bindings/common.h"

namespace hansa::python {
namespace {

/// The GIL guards these.
bool is_forked = false;
std::optional<std::shared_ptr<Ranks>> joined;

nb::bytes broadcast(const nb::bytes& content) {
  const std::shared_ptr<Ranks> ranks = current_ranks();
  Value value(std::string(view_of(content)));
  if (ranks) {
    const Running running;
    value = ranks->broadcast(value);
  }
  return to_bytes(value.tensor().item<std::string>());
}

}  // namespace

std::shared_ptr<Ranks> current_ranks() {
  if (is_forked) return nullptr;
  if (joined) return *joined;
  const std::shared_ptr<Ranks> ranks = [] {
    const nb::gil_scoped_release gil;
    return launched_ranks();
  }();
  if (ranks && !joined) {
    // As in C++, where Python's copy of the environment does not see it.
    nb::module_::import_("os").attr("environ")["HANSA_MPI"] = "off";
    // While the interpreter lives, and so before mpi4py ends MPI.
    nb::module_::import_("atexit").attr("register")(nb::cpp_function([] {
      const std::shared_ptr<Ranks> leaving = current_ranks();
      const nb::gil_scoped_release gil;
      if (leaving) leaving->leave();
    }));
  }
  return joined.emplace(ranks);
}

void bind_ranks(nb::module_& module) {
  pthread_atfork(nullptr, nullptr, [] { is_forked = true; });
  module.def("rank", [] { return current_ranks() ? current_ranks()->rank() : 0; });
  module.def("size", [] { return current_ranks() ? current_ranks()->size() : 1; });
  module.def("broadcast", broadcast);
}

}  // namespace hansa::python
