#include "hansa/backends/cpu/elementwise_chain.h"

#include "hansa/base/threads.h"

namespace hansa::engine {
namespace {

using kernels::ChainLink;
using kernels::ChainOperand;

// Threads' parts begin at multiples of this, so that none but the last has a ragged end.
constexpr size_t kSharedStep = 512;
// Less work than this does not repay handing it to another thread.
constexpr size_t kFewestSharedResults = 200'000;

static_assert(3 * kLongestChain <= kernels::kMostChainOperands);

/// Operands are numbered: the inputs, then the outputs, then the intermediates.
struct Link {
  int16_t first = 0;
  int16_t second = 0;
  int16_t result = 0;
};

Kernel prepare_chain(const OpCall& call) {
  const std::shared_ptr<const FusedChain> chain = chain_of(call.attrs);
  return {[chain](const KernelContext& c) {
            // NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init)
            ChainData data;
            size_t count = 0;
            for (const auto& tensors : {c.inputs, c.outputs}) {
              for (const Tensor* tensor : tensors) data[count++] = floats_of(*tensor);
            }
            share(c.output().size(), chain->fewest_shared, kSharedStep,
                  [&](size_t first, size_t size) { chain->run(data, first, size); });
          },
          chain->reuse};
}

/// An output may be stored over any input that no later link reads.
std::vector<Reuse> possible_reuse(const std::vector<Link>& links, int inputs, int outputs) {
  std::vector<Reuse> reuse;
  std::vector<bool> read_later(kernels::kMostChainOperands);
  for (auto link = links.rbegin(); link != links.rend(); ++link) {
    const bool is_output = link->result < inputs + outputs;
    // The link's own operands come first: that is the buffer that an update means to replace.
    std::vector<int> candidates = {link->first, link->second};
    for (int input = 0; input < inputs; ++input) candidates.push_back(input);
    for (const int input : candidates) {
      if (is_output && input < inputs && !read_later[input]) {
        reuse.push_back({link->result - inputs, input});
      }
    }
    read_later[link->first] = true;
    read_later[link->second] = true;
  }
  // An earlier output has fewer inputs to choose from, so it chooses first.
  std::ranges::stable_sort(reuse, {}, &Reuse::output);
  return reuse;
}

/// Each op starts from the result of the one before, if that is an operand of it. A result is
/// stored if it is an output, or if an op reads it from memory.
std::vector<ChainLink> route(const std::vector<const Instruction*>& members,
                             const std::vector<Link>& links,
                             const std::vector<ChainOperand>& kinds) {
  std::vector<ChainLink> routed(links.size());
  for (size_t index = 0; index < links.size(); ++index) {
    const auto [first, second, result] = links[index];
    const int16_t held = index == 0 ? ChainLink::kNone : links[index - 1].result;
    ChainLink& link = routed[index];
    link.is_swapped = first != held && second == held;
    if (first != held && second != held) link.load = first;
    if (const auto* unary = std::get_if<kernels::UnaryOp>(&members[index]->op->loop)) {
      link.op = *unary;
    } else {
      link.op = std::get<kernels::BinaryOp>(members[index]->op->loop);
      link.other = link.is_swapped ? first : second;
    }
    if (kinds[result] == ChainOperand::kArray) link.store = result;
    for (size_t earlier = 0; earlier < index; ++earlier) {
      const int16_t made = links[earlier].result;
      if (made == link.load || made == link.other) routed[earlier].store = made;
    }
  }
  return routed;
}

}  // namespace

void FusedChain::run(const ChainData& data, size_t first, size_t count, size_t given,
                     float* values) const {
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init)
  ChainData part;
  for (size_t i = 0; i < kinds.size(); ++i)
    part[i] = i == given ? values : data[i] + (kinds[i] == ChainOperand::kArray ? first : 0);
  kernel.run(part.data(), count);
}

std::shared_ptr<const FusedChain> chain_of(const Attrs& attrs) {
  return std::static_pointer_cast<const FusedChain>(
      get_attr<Tensor>(attrs, "chain").item<Handle>());
}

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
    return static_cast<int16_t>(std::ranges::find(operands, id) - operands.begin());
  };
  const auto is_full = [&](Id id) {
    return program.values[id].shape.elements() == program.values[outputs[0]].shape.elements();
  };

  std::vector<ChainOperand> kinds;
  for (const Id id : operands) {
    using enum ChainOperand;
    kinds.push_back(contains(intermediates, id) ? kTemporary : is_full(id) ? kArray : kScalar);
  }
  std::vector<Link> links;
  for (const Instruction* member : members) {
    links.push_back({number(member->inputs.front()), number(member->inputs.back()),
                     number(member->outputs[0])});
  }
  auto chain = std::make_shared<FusedChain>(kernels::Chain(route(members, links, kinds), kinds));
  chain->kinds.assign(kinds.begin(), kinds.end() - std::ssize(intermediates));
  chain->reuse =
      possible_reuse(links, static_cast<int>(inputs.size()), static_cast<int>(outputs.size()));
  chain->fewest_shared = kFewestSharedResults / links.size();
  return {&op, std::make_shared<const Attrs>(Attrs{{"chain", Tensor::scalar<Handle>(chain)}}),
          inputs, outputs, members.back()->name};
}

}  // namespace hansa::engine
