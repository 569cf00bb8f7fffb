#include "hansa/backends/cpu/norm_instructions.h"

#include "hansa/backends/cpu/kernels/light_conv.h"
#include "hansa/backends/cpu/kernels/pixel_norm.h"
#include "hansa/ops/window.h"

namespace hansa::engine {
namespace {

using enum Slot;
using kernels::Clamp;

// Both attributes have an entry for each slot.
constexpr const char* kPositions = "#positions";
constexpr const char* kClamps = "#clamps";

using Entries = std::vector<int64_t>;

constexpr size_t index_of(Slot slot) { return static_cast<size_t>(slot); }
constexpr bool is_output(Slot slot) { return slot >= kY; }

void set_entry(Instruction& instruction, const char* name, Slot slot, int64_t value) {
  Attrs attrs = *instruction.attrs;
  Entries entries = get_attr<AttrList>(attrs, name).ints;
  entries[index_of(slot)] = value;
  attrs[name] = entries;
  instruction.attrs = std::make_shared<const Attrs>(std::move(attrs));
}

/// Finds a kernel's operands.
class Slots {
 public:
  explicit Slots(const OpCall& call)
      : positions_(call.attr<AttrList>(kPositions).ints),
        clamps_(call.attr<AttrList>(kClamps).ints) {}

  bool has(Slot slot) const { return at(slot) >= 0; }
  const Shape& shape(const OpCall& call, Slot slot) const {
    return is_output(slot) ? call.outputs[at(slot)].shape : call.shape(at(slot));
  }
  kernels::PixelShape pixels(const OpCall& call) const {
    const Shape& x = shape(call, kX);
    return {static_cast<size_t>(x.elements() / x[-1]), static_cast<size_t>(x[-1])};
  }

  const float* in(const KernelContext& c, Slot slot) const {
    return has(slot) ? c.in<float>(at(slot)) : nullptr;
  }
  float* out(const KernelContext& c, Slot slot) const {
    return has(slot) ? c.out<float>(at(slot)) : nullptr;
  }
  kernels::PixelMap map(const KernelContext& c, Slot table, Slot addend) const {
    return {in(c, table), in(c, addend), static_cast<Clamp>(clamps_[index_of(table)])};
  }
  kernels::Mapped input(const KernelContext& c) const {
    return {in(c, kX), map(c, kTable, kAddend)};
  }
  kernels::Gate gate(const KernelContext& c) const {
    const auto [table, addend, clamp] = map(c, kTable, kAddend);
    return {in(c, kX), table, clamp, in(c, kClamped), addend};
  }

  /// Of the pairs of an output and an input, those that it has.
  std::vector<Reuse> reuse(std::initializer_list<std::pair<Slot, Slot>> pairs) const {
    std::vector<Reuse> found;
    for (const auto& [output, input] : pairs) {
      if (has(output) && has(input)) found.push_back({at(output), at(input)});
    }
    return found;
  }

 private:
  int at(Slot slot) const { return static_cast<int>(positions_[index_of(slot)]); }

  Entries positions_;
  Entries clamps_;
};

Kernel prepare_map(const OpCall& call) {
  const Slots s(call);
  return {[s, shape = s.pixels(call)](const KernelContext& c) {
            kernels::map_pixels(shape, s.input(c), s.out(c, kY));
          },
          s.reuse({{kY, kX}, {kY, kAddend}})};
}

Kernel prepare_measure(const OpCall& call) {
  return {[shape = Slots(call).pixels(call)](const KernelContext& c) {
    kernels::measure_pixels(shape, c.in<float>(0), c.out<float>());
  }};
}

Kernel prepare_gate(const OpCall& call) {
  const Slots s(call);
  return {[s, shape = s.pixels(call)](const KernelContext& c) {
            kernels::gate_pixels(shape, s.gate(c), s.in(c, kGrad), s.out(c, kPassed),
                                 s.out(c, kSums));
          },
          s.reuse({{kPassed, kGrad}, {kPassed, kAddend}})};
}

Kernel prepare_group_norm(const OpCall& call) {
  const Slots s(call);
  kernels::GroupNorm sizes{static_cast<size_t>(s.shape(call, kX)[0]), s.pixels(call),
                           static_cast<size_t>(call.attr<int64_t>("groups")),
                           call.attr<float>("epsilon")};
  sizes.shape.rows /= sizes.images;
  const auto run = [s, sizes](const KernelContext& c) {
    kernels::GroupNorm norm = sizes;
    norm.scale = s.in(c, kScale);
    norm.offset = s.in(c, kOffset);
    if (s.has(kY)) return kernels::normalize_groups(norm, s.input(c), s.out(c, kY));
    kernels::normalize_groups_backward(
        norm, s.gate(c), s.in(c, kGrad),
        {s.out(c, kXGrad), s.out(c, kScaleGrad), s.out(c, kOffsetGrad), s.out(c, kPassed)});
  };
  return {
      run,
      s.reuse({{kY, kX}, {kY, kAddend}, {kPassed, kGrad}, {kXGrad, s.has(kPassed) ? kX : kGrad}})};
}

template <bool kIsDepthwise>
Kernel prepare_light_conv(const OpCall& call) {
  const Slots s(call);
  const Shape& images = s.shape(call, s.has(kX) ? kX : kXGrad);
  const Shape& filter = s.shape(call, s.has(kFilter) ? kFilter : kFilterGrad);
  const auto conv =
      kIsDepthwise ? kernels::depthwise_conv(
                         internal::resolve_convolution(call.attrs, images, filter).window)
                   : kernels::pointwise_conv(images.elements() / filter[2], filter[2], filter[3]);
  const auto run = [s, conv](const KernelContext& c) {
    if (s.has(kY)) {
      return conv->forward({s.input(c), s.in(c, kFilter), s.out(c, kY), s.out(c, kMoments),
                            s.map(c, kFinishTable, kFinishAddend)});
    }
    conv->backward({s.input(c),
                    s.in(c, kFilter),
                    {s.in(c, kGrad), s.map(c, kGradTable, kGradAddend)},
                    s.out(c, kXGrad),
                    s.out(c, kFilterGrad),
                    s.out(c, kSums)});
  };
  return {run, s.reuse({{kY, kFinishAddend}})};
}

}  // namespace

Instruction slotted(std::string_view op, const Instruction& origin, Operands operands) {
  static const std::array ops = {fused_op(kMapOp, prepare_map),
                                 fused_op(kMeasureOp, prepare_measure),
                                 fused_op(kGateOp, prepare_gate),
                                 fused_op(kGroupNormOp, prepare_group_norm),
                                 fused_op(kGroupNormGradOp, prepare_group_norm),
                                 fused_op(kDepthwiseOp, prepare_light_conv<true>),
                                 fused_op(kDepthwiseGradOp, prepare_light_conv<true>),
                                 fused_op(kPointwiseOp, prepare_light_conv<false>),
                                 fused_op(kPointwiseGradOp, prepare_light_conv<false>)};
  Attrs attrs = *origin.attrs;
  attrs[kPositions] = Entries(index_of(kCount), -1);
  attrs[kClamps] = Entries(index_of(kCount));
  Instruction made{.op = &*std::ranges::find(ops, op, &OpDef::name),
                   .attrs = std::make_shared<const Attrs>(std::move(attrs)),
                   .name = origin.name};
  set_operands(made, operands);
  return made;
}

void set_operands(Instruction& instruction, Operands operands) {
  Attrs attrs = *instruction.attrs;
  Entries positions = get_attr<AttrList>(attrs, kPositions).ints;
  for (const auto& [slot, value] : operands) {
    if (!value) continue;
    std::vector<Id>& ids = is_output(slot) ? instruction.outputs : instruction.inputs;
    int64_t& position = positions[index_of(slot)];
    if (position < 0) {
      position = std::ssize(ids);
      ids.emplace_back();
    }
    ids[position] = *value;
  }
  attrs[kPositions] = positions;
  instruction.attrs = std::make_shared<const Attrs>(std::move(attrs));
}

std::optional<Id> operand(const Instruction& instruction, Slot slot) {
  const int64_t position = get_attr<AttrList>(*instruction.attrs, kPositions).ints[index_of(slot)];
  if (position < 0) return std::nullopt;
  return (is_output(slot) ? instruction.outputs : instruction.inputs)[position];
}

Clamp clamp_of(const Instruction& instruction, Slot table) {
  return static_cast<Clamp>(get_attr<AttrList>(*instruction.attrs, kClamps).ints[index_of(table)]);
}

void set_clamp(Instruction& instruction, Clamp clamp, Slot table) {
  set_entry(instruction, kClamps, table, static_cast<int64_t>(clamp));
}

Hoister::Hoister(const Program& program) : makers_(program.values.size()) {
  for (const Instruction& instruction : program.code) {
    for (const Id id : instruction.outputs) makers_[id] = &instruction;
  }
}

bool Hoister::merge(Instruction& earlier, Instruction& later, Instruction merged) const {
  const auto is_late = [&](Id id) { return makers_[id] != nullptr && makers_[id] >= &earlier; };
  if (std::ranges::any_of(merged.inputs, is_late)) return false;
  // No pattern matches it, though a `Uses` still takes it for the source of its old outputs.
  static const OpDef nothing = fused_op("_Nothing", nullptr);
  earlier = std::move(merged);
  later = {&nothing, later.attrs};
  return true;
}

}  // namespace hansa::engine
