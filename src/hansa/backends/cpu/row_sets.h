// Internal. Sets of a matrix's rows that are known only when a plan runs, as flags that it
// computes.
#pragma once

#include <map>
#include <optional>
#include <tuple>

#include "hansa/engine/program.h"

namespace hansa::engine {

/// A tensor counts as `count` rows of equal length, whatever its shape.
struct RowSet {
  static RowSet all() { return {.is_all = true}; }
  static RowSet none() { return {}; }
  bool is_none() const { return !is_all && flags.empty(); }

  bool is_all = false;
  int64_t count = 0;
  /// The set is the union of these boolean tensors, each with `count` elements. They are sorted.
  std::vector<Id> flags;
};

/// Makes the instructions that compute sets, each once. It may give too large a set, never too
/// small a one.
class RowSets {
 public:
  explicit RowSets(Program& program) : program_(program) {}

  RowSet flagged(Id flags) const;
  RowSet constant(const Tensor& flags);
  /// Where a float32 tensor is not zero.
  RowSet nonzero(Id factors);
  /// The rows of an attention's keys that those of its queries see.
  RowSet seen_by(const Instruction& attention, const RowSet& queries);

  static RowSet either(const RowSet& a, const RowSet& b);
  RowSet both(const RowSet& a, const RowSet& b);

  /// The set as one tensor. Nothing if it is all or none, or has another count of rows.
  std::optional<Id> flags_of(const RowSet& set, int64_t count);

  /// Puts the instructions into the program, where they may be dead code.
  void add_to_program();

 private:
  Id make(const OpDef& op, std::vector<Id> inputs, int64_t count, const std::string& variant = {},
          const Attrs& attrs = {});

  Program& program_;
  std::vector<Instruction> code_;
  std::map<std::tuple<const OpDef*, std::vector<Id>, std::string>, Id> made_;
  std::map<std::vector<bool>, Id> constants_;
};

}  // namespace hansa::engine
