#include <optional>

#include "hansa/backends/cpu/fusions.h"

namespace hansa::engine {
namespace {

// The methods for fewer channels are fastest on images that are padded already.
constexpr int64_t kFewestChannels = 16;

/// Before and after each of the four axes.
using Widths = std::vector<int64_t>;

class Folder {
 public:
  explicit Folder(Program& program) : program_(program), uses_(program) {}

  void run() {
    for (Instruction& instruction : program_.code) {
      if (instruction.is("Slice")) {
        fold_slice(instruction);
      } else if (instruction.is("Conv2D") || instruction.is("DepthwiseConv2dNative")) {
        fold_pad(instruction, instruction.inputs[1]);
      } else if (instruction.is("Conv2DBackpropFilter") ||
                 instruction.is("DepthwiseConv2dNativeBackpropFilter")) {
        fold_pad(instruction, instruction.outputs[0]);
      }
    }
  }

 private:
  const Shape& shape(Id id) const { return program_.values[id].shape; }

  std::optional<Widths> integers(const Instruction& instruction, size_t input) const {
    return OpCall{instruction.name, *instruction.attrs, program_.infos(instruction.inputs), {}}
        .integers(input);
  }

  /// Adds the widths to the padding of a convolution of those `padded` images, if that suits it.
  bool pad_inside(Instruction& conv, Id padded, Id filter, Widths widths) const {
    if (!program_.is_static(conv) || program_.values[padded].dtype != DType::kFloat32 ||
        get_attr<std::string>(*conv.attrs, "padding") != "VALID" ||
        shape(padded)[3] != shape(filter)[2] ||
        (conv.op->name().starts_with("Conv2D") && shape(padded)[3] < kFewestChannels))
      return false;
    for (size_t side = 0; side < widths.size(); ++side) {
      const int axis = static_cast<int>(side / 2);
      if (widths[side] > (axis == 1 || axis == 2 ? shape(filter)[axis - 1] / 2 : 0)) return false;
    }
    Attrs attrs = *conv.attrs;
    attrs["padding"] = "EXPLICIT";
    attrs["explicit_paddings"] = std::move(widths);
    conv.attrs = std::make_shared<const Attrs>(std::move(attrs));
    return true;
  }

  void fold_pad(Instruction& conv, Id filter) const {
    const Instruction* pad = uses_.source(conv.inputs[0], "Pad");
    if (pad == nullptr || !program_.is_static(*pad) || shape(pad->inputs[0]).elements() == 0)
      return;
    const std::optional<Widths> widths = integers(*pad, 1);
    if (widths && pad_inside(conv, conv.inputs[0], filter, *widths))
      conv.inputs[0] = pad->inputs[0];
  }

  /// The gradient of a padding.
  void fold_slice(Instruction& slice) {
    const Id padded = slice.inputs[0], inner = slice.outputs[0];
    const Instruction* found = uses_.sole_source(padded, "Conv2DBackpropInput");
    if (found == nullptr) found = uses_.sole_source(padded, "DepthwiseConv2dNativeBackpropInput");
    if (found == nullptr || !program_.is_static(slice) || !program_.is_static(*found) ||
        shape(inner).elements() == 0)
      return;
    const std::optional<Widths> begin = integers(slice, 1);
    if (!begin) return;
    Widths widths;
    Tensor sizes(DType::kInt32, {4});
    for (int axis = 0; axis < 4; ++axis) {
      widths.push_back((*begin)[axis]);
      widths.push_back(shape(padded)[axis] - shape(inner)[axis] - (*begin)[axis]);
      sizes.mutable_data<int32_t>()[axis] = static_cast<int32_t>(shape(inner)[axis]);
    }
    Instruction conv = *found;
    if (!pad_inside(conv, padded, conv.inputs[1], std::move(widths))) return;
    conv.inputs[0] = program_.add_value(TensorInfo::of(sizes));
    conv.outputs = {inner};
    slice = std::move(conv);
  }

  Program& program_;
  Uses uses_;
};

}  // namespace

void fold_pads(Program& program) { Folder(program).run(); }

}  // namespace hansa::engine
