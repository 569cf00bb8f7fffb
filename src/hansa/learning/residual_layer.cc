#include "hansa/learning/layer_parts.h"
#include "hansa/ops/math.h"

namespace hansa::learning {
namespace {

using internal::Stack;

/// Each level of nesting doubles the work of checking shapes.
constexpr int kDeepest = 8;

class Residual : public internal::Block {
 public:
  Residual(std::vector<LayerPtr> layers, std::vector<LayerPtr> shortcut)
      : layers_(std::move(layers)), shortcut_(std::move(shortcut)) {
    for (const auto* branch : {&layers_, &shortcut_}) {
      for (const LayerPtr& layer : *branch) {
        if (const auto* inner = dynamic_cast<const Residual*>(layer.get()))
          depth_ = std::max(depth_, inner->depth_ + 1);
      }
    }
    if (depth_ > kDeepest) throw ValueError("residual blocks may nest at most {} deep", kDeepest);
  }

  std::string kind() const override { return "residual"; }

  std::vector<WeightSpec> weights(const Shape& input) const override {
    Stack main(input, layers_);
    Stack side(input, shortcut_, "shortcut");
    if (main.output != side.output) {
      throw ValueError(
          "its layers give the shape {}, which cannot be added to the shortcut's {}; use padding = "
          "\"same\", or give it a shortcut with the same result",
          main.output, side.output);
    }
    for (WeightSpec& spec : side.weights) {
      spec.name.insert(0, "shortcut.");
      main.weights.push_back(std::move(spec));
    }
    return main.weights;
  }

  Symbol apply(const Symbol& batch, std::span<const Symbol> weights, bool training) const override {
    std::vector<Symbol> copies(weights.begin(), weights.end());
    return add_branches(batch, copies, training);
  }

  Symbol train(const Symbol& batch, std::span<Symbol> weights) const override {
    return add_branches(batch, weights, true);
  }

  Symbol run(const Symbol& batch, std::span<Symbol> weights, bool training,
             const std::string& prefix, internal::Taps& taps) const override {
    const Symbol main = internal::run_layers(layers_, batch, weights, training, prefix, taps);
    return main +
           internal::run_layers(shortcut_, batch, weights, training, prefix + "shortcut.", taps);
  }

 private:
  Symbol add_branches(const Symbol& batch, std::span<Symbol> weights, bool training) const {
    internal::Taps unused;
    return run(batch, weights, training, "", unused);
  }

  std::vector<LayerPtr> layers_;
  std::vector<LayerPtr> shortcut_;
  int depth_ = 1;
};

}  // namespace

LayerPtr residual(std::vector<LayerPtr> layers, std::vector<LayerPtr> shortcut) {
  if (layers.empty()) throw ValueError("a residual block needs at least one layer");
  return std::make_shared<Residual>(std::move(layers), std::move(shortcut));
}

}  // namespace hansa::learning
