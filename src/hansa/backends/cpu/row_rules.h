// Internal. What `skip_dead_rows` knows of the ops that treat each row by itself.
#pragma once

#include <optional>

#include "hansa/engine/program.h"

namespace hansa::engine {

/// When a row of the first output is zero, if all inputs are finite.
enum class Zeros {
  kUnknown,
  /// Where it is in every input that has rows, which all must.
  kInAll,
  /// Where it is in any input.
  kInAny,
  /// Where it is in the input `RowRule::carrier`. No other input's row then matters.
  kInCarrier,
};

struct RowRule {
  Zeros zeros = Zeros::kUnknown;
  size_t carrier = 0;
  /// The inputs that may have rows. Those after them are parameters.
  size_t inputs = SIZE_MAX;
};

/// Nothing unless the instruction is static, and gives finite results for any finite inputs.
std::optional<RowRule> row_rule(const Program& program, const Instruction& instruction);

/// For an instruction with a rule, and with its tensors taken as `count` rows: whether each row of
/// the outputs reads only the same row of that input.
bool follows_rows(const Program& program, const Instruction& instruction, size_t input,
                  int64_t count);

/// For a slice, or the gradient of one, that takes whole rows of the last axis but not all: a flag
/// for each row of the whole tensor.
std::optional<Tensor> sliced_rows(const Program& program, const Instruction& instruction);

}  // namespace hansa::engine
