// Internal. Makes the module of one of TFF's XLA computations fit for a PJRT plugin.
#pragma once

#include <string>

#include "hansa/formats/wire/federated.pb.h"
#include "hansa/types/type.h"

namespace hansa::wire {

/// What `XlaModule::bytes` holds. TFF's own module has tuples as parameters, which PJRT cannot
/// pass, and its bindings number the tensors in them. Throws as `XlaProgram::as_graph` does.
std::string flat_module(const Computation::Xla& xla, const hansa::Type& type);

}  // namespace hansa::wire
