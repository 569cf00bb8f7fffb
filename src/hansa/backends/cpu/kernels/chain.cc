#include "hansa/backends/cpu/kernels/chain.h"

#include <algorithm>
#include <utility>

#include "hansa/backends/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "hansa/backends/cpu/kernels/chain.cc"
#include <hwy/foreach_target.h>

#include "hansa/backends/cpu/kernels/elementwise-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hansa::kernels::HWY_NAMESPACE {
namespace {

// The other registers are for the ops' own use.
constexpr size_t kBlockVectors = kRegisters / 4;
constexpr size_t kBlock = kBlockVectors * kLanes;

/// A scalar or a temporary has one block, which serves for every element: its mask is zero.
struct Place {
  float* data;
  size_t index_mask;
};

// The block is a pack of variables: GCC keeps an array in memory across the switch.
template <typename Lanes, size_t... kIndex, typename... Vectors>
HWY_INLINE void run_block(std::span<const ChainLink> links, const Place* places, size_t index,
                          Lanes lanes, std::index_sequence<kIndex...>, Vectors... block) {
  const auto at = [=](int operand) {
    return places[operand].data + (index & places[operand].index_mask);
  };
  for (const ChainLink& link : links) {
    if (link.load != ChainLink::kNone) {
      const float* from = at(link.load);
      ((block = lanes.load(from + kIndex * kLanes)), ...);
    }
    if (const auto* unary = std::get_if<UnaryOp>(&link.op)) {
      with_constant(
          *unary, [&]<UnaryOp kOp>(Constant<kOp>) HWY_ATTR { ((block = apply<kOp>(block)), ...); });
    } else {
      const float* other = at(link.other);
      with_constant(*std::get_if<BinaryOp>(&link.op), [&]<BinaryOp kOp>(Constant<kOp>) HWY_ATTR {
        if (link.is_swapped) {
          ((block = apply<kOp>(lanes.load(other + kIndex * kLanes), block)), ...);
        } else {
          ((block = apply<kOp>(block, lanes.load(other + kIndex * kLanes))), ...);
        }
      });
    }
    if (link.store != ChainLink::kNone) {
      float* to = at(link.store);
      (lanes.store(block, to + kIndex * kLanes), ...);
    }
  }
}

template <typename Lanes, size_t... kIndex>
HWY_INLINE void start_block(std::span<const ChainLink> links, const Place* places, size_t index,
                            Lanes lanes, std::index_sequence<kIndex...> vectors) {
  run_block(links, places, index, lanes, vectors, (static_cast<void>(kIndex), zeros())...);
}

HWY_FLATTEN void run_blocks(std::span<const ChainLink> links,
                            std::span<const ChainOperand> operands, size_t first, size_t end) {
  HWY_ALIGN float blocks[kMostChainOperands][kBlock];
  Place places[kMostChainOperands];
  for (size_t number = 0; number < operands.size(); ++number) {
    const auto [kind, data] = operands[number];
    places[number] =
        kind == ChainOperand::Kind::kArray ? Place{data, ~size_t{0}} : Place{blocks[number], 0};
    if (kind != ChainOperand::Kind::kScalar) continue;
    for (size_t i = 0; i < std::min(kBlock, end - first); i += kLanes)
      store(splat(*data), blocks[number] + i);
  }
  for (; first + kBlock <= end; first += kBlock) {
    start_block(links, places, first, Whole(), std::make_index_sequence<kBlockVectors>());
  }
  for (; first < end; first += kLanes)
    start_block(links, places, first, Part(std::min(kLanes, end - first)),
                std::index_sequence<0>());
}

}  // namespace
}  // namespace hansa::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hansa::kernels {

HWY_EXPORT(run_blocks);

void run_chain(std::span<const ChainLink> links, std::span<const ChainOperand> operands,
               size_t first, size_t end) {
  HWY_DYNAMIC_DISPATCH(run_blocks)(links, operands, first, end);
}

}  // namespace hansa::kernels
#endif
