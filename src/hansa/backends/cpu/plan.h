// Internal. A program with its kernels prepared and its memory laid out.
#pragma once

#include <cstdint>
#include <vector>

#include "hansa/engine/program.h"

namespace hansa::engine {

/// A value lives in one of three places. A constant belongs to the plan. A value with a static
/// shape that stays inside the plan has a fixed place in the thread's arena, and costs nothing at
/// run time. Any other value is owned: it is a counted tensor, which takes over the buffer of an
/// input that nothing else holds, or else comes from the block pool.
struct Home {
  enum class Kind : uint8_t { kUnused, kConstant, kArena, kOwned };
  Kind kind = Kind::kUnused;
  size_t offset = 0;
};

struct Step {
  enum class Kind : uint8_t { kKernel, kView, kProduce, kDynamic };

  struct OwnedOutput {
    Id value;
    /// Inputs whose buffer it may take over, best first.
    std::vector<Id> donors;
  };

  Kind kind = Kind::kDynamic;
  /// Whether it is over too soon to look for an interruption first.
  bool is_brief = false;
  const Instruction* instruction = nullptr;
  Kernel kernel;
  /// For `kKernel`.
  std::vector<OwnedOutput> owned_outputs;
  /// For each input, whether it is owned and this is its last use.
  std::vector<uint8_t> last_use;
  /// The owned values that die here.
  std::vector<Id> releases;
};

/// Immutable, and shared by all threads.
struct Plan {
  Plan() = default;
  // Steps point into the program.
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;

  Program program;
  std::vector<Step> steps;
  std::vector<Home> homes;
  /// For each result, whether it can be moved out of its slot.
  std::vector<uint8_t> moves_result;
  /// All kernels share the scratch memory at the arena's end.
  size_t scratch_offset = 0;
  size_t arena_bytes = 0;
  /// Whether it multiplies by weights and takes their gradient. Such a plan flushes denormals.
  bool is_training_step = false;
};

/// With `use_shapes` false, every instruction takes the dynamic path.
std::shared_ptr<const Plan> make_plan(Program program, bool use_shapes);

/// Given the plan's program and one step per instruction, sets all that concerns memory, and drops
/// the steps that are left with nothing to do.
void plan_memory(Plan& plan);

}  // namespace hansa::engine
