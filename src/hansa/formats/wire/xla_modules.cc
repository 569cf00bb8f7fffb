#include "hansa/formats/wire/xla_modules.h"

#include <algorithm>
#include <array>
#include <map>

#include "hansa/formats/wire/hlo.pb.h"
#include "hansa/formats/wire/message.h"

namespace hansa::wire {
namespace {

constexpr std::string_view kModuleUrl = "type.googleapis.com/xla.HloModuleProto";
constexpr int kTuple = 13;

/// By XLA's `PrimitiveType`.
constexpr std::array kDTypes = {
    DType::kInvalid,   DType::kBool,     DType::kInt8,    DType::kInt16,     DType::kInt32,
    DType::kInt64,     DType::kUInt8,    DType::kUInt16,  DType::kUInt32,    DType::kUInt64,
    DType::kFloat16,   DType::kFloat32,  DType::kFloat64, DType::kInvalid,   DType::kInvalid,
    DType::kComplex64, DType::kBFloat16, DType::kInvalid, DType::kComplex128};

/// They wait for a host that Hansa does not provide.
constexpr std::array kHostOps = {"infeed", "outfeed", "recv", "send"};
/// The compiler replaces these. Any other names a native function, which trusts its arguments.
constexpr std::array kHarmlessCalls = {"Sharding", "TopK"};

void check_instructions(const HloModule& module) {
  for (const HloComputation& computation : module.computations()) {
    for (const HloInstruction& instruction : computation.instructions()) {
      const std::string& target = instruction.custom_call_target();
      if (instruction.opcode() == "custom-call" &&
          std::ranges::count(kHarmlessCalls, target) == 0) {
        throw ValueError(
            "the XLA module calls the native function {:?}, which Hansa does not allow", target);
      }
      if (std::ranges::count(kHostOps, instruction.opcode()) != 0) {
        throw ValueError("the XLA module talks to its host by '{}', which Hansa does not allow",
                         instruction.opcode());
      }
    }
  }
}

void append_leaves(const HloShape& shape, std::vector<const HloShape*>& leaves) {
  if (shape.element_type() != kTuple) leaves.push_back(&shape);
  for (const HloShape& part : shape.tuple_shapes()) append_leaves(part, leaves);
}

TensorSpec spec_of(const HloShape& shape) {
  const auto code = static_cast<size_t>(shape.element_type());
  const auto is_negative = [](int64_t size) { return size < 0; };
  if (code >= kDTypes.size() || kDTypes[code] == DType::kInvalid ||
      std::ranges::any_of(shape.dimensions(), is_negative) ||
      std::ranges::count(shape.is_dynamic_dimension(), true) != 0) {
    throw TypeError("an XLA module may take and give only numbers and booleans of fixed shapes");
  }
  return {kDTypes[code], Shape(std::span(shape.dimensions().data(), shape.dimensions().size()))};
}

/// Appends, for each leaf of `type`, its number among the module's `tensors`.
void read_binding(const Computation::XlaBinding& binding, const hansa::Type& type,
                  const std::vector<const HloShape*>& tensors, std::vector<size_t>& numbers) {
  const auto& elements = binding.struct_().element();
  if (type.is_struct() && !binding.has_tensor() && std::cmp_equal(elements.size(), type.size())) {
    for (int index = 0; index < elements.size(); ++index) {
      read_binding(elements[index], type[index], tensors, numbers);
    }
    return;
  }
  if (!type.is_tensor() || !binding.has_tensor()) {
    throw TypeError("a binding of the XLA computation does not fit the type {}", type);
  }
  const auto number = static_cast<size_t>(binding.tensor().index());
  if (number >= tensors.size()) {
    throw TypeError("{} is bound to tensor {} of an XLA module's {}", type,
                    binding.tensor().index(), tensors.size());
  }
  if (spec_of(*tensors[number]) != type.spec()) {
    throw TypeError("{} is bound to an XLA module's {}", type, spec_of(*tensors[number]));
  }
  numbers.push_back(number);
}

/// Writes a computation whose ids and names are new to a module.
class EntryWriter {
 public:
  explicit EntryWriter(const HloModule& module) {
    // A newer XLA keeps the computation's id in the upper half of an instruction's.
    const auto pass = [&](int64_t id) { next_id_ = std::max(next_id_, (id & 0xffffffff) + 1); };
    for (const HloComputation& computation : module.computations()) {
      pass(computation.id());
      for (const HloInstruction& instruction : computation.instructions()) pass(instruction.id());
    }
    entry_.set_id(next_id_++);
    entry_.set_name("hansa_entry");
  }

  HloInstruction& add(const char* opcode, const HloShape& shape, std::span<const int64_t> inputs) {
    HloInstruction& instruction = *entry_.add_instructions();
    instruction.set_name(fmt::format("hansa_{}", next_id_));
    instruction.set_opcode(opcode);
    *instruction.mutable_shape() = shape;
    instruction.set_id(next_id_++);
    instruction.mutable_operand_ids()->Add(inputs.begin(), inputs.end());
    return instruction;
  }

  int64_t parameter(const HloShape& shape) {
    HloSignature& signature = *entry_.mutable_program_shape();
    HloInstruction& instruction = add("parameter", shape, {});
    instruction.set_parameter_number(signature.parameters_size());
    *signature.add_parameters() = shape;
    signature.add_parameter_names(instruction.name());
    return instruction.id();
  }

  /// Takes the value's leaves from the front of `leaves`.
  int64_t pack(const HloShape& shape, std::span<const int64_t>& leaves) {
    if (shape.element_type() != kTuple) return std::exchange(leaves, leaves.subspan(1)).front();
    std::vector<int64_t> parts;
    for (const HloShape& part : shape.tuple_shapes()) parts.push_back(pack(part, leaves));
    return add("tuple", shape, parts).id();
  }

  void unpack(int64_t value, const HloShape& shape, std::vector<int64_t>& leaves) {
    if (shape.element_type() != kTuple) leaves.push_back(value);
    for (int index = 0; index < shape.tuple_shapes_size(); ++index) {
      HloInstruction& part = add("get-tuple-element", shape.tuple_shapes(index), {&value, 1});
      part.set_tuple_index(index);
      unpack(part.id(), shape.tuple_shapes(index), leaves);
    }
  }

  HloComputation finish(const HloShape& shape, std::span<const int64_t> results) && {
    entry_.set_root_id(add("tuple", shape, results).id());
    *entry_.mutable_program_shape()->mutable_result() = shape;
    return std::move(entry_);
  }

 private:
  HloComputation entry_;
  int64_t next_id_ = 0;
};

void check_tuples(const HloShape& shape) {
  if (shape.element_type() != kTuple && shape.tuple_shapes_size() > 0) {
    throw ValueError("the XLA module has a shape that is both a tensor's and a tuple's");
  }
  std::ranges::for_each(shape.tuple_shapes(), check_tuples);
}

HloComputation flat_entry(const HloModule& module, const Computation::Xla& xla,
                          const hansa::Type& type) {
  const HloSignature& signature = module.host_program_shape();
  std::ranges::for_each(signature.parameters(), check_tuples);
  check_tuples(signature.result());
  std::vector<const HloShape*> taken;
  std::vector<const HloShape*> given;
  for (const HloShape& parameter : signature.parameters()) append_leaves(parameter, taken);
  append_leaves(signature.result(), given);
  std::vector<size_t> arguments;
  std::vector<size_t> results;
  if (type.parameter()) read_binding(xla.parameter(), *type.parameter(), taken, arguments);
  read_binding(xla.result(), type.result(), given, results);

  EntryWriter writer(module);
  std::vector<int64_t> inputs(taken.size(), -1);
  for (const size_t number : arguments) inputs[number] = writer.parameter(*taken[number]);
  if (arguments.size() != taken.size() || std::ranges::count(inputs, -1) != 0) {
    throw TypeError("each of the {} tensors that the XLA module takes must be bound once",
                    taken.size());
  }
  std::span<const int64_t> left = inputs;
  std::vector<int64_t> packed;
  for (const HloShape& shape : signature.parameters()) packed.push_back(writer.pack(shape, left));
  HloInstruction& call = writer.add("call", signature.result(), packed);
  call.add_called_computation_ids(module.entry_computation_id());
  std::vector<int64_t> outputs;
  writer.unpack(call.id(), signature.result(), outputs);

  HloShape tuple;
  tuple.set_element_type(kTuple);
  std::vector<int64_t> chosen;
  for (const size_t number : results) {
    *tuple.add_tuple_shapes() = *given[number];
    chosen.push_back(outputs[number]);
  }
  return std::move(writer).finish(tuple, chosen);
}

}  // namespace

std::string flat_module(const Computation::Xla& xla, const hansa::Type& type) {
  check_url(xla.hlo_module().type_url(), kModuleUrl);
  HloModule module;
  if (!parse_binary(module, xla.hlo_module().value()) || !module.has_host_program_shape() ||
      std::ranges::count(module.computations(), module.entry_computation_id(),
                         &HloComputation::id) != 1) {
    throw ValueError("the XLA computation does not hold a whole HloModuleProto");
  }
  check_instructions(module);
  HloComputation entry = flat_entry(module, xla, type);
  // Those such as its aliases and its schedule speak of the former entry.
  module.GetReflection()->MutableUnknownFields(&module)->Clear();
  module.set_entry_computation_name(entry.name());
  module.set_entry_computation_id(entry.id());
  *module.mutable_host_program_shape() = entry.program_shape();
  *module.add_computations() = std::move(entry);
  return serialize(module);
}

}  // namespace hansa::wire
