// Internal. Which stage feeds each of a call's sinks, and what it then need not keep.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "hansa/compiler/stages.h"
#include "hansa/runtime/runtime.h"

namespace hansa::internal {

struct Store;

/// A `{T}@CLIENTS` field of the result that goes to a sink.
struct SunkField {
  struct Leaf {
    enum class From : uint8_t { kThisStage, kEarlierStage, kServer };
    From from;
    /// Into the stage's `kept` for `kThisStage`, and else the value's id.
    size_t index;
  };

  /// `kept` is what the client has just made.
  void feed(const std::string& id, size_t position, std::span<const Tensor> kept,
            const Store& store) const;

  const Sink* sink;
  Type member;
  std::vector<Leaf> leaves;
};

struct StageSinks {
  /// Whether only these sinks need the value at that index of the stage's `kept`.
  bool drops(size_t kept) const { return !dropped.empty() && dropped[kept] != 0; }

  std::vector<SunkField> fields;
  std::vector<uint8_t> dropped;
};

class SinkPlan {
 public:
  /// It refers to `sinks`. Throws a `TypeError` if one names no `{T}@CLIENTS` field of the result.
  SinkPlan(const compiler::StagedProgram& program, const std::map<std::string, Sink>& sinks);

  /// One past the last stage has the fields that are complete only when no client stage is left.
  const StageSinks& of_stage(size_t stage) const {
    return stages_.empty() ? none_ : stages_[stage];
  }

 private:
  std::vector<StageSinks> stages_;
  StageSinks none_;
};

}  // namespace hansa::internal
