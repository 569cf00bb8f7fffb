// The passes around batch and group norms. Each result is compared with the passes off.
#include "hansa/autodiff/gradients.h"
#include "hansa/backends/cpu/fusions.h"
#include "hansa/ops/builtin.h"
#include "hansa/ops/math.h"
#include "hansa/ops/nn.h"
#include "tests/support/graphs.h"
#include "tests/support/lowered.h"

namespace hansa::test {
namespace {

using Symbols = std::vector<Symbol>;
using Counts = std::map<std::string, int>;

/// Layers that draw their weights as they are first called.
class Net {
 public:
  enum class Norm { kBatch, kFrozen, kGroup };
  using Layers = std::function<Symbol(Net&, const Symbol&)>;

  Net(const Shape& images, Layers layers, uint64_t seed = 1)
      : random_(seed), inputs_{random_tensor(random_, images)}, layers_(std::move(layers)) {
    const GraphBuilder graph(builtin_ops());
    symbols_ = {graph.placeholder(inputs_[0].spec())};
    forward();
  }

  Symbol weight(const Shape& shape, double low = -0.5, double high = 0.5) {
    if (++used_ == inputs_.size()) {
      inputs_.push_back(random_tensor(random_, shape, low, high));
      symbols_.push_back(symbols_[0].graph().placeholder(inputs_.back().spec()));
    }
    return symbols_[used_];
  }

  Symbol conv(const Symbol& x, int64_t filters, int64_t side = 1) {
    return convolve(x, weight({side, side, x.shape()[3], filters}), {1, 1}, Padding::kSame);
  }
  Symbol depthwise(const Symbol& x, int64_t stride = 1, Padding padding = Padding::kSame) {
    return depthwise_convolve(x, weight({3, 3, x.shape()[3], 1}), {stride, stride}, padding);
  }
  Symbol norm(const Symbol& x, Norm kind = Norm::kBatch) {
    const Shape each = {x.shape()[3]};
    Symbols in = {x, weight(each, 1, 4), weight(each)};
    if (kind == Norm::kGroup) return x.graph().apply("HansaGroupNormalize", in, {{"groups", 2}});
    in.insert(in.end(), {weight(each), weight(each, 1, 2)});
    const BuiltNode& node =
        x.graph().add("FusedBatchNormV3", in,
                      {{"is_training", kind == Norm::kBatch}, {"exponential_avg_factor", 0.25F}});
    for (const int output : {1, 2}) seen.push_back(x.graph().output(node, output));
    return x.graph().output(node);
  }

  /// Runs it, with the gradients of each input that is `wanted`, and counts the plan's ops.
  Counts check(const std::function<bool(size_t)>& wanted = [](size_t) { return true; }) {
    const auto build = [&](Inputs in) {
      symbols_ = in;
      const Symbol loss = forward();
      Symbols sources;
      for (size_t index = 0; index < in.size(); ++index) {
        if (wanted(index)) sources.push_back(in[index]);
      }
      Symbols all = sources.empty() ? sources : gradients(loss, sources);
      all.insert(all.end(), seen.begin(), seen.end());
      all.push_back(loss);
      return all;
    };
    const Subgraph graph = build_subgraph(build, inputs_);
    const auto fused = run_subgraph(graph, inputs_), plain = run_subgraph(graph, inputs_, false);
    for (size_t index = 0; index < plain.size(); ++index)
      EXPECT_TRUE(close(fused[index], plain[index], 2e-4)) << "result " << index;
    engine::Program program = lowered(graph, builtin_ops());
    engine::optimize(program);
    Counts counts;
    for (const engine::Instruction& instruction : program.code) ++counts[instruction.op->name()];
    return counts;
  }

  /// Further results.
  Symbols seen;

 private:
  Symbol forward() {
    used_ = 0;
    seen.clear();
    const Symbol y = layers_(*this, Symbol(symbols_[0]));
    return reduce_sum(y * weight(y.shape(), -0.05, 0.05));
  }

  Random random_;
  std::vector<Tensor> inputs_;
  Symbols symbols_;
  size_t used_ = 0;
  Layers layers_;
};

Symbol relu6(const Symbol& x) { return x.graph().apply("Relu6", {x}); }

Net::Layers inverted_residual(Net::Norm kind) {
  return [kind](Net& net, const Symbol& x) {
    const Symbol wide = relu6(net.norm(net.conv(x, 22), kind));
    return x + net.norm(net.conv(relu6(net.norm(net.depthwise(wide), kind)), x.shape()[3]), kind);
  };
}

TEST(LightConvs, TakeOnThePassesOfAnInvertedResidual) {
  Counts ops = Net({3, 7, 5, 6}, inverted_residual(Net::Norm::kBatch)).check();
  EXPECT_EQ(ops["_Pointwise"] + ops["_Depthwise"], 3);
  EXPECT_EQ(ops["_PointwiseGrad"] + ops["_DepthwiseGrad"], 3);
  EXPECT_EQ(ops["_MapPixels"], 1);
  EXPECT_EQ(ops["_GatePixels"], 1);
  EXPECT_EQ(ops["_MeasurePixels"] + ops["Relu6"] + ops["Relu6Grad"], 0);
}

TEST(LightConvs, LeaveNoOtherPassInAnEvaluation) {
  Counts ops =
      Net({3, 7, 5, 6}, inverted_residual(Net::Norm::kFrozen)).check([](size_t) { return false; });
  EXPECT_EQ(ops["_Pointwise"] + ops["_Depthwise"], 3);
  EXPECT_EQ(ops["_MapPixels"] + ops["Relu6"] + ops["AddV2"], 0);
}

TEST(FuseNorms, TakesOnResidualsAndRelus) {
  for (const Net::Norm kind : {Net::Norm::kBatch, Net::Norm::kFrozen, Net::Norm::kGroup}) {
    Counts ops =
        Net({3, 4, 5, 3}, [kind](Net& net, const Symbol& images) {
          const auto layer = [&](const Symbol& x) { return net.norm(net.conv(x, 10, 3), kind); };
          const Symbol x = relu(layer(images));
          const Symbol y = relu(layer(relu(layer(x))) + x);
          const Symbol shortcut = layer(y);
          return relu(layer(y) + shortcut);
        }).check();
    EXPECT_EQ(ops["Relu"] + ops["ReluGrad"] + ops["AddV2"] + ops["_FusedElementwise"], 0);
  }
}

TEST(FuseNorms, KeepsTheResultsOfAnyWiring) {
  for (uint64_t seed = 0; seed < 150; ++seed) {
    SCOPED_TRACE(seed);
    const auto layers = [seed](Net& net, const Symbol& images) {
      Random random(seed);
      Symbols all = {images};
      const auto any = [&] { return all[random.below(all.size())]; };
      for (int layer = 0; layer < 6; ++layer) {
        const auto maybe = [&](size_t in_eight, const std::function<Symbol(const Symbol&)>& make) {
          if (random.below(8) < in_eight) all.push_back(make(all.back()));
        };
        maybe(6,
              [&](const Symbol& x) { return random.below(2) ? net.conv(x, 6) : net.depthwise(x); });
        maybe(7, [&](const Symbol& x) { return net.norm(x, Net::Norm(random.below(4) % 3)); });
        maybe(2, [&](const Symbol& x) { return x + any(); });
        maybe(5, [&](const Symbol& x) { return random.below(2) ? relu(x) : relu6(x); });
      }
      net.seen.push_back(any());
      return all.back();
    };
    Net({2, 3, 4, 6}, layers, seed).check([&](size_t input) { return (input + seed) % 3 != 0; });
  }
}

TEST(FoldNorms, LeavesOnlyConvolutionsInAnEvaluation) {
  Counts ops = Net({4, 8, 7, 3}, [](Net& net, const Symbol& x) {
                 const Symbol y = relu(net.norm(net.conv(x, 5, 3), Net::Norm::kFrozen));
                 const Symbol z = net.conv(y, 9, 3);
                 return net.norm(bias_add(z, net.weight({9})), Net::Norm::kFrozen);
               }).check([](size_t) { return false; });
  EXPECT_EQ(ops["_FoldNorm"], 2);
  EXPECT_EQ(ops["_MapPixels"] + ops["BiasAdd"] + ops["Relu"], 0);
}

TEST(FoldPads, LeavesNoPadOrSlice) {
  Counts ops = Net({2, 6, 7, 16}, [](Net& net, const Symbol& x) {
                 const auto pad = [](const Symbol& y) {
                   const Tensor widths = ints({4, 2}, {0, 0, 0, 1, 1, 1, 0, 0});
                   return y.graph().apply("Pad", {y, y.graph().constant(widths)});
                 };
                 const Symbol y = net.depthwise(pad(x), 2, Padding::kValid);
                 return convolve(pad(y), net.weight({3, 3, 16, 5}), {1, 1}, Padding::kValid);
               }).check();
  EXPECT_EQ(ops["Pad"] + ops["Slice"], 0);
}

TEST(GroupNorm, HasItsFormulasValuesAndGradients) {
  const auto normalize = [](const Tensor& x, int groups) {
    return run_op("HansaGroupNormalize", {x, floats({2}, {2, 3}), floats({2}, {0, 1})},
                  {{"groups", groups}, {"epsilon", 0.0F}});
  };
  const Tensor x = floats({1, 2, 1, 2}, {1, 7, 7, 1});
  EXPECT_TRUE(close(normalize(x, 1), floats({1, 2, 1, 2}, {-2, 4, 2, -2})));
  EXPECT_THROW(normalize(x, 3), ValueError);
  for (const Shape& shape : {Shape{5, 9, 11, 38}, Shape{2, 1, 1, 8}, Shape{0, 2, 2, 4}})
    Net(shape, [](Net& net, const Symbol& y) {
      return net.norm(y + 3, Net::Norm::kGroup);
    }).check();
}

}  // namespace
}  // namespace hansa::test
