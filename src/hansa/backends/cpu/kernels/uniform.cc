#include "hansa/backends/cpu/kernels/uniform.h"

#include <algorithm>
#include <bit>
#include <cstdint>

#include "hansa/backends/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "hansa/backends/cpu/kernels/uniform.cc"
#include <hwy/foreach_target.h>

#include "hansa/backends/cpu/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hansa::kernels::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_SCALAR
size_t draw_blocks(const Philox&, float*, size_t) { return 0; }
#else
// Each lane works on one block. Its words are the low halves of four such vectors, and what the
// high halves hold does not matter.
using Pairs = hn::Repartition<uint64_t, Floats>;
using Words = hn::Vec<Pairs>;
constexpr size_t kBlocks = kLanes / 2;

HWY_INLINE Words same(uint64_t word) { return hn::Set(Pairs(), word); }

HWY_INLINE Words product(Words x, uint32_t factor) {
  const hn::RebindToUnsigned<Floats> halves;
  return hn::MulEven(hn::BitCast(halves, x), hn::Set(halves, factor));
}

HWY_INLINE Words two_floats(Words first, Words second) {
  const Words bits = hn::Or(hn::And(first, same(0xffffffff)), hn::ShiftLeft<32>(second));
  const Words ones = hn::BitCast(Pairs(), splat(1));
  const Words above_one = hn::Or(hn::And(bits, same(0x007fffff007fffff)), ones);
  return hn::BitCast(Pairs(), hn::Sub(hn::BitCast(Floats(), above_one), splat(1)));
}

size_t draw_blocks(const Philox& philox, float* out, size_t blocks) {
  const uint64_t key = philox.key(), high = philox.counter_high(), low = philox.counter_low();
  // It stops short of a carry into the high half of the counter.
  blocks = std::min<uint64_t>(blocks, ~low) / kBlocks * kBlocks;
  for (size_t block = 0; block < blocks; block += kBlocks) {
    Words x0 = hn::Add(same(low + block), hn::Iota(Pairs(), 0));
    Words x1 = hn::ShiftRight<32>(x0), x2 = same(high), x3 = same(high >> 32);
    HANSA_UNROLL
    for (uint64_t round = 0; round < 10; ++round) {
      const Words first = product(x0, 0xD2511F53), second = product(x2, 0xCD9E8D57);
      x0 = hn::Xor(hn::Xor(hn::ShiftRight<32>(second), x1), same(key + round * 0x9E3779B9));
      x2 = hn::Xor(hn::Xor(hn::ShiftRight<32>(first), x3), same((key >> 32) + round * 0xBB67AE85));
      x1 = second;
      x3 = first;
    }
    HWY_ALIGN uint64_t pairs[kLanes];
    hn::StoreInterleaved2(two_floats(x0, x1), two_floats(x2, x3), Pairs(), pairs);
    hwy::CopyBytes<sizeof(pairs)>(pairs, out + 4 * block);
  }
  return blocks;
}
#endif

void drop_loop(const float* x, const float* draws, float rate, size_t count, float* out) {
  const Vector boost = splat(rate < 1 ? 1 / (1 - rate) : 0);
  for_each_vector(count, [=](size_t i, auto lanes) HWY_ATTR {
    const Vector factor = hn::IfThenElseZero(hn::Ge(lanes.load(draws + i), splat(rate)), boost);
    lanes.store(hn::Mul(lanes.load(x + i), factor), out + i);
  });
}

}  // namespace
}  // namespace hansa::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hansa::kernels {

HWY_EXPORT(draw_blocks);
HWY_EXPORT(drop_loop);

void draw_uniform_floats(Philox& philox, std::span<float> out) {
  const size_t blocks = HWY_DYNAMIC_DISPATCH(draw_blocks)(philox, out.data(), out.size() / 4);
  philox.skip(blocks);
  for (size_t at = 4 * blocks; at < out.size();) {
    for (const uint32_t word : philox.next()) {
      if (at < out.size()) out[at++] = std::bit_cast<float>((word & 0x7fffff) | 0x3f800000) - 1;
    }
  }
}

void drop_below(const float* x, const float* draws, float rate, size_t count, float* out) {
  HWY_DYNAMIC_DISPATCH(drop_loop)(x, draws, rate, count, out);
}

}  // namespace hansa::kernels
#endif
