#include <deque>
#include <numeric>
#include <unordered_map>

#include "hansa/engine/passes.h"
#include "hansa/ops/builtin.h"
#include "hansa/ops/variable.h"

namespace hansa::engine {
namespace {

const OpDef& ensure_shape_op() {
  static const OpDef op{
      .kind = OpKind::kView,
      .infer =
          [](const OpCall& call) {
            const auto& expected = call.attr<Shape>("shape");
            if (!expected.covers(call.shape(0)) && !call.shape(0).covers(expected)) {
              throw ValueError("the variable has the shape {}, but the value has {}", expected,
                               call.shape(0));
            }
            call.outputs[0].shape = expected;
          },
      .signature = {.name = "_EnsureShape"}};
  return op;
}

/// A read that leaves the variable empty, so that the value is unique and can be updated in place.
const OpDef& take_op() {
  static const OpDef op = [] {
    OpDef take = builtin_ops().at("ReadVariableOp");
    take.signature.name = "_TakeVariable";
    take.prepare = [](const OpCall& call) -> Kernel {
      return {[dtype = call.outputs[0].dtype](const KernelContext& c) {
        c.output() = internal::to_variable(c.input(0)).take(dtype);
      }};
    };
    return take;
  }();
  return op;
}

/// A variable that no other tracked one can be.
struct Tracked {
  Id handle;
  Shape shape;
  /// `kInvalid` until an instruction says.
  DType dtype = DType::kInvalid;
  /// What it holds, if that is known.
  std::optional<Id> value;
  /// The position of the read that `value` started from, if there was one.
  std::optional<size_t> read;
  /// The name of the last write that the variable itself has not seen yet.
  std::optional<std::string> pending_write;
  /// Whether it has no name and its handle has gone nowhere, so that nothing else can reach it.
  bool is_private = false;
};

class Promoter {
 public:
  explicit Promoter(Program& program) : program_(program), replacements_(program.values.size()) {
    std::iota(replacements_.begin(), replacements_.end(), Id{0});
  }

  void run() {
    for (const Id id : program_.parameters) {
      if (!is_handle(id)) continue;
      has_handle_parameters_ = true;
      if (program_.distinct_variables)
        track(id, internal::held_shape(program_.values[id]), DType::kInvalid);
    }
    for (Instruction& instruction : std::exchange(program_.code, {})) {
      for (Id& id : instruction.inputs) id = replacements_[id];
      if (promote(instruction)) continue;
      for (const Id id : instruction.inputs) expose(id);
      prepare_for(instruction);
      program_.code.push_back(std::move(instruction));
    }
    for (Id& id : program_.results) expose(id = replacements_[id]);
    write_back_all();
    std::erase_if(program_.code, [&](const Instruction& instruction) {
      if (!instruction.is("VarHandleOp")) return false;
      const Tracked* variable = find(instruction.outputs[0]);
      return variable != nullptr && variable->is_private;
    });
  }

 private:
  bool is_handle(Id id) const { return program_.values[id].dtype == DType::kResource; }

  Tracked* find(Id handle) const {
    const auto found = by_handle_.find(handle);
    return found == by_handle_.end() ? nullptr : found->second;
  }

  Tracked* track(Id handle, const Shape& shape, DType dtype) {
    return shape.is_static()
               ? by_handle_[handle] = &variables_.emplace_back(Tracked{handle, shape, dtype})
               : nullptr;
  }

  void expose(Id handle) {
    Tracked* variable = find(handle);
    if (variable != nullptr && std::exchange(variable->is_private, false))
      in_use_.push_back(variable);
  }

  Id emit(const OpDef& op, std::vector<Id> inputs, Attrs attrs, const std::string& name,
          TensorInfo output) {
    const Id id = program_.add_value(std::move(output));
    program_.code.push_back(
        {&op, std::make_shared<const Attrs>(std::move(attrs)), std::move(inputs), {id}, name});
    return id;
  }

  /// Whether the instruction's work is now done on values.
  bool promote(const Instruction& instruction) {
    Tracked* variable = instruction.inputs.empty() ? nullptr : find(instruction.inputs[0]);
    if (variable == nullptr) return false;
    if (instruction.is("Identity")) {
      replacements_[instruction.outputs[0]] = instruction.inputs[0];
      return true;
    }
    const bool reads = instruction.is("ReadVariableOp");
    const bool assigns = instruction.is("AssignVariableOp");
    const bool adds = instruction.is("AssignAddVariableOp");
    const bool descends = instruction.is("ResourceApplyGradientDescent");
    if (!reads && !assigns && !adds && !descends && !instruction.is("AssignSubVariableOp"))
      return false;
    const DType dtype =
        program_.values[reads ? instruction.outputs[0] : instruction.inputs.back()].dtype;
    // The op itself reports a dtype that does not fit.
    if (variable->dtype != DType::kInvalid && variable->dtype != dtype) return false;
    if (!reads && !assigns && !is_numeric(dtype)) return false;
    variable->dtype = dtype;
    if (reads) {
      replacements_[instruction.outputs[0]] = load(*variable, instruction.name);
      return true;
    }
    const auto shaped = [&](Id id, const Shape& shape) {
      return emit(ensure_shape_op(), {id}, {{"shape", shape}}, instruction.name, {dtype, shape});
    };
    const auto apply = [&](std::string_view op, Id a, Id b) {
      return emit(builtin_ops().at(op), {a, b}, {{"T", dtype}}, instruction.name,
                  {dtype, variable->shape});
    };
    Id value = shaped(instruction.inputs.back(), variable->shape);
    if (descends) value = apply("Mul", shaped(instruction.inputs[1], {}), value);
    if (!assigns) value = apply(adds ? "AddV2" : "Sub", load(*variable, instruction.name), value);
    store(*variable, value, instruction.name);
    return true;
  }

  Id load(Tracked& variable, const std::string& name) {
    if (variable.value) return *variable.value;
    variable.is_private = false;
    in_use_.push_back(&variable);
    variable.read = program_.code.size();
    variable.value = emit(builtin_ops().at("ReadVariableOp"), {variable.handle},
                          {{"dtype", variable.dtype}}, name, {variable.dtype, variable.shape});
    return *variable.value;
  }

  void store(Tracked& variable, Id value, const std::string& name) {
    if (!variable.value && !variable.is_private) in_use_.push_back(&variable);
    if (variable.read) program_.code[*variable.read].op = &take_op();
    variable.value = value;
    variable.pending_write = name;
  }

  /// Brings the variable itself up to date, and forgets what it holds.
  void write_back(Tracked& variable) {
    if (variable.pending_write) {
      program_.code.push_back({&builtin_ops().at("AssignVariableOp"),
                               std::make_shared<const Attrs>(
                                   Attrs{{"dtype", variable.dtype}, {"validate_shape", false}}),
                               {variable.handle, *variable.value},
                               {},
                               *variable.pending_write});
    }
    variable = {variable.handle, variable.shape, variable.dtype};
  }

  void write_back_all() {
    for (Tracked* variable : std::exchange(in_use_, {})) write_back(*variable);
  }

  /// For an instruction that stays as it is.
  void prepare_for(const Instruction& instruction) {
    if (instruction.is("VarHandleOp")) return declare(instruction);
    if (!instruction.is_stateful()) return;
    // A function may find a variable by its name, and a dataset or an iterator may call a function.
    bool reaches_any = instruction.calls_stateful;
    for (const Id id : instruction.inputs) {
      if (Tracked* variable = find(id)) {
        write_back(*variable);
      } else if (is_handle(id) || program_.values[id].dtype == DType::kVariant) {
        reaches_any = true;
      }
    }
    if (reaches_any) write_back_all();
  }

  void declare(const Instruction& instruction) {
    // It might be the variable that a parameter holds.
    if (has_handle_parameters_) return;
    const Attrs& attrs = *instruction.attrs;
    const Id handle = instruction.outputs[0];
    const auto start = [&] {
      return track(handle, get_attr<Shape>(attrs, "shape"), get_attr<DType>(attrs, "dtype"));
    };
    const std::optional<std::string> key = internal::variable_key(attrs, instruction.name);
    if (!key) {
      if (Tracked* variable = start()) variable->is_private = true;
    } else if (const auto found = by_key_.find(*key); found == by_key_.end()) {
      by_key_.emplace(*key, start());
    } else if (found->second != nullptr &&
               found->second->shape == get_attr<Shape>(attrs, "shape")) {
      by_handle_[handle] = found->second;
    }
  }

  Program& program_;
  std::vector<Id> replacements_;
  std::deque<Tracked> variables_;
  std::unordered_map<Id, Tracked*> by_handle_;
  std::unordered_map<std::string, Tracked*> by_key_;
  /// Has every variable that is not private and whose value is known, perhaps more than once.
  std::vector<Tracked*> in_use_;
  bool has_handle_parameters_ = false;
};

}  // namespace

void promote_variables(Program& program) { Promoter(program).run(); }

}  // namespace hansa::engine
