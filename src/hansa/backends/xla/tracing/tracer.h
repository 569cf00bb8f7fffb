// Internal. Runs graphs on values that stand for arrays, and so writes them as StableHLO. What is
// known meanwhile, such as shapes, variables' identities and lists, leaves nothing in the program.
#pragma once

#include <map>

#include "hansa/backends/xla/tracing/traced.h"
#include "hansa/engine/program.h"

namespace hansa::xla {

/// A random key. Most go unused, so it is written only when asked for.
using Key = std::function<Val()>;
Key derived(Key key, uint64_t label);
Key derived(Key key, Val label);

/// One call of a graph or of a function, as `Invocation` is.
struct Scope {
  Key key;
  /// The slots of the call's variables by name.
  std::shared_ptr<std::map<std::string, size_t>> names =
      std::make_shared<std::map<std::string, size_t>>();
};

class Tracer {
 public:
  explicit Tracer(int64_t clients);

  Builder& builder() { return builder_; }
  /// Throws `Unlowerable` for what is no tensor of numbers.
  Val val(const Traced& value);
  /// The large constants, which are parameters of the program after all those made before tracing.
  const std::vector<Tensor>& constants() const { return constants_; }

  Traceds run(const engine::Program& program, const Traceds& arguments, const Scope& scope);

  /// As `Use::require`.
  void require(const Val& holds);
  /// Whether all that was required holds.
  const Traced& sound() const { return slots_[0].value; }

  /// Whatever changes as a graph runs: a variable's value, or a count of draws.
  struct Slot {
    /// Null if it has no value, or may have none.
    Traced value;
    Traced first;
  };
  size_t add_slot(const Traced& first = nullptr);
  size_t named_slot(const Scope& scope, const std::string& name, const Traced& first = nullptr);
  /// The call is over, and with it its variables and its counts of draws.
  void end(const Scope& scope);
  Traced& slot(size_t index) { return slots_[index].value; }

  // Control flow, which carries the slots along.

  using Branch = std::function<Traceds()>;
  /// Runs both, and keeps for each client what the chosen one did.
  Traceds choose(const Val& condition, const Branch& if_true, const Branch& if_false);

  using Step = std::function<Traceds(const Val& index, const Traceds& state)>;
  Traceds repeat(const Val& count, const Traceds& state, const Step& step);
  /// The last of the state is a boolean, and the loop ends once it is false.
  Traceds repeat_while(const Traceds& state, const Step& step);

  /// Runs `first`. If that cannot be lowered, undoes it and runs `second`.
  Traceds attempt(const Branch& first, const Branch& second);

 private:
  using Loop = std::function<Vals(Vals, const std::function<Vals(const Val&, const Vals&)>&)>;
  Traceds carry(const Traceds& state, std::vector<bool> varies, const Loop& loop, const Step& step);
  Traced merged(const Val& condition, const Traced& a, const Traced& b);
  Traceds slot_values() const;
  void restore(const Traceds& values);

  Builder builder_;
  std::vector<Slot> slots_;
  /// False for a client that only goes through the motions, and must not keep a loop going.
  Val active_;
  std::vector<Tensor> constants_;
  Vals constant_parameters_;
};

/// One instruction, about to be traced.
struct Visit {
  Tracer& tracer;
  const engine::Program& program;
  const engine::Instruction& instruction;
  Traceds inputs;
  const Scope& scope;

  template <typename T>
  const T& attr(std::string_view name) const {
    return get_attr<T>(*instruction.attrs, name);
  }
  Val val(size_t input) const { return tracer.val(inputs[input]); }
  DType output_dtype(size_t index = 0) const {
    return program.values[instruction.outputs[index]].dtype;
  }
  /// Calls a function that an attribute names, with the variables of this call.
  Traceds call(const FunctionRef& function, const Traceds& arguments, const Key& key) const;
  Key key() const { return derived(scope.key, instruction.key); }
};

/// The ops that work on more than arrays.
using Rules = std::map<std::string, std::function<Traceds(const Visit&)>, std::less<>>;
const Rules& rules();
void add_control_rules(Rules& rules);
void add_variable_rules(Rules& rules);
void add_list_rules(Rules& rules);

/// What the tracer knows of a loaded function.
class Traceable {
 public:
  virtual ~Traceable() = default;
  virtual const engine::Program& program() const = 0;
};

/// Any other op: computed now if its inputs are known, and else by its lowering.
Traceds trace_plain(const Visit& node);

/// What a variable's handle stands for.
struct VariableSlot {
  size_t index;
  TensorSpec spec;
};
Traced read_variable(const Visit& node, size_t input);
void write_variable(const Visit& node, size_t input, const Traced& value);

/// What an optional stands for.
struct Maybe {
  /// A boolean scalar.
  Traced is_there;
  Traceds values;
};

}  // namespace hansa::xla
