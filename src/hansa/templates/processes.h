// Stateful processes: pairs of computations whose types follow a pattern. Each constructor checks
// the pattern, and throws a `TemplateError`.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "hansa/language/computation.h"

namespace hansa {

class TemplateError : public TypeError {
 public:
  enum class Fault {
    kInitializeHasParameter,
    kStateNotAssignable,
    kArgumentCount,
    kNotMeasuredOutput,
    kPlacement,
    kValueType,
  };

  TemplateError(Fault fault, const std::string& message)
      : TypeError("{}", message), fault_(fault) {}
  Fault fault() const { return fault_; }

 private:
  Fault fault_;
};

/// `initialize` is `( -> S)`. `next` takes and gives `S`, alone or as the first field of a struct.
struct IterativeProcess {
  IterativeProcess(Computation initialize_fn, Computation next_fn);

  /// `S` as `next` takes it, which may be wider than what `initialize` gives.
  const Type& state_type() const { return state_type_; }

  Computation initialize;
  Computation next;

 private:
  Type state_type_;
};

/// `next` gives `<state=S,result=R,measurements=M>`.
struct MeasuredProcess : IterativeProcess {
  MeasuredProcess(Computation initialize_fn, Computation next_fn);
};

/// `next` is `(<S@SERVER,{V}@CLIENTS[,{W}@CLIENTS]> ->
///   <state=S@SERVER,result=V@SERVER,measurements=M@SERVER>)`, where `W` is the weight.
struct AggregationProcess : MeasuredProcess {
  AggregationProcess(Computation initialize_fn, Computation next_fn);

  bool is_weighted() const { return next.type().parameter()->size() == 3; }
};

/// Tracks an estimate, which `report` takes from the state.
struct EstimationProcess : IterativeProcess {
  EstimationProcess(Computation initialize_fn, Computation next_fn, Computation report_fn);

  /// The process that reports `function` of this one's estimate.
  EstimationProcess map(const Computation& function) const;

  Computation report;
};

/// What a measured process's `next` gives.
Traced measured_output(const Traced& state, const Traced& result, const Traced& measurements);
/// `<>@SERVER`
Traced nothing_at_server();
/// `( -> <>@SERVER)`, for a process without state.
Computation stateless_initialize();

using NamedProcesses = std::vector<std::pair<std::string, MeasuredProcess>>;

// The state and the measurements of these have a field per process. Each process has its state and
// its measurements at the server, and takes one value besides the state.

/// Each process takes the result of the one before it.
MeasuredProcess chain_measured_processes(const NamedProcesses& processes);
/// Each process takes the field of its name, and gives that field of the result.
MeasuredProcess concatenate_measured_processes(const NamedProcesses& processes);

namespace internal {

/// Throws a `TemplateError` that names `what` unless `type` is placed there.
void check_placed(const Type& type, Placement placement, std::string_view what);
/// Throws a `TemplateError` unless the parameter of `next` has from `least` to `most` fields.
const Type& check_argument_count(const Computation& next, size_t least, size_t most);

}  // namespace internal
}  // namespace hansa
