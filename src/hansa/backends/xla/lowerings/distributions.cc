#include "hansa/backends/xla/lowerings/distributions.h"

#include <limits>
#include <numbers>

#include "hansa/backends/xla/lowerings/arrays.h"
#include "hansa/ops/distributions.h"

namespace hansa::xla {
namespace {

using enum DType;

Val low_word(const Val& x) { return convert(x, kUInt32); }
Val high_word(const Val& x) { return convert(x >> 32, kUInt32); }

void expect(bool drawn, DType dtype) {
  if (!drawn) throw Unlowerable("the op does not draw numbers of the dtype {}", dtype);
}

bool is_index(DType dtype) { return dtype == kInt32 || dtype == kInt64; }

/// A number of 64 bits takes two words, and any other takes one.
int64_t per_block(DType dtype) { return size_of(dtype) == 8 ? 2 : 4; }

/// The numbers 0, 1, 2 and so on of the blocks that it takes to fill `dims`.
Val block_numbers(const Stream& stream, DType dtype, const Dims& dims) {
  const int64_t count = (product(dims).bound + per_block(dtype) - 1) / per_block(dtype);
  return stream.key.builder->iota(kUInt64, {count}, 0);
}

/// The first elements of `x`, which is not padded.
Val fill(const Val& x, const Dims& dims) {
  return reshape(slice_axis(reshape(x, {product(x.dims)}), 0, 0, product(dims)), dims);
}

/// `numbers` makes `per_block(dtype)` vectors of the four that hold each block's words.
Val draw(const Stream& stream, DType dtype, const Dims& dims, Vals (*numbers)(const Vals&, DType)) {
  const Vals words = stream.skipped(block_numbers(stream, dtype, dims)).block();
  return fill(stack(numbers(words, dtype), 1), dims);
}

Vals unsigned_integers(const Vals& words, DType dtype) {
  if (size_of(dtype) == 4) return words;
  return {join_words(words[1], words[0]), join_words(words[3], words[2])};
}

/// Random bits become the mantissa of a number in [1, 2), less one.
Vals uniforms(const Vals& words, DType dtype) {
  const int digits = dtype == kFloat64 ? 52 : dtype == kFloat32 ? 23 : dtype == kFloat16 ? 10 : 7;
  const DType bits = dtype == kFloat64 ? kUInt64 : dtype == kFloat32 ? kUInt32 : kUInt16;
  const Val one = bitcast(words[0].builder->scalar(dtype, 1), bits);
  const auto mantissa = static_cast<double>((uint64_t{1} << digits) - 1);
  Vals numbers = words;
  if (dtype == kFloat64) numbers = {join_words(words[0], words[1]), join_words(words[2], words[3])};
  for (Val& number : numbers) number = bitcast((convert(number, bits) & mantissa) | one, dtype) - 1;
  return numbers;
}

/// The Box-Muller transform, in float32 for the narrower dtypes too.
Vals normals(const Vals& words, DType dtype) {
  Vals numbers = uniforms(words, dtype == kFloat64 ? kFloat64 : kFloat32);
  for (size_t pair = 0; pair < numbers.size(); pair += 2) {
    const Val radius = apply("sqrt", {-2 * apply("log", {maximum(numbers[pair], 1e-7)})});
    const Val angle = 2 * std::numbers::pi * numbers[pair + 1];
    numbers[pair] = radius * apply("sine", {angle});
    numbers[pair + 1] = radius * apply("cosine", {angle});
  }
  return numbers;
}

}  // namespace

Val join_words(const Val& high, const Val& low) {
  return (convert(high, kUInt64) << 32) | convert(low, kUInt64);
}

Stream Stream::skipped(const Val& blocks) const {
  const Val sum = low + blocks;
  return {key, high + convert(sum < blocks, kUInt64), sum};
}

Vals Stream::block() const {
  Vals words = {low_word(low), high_word(low), low_word(high), high_word(high)};
  Val key0 = low_word(key);
  Val key1 = high_word(key);
  for (int round = 0; round < 10; ++round) {
    const Val first = convert(words[0], kUInt64) * 0xD2511F53;
    const Val second = convert(words[2], kUInt64) * 0xCD9E8D57;
    words = {high_word(second) ^ words[1] ^ key0, low_word(second),
             high_word(first) ^ words[3] ^ key1, low_word(first)};
    key0 = key0 + 0x9E3779B9;
    key1 = key1 + 0xBB67AE85;
  }
  return words;
}

Val draw_uniform(const Stream& stream, DType dtype, const Dims& dims) {
  expect(is_floating(dtype), dtype);
  return draw(stream, dtype, dims, uniforms);
}

Val draw_normal(const Stream& stream, DType dtype, const Dims& dims) {
  expect(is_floating(dtype), dtype);
  return convert(draw(stream, dtype, dims, normals), dtype);
}

Val draw_truncated_normal(const Stream& stream, DType dtype, const Dims& dims) {
  expect(is_floating(dtype), dtype);
  Builder& builder = *stream.key.builder;
  // Each group of a block's worth of numbers has its own stretch of the stream.
  const int64_t group = per_block(dtype);
  const int64_t stretch = group * static_cast<int64_t>(internal::kBlocksPerElement) / 4;
  const Val starts = block_numbers(stream, dtype, dims) * stretch;
  const Dims table = {starts.dims[0], group};
  const auto per_group = [&](const Val& x) { return broadcast(x, table, {0}); };
  const Vals state = builder.loop(
      {builder.full(dtype, table, 0), builder.full(kInt32, starts.dims, 0), starts},
      [&](const Vals& now) { return reduce_all(Reduction::kAny, now[1] < group); },
      [&](const Vals& now) -> Vals {
        Val values = now[0];
        Val filled = now[1];
        for (const Val& candidate : normals(stream.skipped(now[2]).block(), dtype)) {
          // One that is turned down is overwritten by the next.
          const Val is_next = equal(builder.iota(kInt32, table, 1), per_group(filled));
          values = select(is_next, per_group(convert(candidate, dtype)), values);
          filled = filled + convert(apply("abs", {candidate}) < 2, kInt32);
        }
        return {values, filled, now[2] + 1};
      });
  return fill(state[0], dims);
}

Val draw_bits(const Stream& stream, DType dtype, const Dims& dims) {
  expect(is_integer(dtype) && size_of(dtype) >= 4, dtype);
  return bitcast(draw(stream, dtype, dims, unsigned_integers), dtype);
}

Val draw_between(const Stream& stream, const Val& low, const Val& high, const Dims& dims) {
  expect(is_index(low.dtype), low.dtype);
  const Val bits = draw(stream, low.dtype, dims, unsigned_integers);
  return low + bitcast(bits % bitcast(high - low, bits.dtype), low.dtype);
}

Val draw_classes(const Stream& stream, const Val& logits, DType dtype, const Dims& dims) {
  expect(is_floating(logits.dtype), logits.dtype);
  expect(is_index(dtype), dtype);
  const Val wide = convert(logits, kFloat64);
  const Val counts = is_finite(wide);
  const Val lowest = scalar_like(wide, std::numeric_limits<double>::lowest());
  const Val most = reduce(Reduction::kMax, select(counts, wide, lowest), {1});
  const Val odds = apply("exponential", {wide - broadcast(most, wide.dims, {0})});
  const Val sums = accumulate(Reduction::kSum, or_zero(counts, odds), 1);
  const Val total = broadcast(reduce(Reduction::kMax, sums, {1}), dims, {0});
  const Val points = draw_uniform(stream, kFloat64, dims) * total;
  const Dims all = {dims[0], dims[1], wide.dims[1]};
  const Val passed = broadcast(sums, all, {0, 2}) <= broadcast(points, all, {0, 1});
  return reduce(Reduction::kSum, convert(passed, dtype), {2});
}

Val draw_shuffled(const Stream& stream, const Val& rows) {
  if (rows.rank() == 0 || product(rows.dims).bound == 0) return rows;
  Builder& builder = *rows.builder;
  const Dims length = {rows.dims[0]};
  const Val places = builder.iota(kUInt32, length, 0);
  const Val left = builder.size(length[0], kUInt32) - places;
  const Val partners = convert(places + draw_bits(stream, kUInt32, length) % left, kInt32);
  const auto swap = [&](const Val& place, const Vals& state) {
    const Val partner = take(partners, place);
    const Val& order = state[0];
    const Val moved = dynamic_update(order, dynamic_slice(order, 0, partner, 1), 0, place);
    return Vals{dynamic_update(moved, dynamic_slice(order, 0, place, 1), 0, partner)};
  };
  return take(rows, builder.repeat(builder.size(length[0]), {convert(places, kInt32)}, swap)[0]);
}

}  // namespace hansa::xla
