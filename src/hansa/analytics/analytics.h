// Statistics of the clients' data, each one round of a federated computation that streams its
// cohort. docs/analytics.md has their accuracy and their guarantees. A setting out of range is a
// `ValueError`.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "hansa/language/computation.h"

namespace hansa::analytics {

/// What one client may add to a statistic, and the noise that hides it.
struct Contribution {
  /// The most values, or different strings. Noise needs it.
  std::optional<int64_t> max_per_client;
  /// The noise's standard deviation over the L2 sensitivity that `max_per_client` gives, so that a
  /// run costs what one round of `privacy::Mechanism` with this multiplier does.
  double noise_multiplier = 0;
  /// Only for a replay; see `privacy::add_noise`.
  std::optional<uint64_t> seed;
};

/// Bins of equal width. Each includes its lower edge, and the last its upper edge too.
struct Bins {
  double lower = 0;
  double upper = 1;
  int64_t count = 10;
};

/// `({float32[?]*}@CLIENTS -> <edges=float32[N+1],counts=int64[N]>@SERVER)`
///
/// Values in no bin are left out. A client with too many gives an evenly spaced sample. Noisy
/// counts are rounded, and may be negative.
Computation build_histogram(const Bins& bins, const Contribution& contribution = {});

/// `({float32[?]*}@CLIENTS -> <quantiles=float64[Q],values=float64[Q]>@SERVER)`
///
/// Interpolates in that histogram, but a value past an edge counts as being on it. The values are
/// NaN if the count is not positive.
Computation build_quantiles(const std::vector<double>& quantiles, const Bins& bins,
                            const Contribution& contribution = {});

/// `({str[?]*}@CLIENTS -> <distinct=int64>@SERVER)`
///
/// Estimates the number of different strings from Flajolet and Martin's bitmaps, with a standard
/// error of about 2%. A client with too many gives its commonest.
Computation build_count_distinct(const Contribution& contribution = {}, bool secure_sum = false);

struct HeavyHittersOptions {
  /// How many different strings, of all clients together, can almost always be decoded.
  int64_t capacity = 1000;
  /// Longer strings are cut, between two UTF-8 characters.
  int64_t string_max_bytes = 10;
  /// Whether a string counts each time that a client has it. Then a client with too many gives its
  /// first; otherwise it gives its commonest, once each. Noise needs the latter.
  bool multi_contribution = true;
  /// Strings that fewer clients have are left out.
  int64_t k_anonymity = 1;
  std::optional<int64_t> max_heavy_hitters;
  /// If set, sums are secure, and a client's count in a cell must fit so many bits.
  std::optional<int64_t> secure_sum_bitwidth;
  /// The cells that a string goes into, and the seed that chooses them.
  int64_t repetitions = 3;
  uint64_t hash_seed = 0;
  /// With noise: the most chance that a client's own strings show. It adds to the noise's delta.
  double threshold_delta = 5e-6;
};

/// `({str[?]*}@CLIENTS -> <clients=int32,heavy_hitters=str[?],heavy_hitters_unique_counts=int64[?],
///   heavy_hitters_counts=int64[?],num_not_decoded=int64,round_timestamp=int64>@SERVER)`
///
/// The commonest strings come first, from a sum of invertible Bloom lookup tables. The unique
/// counts are of clients, and `num_not_decoded` is the sum of those of the strings that were lost.
/// With noise, only strings above a threshold are given, and losing one is an `ExecutionError`.
Computation build_heavy_hitters(const HeavyHittersOptions& options = {},
                                const Contribution& contribution = {});

// TFF's HyperLogLog, with its 32 registers and its hash. Its standard error is 18%, and it
// overestimates counts below about 80.

/// `(int64* -> int64[32])`, for hashes of 32 bits.
Computation build_client_hyperloglog();
/// `({int64[32]}@CLIENTS -> int64[32]@SERVER)`, by a secure sum.
Computation build_secure_register_max();
/// `({str*}@CLIENTS -> int64@SERVER)`
Computation build_hyperloglog(bool secure_sum = false);

}  // namespace hansa::analytics
