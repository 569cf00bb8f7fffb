// Internal. The instructions that normalisations are cut into, and the light convolutions that take
// them on. Their operands are known by their slots, since most are optional.
#pragma once

#include <optional>

#include "hansa/backends/cpu/kernels/channel_blocks.h"
#include "hansa/engine/program.h"

namespace hansa::engine {

enum class Slot {
  // Inputs.
  kX,
  kTable,
  kAddend,
  kFinishTable,
  kFinishAddend,
  kGrad,
  kGradTable,
  kGradAddend,
  kClamped,
  kFilter,
  kScale,
  kOffset,
  // Outputs.
  kY,
  kMoments,
  kPassed,
  kSums,
  kXGrad,
  kFilterGrad,
  kScaleGrad,
  kOffsetGrad,
  kCount,
};

/// `map_pixels`: x, table, [addend] -> y.
inline constexpr const char* kMapOp = "_MapPixels";
/// `measure_pixels`: x -> moments.
inline constexpr const char* kMeasureOp = "_MeasurePixels";
/// `gate_pixels`: grad, x, table, [addend, clamped] -> sums, [passed].
inline constexpr const char* kGateOp = "_GatePixels";
/// With `HansaGroupNormalize`'s attributes: x, scale, offset, [addend] -> y.
inline constexpr const char* kGroupNormOp = "_GroupNorm";
/// x, scale, offset, grad, [addend, clamped] -> the three gradients, [passed].
inline constexpr const char* kGroupNormGradOp = "_GroupNormGrad";
/// With their convolution's attributes, and the operands of `LightForward` or `LightBackward`.
/// @{
inline constexpr const char* kDepthwiseOp = "_Depthwise";
inline constexpr const char* kDepthwiseGradOp = "_DepthwiseGrad";
inline constexpr const char* kPointwiseOp = "_Pointwise";
inline constexpr const char* kPointwiseGradOp = "_PointwiseGrad";
/// @}

using Operands = std::initializer_list<std::pair<Slot, std::optional<Id>>>;

/// One of those ops, with the name and the attributes of `origin`.
Instruction slotted(std::string_view op, const Instruction& origin, Operands operands);
/// Adds the operands that have a value, or replaces those of the same slot.
void set_operands(Instruction& instruction, Operands operands);
std::optional<Id> operand(const Instruction& instruction, Slot slot);

/// Of the map that has this table. A gate's and a group norm's is that of `Slot::kTable`.
kernels::Clamp clamp_of(const Instruction& instruction, Slot table = Slot::kTable);
void set_clamp(Instruction& instruction, kernels::Clamp clamp, Slot table = Slot::kTable);

/// Lets one instruction take the place of an earlier one, as the program stood at first.
class Hoister {
 public:
  explicit Hoister(const Program& program);

  /// `merged` does the work of both, and goes to the earlier one's place. False, and nothing
  /// changes, if an input is not yet made there. Leaves dead code.
  bool merge(Instruction& earlier, Instruction& later, Instruction merged) const;

 private:
  std::vector<const Instruction*> makers_;
};

}  // namespace hansa::engine
