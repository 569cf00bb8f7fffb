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

using Step = Chain::Step;

// A step hands its block to the next as arguments of a tail call. x86-64 and AArch64 pass so many
// vectors in registers, and going from op to op costs one jump.
constexpr size_t kBlockVectors = 8;
constexpr size_t kBlock = kBlockVectors * kLanes;

template <size_t>
using Held = Vector;

enum class Source { kHeld, kArray, kScalar };

template <typename>
struct Steps;

template <size_t... kIndex>
struct Steps<std::index_sequence<kIndex...>> {
  using Function = void (*)(const Step*, float* const* data, size_t index, Held<kIndex>... block);

  template <Source kSource>
  struct Operand {
    HWY_INLINE Operand(const Chain::Place& place, float* const* data, size_t index)
        : at(kSource == Source::kHeld     ? nullptr
             : kSource == Source::kScalar ? data[place.operand]
                                          : data[place.operand] + (index & place.index_mask)) {}

    HWY_INLINE Vector read(Vector held, size_t v) const {
      if constexpr (kSource == Source::kHeld) return held;
      return kSource == Source::kScalar ? splat(*at) : load(at + v * kLanes);
    }

    float* at;
  };

  static HWY_INLINE void go(const Step* step, float* const* data, size_t index,
                            Held<kIndex>... block) {
    reinterpret_cast<Function>(step->run)(step, data, index, block...);
  }

  template <bool kStores>
  static HWY_INLINE void leave(const Step* step, float* const* data, size_t index,
                               Held<kIndex>... block) {
    if constexpr (kStores) {
      float* to = Operand<Source::kArray>(step->store, data, index).at;
      (store(block, to + kIndex * kLanes), ...);
    }
    go(step + 1, data, index, block...);
  }

  static HWY_INLINE void start(const Step* step, float* const* data, size_t index) {
    go(step, data, index, (static_cast<void>(kIndex), zeros())...);
  }

  static void stop(const Step*, float* const*, size_t, Held<kIndex>...) {}

  template <Source kLoad, bool kStores>
  static void move(const Step* step, float* const* data, size_t index, Held<kIndex>... block) {
    const Operand<kLoad> first(step->load, data, index);
    leave<kStores>(step, data, index, first.read(block, kIndex)...);
  }

  template <UnaryOp kOp>
  static void unary(const Step* step, float* const* data, size_t index, Held<kIndex>... block) {
    go(step + 1, data, index, apply<kOp>(block)...);
  }

  template <BinaryOp kOp, Source kLoad, Source kOther, bool kSwapped, bool kStores>
  static void binary(const Step* step, float* const* data, size_t index, Held<kIndex>... block) {
    const Operand<kLoad> first(step->load, data, index);
    const Operand<kOther> other(step->other, data, index);
    if constexpr (kOp == BinaryOp::kMaximum && kOther == Source::kScalar && !kSwapped &&
                  (HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3)) {
      // A floor under a root. Their instruction gives its second operand if that is NaN.
      if (HWY_LIKELY(*other.at > 0))
        return leave<kStores>(step, data, index,
                              hn::Max(splat(*other.at), first.read(block, kIndex))...);
    }
    leave<kStores>(
        step, data, index,
        (kSwapped ? apply<kOp>(other.read(block, kIndex), first.read(block, kIndex))
                  : apply<kOp>(first.read(block, kIndex), other.read(block, kIndex)))...);
  }
};

using Block = Steps<std::make_index_sequence<kBlockVectors>>;

/// An op that takes less time than a jump does its own loads and stores.
constexpr bool is_brief(BinaryOp op) {
  return op == BinaryOp::kAdd || op == BinaryOp::kSub || op == BinaryOp::kMul;
}

template <BinaryOp kOp, Source kLoad, bool kSwapped, bool kStores>
Block::Function binary_with(Source other) {
  return other == Source::kScalar ? Block::binary<kOp, kLoad, Source::kScalar, kSwapped, kStores>
                                  : Block::binary<kOp, kLoad, Source::kArray, kSwapped, kStores>;
}

template <BinaryOp kOp, bool kStores>
Block::Function find_binary(Source first, Source other, bool is_swapped) {
  using enum Source;
  if constexpr (is_brief(kOp)) {
    if (first == kArray) return binary_with<kOp, kArray, false, kStores>(other);
    if (first == kScalar) return binary_with<kOp, kScalar, false, kStores>(other);
  }
  return is_swapped ? binary_with<kOp, kHeld, true, kStores>(other)
                    : binary_with<kOp, kHeld, false, kStores>(other);
}

void add_steps(const ChainLink& link, Chain::Code& code) {
  using enum Source;
  const auto source = [&](int16_t operand) {
    if (operand == ChainLink::kNone) return kHeld;
    return code.operands[operand] == ChainOperand::kScalar ? kScalar : kArray;
  };
  const auto place = [&](int16_t operand) -> Chain::Place {
    if (operand == ChainLink::kNone) return {};
    return {static_cast<size_t>(operand),
            code.operands[operand] == ChainOperand::kArray ? ~size_t{0} : 0};
  };
  const auto add = [&](Block::Function function) {
    code.steps.push_back({reinterpret_cast<void (*)()>(function), place(link.load),
                          place(link.other), place(link.store)});
  };
  const auto* op = std::get_if<BinaryOp>(&link.op);
  Source first = source(link.load);
  bool stores = link.store != ChainLink::kNone;
  if (stores) code.is_stored[link.store] = true;
  if (first != kHeld && (op == nullptr || !is_brief(*op) || link.is_swapped)) {
    add(first == kScalar ? Block::move<kScalar, false> : Block::move<kArray, false>);
    first = kHeld;
  }
  if (op == nullptr) {
    with_constant(std::get<UnaryOp>(link.op),
                  [&]<UnaryOp kOp>(Constant<kOp>) { add(Block::unary<kOp>); });
  } else {
    with_constant(*op, [&]<BinaryOp kOp>(Constant<kOp>) {
      add((stores ? find_binary<kOp, is_brief(kOp)>
                  : find_binary<kOp, false>)(first, source(link.other), link.is_swapped));
      stores = stores && !is_brief(kOp);
    });
  }
  if (stores) add(Block::move<kHeld, true>);
}

void compile(std::span<const ChainLink> links, Chain::Code& code) {
  for (const ChainLink& link : links) add_steps(link, code);
  code.steps.push_back({reinterpret_cast<void (*)()>(Block::stop)});
}

void run_blocks(const Chain::Code& code, float* const* given, size_t count) {
  HWY_ALIGN float blocks[kMostChainOperands][kBlock];
  float* data[kMostChainOperands];
  const std::span<const ChainOperand> operands = code.operands;
  for (size_t i = 0; i < operands.size(); ++i)
    data[i] = operands[i] == ChainOperand::kTemporary ? blocks[i] : given[i];
  size_t first = 0;
  for (; first + kBlock <= count; first += kBlock) Block::start(code.steps.data(), data, first);
  if (first == count) return;

  // What is left goes through whole blocks of its own.
  const auto copy = [&](const float* from, float* to) HWY_ATTR {
    for_each_vector(count - first, [&](size_t at, auto lanes)
                                       HWY_ATTR { lanes.store(lanes.load(from + at), to + at); });
  };
  for (size_t i = 0; i < operands.size(); ++i) {
    if (operands[i] != ChainOperand::kArray) continue;
    data[i] = blocks[i];
    if (code.is_stored[i]) continue;
    HANSA_UNROLL
    for (size_t v = 0; v < kBlockVectors; ++v) store(zeros(), blocks[i] + v * kLanes);
    for_each_vector(count - first, [&](size_t at, auto lanes) HWY_ATTR {
      store(lanes.load(given[i] + first + at), blocks[i] + at);
    });
  }
  Block::start(code.steps.data(), data, 0);
  for (size_t i = 0; i < operands.size(); ++i) {
    if (operands[i] == ChainOperand::kArray && code.is_stored[i]) copy(blocks[i], given[i] + first);
  }
}

}  // namespace
}  // namespace hansa::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hansa::kernels {

HWY_EXPORT(compile);
HWY_EXPORT(run_blocks);

Chain::Chain(std::span<const ChainLink> links, std::span<const ChainOperand> operands)
    : code_{{}, {operands.begin(), operands.end()}, std::vector<bool>(operands.size())} {
  HWY_DYNAMIC_DISPATCH(compile)(links, code_);
}

void Chain::run(float* const* data, size_t count) const {
  HWY_DYNAMIC_DISPATCH(run_blocks)(code_, data, count);
}

}  // namespace hansa::kernels
#endif
