// Internal. The optimisations that all engines share. Each pass is one file, and keeps the
// program's results to within float32 rounding.
#pragma once

#include "hansa/engine/program.h"

namespace hansa::engine {

/// Turns reads and writes of variables with static shapes into values. A variable itself is read
/// once, and written only where something else may look at it, and at the end. So a value that is
/// overwritten before any read becomes dead code, and an update can be fused and done in place. An
/// anonymous variable that nothing else looks at goes away.
void promote_variables(Program& program);

/// Removes the instructions that no result needs, unless they have an effect that can be seen.
void remove_dead_code(Program& program);

/// Infers every shape again, from the parameters' shapes. Computes what depends on constants and
/// shapes alone, unless it is large. Skips instructions that change nothing, and turns those that
/// change only the shape into views.
void fold_constants(Program& program);

/// Comes after `fold_constants`. Makes one view of a view of a view, and one transpose of two in a
/// row, and skips those that then change nothing. Leaves dead code.
void collapse_transposes(Program& program);

/// Keeps one of each set of equal constants, and of equal instructions that are not stateful.
void merge_duplicates(Program& program);

}  // namespace hansa::engine
