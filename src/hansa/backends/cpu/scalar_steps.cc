#include "hansa/backends/cpu/scalar_steps.h"

#include <array>
#include <cstring>

#include "hansa/tensor/convert.h"

namespace hansa::engine {
namespace {

constexpr TypeSet<bool, int32_t, int64_t, float, double> kTypes;
constexpr size_t kMostOperands = 3;
constexpr std::array<std::string_view, 10> kOps = {
    "AddV2", "Sub",        "Greater",   "Less",       "Equal",
    "Cast",  "LogicalAnd", "LogicalOr", "LogicalNot", "SelectV2"};

/// A number's bytes, followed by zeros.
using Word = uint64_t;
using Function = Word (*)(Word, Word, Word);

template <typename T>
T as(Word word) {
  T value;
  std::memcpy(&value, &word, sizeof(T));
  return value;
}

template <typename T>
Word word_of(T value) {
  Word word = 0;
  std::memcpy(&word, &value, sizeof(T));
  return word;
}

template <typename T, typename Op>
Word apply(Word a, Word b, Word /*unused*/) {
  return word_of(Op()(as<T>(a), as<T>(b)));
}

/// Integers are added without their sign, so that they wrap.
template <typename T>
using Wrapping = std::conditional_t<std::is_floating_point_v<T>, T,
                                    std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>>;

template <typename T>
Function find_function(std::string_view op, DType result) {
  if (op == "AddV2") return apply<Wrapping<T>, std::plus<>>;
  if (op == "Sub") return apply<Wrapping<T>, std::minus<>>;
  if (op == "Greater") return apply<T, std::greater<>>;
  if (op == "Less") return apply<T, std::less<>>;
  if (op == "Equal") return apply<T, std::equal_to<>>;
  if (op == "LogicalAnd") return apply<bool, std::logical_and<>>;
  if (op == "LogicalOr") return apply<bool, std::logical_or<>>;
  if (op == "LogicalNot") return [](Word a, Word, Word) { return word_of(a == 0); };
  if (op == "SelectV2") return [](Word a, Word b, Word c) { return a != 0 ? b : c; };
  return dispatch(kTypes, result, []<typename To>() -> Function {
    return [](Word a, Word, Word) { return word_of(convert<To>(as<T>(a))); };
  });
}

template <typename... Ts>
bool is_among(TypeSet<Ts...> /*types*/, DType dtype) {
  return ((dtype == kDTypeOf<Ts>) || ...);
}

/// Words are numbered: the inputs, and then the result of each link.
struct Link {
  Function function;
  std::array<uint8_t, kMostOperands> operands;
};

// In the attribute, a link is its op, the dtypes of its first operand and result, and its operands.
constexpr size_t kLinkFields = 3 + kMostOperands;

template <typename Body>
void with_width(DType dtype, const Body& body) {
  if (dtype == DType::kBool) return body(uint8_t{});
  dtype == DType::kInt32 || dtype == DType::kFloat32 ? body(uint32_t{}) : body(uint64_t{});
}

Kernel prepare_scalars(const OpCall& call) {
  const std::vector<int64_t>& code = call.attr<AttrList>("links").ints;
  const std::vector<int64_t>& stored = call.attr<AttrList>("stored").ints;
  std::vector<Link> links;
  for (size_t at = 0; at < code.size(); at += kLinkFields) {
    Link& link = links.emplace_back();
    link.function = dispatch(kTypes, static_cast<DType>(code[at + 1]), [&]<typename T>() {
      return find_function<T>(kOps[code[at]], static_cast<DType>(code[at + 2]));
    });
    std::copy_n(&code[at + 3], kMostOperands, link.operands.begin());
  }
  Kernel kernel;
  const int inputs = static_cast<int>(call.inputs.size());
  for (int output = 0; output < std::ssize(stored); ++output) {
    for (const int operand : links[stored[output] - inputs].operands) {
      if (operand < inputs) kernel.reuse.push_back({output, operand});
    }
  }
  kernel.run = [links, stored](const KernelContext& c) {
    std::array<Word, kMostScalarSteps*(kMostOperands + 1)> words;
    Word* next = words.data();
    for (const Tensor* input : c.inputs) {
      with_width(input->dtype(), [&](auto bits) {
        std::memcpy(&bits, input->raw(), sizeof(bits));
        *next++ = word_of(bits);
      });
    }
    for (const auto& [function, at] : links)
      *next++ = function(words[at[0]], words[at[1]], words[at[2]]);
    for (size_t index = 0; index < stored.size(); ++index) {
      with_width(c.output(index).dtype(), [&](auto bits) {
        std::memcpy(c.out<void>(index), &words[stored[index]], sizeof(bits));
      });
    }
  };
  return kernel;
}

}  // namespace

bool is_scalar_step(const Program& program, const Instruction& instruction) {
  const auto fits = [&](Id id) {
    return program.values[id].shape.is_scalar() && is_among(kTypes, program.values[id].dtype);
  };
  return std::ranges::count(kOps, instruction.op->name()) != 0 &&
         std::ranges::all_of(instruction.inputs, fits) && fits(instruction.outputs[0]);
}

Instruction scalars_instruction(const Program& program, std::span<const Instruction> members,
                                const std::vector<Id>& outputs) {
  static const OpDef op = fused_op("_Scalars", prepare_scalars);
  std::vector<Id> made;
  std::vector<Id> inputs;
  for (const Instruction& member : members) {
    for (const Id id : member.inputs) {
      if (std::ranges::count(inputs, id) + std::ranges::count(made, id) == 0) inputs.push_back(id);
    }
    made.push_back(member.outputs[0]);
  }
  std::vector<Id> words = inputs;
  words.insert(words.end(), made.begin(), made.end());
  const auto number = [&](Id id) { return std::ranges::find(words, id) - words.begin(); };
  std::vector<int64_t> links;
  for (const Instruction& member : members) {
    links.push_back(std::ranges::find(kOps, member.op->name()) - kOps.begin());
    for (const Id id : {member.inputs[0], member.outputs[0]})
      links.push_back(static_cast<int64_t>(program.values[id].dtype));
    for (size_t index = 0; index < kMostOperands; ++index)
      links.push_back(number(member.inputs[std::min(index, member.inputs.size() - 1)]));
  }
  std::vector<int64_t> stored;
  for (const Id id : outputs) stored.push_back(number(id));
  return {.op = &op,
          .attrs = std::make_shared<const Attrs>(Attrs{{"links", links}, {"stored", stored}}),
          .inputs = inputs,
          .outputs = outputs,
          .name = members.back().name};
}

}  // namespace hansa::engine
