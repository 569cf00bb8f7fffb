// Internal. A splice whose random ops draw what they would if they had been built in place. A draw
// is keyed by its node's name, which an ordinary splice changes.
#pragma once

#include <optional>
#include <string_view>

#include "hansa/ir/expr.h"
#include "hansa/local/symbols.h"

namespace hansa::internal {

/// An engine leaves it out of a node's key. A second such splice in a graph gets another scope, and
/// so other draws.
inline constexpr std::string_view kTransparentScope = "in_place/";

/// Otherwise as `deserialize_and_call_tf_computation`.
Symbols splice_transparently(const Expr& computation, const std::optional<Symbols>& argument,
                             const GraphBuilder& graph);

}  // namespace hansa::internal
