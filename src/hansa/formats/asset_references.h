// Internal. Computations that name their assets, and do not hold them.
//
// A reference is a `Placeholder` with the asset's `dtype` and `shape`, and its hash in the
// attribute `_asset`. So such a computation can be serialized, printed and compiled, but not run.
#pragma once

#include "hansa/formats/asset.h"
#include "hansa/ir/expr.h"

namespace hansa {

/// With a reference for each constant that is an asset. It adds those to `assets`.
Expr without_assets(const Expr& computation, Assets& assets);
/// What it refers to. Throws a `ValueError` for a malformed reference.
AssetSpecs assets_named_in(const Expr& computation);
/// The inverse of `without_assets`. Throws a `ValueError` if `assets` lacks one.
Expr with_assets(const Expr& computation, const Assets& assets);

/// Those among `specs` that this process holds.
Assets held_assets(const AssetSpecs& specs);

}  // namespace hansa
