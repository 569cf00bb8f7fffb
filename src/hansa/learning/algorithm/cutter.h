// Internal. Turns the pieces of a recording into local computations, and calls them in order,
// inside the federated computation that is being traced. Each node runs in one piece alone, so a
// random draw has one value. A fold becomes a `sequence_reduce`, and what clients read of the
// server is broadcast.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <vector>

#include "hansa/language/computation.h"
#include "hansa/learning/algorithm/liveness.h"

namespace hansa::algorithm::internal {

class Cutter {
 public:
  /// `wanted` has, for pieces of the server and of the clients, a value that each is to give.
  Cutter(const Recording& recording, std::map<size_t, Symbols> wanted);

  /// `value` is placed as the inputs are, and has their tensors in order.
  void bind(const Symbols& inputs, const Traced& value);
  /// `take` gets each wanted value as soon as it is made, and may bind what later pieces need.
  void run(const std::function<void(size_t piece, const Traced& value)>& take);

 private:
  /// One argument of a piece.
  struct Source {
    Traced value;
    std::vector<Key> keys;
  };

  /// What a piece gives, besides the wanted value.
  struct Plan {
    /// The tensors that it reads and does not make.
    std::set<Key> reads;
    /// For later pieces of its region.
    std::set<Key> exports;
    /// For the clients, or for the step of the fold that follows.
    std::set<Key> passed_in;
  };

  void plan(size_t piece, const std::vector<size_t>& nodes);
  Symbols values_of(const std::set<Key>& keys) const;
  Symbols live_part(size_t fold, const std::vector<Symbol>& state) const;
  Symbols output_of(size_t piece) const;
  void bind(size_t region, const Symbols& inputs, const Traced& value);
  /// Null if nothing is needed of it.
  std::optional<Traced> call(size_t piece);
  void run_fold(size_t piece, const Traced& argument);

  const Recording& recording_;
  const Graph whole_;
  std::map<size_t, Symbols> wanted_;
  const Liveness live_;
  std::vector<std::vector<size_t>> nodes_;
  std::vector<Plan> plans_;
  std::vector<Source> sources_;
  /// By region.
  std::map<size_t, std::map<Key, size_t>> bound_;
};

/// `( -> T)` for a value that depends on no input.
Computation free_computation(const Recording& recording, const Symbols& value);

}  // namespace hansa::algorithm::internal
