// What the two files of the submodule `learning` share.
#pragma once

#include "bindings/common.h"
#include "hansa/local/splice.h"

namespace hansa::python {

/// The result of a local computation that Python has traced, as part of `graph`.
inline Symbols splice(const Computation& function, const std::optional<Symbols>& argument,
                      const GraphBuilder& graph) {
  return deserialize_and_call_tf_computation(function.expr(), argument, graph).result;
}

void bind_learning_models(nb::module_& m);

}  // namespace hansa::python
