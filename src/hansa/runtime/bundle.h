// Internal. Moves tensors between a stage's clients, its aggregations and the store.
#pragma once

#include <set>
#include <span>
#include <vector>

#include "hansa/runtime/client_stage.h"

namespace hansa::internal {

using Tensors = std::vector<Tensor>;

/// What the stage releases, and neither its clients nor its aggregations read. A tree reads its
/// `initial` only if the cohort is empty.
std::set<compiler::ValueId> unread_by_clients(const compiler::Stage& stage, bool may_be_empty);

/// A stage's aggregations of one kind. Their tensors travel together, as one list.
class Bundle {
 public:
  Bundle(const compiler::Stage& stage, compiler::Aggregation::Kind kind);

  bool empty() const { return members_.empty(); }
  /// One thread's runners for `combine`.
  std::vector<RoutineRunner> make_runners(const LoadedProgram& program) const;

  /// Moves what a client sent out of its routine's results.
  void take_inputs(std::span<Tensor> results, Tensors& inputs) const;
  Tensors initial(const Store& store) const;
  /// Combines `other`, which it consumes, into `state`.
  void combine(std::vector<RoutineRunner>& runners, std::span<Tensor> state,
               std::span<Tensor> other, const Store& store, uint64_t key) const;

  void store_outputs(Tensors state, Store& store) const;
  /// For `kCollect`: `sent` has each client's inputs.
  void store_sequences(const std::vector<Tensors>& sent, Store& store) const;

 private:
  struct Member {
    const compiler::Aggregation* aggregation;
    size_t first_result;
  };

  std::vector<Member> members_;
};

}  // namespace hansa::internal
