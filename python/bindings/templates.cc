// The checks of the process templates. They take computations, so that their faults are reported.
#include "bindings/common.h"

namespace hansa::python {
namespace {

template <typename Process>
Type check(const Computation& initialize, const Computation& next) {
  return Process(initialize, next).state_type();
}

}  // namespace

void bind_templates(nb::module_& module) {
  module.def("check_iterative", check<IterativeProcess>, "Gives the state's type.");
  module.def("check_measured", check<MeasuredProcess>);
  module.def("check_aggregation", check<AggregationProcess>);
  module.def("check_estimation",
             [](const Computation& initialize, const Computation& next, const Computation& report) {
               return EstimationProcess(initialize, next, report).state_type();
             });
  module.def("chain", chain_measured_processes);
  module.def("concatenate", concatenate_measured_processes);
}

}  // namespace hansa::python
