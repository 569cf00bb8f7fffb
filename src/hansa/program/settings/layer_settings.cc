#include "hansa/program/settings/layer_settings.h"

#include <array>

#include "hansa/program/settings/kinds.h"

namespace hansa::program {
namespace {

using learning::Activation;
using learning::Extent;
using learning::LayerPtr;
using learning::Padding;

int64_t read_size(const Setting& size) { return size.integer(1, 1'000'000'000); }

Extent read_extent(const Setting& extent) {
  if (!extent.is_array()) return {read_size(extent), read_size(extent)};
  const Setting::Array& sizes = extent.items();
  if (sizes.size() != 2) {
    extent.fail(fmt::format("expected one size or [height, width], got {} sizes", sizes.size()));
  }
  return {read_size(sizes[0]), read_size(sizes[1])};
}

Activation read_activation(const Setting& layer) {
  constexpr std::array kValues = {Activation::kLinear, Activation::kRelu, Activation::kTanh,
                                  Activation::kSigmoid};
  const Setting name = layer.get("activation", "linear");
  if (name.text() == "softmax") name.fail("the loss applies softmax itself; remove this key");
  return kValues[name.choice({"linear", "relu", "tanh", "sigmoid"})];
}

Padding read_padding(const Setting& layer) {
  constexpr std::array kValues = {Padding::kValid, Padding::kSame};
  return kValues[layer.get("padding", "valid").choice({"valid", "same"})];
}

LayerPtr read_dense(const Setting& layer) {
  return make_at(layer, learning::dense, read_size(layer["units"]), read_activation(layer),
                 layer.get("use_bias", true).boolean());
}

LayerPtr read_conv2d(const Setting& layer) {
  return make_at(layer, learning::conv2d,
                 learning::Conv2dOptions{.filters = read_size(layer["filters"]),
                                         .kernel_size = read_extent(layer["kernel_size"]),
                                         .strides = read_extent(layer.get("strides", 1)),
                                         .padding = read_padding(layer),
                                         .activation = read_activation(layer),
                                         .use_bias = layer.get("use_bias", true).boolean()});
}

LayerPtr read_depthwise_conv2d(const Setting& layer) {
  return learning::depthwise_conv2d(
      {read_extent(layer["kernel_size"]), read_extent(layer.get("strides", 1)), read_padding(layer),
       read_size(layer.get("depth_multiplier", 1)), read_activation(layer),
       layer.get("use_bias", true).boolean()});
}

template <auto kFactory>
LayerPtr read_pool2d(const Setting& layer) {
  learning::Pool2dOptions options{.pool_size = read_extent(layer.get("pool_size", 2)),
                                  .padding = read_padding(layer)};
  if (const Setting* strides = layer.find("strides")) options.strides = read_extent(*strides);
  return make_at(layer, kFactory, options);
}

template <auto kFactory>
LayerPtr read_keyless(const Setting& /*layer*/) {
  return kFactory();
}

LayerPtr read_activation_layer(const Setting& layer) {
  // Here the key has no default.
  layer["activation"].text();
  return learning::activation(read_activation(layer));
}

LayerPtr read_rescaling(const Setting& layer) {
  return learning::rescaling(layer["scale"].number(), layer.get("offset", 0.0).number());
}

LayerPtr read_reshape(const Setting& layer) {
  std::vector<int64_t> sizes;
  for (const Setting& size : layer["target_shape"].items()) sizes.push_back(read_size(size));
  return make_at(layer["target_shape"], learning::reshape_to, sizes);
}

double read_epsilon(const Setting& layer) { return layer.get("epsilon", 1e-3).number(); }

LayerPtr read_layer_norm(const Setting& layer) {
  return make_at(layer, learning::layer_norm, read_epsilon(layer));
}

LayerPtr read_group_norm(const Setting& layer) {
  return make_at(layer, learning::group_norm, read_size(layer.get("groups", 32)),
                 read_epsilon(layer));
}

LayerPtr read_batch_norm(const Setting& layer) {
  return make_at(layer, learning::batch_norm, layer.get("momentum", 0.99).number(),
                 read_epsilon(layer));
}

std::vector<LayerPtr> read_branch(const Setting& array) {
  std::vector<LayerPtr> layers;
  for (const Setting& layer : array.items()) layers.push_back(read_layer(layer));
  return layers;
}

LayerPtr read_residual(const Setting& layer) {
  return make_at(layer, learning::residual, read_branch(layer["layers"]),
                 read_branch(layer.get("shortcut", Setting::Array())));
}

LayerPtr read_embedding(const Setting& layer) {
  return learning::embedding(read_size(layer["input_dim"]), read_size(layer["output_dim"]));
}

template <auto kFactory>
LayerPtr read_recurrent(const Setting& layer) {
  return kFactory({read_size(layer["units"]), layer.get("return_sequences", false).boolean(),
                   layer.get("use_bias", true).boolean()});
}

LayerPtr read_attention(const Setting& layer) {
  return learning::attention({read_size(layer["num_heads"]), read_size(layer["key_dim"]),
                              layer.get("use_causal_mask", false).boolean(),
                              layer.get("use_bias", true).boolean()});
}

LayerPtr read_dropout(const Setting& layer) {
  return make_at(layer["rate"], learning::dropout, layer["rate"].number());
}

}  // namespace

LayerPtr read_layer(const Setting& table) {
  const std::vector<Kind<LayerPtr>> kinds = {
      {"dense", {"units", "activation", "use_bias"}, read_dense},
      {"conv2d",
       {"filters", "kernel_size", "strides", "padding", "activation", "use_bias"},
       read_conv2d},
      {"depthwise_conv2d",
       {"kernel_size", "strides", "padding", "depth_multiplier", "activation", "use_bias"},
       read_depthwise_conv2d},
      {"max_pool2d", {"pool_size", "strides", "padding"}, read_pool2d<learning::max_pool2d>},
      {"average_pool2d",
       {"pool_size", "strides", "padding"},
       read_pool2d<learning::average_pool2d>},
      {"global_average_pool2d", {}, read_keyless<learning::global_average_pool2d>},
      {"global_average_pool1d", {}, read_keyless<learning::global_average_pool1d>},
      {"activation", {"activation"}, read_activation_layer},
      {"rescaling", {"scale", "offset"}, read_rescaling},
      {"flatten", {}, read_keyless<learning::flatten>},
      {"reshape", {"target_shape"}, read_reshape},
      {"dropout", {"rate"}, read_dropout},
      {"layer_norm", {"epsilon"}, read_layer_norm},
      {"group_norm", {"groups", "epsilon"}, read_group_norm},
      {"batch_norm", {"momentum", "epsilon"}, read_batch_norm},
      {"residual", {"layers", "shortcut"}, read_residual},
      {"embedding", {"input_dim", "output_dim"}, read_embedding},
      {"lstm", {"units", "return_sequences", "use_bias"}, read_recurrent<learning::lstm>},
      {"gru", {"units", "return_sequences", "use_bias"}, read_recurrent<learning::gru>},
      {"attention", {"num_heads", "key_dim", "use_causal_mask", "use_bias"}, read_attention},
  };
  return read_kind(table, kinds);
}

}  // namespace hansa::program
