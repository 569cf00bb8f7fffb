#include <algorithm>
#include <array>

#include "hansa/backends/cpu/fusions.h"

namespace hansa::engine {
namespace {

bool same_window(const Instruction& a, const Instruction& b) {
  constexpr std::array kNames = {"ksize", "strides", "padding", "explicit_paddings", "data_format"};
  return std::ranges::all_of(
      kNames, [&](const char* name) { return a.attrs->at(name) == b.attrs->at(name); });
}

/// A gradient reaches only the maximum of its window, so the pooled value decides ReLU's mask.
void mask_before_spreading(Program& program) {
  const Uses uses(program);
  for (Instruction& mask : program.code) {
    if (!mask.is("ReluGrad") || !program.is_static_float(mask)) continue;
    Instruction* spread = uses.sole_source(mask.inputs[0], "MaxPoolGrad");
    if (spread == nullptr || !program.is_static_float(*spread)) continue;
    const Id images = spread->inputs[0];
    const Id pooled = spread->inputs[1];
    const Id gradient = spread->inputs[2];
    const Instruction* pool = uses.source(pooled, "MaxPool");
    if (mask.inputs[1] != images || pool == nullptr || pool->inputs[0] != images ||
        !same_window(*pool, *spread))
      continue;
    // The two change places, and each place keeps its output, so `uses` stays true of those.
    std::swap(mask, *spread);
    std::swap(mask.outputs, spread->outputs);
    const Id masked = spread->outputs[0];
    program.values[masked].shape = program.values[pooled].shape;
    spread->inputs = {gradient, pooled};
    mask.inputs = {images, pooled, masked};
  }
}

/// No window is empty, so spreading a gradient keeps each channel's sum.
void sum_before_spreading(Program& program) {
  const Uses uses(program);
  for (Instruction& sum : program.code) {
    if (!sum.is("BiasAddGrad") || !program.is_static_float(sum)) continue;
    const Instruction* spread = uses.source(sum.inputs[0], "MaxPoolGrad");
    if (spread != nullptr && program.is_static_float(*spread) &&
        spread->attrs->at("data_format") == sum.attrs->at("data_format"))
      sum.inputs[0] = spread->inputs[2];
  }
}

}  // namespace

void shrink_pool_gradients(Program& program) {
  mask_before_spreading(program);
  sum_before_spreading(program);
}

}  // namespace hansa::engine
