// Internal. A graph as the native engine works on it: straight-line code on numbered values.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "hansa/graph/op.h"

namespace hansa::engine {

using Id = int32_t;

struct Instruction {
  const OpDef* op = nullptr;
  std::shared_ptr<const Attrs> attrs;
  std::vector<Id> inputs;
  std::vector<Id> outputs;
  /// Of the node that it came from.
  std::string name;
  /// Becomes `KernelContext::node_key`.
  uint64_t key = 0;
  /// Those that its attributes name, loaded.
  std::vector<std::pair<FunctionRef, CallablePtr>> functions;
  bool calls_stateful = false;

  bool is_stateful() const { return op->stateful || calls_stateful; }
  bool is(std::string_view op_name) const { return op->name() == op_name; }
};

/// Each value is defined once, before its uses. One that is neither a parameter nor an output is a
/// constant. Stateful instructions run in the order in which they stand.
struct Program {
  std::vector<TensorInfo> values;
  std::vector<Id> parameters;
  std::vector<Instruction> code;
  std::vector<Id> results;
  /// Whether no two parameters are handles of one variable.
  bool distinct_variables = false;

  Id add_value(TensorInfo info) {
    values.push_back(std::move(info));
    return static_cast<Id>(values.size() - 1);
  }
  std::vector<TensorInfo> infos(const std::vector<Id>& ids) const;
  /// Whether all that the instruction's kernel needs is known before it runs.
  bool is_static(const Instruction& instruction) const;
  /// Whether it is static, and its inputs and outputs are all float32.
  bool is_static_float(const Instruction& instruction) const;
};

/// A line per instruction, such as `%3:float32[2] = Mul(%0, 0.5)`.
std::string to_string(const Program& program);

/// Throws an `InternalError` if a value is used before it is defined, or is defined twice.
void verify(const Program& program);

/// Who makes and who reads each value.
class Uses {
 public:
  explicit Uses(Program& program);

  /// Being a result counts as a use.
  int count(Id value) const { return counts_[value]; }
  /// The instruction that makes `value`, if that is an `op_name`.
  Instruction* source(Id value, std::string_view op_name) const;
  /// The same, if nothing else reads the value.
  Instruction* sole_source(Id value, std::string_view op_name) const;

 private:
  std::vector<int> counts_;
  std::vector<Instruction*> sources_;
};

/// The definition of an op that exists only inside plans, where every shape is static.
OpDef fused_op(std::string name, std::function<Kernel(const OpCall&)> prepare);

}  // namespace hansa::engine
