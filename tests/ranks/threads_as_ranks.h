// A job whose ranks are threads of this process, so that many cases run quickly and without MPI.
#pragma once

#include <functional>
#include <memory>

#include "hansa/runtime/ranks.h"

namespace hansa::test {

using RanksPtr = std::shared_ptr<Ranks>;

/// Calls `body` once for each rank, side by side. An exception from it fails the test.
void on_ranks(int size, const std::function<void(const RanksPtr& ranks)>& body);

}  // namespace hansa::test
