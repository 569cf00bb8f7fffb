// Transformations of the federated IR, under TFF's names where it has them.
//
// Each gives an expression with exactly the type, and the meaning, of the one that it is given,
// which may have free variables and repeated names. A call whose result is needed runs as often as
// before, so random values keep their distribution, though one seed may now give other draws.
// Time is linear in a block's length. If nothing changes, the expression itself comes back.
//
// Where a value of a narrower type takes the place of a variable (`int32[2]` for `int32[?]`, say)
// and that would show in the type of the whole, a local of the wider type holds it.
#pragma once

#include <optional>
#include <set>
#include <string>

#include "hansa/ir/traversal.h"

namespace hansa {

/// Names the compiled computations 1, 2, ... in printed order, also where one occurs twice.
/// It reports a change whenever there is one to name.
Transformed replace_compiled_computations_names_with_unique_names(const Expr& expr);

/// Gives each binding a name that no other binding and no free variable has. The first of a name
/// keeps it, and the others become `_var1`, `_var2` and so on.
Transformed uniquify_reference_names(const Expr& expr);

struct InlineOptions {
  /// If set, only the locals with these names.
  std::optional<std::set<std::string>> variable_names;
  /// Inlines a call even if it then runs more or less often, and a value of any size, as TFF does.
  /// That changes the meaning of random calls, and the result may be exponentially larger.
  bool duplicate_calls = false;
};

/// Puts locals' values in place of the references to them. A local stays if its value makes a call
/// and is used twice or inside a lambda, if it is used twice and has more than 64 parts, or if it
/// would come to lie more than 100 levels deep.
Transformed inline_block_locals(const Expr& expr, const InlineOptions& options = {});

/// `(x -> r)(a)` becomes `(let x=a in r)`, also where the lambda is the result of a block.
Transformed replace_called_lambda_with_block(const Expr& expr);

/// `<a,b>[1]` becomes `b`.
Transformed replace_selection_from_tuple_with_element(const Expr& expr);

/// Removes the locals that the result does not need, and the blocks that are left empty.
Transformed remove_unused_block_locals(const Expr& expr);

/// `federated_map(<(x -> x),v>)` becomes `v`, and so for the other maps and `federated_apply`.
Transformed remove_mapped_or_applied_identity(const Expr& expr);

/// Rewrites the sums, means, minimum, maximum and generic arithmetic in terms of the intrinsics
/// that TFF's C++ executors have: broadcast, value, eval, map, apply, zip, aggregate, select,
/// `sequence_map` and `sequence_reduce`. Floats are then added in cohort order.
///
/// The secure intrinsics stay. So do the two that those cannot express: `federated_collect`, and
/// generic arithmetic on two all-equal client values.
Transformed replace_intrinsics_with_bodies(const Expr& expr);

/// Rewrites the secure sums and `federated_secure_select` in terms of the same intrinsics. The
/// checks of the inputs' range stay, but nothing marks the result as needing cryptography.
Transformed replace_secure_intrinsics_with_insecure_bodies(const Expr& expr);

/// Inlines every called lambda, and binds each remaining call to a local of one flat block per
/// lambda. What is called is then an intrinsic, a compiled computation or a function from outside,
/// and all else is made of references, selections from them, structs, constants and lambdas of the
/// same form. Unused calls go. Throws a `LimitError` if the calls nest or multiply past a limit.
Transformed to_call_dominant(const Expr& expr);

/// Gives the call-dominant form in which a map of a map that nothing else uses is one map.
Transformed merge_chained_federated_maps_or_applys(const Expr& expr);

/// Merges chained maps, and then joins into one graph the calls of local computations that no
/// intrinsic separates. A lambda that captures nothing and makes only such calls becomes a compiled
/// computation. Each part keeps its own variables and random draws. A call stays by itself if its
/// datasets would need converting: if they are serialized, or its names reorder their components.
Transformed fuse_local_computations(const Expr& expr);

}  // namespace hansa
