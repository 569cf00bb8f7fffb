// A population's examples, as if they were one client's.
#pragma once

#include "hansa/data/client_data.h"

namespace hansa::data {

/// In the order of the clients, of whom there must be some. They are copied into memory, unless
/// they already share a table.
Examples pooled(const ClientData& clients);

}  // namespace hansa::data
