#include <cmath>

#include "hansa/analytics/parts.h"

namespace hansa::analytics {
namespace {

constexpr DType kInt64 = DType::kInt64;

/// A hash's high bits choose a register. Its rank is the number of zeros that lead the rest.
struct Layout {
  int64_t registers;
  int rank_bits;

  Symbol hash(const Symbol& strings) const {
    return strings.graph().apply("StringToHashBucketFast", {strings},
                                 {{"num_buckets", registers << rank_bits}});
  }
  Symbol register_of(const Symbol& hashes) const {
    return floor_divide(hashes, scalar_like(hashes, std::ldexp(1, rank_bits)));
  }
  Symbol rank_of(const Symbol& hashes) const {
    std::vector<int64_t> powers(rank_bits);
    for (int bit = 0; bit < rank_bits; ++bit) powers[bit] = int64_t{1} << bit;
    const Symbol rest = floor_mod(hashes, scalar_like(hashes, std::ldexp(1, rank_bits)));
    const Symbol below = expand_dims(rest, 1) < hashes.graph().constant(Tensor::vector(powers));
    return reduce_sum(cast(below, kInt64), {1});
  }
};

constexpr Layout kBitmaps{1024, 31};
constexpr Layout kHyperLogLog{32, 27};

/// The number of strings that would be expected to set so many bits of the bitmaps. Unlike a
/// register's maximum, that count moves by at most one for each string, so noise can hide it.
Symbol strings_for_bits(const Symbol& bits) {
  const auto registers = static_cast<double>(kBitmaps.registers);
  std::vector<double> log_misses;
  for (int rank = 0; rank <= kBitmaps.rank_bits; ++rank)
    log_misses.push_back(
        std::log1p(-std::ldexp(1 / registers, -std::min(rank + 1, kBitmaps.rank_bits))));
  const Symbol log_miss = bits.graph().constant(Tensor::vector(log_misses));
  // A binary search for the nearest whole number.
  Symbol strings = scalar_like(bits, 0);
  for (int bit = 40; bit >= 0; --bit) {
    const Symbol more = strings + std::ldexp(1, bit);
    strings =
        where(registers * reduce_sum(1 - exp((more - 0.5) * log_miss)) <= bits, more, strings);
  }
  return cast(strings, kInt64);
}

Symbol hyperloglog_registers(const Symbol& hashes) {
  const Symbol most = hashes.graph().apply(
      "UnsortedSegmentMax", {kHyperLogLog.rank_of(hashes) + 1, kHyperLogLog.register_of(hashes),
                             scalar_like(hashes, kHyperLogLog.registers)});
  return maximum(most, 0);
}

}  // namespace

Computation build_count_distinct(const Contribution& contribution, bool secure_sum) {
  internal::check_contribution(contribution);
  constexpr int64_t kRanks = kBitmaps.rank_bits + 1;
  return internal::one_round(
      internal::batches_of(DType::kString),
      [&](const Symbols& data) {
        const Symbol hashes = kBitmaps.hash(
            internal::top_strings(internal::collect(data), contribution.max_per_client).strings);
        const Symbol places = kBitmaps.register_of(hashes) * kRanks + kBitmaps.rank_of(hashes);
        return cast(internal::tally(places, kBitmaps.registers * kRanks) > 0, DType::kInt32);
      },
      [&](const Traced& bits) {
        return secure_sum ? federated_secure_sum(bits, int32_t{1}) : federated_sum(bits);
      },
      [&](const Symbols& sums) {
        const Symbol bits = reduce_sum(cast(sums > 0, kInt64));
        const auto sensitivity = static_cast<double>(contribution.max_per_client.value_or(0));
        return Symbols{
            {"distinct", strings_for_bits(internal::noisy(bits, contribution, sensitivity))}};
      });
}

Computation build_client_hyperloglog() {
  return local_computation(Type::sequence(kInt64), [](const Symbols& hashes) {
    return hyperloglog_registers(internal::collect(hashes));
  });
}

Computation build_secure_register_max() {
  constexpr int64_t kValues = kHyperLogLog.rank_bits + 2;
  return internal::one_round(
      Type::tensor(kInt64, {kHyperLogLog.registers}),
      [](const Symbols& registers) { return one_hot(registers, kValues, DType::kInt32); },
      [](const Traced& marks) { return federated_secure_sum(marks, int32_t{1}); },
      [](const Symbols& sums) {
        const Symbol seen = cast(sums > 0, kInt64);
        return reduce_max(seen * iota(scalar_like(seen, kValues)), {1});
      });
}

Computation build_hyperloglog(bool secure_sum) {
  return internal::one_round(
      Type::sequence(DType::kString),
      [](const Symbols& data) {
        return hyperloglog_registers(kHyperLogLog.hash(internal::collect(data)));
      },
      [&](const Traced& registers) {
        return secure_sum ? build_secure_register_max()(registers) : federated_max(registers);
      },
      [](const Symbols& registers) {
        // Flajolet et al. 2007 give this correction for 32 registers.
        constexpr double kScale = 0.697 * kHyperLogLog.registers * kHyperLogLog.registers;
        const Symbol ranks = cast(maximum(registers, 0), DType::kFloat64);
        return cast(kScale / reduce_sum(pow(0.5, ranks)), kInt64);
      });
}

}  // namespace hansa::analytics
