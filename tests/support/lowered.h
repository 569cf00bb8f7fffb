#pragma once

#include "hansa/backends/cpu/executable.h"
#include "hansa/engine/lower.h"

namespace hansa::test {

/// As the native engine has it before its passes.
inline engine::Program lowered(const Subgraph& subgraph, const OpRegistry& ops) {
  return engine::lower(subgraph, ops, [](engine::Program function) {
    return engine::make_executable(std::move(function), true);
  });
}

}  // namespace hansa::test
