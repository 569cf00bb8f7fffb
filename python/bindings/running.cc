// What surrounds long work: the GIL, signals, the floating-point mode, and the process's end.
#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cfenv>

#include "bindings/common.h"
#include "hansa/base/interrupt.h"

namespace hansa::python {
namespace {

/// The `Running`s that live, on all threads and on this one.
std::atomic<int> all_running = 0;
thread_local int running_here = 0;
/// Once the interpreter is ending, only the thread that ends it may work.
std::atomic<bool> is_ending = false;
thread_local bool ends_here = false;

void stop_if_ending() {
  if (!is_ending || ends_here) return;
  // A thread ends quietly on this.
  PyErr_SetNone(PyExc_SystemExit);
  throw nb::python_error();
}

void poll_python() {
  const nb::gil_scoped_acquire gil;
  if (!gil) throw ExecutionError("the Python interpreter is shutting down");
  stop_if_ending();
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

/// Daemon threads must be out of the runtime before its static objects are destroyed.
void stop_other_threads() {
  ends_here = true;
  is_ending = true;
  const nb::gil_scoped_release gil;
  // One that is blocked in the user's own code may never come out.
  for (int waits = 0; waits < 200 && all_running > running_here; ++waits)
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
}

nb::object call_back(nb::handle function, const nb::args& arguments) {
  try {
    nb::object result = nb::steal(PyObject_Call(function.ptr(), arguments.ptr(), nullptr));
    if (!result.is_valid()) throw nb::python_error();
    return result;
  } catch (const abi::__forced_unwind&) {
    park_thread();
  }
}

}  // namespace

void park_thread() {
  while (true) pause();
}

struct Running::State {
  Interruption interruption{poll_python};
  std::fenv_t callers_mode{};
  PyThreadState* thread = nullptr;
};

Running::Running() {
  stop_if_ending();
  state_ = std::make_unique<State>();
  ++all_running;
  ++running_here;
  state_->thread = PyEval_SaveThread();
  // TensorFlow and PyTorch may have the thread flush denormals, which would change results.
  std::fegetenv(&state_->callers_mode);
  std::fesetenv(FE_DFL_ENV);
}

Running::~Running() {
  std::fesetenv(&state_->callers_mode);
  try {
    PyEval_RestoreThread(state_->thread);
  } catch (const abi::__forced_unwind&) {
    park_thread();
  }
  --running_here;
  --all_running;
}

void bind_running(nb::module_& module) {
  nb::module_::import_("atexit").attr("register")(nb::cpp_function(stop_other_threads));
  pthread_atfork(nullptr, nullptr, [] { all_running = running_here; });
  module.def("call_back", call_back,
             "Calls a function for C++, safely if the interpreter ends meanwhile.");
  module.def(
      "abandon", [](nb::handle object) { object.inc_ref(); }, "The object is never destroyed.");
}

}  // namespace hansa::python
