// The ranks of this process's job.
#include "bindings/ranks.h"

#include <pthread.h>

#include "bindings/common.h"

namespace hansa::python {
namespace {

/// The GIL guards these.
bool is_forked = false;
bool is_settled = false;
std::shared_ptr<Ranks> joined;

/// Whether a launcher has started several tasks, of which this one works alone.
bool is_lone_task() { return !is_forked && !joined && launched_size() > 1; }

void settle() {
  // What a task starts inherits the launcher's variables, but is no rank.
  if (!std::exchange(is_settled, true) && launched_size() > 1)
    nb::module_::import_("os").attr("environ")["HANSA_MPI"] = "off";
}

void share_calls() {
  if (!is_lone_task()) return;
  if (is_settled) {
    throw ValueError(
        "this process has already begun to work alone; call hansa.ranks.share() before anything "
        "else of Hansa's");
  }
  joined = [] {
    const nb::gil_scoped_release gil;
    return launched_ranks();
  }();
  settle();
  // While the interpreter lives, and so before mpi4py ends MPI.
  nb::module_::import_("atexit").attr("register")(nb::cpp_function([] {
    const std::shared_ptr<Ranks> leaving = current_ranks();
    const nb::gil_scoped_release gil;
    if (leaving) leaving->leave();
  }));
}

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
  settle();
  return is_forked ? nullptr : joined;
}

void bind_ranks(nb::module_& module) {
  pthread_atfork(nullptr, nullptr, [] { is_forked = true; });
  module.def("share", share_calls);
  module.def("is_lone_task", is_lone_task);
  module.def("rank", [] { return current_ranks() ? current_ranks()->rank() : 0; });
  module.def("size", [] { return current_ranks() ? current_ranks()->size() : 1; });
  module.def("broadcast", broadcast);
}

}  // namespace hansa::python
