// Internal. A tree's partial sums wait for their siblings, about one for each doubling of the
// cohort. Those of a large model would be most of a run's memory, so some of them wait in files.
#pragma once

#include <functional>
#include <vector>

#include "hansa/tensor/tensor.h"

namespace hansa::internal {

/// Whether so many sums like this one may wait in memory: 256 MiB of them, and always what the
/// workers need so that none is stored only to be fetched at once.
bool may_wait_in_memory(const std::vector<Tensor>& sum, size_t count, size_t workers);

/// Moves the sum to a nameless file, and gives what fetches it, once. If no file can be written, it
/// stays in memory, within that function.
std::function<std::vector<Tensor>()> put_in_file(std::vector<Tensor> sum);

}  // namespace hansa::internal
