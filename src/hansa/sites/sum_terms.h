// Internal. What binds the keys of a secure sum to its task.
#pragma once

#include <span>

#include "hansa/rpc/masks.h"
#include "hansa/sites/protocol.pb.h"

namespace hansa::sites {

/// Of the program, the stage and the values that are broadcast: all that decides an update, but
/// for the site's own data and chance.
std::string work_digest(const wire::Task& task, std::span<const Tensor> broadcast);

/// What the sites of a masked task sign. `work` is its `work_digest`.
rpc::SumContext sum_context(wire::Task task, const std::string& work);

wire::KeyOffer to_wire(const rpc::KeyOffer& offer);
rpc::KeyOffer from_wire(const wire::KeyOffer& offer);

}  // namespace hansa::sites
