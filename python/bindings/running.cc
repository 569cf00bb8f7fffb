#include <cfenv>

#include "bindings/common.h"

namespace hansa::python {

struct Running::State {
  nb::gil_scoped_release gil;
  std::fenv_t callers_mode{};
};

Running::Running() : state_(std::make_unique<State>()) {
  // TensorFlow and PyTorch may have the thread flush denormals, which would change results.
  std::fegetenv(&state_->callers_mode);
  std::fesetenv(FE_DFL_ENV);
}

Running::~Running() { std::fesetenv(&state_->callers_mode); }

}  // namespace hansa::python
