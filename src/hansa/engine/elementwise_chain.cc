#include "hansa/engine/elementwise_chain.h"

#include <array>

#include "hansa/base/threads.h"

namespace hansa::engine {
namespace {

// Floats per block: few enough for a chain's intermediates to stay in the first-level cache.
constexpr size_t kBlock = 512;
// Less work than this does not repay handing it to another thread.
constexpr size_t kFewestSharedResults = 200'000;

/// Operands are numbered: the inputs, then the outputs, then the intermediates.
struct Link {
  kernels::UnaryLoop unary = nullptr;
  kernels::BinaryLoop binary = nullptr;
  size_t first = 0;
  size_t second = 0;
  size_t result = 0;
};

struct Chain : Opaque {
  std::vector<Link> links;
  /// For each operand, one if it is an array in full, and zero for a scalar or an intermediate.
  std::vector<size_t> advances;
  size_t intermediates = 0;
  std::vector<Reuse> reuse;

  void run(const KernelContext& c) const {
    share(c.output().size(), kFewestSharedResults / links.size(), kBlock,
          [&](size_t first, size_t size) { run(c, first, first + size); });
  }

  void run(const KernelContext& c, size_t first, size_t end) const {
    std::array<float*, 3 * kLongestChain> bases;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    size_t count = 0;
    for (Tensor* input : c.inputs) bases[count++] = static_cast<float*>(input->mutable_raw());
    for (Tensor* output : c.outputs) bases[count++] = static_cast<float*>(output->mutable_raw());
    alignas(64) float blocks[kLongestChain][kBlock];
    for (size_t index = 0; index < intermediates; ++index) bases[count++] = blocks[index];
    for (size_t start = first; start < end; start += kBlock) {
      const size_t length = std::min(kBlock, end - start);
      const auto at = [&](size_t operand) { return bases[operand] + start * advances[operand]; };
      for (const Link& link : links) {
        if (link.unary != nullptr) {
          link.unary(at(link.first), at(link.result), length);
        } else {
          link.binary(at(link.first), at(link.second), at(link.result), length);
        }
      }
    }
  }
};

Kernel prepare_chain(const OpCall& call) {
  const auto chain =
      std::static_pointer_cast<const Chain>(call.attr<Tensor>("chain").item<Handle>());
  return {[chain](const KernelContext& c) { chain->run(c); }, chain->reuse};
}

/// An output may be stored over any input that no later link reads.
std::vector<Reuse> possible_reuse(const Chain& chain, size_t inputs, size_t outputs) {
  std::vector<Reuse> reuse;
  std::vector<bool> read_later(chain.advances.size());
  for (auto link = chain.links.rbegin(); link != chain.links.rend(); ++link) {
    const bool is_output = link->result < inputs + outputs;
    // The link's own operands come first: that is the buffer that an update means to replace.
    std::vector<size_t> candidates = {link->first, link->second};
    for (size_t input = 0; input < inputs; ++input) candidates.push_back(input);
    for (const size_t input : candidates) {
      if (is_output && input < inputs && !read_later[input]) {
        reuse.push_back({static_cast<int>(link->result - inputs), static_cast<int>(input)});
      }
    }
    read_later[link->first] = true;
    read_later[link->second] = true;
  }
  // An earlier output has fewer inputs to choose from, so it chooses first.
  std::ranges::stable_sort(reuse, {}, &Reuse::output);
  return reuse;
}

}  // namespace

Instruction chain_instruction(const Program& program,
                              const std::vector<const Instruction*>& members,
                              const std::vector<Id>& outputs) {
  static const OpDef op = fused_op("_FusedElementwise", prepare_chain);
  const auto contains = [](const std::vector<Id>& ids, Id id) {
    return std::ranges::find(ids, id) != ids.end();
  };
  std::vector<Id> inputs;
  std::vector<Id> intermediates;
  for (const Instruction* member : members) {
    for (const Id id : member->inputs) {
      if (!contains(inputs, id) && !contains(outputs, id) && !contains(intermediates, id))
        inputs.push_back(id);
    }
    if (!contains(outputs, member->outputs[0])) intermediates.push_back(member->outputs[0]);
  }
  std::vector<Id> operands = inputs;
  operands.insert(operands.end(), outputs.begin(), outputs.end());
  operands.insert(operands.end(), intermediates.begin(), intermediates.end());
  const auto number = [&](Id id) {
    return static_cast<size_t>(std::ranges::find(operands, id) - operands.begin());
  };
  const auto is_full = [&](Id id) {
    return program.values[id].shape.elements() == program.values[outputs[0]].shape.elements();
  };

  auto chain = std::make_shared<Chain>();
  chain->intermediates = intermediates.size();
  for (const Id id : operands)
    chain->advances.push_back(is_full(id) && !contains(intermediates, id) ? 1 : 0);
  for (const Instruction* member : members) {
    const Id first = member->inputs.front();
    const Id second = member->inputs.back();
    Link link{
        .first = number(first), .second = number(second), .result = number(member->outputs[0])};
    if (const auto* unary = std::get_if<kernels::UnaryOp>(&member->op->loop)) {
      link.unary = kernels::unary_loop(*unary);
    } else {
      const auto form = !is_full(first)    ? kernels::Operands::kScalarFirst
                        : !is_full(second) ? kernels::Operands::kScalarSecond
                                           : kernels::Operands::kArrays;
      link.binary = kernels::binary_loop(std::get<kernels::BinaryOp>(member->op->loop), form);
    }
    chain->links.push_back(link);
  }
  chain->reuse = possible_reuse(*chain, inputs.size(), outputs.size());
  return {&op, std::make_shared<const Attrs>(Attrs{{"chain", Tensor::scalar<Handle>(chain)}}),
          inputs, outputs, members.back()->name};
}

}  // namespace hansa::engine
