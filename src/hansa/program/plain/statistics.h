// Internal. Tells a plain client's running statistics from its weights, which have no names.
#pragma once

#include <mutex>
#include <set>
#include <vector>

#include "hansa/tensor/tensor.h"

namespace hansa {
class Ranks;
}

namespace hansa::program {

/// The positions of the floats that look like batch norm's moments, or that have an infinity.
std::set<size_t> likely_statistics(const std::vector<Tensor>& parameters);

/// Notices a variance that was taken for a weight, once the server has made it negative.
class VarianceWatch {
 public:
  /// It watches those of `weights` that start positive, and follow a vector of their shape,
  /// but for batch norms' scales. Unless it `sees_clients`, its verdict follows from the server's
  /// parameters alone.
  VarianceWatch(const std::vector<Tensor>& first, const std::vector<size_t>& weights,
                bool sees_clients);

  bool is_idle() const { return watched_.empty(); }
  /// `given` is what a round's clients start from.
  void begin(const std::vector<Tensor>& given);
  /// Of a `PlainAnswer`. Any thread may call it.
  void note(const std::vector<Tensor>& changes);
  /// Together, if there are `ranks`. Throws a `RefusedRound` if the round has made a watched vector
  /// negative, and no client did.
  void check(const std::vector<Tensor>& after, Ranks* ranks) const;

 private:
  struct Watched {
    size_t position = 0;
    std::vector<double> given;
    bool is_negative_at_a_client = false;
  };

  const bool sees_clients_;
  std::vector<Watched> watched_;
  std::mutex mutex_;
};

}  // namespace hansa::program
