#include "hansa/backends/cpu/fusions.h"
#include "hansa/backends/cpu/norm_instructions.h"
#include "hansa/graph/precision.h"
#include "hansa/ops/builtin.h"

namespace hansa::engine {
namespace {

using enum Slot;
using kernels::Clamp;

/// From a filter, a table and perhaps a bias, to the filter and the bias that include the table.
Kernel prepare_folding(const OpCall& call) {
  const auto filters = static_cast<size_t>(call.shape(0)[3]);
  return {[filters](const KernelContext& c) {
            const auto* const table = c.in<float>(1);
            auto *const scaling = static_cast<float*>(c.scratch), *const bias = c.out<float>(1);
            std::fill_n(scaling, kernels::kTableRows * filters, 0.0F);
            std::copy_n(table + kernels::kScale * filters, filters,
                        scaling + kernels::kScale * filters);
            kernels::map_block({0, c.input(0).size() / filters, 0, filters, filters}, {scaling},
                               {c.in<float>(0), filters}, {c.out<float>(), filters});
            const float* const zeros = scaling + kernels::kCenter * filters;
            kernels::map_block({0, 1, 0, filters, filters}, {table},
                               {c.inputs.size() > 2 ? c.in<float>(2) : zeros}, {bias});
          },
          {},
          kernels::kTableRows * filters * sizeof(float)};
}

/// Adds the map's replacement to `code`, if it has one.
bool fold(Program& program, const Uses& uses, const Instruction& map,
          std::vector<Instruction>& code) {
  static const OpDef folding = fused_op("_FoldNorm", prepare_folding);
  static const auto channels_last = std::make_shared<const Attrs>(Attrs{{"data_format", "NHWC"}});
  if (!map.is(kMapOp) || operand(map, kAddend) || clamp_of(map) == Clamp::kRelu6) return false;
  const Id x = *operand(map, kX), y = *operand(map, kY);
  const Instruction* bias = uses.sole_source(x, "BiasAdd");
  if (bias != nullptr && get_attr<std::string>(*bias->attrs, "data_format") != "NHWC") return false;
  const Instruction* conv = uses.sole_source(bias == nullptr ? x : bias->inputs[0], "Conv2D");
  if (conv == nullptr || !program.is_static_float(*conv) || internal::is_in_bfloat16(*conv->attrs))
    return false;
  const Shape filter = program.values[conv->inputs[1]].shape, images = program.values[x].shape;
  // The filter is scaled on each run, which must cost less than the pass that it saves.
  if (2 * filter.elements() > images.elements() ||
      program.values[conv->inputs[0]].shape[3] != filter[2])
    return false;

  const auto fresh = [&](const Shape& shape) {
    return program.add_value({DType::kFloat32, shape});
  };
  const Id scaled = fresh(filter), offset = fresh({filter[3]}), product = fresh(images);
  const Id sum = clamp_of(map) == Clamp::kRelu ? fresh(images) : y;
  code.push_back(
      {&folding, map.attrs, {conv->inputs[1], *operand(map, kTable)}, {scaled, offset}, map.name});
  if (bias != nullptr) code.back().inputs.push_back(bias->inputs[1]);
  code.push_back({conv->op, conv->attrs, {conv->inputs[0], scaled}, {product}, conv->name});
  code.push_back({&builtin_ops().at("BiasAdd"), channels_last, {product, offset}, {sum}, map.name});
  if (sum != y) code.push_back({&builtin_ops().at("Relu"), map.attrs, {sum}, {y}, map.name});
  return true;
}

}  // namespace

void fold_norms(Program& program) {
  const Uses uses(program);
  std::vector<Instruction> code;
  for (const Instruction& instruction : program.code) {
    if (!fold(program, uses, instruction, code)) code.push_back(instruction);
  }
  program.code = std::move(code);
  remove_dead_code(program);
}

}  // namespace hansa::engine
