#include "hansa/learning/compute.h"

#include "hansa/language/federated.h"

namespace hansa::learning {

Computation at_server_from(const std::function<Symbols(const GraphBuilder&)>& first) {
  return federated_computation([&] { return federated_eval(local_computation(first), kServer); });
}

Traced compute(const std::vector<Traced>& arguments,
               const std::function<Symbols(const Symbols& arguments)>& function) {
  const Traced all = Traced::tuple(arguments);
  if (all.type().is_local()) return local_computation(all.type(), function)(all);
  const Traced zipped = federated_zip(all);
  return federated_map(local_computation(zipped.type().member(), function), zipped);
}

}  // namespace hansa::learning
