// Internal. What the layers share.
#pragma once

#include "hansa/learning/layers.h"
#include "hansa/local/symbols.h"

namespace hansa::learning::internal {

// Each check throws a `ValueError`.
void check_size(std::string_view name, int64_t size);
void check_extent(std::string_view name, Extent extent);
/// That `input` is an image, in which the window fits.
void check_images(const Shape& input, std::string_view window_name, Extent window, Padding padding);
/// That `input` has a last axis.
void check_features(const Shape& input);
/// That `input` is steps x features.
void check_sequence(const Shape& input);

/// The last two axes of a kernel are its inputs and outputs.
Symbol glorot_uniform(const GraphBuilder& graph, const Shape& shape);
Symbol zero_weights(const GraphBuilder& graph, const Shape& shape);
std::vector<WeightSpec> kernel_and_bias(const Shape& kernel, bool use_bias);

/// The bias is the second of the weights, if there is one.
Symbol add_bias_and_activate(Symbol x, std::span<const Symbol> weights, Activation activation);
/// Keeps the batch dimension, whatever its size.
Symbol reshape_examples(const Symbol& batch, const Shape& example);

using WeightRule = std::function<std::vector<WeightSpec>(const Shape& input)>;
using ApplyRule = std::function<Symbol(const Symbol& batch, std::span<const Symbol> weights)>;
/// A layer that does the same in and out of training. A null rule asks for no weights.
LayerPtr make_layer(std::string kind, WeightRule weights, ApplyRule apply);

/// What layers gave, by their names, in the order in which they finished.
using Taps = std::vector<NamedSymbols>;

/// A layer that is made of others.
class Block : public Layer {
 public:
  /// As `train` or `apply`. It adds its layers' outputs to `taps`, with `prefix` before the names.
  virtual Symbol run(const Symbol& batch, std::span<Symbol> weights, bool training,
                     const std::string& prefix, Taps& taps) const = 0;
};

/// Applies layers in a row. In training, it replaces the `values` that are not trainable with their
/// next values. `values` then loses the layers' own, and `taps` gains their outputs.
Symbol run_layers(const std::vector<LayerPtr>& layers, Symbol x, std::span<Symbol>& values,
                  bool training, const std::string& prefix, Taps& taps);

/// Layers in a row that are known to fit, with their weights.
struct Stack {
  /// Throws a `ValueError` that starts with "NAME[INDEX] (KIND): " if they do not.
  Stack(const Shape& example, std::vector<LayerPtr> all, std::string_view name = "layers");

  std::vector<LayerPtr> layers;
  /// Those of all layers, under their full names.
  std::vector<WeightSpec> weights;
  Shape output;
};

}  // namespace hansa::learning::internal
