#include "hansa/templates/processes.h"

#include "hansa/language/federated.h"

namespace hansa {
namespace {

using Fault = TemplateError::Fault;

template <typename... Args>
[[noreturn]] void refuse(Fault fault, fmt::format_string<Args...> format, Args&&... args) {
  throw TemplateError(fault, fmt::format(format, std::forward<Args>(args)...));
}

bool has_fields(const Type& type) { return type.is_struct() && type.size() > 0; }

Type find_state_type(const Type& initialize, const Type& next) {
  if (initialize.parameter()) {
    refuse(Fault::kInitializeHasParameter, "initialize must take no parameter, but takes {}",
           *initialize.parameter());
  }
  const Type& first = initialize.result();
  if (!next.parameter())
    refuse(Fault::kStateNotAssignable, "next must take the state {}, but takes nothing", first);
  const Type& parameter = *next.parameter();
  const Type& state =
      has_fields(parameter) && !parameter.is_assignable_from(first) ? parameter[0] : parameter;
  if (!state.is_assignable_from(first)) {
    refuse(Fault::kStateNotAssignable,
           "initialize gives the state {}, which does not fit the first argument of next, {}",
           first, state);
  }
  const Type& result = next.result();
  if (!state.is_assignable_from(result) &&
      !(has_fields(result) && state.is_assignable_from(result[0]))) {
    refuse(Fault::kStateNotAssignable,
           "next takes the state {}, so it must give that, alone or first, but gives {}", state,
           result);
  }
  return state;
}

Computation initialize_all(const NamedProcesses& processes) {
  if (processes.empty()) throw ValueError("expected at least one process");
  for (const auto& [name, process] : processes) {
    internal::check_argument_count(process.next, 2, 2);
    internal::check_placed(process.state_type(), kServer, fmt::format("the state of '{}'", name));
  }
  return federated_computation([&] {
    std::vector<NamedTraced> states;
    for (const auto& [name, process] : processes) states.push_back({name, process.initialize()});
    return federated_zip(Traced::structure(states));
  });
}

/// Calls the processes in turn, and gathers what they give.
struct Calls {
  Traced call(const std::string& name, const MeasuredProcess& process, const Traced& state,
              const Traced& value) {
    const Traced output = with_context([&] { return fmt::format("process '{}'", name); },
                                       [&] { return process.next(state[name], value); });
    states.push_back({name, output["state"]});
    measurements.push_back({name, output["measurements"]});
    return output["result"];
  }

  Traced output(const Traced& result) const {
    return measured_output(federated_zip(Traced::structure(states)), result,
                           federated_zip(Traced::structure(measurements)));
  }

  std::vector<NamedTraced> states;
  std::vector<NamedTraced> measurements;
};

Type joint_state(const NamedProcesses& processes) {
  std::vector<Field> fields;
  for (const auto& [name, process] : processes)
    fields.push_back({name, process.state_type().member()});
  return at_server(Type::structure(std::move(fields)));
}

}  // namespace

void internal::check_placed(const Type& type, Placement placement, std::string_view what) {
  if (!type.is_at(placement))
    refuse(Fault::kPlacement, "{} must be placed at {}, but is {}", what, placement, type);
}

const Type& internal::check_argument_count(const Computation& next, size_t least, size_t most) {
  const Type& parameter = *next.type().parameter();
  if (!parameter.is_struct() || parameter.size() < least || parameter.size() > most) {
    refuse(Fault::kArgumentCount, "next must take {} arguments, but takes {}",
           least == most ? fmt::format("{}", least) : fmt::format("{} or {}", least, most),
           parameter);
  }
  return parameter;
}

IterativeProcess::IterativeProcess(Computation initialize_fn, Computation next_fn)
    : initialize(std::move(initialize_fn)),
      next(std::move(next_fn)),
      state_type_(find_state_type(initialize.type(), next.type())) {}

MeasuredProcess::MeasuredProcess(Computation initialize_fn, Computation next_fn)
    : IterativeProcess(std::move(initialize_fn), std::move(next_fn)) {
  const Type& result = next.type().result();
  const auto named = [&](size_t index, std::string_view name) {
    return result.fields()[index].name == name;
  };
  if (!result.is_struct() || result.size() < 3 || !named(0, "state") || !named(1, "result") ||
      !named(2, "measurements")) {
    refuse(Fault::kNotMeasuredOutput, "next must give <state,result,measurements>, but gives {}",
           result);
  }
}

AggregationProcess::AggregationProcess(Computation initialize_fn, Computation next_fn)
    : MeasuredProcess(std::move(initialize_fn), std::move(next_fn)) {
  internal::check_placed(state_type(), kServer, "an aggregation's state");
  const Type& parameter = internal::check_argument_count(next, 2, 3);
  internal::check_placed(parameter[1], kClients, "the value to aggregate");
  if (is_weighted()) internal::check_placed(parameter[2], kClients, "the weight");
  const Type& output = next.type().result();
  internal::check_placed(output["result"], kServer, "an aggregation's result");
  internal::check_placed(output["measurements"], kServer, "an aggregation's measurements");
}

EstimationProcess::EstimationProcess(Computation initialize_fn, Computation next_fn,
                                     Computation report_fn)
    : IterativeProcess(std::move(initialize_fn), std::move(next_fn)), report(std::move(report_fn)) {
  const std::optional<Type>& parameter = report.type().parameter();
  if (!parameter || !parameter->is_assignable_from(state_type())) {
    refuse(Fault::kStateNotAssignable, "report must take the state {}, but is {}", state_type(),
           report.type());
  }
}

EstimationProcess EstimationProcess::map(const Computation& function) const {
  return {initialize, next, federated_computation(state_type(), [&](const Traced& state) {
            return function(report(state));
          })};
}

Traced measured_output(const Traced& state, const Traced& result, const Traced& measurements) {
  return {{"state", state}, {"result", result}, {"measurements", measurements}};
}

Traced nothing_at_server() { return federated_value(Traced::tuple({}), kServer); }

Computation stateless_initialize() { return federated_computation(nothing_at_server); }

MeasuredProcess chain_measured_processes(const NamedProcesses& processes) {
  const Computation initialize = initialize_all(processes);
  const Type& first_value = (*processes[0].second.next.type().parameter())[1];
  const auto next = [&](const Traced& state, const Traced& values) {
    Calls calls;
    Traced value = values;
    for (const auto& [name, process] : processes) value = calls.call(name, process, state, value);
    return calls.output(value);
  };
  return {initialize, federated_computation(
                          {{"state", joint_state(processes)}, {"values", first_value}}, next)};
}

MeasuredProcess concatenate_measured_processes(const NamedProcesses& processes) {
  const Computation initialize = initialize_all(processes);
  std::vector<Field> inputs;
  for (const auto& [name, process] : processes)
    inputs.push_back({name, (*process.next.type().parameter())[1]});
  const auto next = [&](const Traced& state, const Traced& values) {
    Calls calls;
    std::vector<NamedTraced> results;
    for (const auto& [name, process] : processes)
      results.push_back({name, calls.call(name, process, state, values[name])});
    return calls.output(Traced::structure(results));
  };
  return {initialize,
          federated_computation(
              {{"state", joint_state(processes)}, {"values", Type::structure(inputs)}}, next)};
}

}  // namespace hansa
