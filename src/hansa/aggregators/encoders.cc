#include <cmath>
#include <limits>

#include "hansa/aggregators/encoded.h"
#include "hansa/aggregators/parts.h"
#include "hansa/ops/arrays.h"
#include "hansa/ops/math.h"

namespace hansa::aggregators {
namespace {

constexpr int kMostBits = 16;
constexpr int kWordBits = 64;

/// Numbers of a few bits each. Those that are not whole bytes share 64-bit words.
class Packing {
 public:
  explicit Packing(int bits) : bits_(bits) {
    if (bits < 1 || bits > kMostBits)
      throw ValueError("the number of bits must be from 1 to {}, got {}", kMostBits, bits);
  }

  double highest() const { return std::ldexp(1, bits_) - 1; }

  /// Drops the fractions of `numbers`, which are from zero to `highest`.
  Symbol pack(const Symbol& numbers) const {
    if (bits_ % 8 == 0) return cast(numbers, bits_ == 8 ? DType::kUInt8 : DType::kUInt16);
    const int64_t words = (numbers.shape()[0] + per_word() - 1) / per_word();
    const Symbol rows = reshape(internal::padded(numbers, words * per_word()), {per_word(), words});
    return reduce_sum(rows.graph().apply("LeftShift", {cast(rows, DType::kInt64), shifts(rows)}),
                      {0});
  }

  Symbol unpack(const Symbol& packed, const TensorSpec& spec) const {
    if (bits_ % 8 == 0) return cast(packed, spec.dtype);
    const GraphBuilder& graph = packed.graph();
    const Symbol rows = graph.apply(
        "BitwiseAnd",
        {graph.apply("RightShift", {packed, shifts(packed)}), scalar_like(packed, highest())});
    return slice(internal::flattened(cast(rows, spec.dtype)), {0}, {spec.shape[0]});
  }

 private:
  int64_t per_word() const { return kWordBits / bits_; }

  Symbol shifts(const Symbol& beside) const {
    std::vector<int64_t> shifts;
    for (int64_t row = 0; row < per_word(); ++row) shifts.push_back(row * bits_);
    return beside.graph().constant(Tensor::of<int64_t>({per_word(), 1}, shifts));
  }

  int bits_;
};

/// `place` gives `<levels,lowest,step>`, of which the levels are yet to be truncated and packed.
Encoder on_grid(const Packing& packing, const std::function<Symbols(const Symbol&)>& place) {
  return {.encode =
              [=](const Symbol& x) {
                const Symbols grid = place(x);
                return Symbols::tuple(
                    {packing.pack(minimum(grid[0], packing.highest())), grid[1], grid[2]});
              },
          .decode =
              [=](const Symbols& sent, const TensorSpec& spec) {
                return packing.unpack(sent[0], spec) * sent[2] + sent[1];
              }};
}

/// Uniform in (0, 1), to 16 bits: that halves the cost of drawing, which is most of the encoder's.
Symbol dither(const Symbol& x) {
  const Symbol bits =
      internal::random_bits(internal::fresh_seed(x.graph()), x.shape()[0], DType::kUInt16);
  return (cast(bits, x.dtype()) + 0.5) * 0x1p-16;
}

}  // namespace

Encoder quantize(int bits) {
  const Packing packing(bits);
  return on_grid(packing, [=](const Symbol& x) {
    const Symbol offsets = dither(x);
    const Symbol lowest = reduce_min(x);
    const Symbol step = (reduce_max(x) - lowest) / packing.highest();
    return Symbols::tuple({divide_no_nan(x - lowest, step) + offsets, lowest, step});
  });
}

Encoder discretize(double step, int bits) {
  const Packing packing(bits);
  internal::check_positive(step, "the step");
  const double middle = std::ldexp(1, bits - 1);
  return on_grid(packing, [=](const Symbol& x) {
    const Symbol sent_step = where(reduce_all(is_finite(x)), scalar_like(x, step),
                                   scalar_like(x, std::numeric_limits<double>::quiet_NaN()));
    return Symbols::tuple({maximum(round(x / step) + middle, 0), -middle * sent_step, sent_step});
  });
}

Encoder keep_top_k(double fraction, const std::optional<Encoder>& values) {
  if (!(fraction > 0 && fraction <= 1))
    throw ValueError("the fraction to keep must be above 0 and at most 1, got {}", fraction);
  const auto encode = [=](const Symbol& x) {
    const int64_t length = x.shape()[0];
    if (!std::in_range<int32_t>(length))
      throw LimitError("top-k takes tensors of fewer than 2^31 elements, got {}", length);
    // Without the allowance, 0.07 of 100 would be 8.
    const double count = std::ceil(fraction * static_cast<double>(length) * (1 - 1e-12));
    const Symbol positions = top_k(abs(x), internal::constant(x, DType::kInt32, count)).indices;
    const Symbol kept = gather(x, positions);
    const bool is_short = std::in_range<uint16_t>(length - 1);
    return Symbols::tuple({is_short ? cast(positions, DType::kUInt16) : positions,
                           values ? values->encode(kept) : Symbols(kept)});
  };
  const auto decode = [=](const Symbols& sent, const TensorSpec& spec) {
    const Symbol positions = cast(sent[0], DType::kInt32);
    const GraphBuilder& graph = positions.graph();
    const Symbol kept =
        values ? values->decode(sent[1], {spec.dtype, positions.shape()}) : sent[1].symbol();
    return graph.apply("ScatterNd",
                       {expand_dims(positions, 1), kept, shape_constant(graph, spec.shape)});
  };
  return {encode, decode};
}

}  // namespace hansa::aggregators
