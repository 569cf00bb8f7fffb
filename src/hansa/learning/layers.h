// The layers of a sequential model, with Keras's names and defaults. Images are NHWC.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "hansa/graph/builder.h"
#include "hansa/ops/nn.h"

namespace hansa::learning {

/// One float32 tensor of a layer.
struct WeightSpec {
  std::string name;
  Shape shape;
  /// Builds the first value.
  std::function<Symbol(const GraphBuilder& graph, const Shape& shape)> initializer;
  /// If not, no optimizer sees it, and `Layer::train` gives its next value.
  bool trainable = true;
};

/// A layer holds no weights: it says which it needs, and is given them.
class Layer {
 public:
  virtual ~Layer() = default;

  /// Such as "dense".
  virtual std::string kind() const = 0;
  /// The weights for examples of shape `input`, which has no batch dimension. Throws a `ValueError`
  /// that names the remedy if the layer cannot take them.
  virtual std::vector<WeightSpec> weights(const Shape& input) const = 0;
  /// `batch` has a leading batch dimension.
  virtual Symbol apply(const Symbol& batch, std::span<const Symbol> weights,
                       bool training) const = 0;
  /// `apply` in training. It also replaces the weights that are not trainable with their next
  /// values.
  virtual Symbol train(const Symbol& batch, std::span<Symbol> weights) const {
    return apply(batch, weights, true);
  }
};
using LayerPtr = std::shared_ptr<const Layer>;

enum class Activation { kLinear, kRelu, kTanh, kSigmoid };
using hansa::Extent;
using hansa::Padding;

struct Conv2dOptions {
  int64_t filters = 0;
  Extent kernel_size = {3, 3};
  Extent strides = {1, 1};
  Padding padding = Padding::kValid;
  Activation activation = Activation::kLinear;
  bool use_bias = true;
};

struct DepthwiseConv2dOptions {
  Extent kernel_size = {3, 3};
  Extent strides = {1, 1};
  Padding padding = Padding::kValid;
  int64_t depth_multiplier = 1;
  Activation activation = Activation::kLinear;
  bool use_bias = true;
};

struct Pool2dOptions {
  Extent pool_size = {2, 2};
  /// The pool size, if not set.
  std::optional<Extent> strides;
  Padding padding = Padding::kValid;
};

struct RecurrentOptions {
  int64_t units = 0;
  /// Whether to give every step's output, or only the last.
  bool return_sequences = false;
  bool use_bias = true;
};

struct AttentionOptions {
  int64_t num_heads = 0;
  int64_t key_dim = 0;
  /// Whether a step sees no later step.
  bool use_causal_mask = false;
  bool use_bias = true;
};

// Each throws a `ValueError` for a size or a rate that is out of range.

/// Acts on the last axis. Kernels start Glorot-uniform and biases zero, here and in `conv2d`.
LayerPtr dense(int64_t units, Activation activation = Activation::kLinear, bool use_bias = true);
LayerPtr conv2d(const Conv2dOptions& options);
LayerPtr depthwise_conv2d(const DepthwiseConv2dOptions& options = {});
LayerPtr max_pool2d(const Pool2dOptions& options = {});
LayerPtr average_pool2d(const Pool2dOptions& options = {});
LayerPtr global_average_pool2d();
LayerPtr activation(Activation function);
/// x * scale + offset
LayerPtr rescaling(double scale, double offset = 0);
LayerPtr flatten();
/// Keras's `Reshape`, of the kind "reshape". Every size is given.
LayerPtr reshape_to(const std::vector<int64_t>& target_shape);
/// In training, zeroes each element with probability `rate` and scales up the rest.
LayerPtr dropout(double rate);

// Each of these has a `gamma` and a `beta` for every entry of the last axis.

/// Over the last axis.
LayerPtr layer_norm(double epsilon = 1e-3);
/// Over each example's positions and a group of adjacent channels.
LayerPtr group_norm(int64_t groups = 32, double epsilon = 1e-3);
/// Over the batch and its positions in training, and otherwise by `moving_mean` and
/// `moving_variance`, which are not trainable.
LayerPtr batch_norm(double momentum = 0.99, double epsilon = 1e-3);

/// layers(x) + shortcut(x). Its weights have names such as `conv2d.kernel` and
/// `shortcut.conv2d.kernel`.
LayerPtr residual(std::vector<LayerPtr> layers, std::vector<LayerPtr> shortcut = {});

/// Adds an axis. An input that is not a whole number in [0, input_dim) fails the run.
LayerPtr embedding(int64_t input_dim, int64_t output_dim);

// These take examples of shape [steps,features].

LayerPtr lstm(const RecurrentOptions& options);
/// It is unrolled, for at most 4096 steps, and resets after its product.
LayerPtr gru(const RecurrentOptions& options);
/// Keras's `MultiHeadAttention` of a sequence to itself.
LayerPtr attention(const AttentionOptions& options);
LayerPtr global_average_pool1d();

}  // namespace hansa::learning
