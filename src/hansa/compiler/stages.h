// What a computation compiles to: server and client stages over flat, numbered values.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "hansa/ir/expr.h"
#include "hansa/local/graph_program.h"

namespace hansa::compiler {

/// One tensor or sequence. Structs, functions and placements are gone by now.
using ValueId = int32_t;
using ValueIds = std::vector<ValueId>;

struct Routine;

struct Operation {
  enum class Kind : uint8_t {
    /// Calls `programs[index]`.
    kCall,
    /// Gives `constant`.
    kConstant,
    /// (sequence, state..., captured...) -> state..., by `body`: (state..., element...,
    /// captured...).
    kReduce,
    /// (sequence, captured...) -> a lazy sequence, by `body`: (element..., captured...).
    kMap,
    /// At a client: gives the leaves of its value in `client_inputs[index]`.
    kLoad,
    /// At the server: gives the number of clients, as an int64. No clients is an error.
    kCountClients,
    /// (keys, largest key) -> the keys as a sequence of scalars, after checking their range.
    kKeys,
    /// (value, bound) -> the value as `intrinsic`, a secure sum, takes it: checked or reduced.
    kSecureInput,
    /// (a, b, modulus) -> (a + b) mod modulus, without overflow.
    kModularAdd,
  };

  Kind kind = Kind::kCall;
  ValueIds inputs;
  ValueIds outputs;
  size_t index = 0;
  Tensor constant;
  Intrinsic intrinsic = Intrinsic::kSecureSum;
  std::shared_ptr<const Routine> body;
  /// Tells this call apart from all others in the computation, for its random numbers.
  uint64_t site = 0;
  /// For each input, whether the routine is done with it.
  std::vector<uint8_t> last_use;
};

/// Straight-line code that one party runs. Inside it, values are numbered from zero, and the
/// parameters come first.
struct Routine {
  size_t value_count = 0;
  size_t parameter_count = 0;
  /// The program's values that the last parameters stand for.
  ValueIds captured;
  std::vector<Operation> code;
  ValueIds results;
  /// For each result, whether it is that value's last appearance among the results.
  std::vector<uint8_t> moves_result;
};

/// Brings one value per client to the server.
struct Aggregation {
  enum class Kind : uint8_t {
    /// `combine`: (left..., right..., captured...), over a tree that the positions fix.
    kTree,
    /// `combine`: (state..., value..., captured...), in cohort order, from `initial`.
    kFold,
    /// Keeps every value, as a sequence.
    kCollect,
  };

  Kind kind = Kind::kTree;
  /// The intrinsic that it came from.
  Intrinsic intrinsic = Intrinsic::kSum;
  /// The type of what each client sends.
  Type sent;
  /// Client values.
  ValueIds inputs;
  /// Server values: a fold's first state, or a tree's result if there are no clients.
  ValueIds initial;
  std::shared_ptr<const Routine> combine;
  ValueIds outputs;
  /// That of the intrinsic.
  std::string origin;
};

/// The server computes, and then each client makes one pass that feeds all the aggregations.
struct Stage {
  /// It has no parameters but those that it captures; its results are `server_outputs`.
  Routine server;
  ValueIds server_outputs;

  /// It captures server values, which are thereby broadcast, and client values that were kept.
  /// Its results are the inputs of each aggregation in turn, and then `kept`.
  Routine client;
  std::vector<Aggregation> aggregations;
  /// Client values that a later stage or the result needs.
  ValueIds kept;

  /// Server and client values that nothing needs after this stage.
  ValueIds released;

  bool has_clients() const { return !aggregations.empty() || !kept.empty(); }
};

struct ValueInfo {
  /// A tensor or a sequence type.
  Type type;
  /// Unplaced and all-equal values live at the server.
  bool per_client = false;
  /// Whether it is a server value that depends on neither the argument nor the clients.
  bool is_fixed = false;
};

struct StagedProgram {
  Type type;
  std::vector<ValueInfo> values;
  std::vector<GraphProgramPtr> programs;
  /// The leaves of the parameter, less those of its `{T}@CLIENTS` parts, which clients load.
  ValueIds parameters;
  /// The member type of each `{T}@CLIENTS` in the parameter.
  std::vector<Type> client_inputs;
  std::vector<Stage> stages;
  /// The leaves of the result.
  ValueIds results;
};

/// Each stage's operations, and what crosses the network between them.
std::string to_string(const StagedProgram& program);

}  // namespace hansa::compiler
