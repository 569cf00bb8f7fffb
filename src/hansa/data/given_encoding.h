// Internal. An encoding that was made elsewhere, in place of one that is fitted.
#pragma once

#include "hansa/data/federation.h"

namespace hansa::data::internal {

/// Fills in the roles that the user has left open, so that the columns are read as `encoding`
/// needs.
void complete_roles(Roles& roles, const Encoding& encoding);

/// The request's encoding. Throws a `ValueError` that names the key, unless the data's `outline`,
/// its preparation and the model all agree with it.
Encoding adopt_encoding(const Encoding& outline, const RawData& raw, const Preparation& preparation,
                        const DataRequest& request);

}  // namespace hansa::data::internal
