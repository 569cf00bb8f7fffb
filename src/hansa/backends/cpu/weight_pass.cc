#include "hansa/backends/cpu/weight_pass.h"

#include "hansa/backends/cpu/elementwise_chain.h"
#include "hansa/backends/cpu/fused_product.h"
#include "hansa/backends/cpu/kernels/gemm_sparse.h"

namespace hansa::engine {
namespace {

// The product's operands come first. Then come the chain's other inputs, or the addend and a scale.
constexpr size_t kFactors = 2;

/// The two products apart, for an input with few zeros.
struct Products {
  explicit Products(const kernels::GemmShape& given)
      : shape(given),
        update(shape),
        input_gradient({.m = shape.k, .n = shape.m, .k = shape.n, .transpose_b = true}),
        densest(kernels::densest_update(shape, true)) {}

  kernels::GemmShape shape;
  kernels::Gemm update;
  kernels::Gemm input_gradient;
  double densest;
};

struct Parts : Opaque {
  std::shared_ptr<const FusedChain> chain;
  /// The product's place among the chain's inputs.
  size_t gradient = 0;
  float sign = 1;
  /// Set if the last output is the input's gradient.
  std::optional<size_t> weights;

  std::vector<Reuse> reuse() const {
    if (!chain) return {{0, kFactors}};
    std::vector<Reuse> all;
    for (const auto [output, input] : chain->reuse) {
      const int place = input - (std::cmp_greater(input, gradient) ? 1 : 0);
      if (std::cmp_not_equal(input, gradient)) all.push_back({output, place + int{kFactors}});
    }
    return all;
  }

  void run(const Products& products, const KernelContext& c) const {
    const kernels::GemmShape& shape = products.shape;
    kernels::GemmArgs args{.a = c.in<float>(0), .b = c.in<float>(1)};
    const kernels::Nonzeros nonzeros(shape, args.a);
    kernels::WeightPass pass;
    if (weights) {
      float* const dots = c.out<float>(c.outputs.size() - 1);
      if (nonzeros.density() <= products.densest) {
        pass = {c.in<float>(*weights), dots};
      } else {
        products.input_gradient.run({args.b, c.in<float>(*weights), dots}, c.scratch);
      }
    }
    // NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init)
    ChainData data;
    if (chain) {
      size_t count = 0;
      for (const auto& tensors :
           {c.inputs.subspan(kFactors), c.outputs.first(c.outputs.size() - (weights ? 1 : 0))}) {
        for (const Tensor* tensor : tensors) {
          if (count == gradient) ++count;
          data[count++] = floats_of(*tensor);
        }
      }
      pass.take = [&](size_t first, size_t size, float* values) {
        chain->run(data, first, size, gradient, values);
      };
    } else {
      args.out = c.out<float>();
      args.addend = c.in<float>(kFactors);
      args.alpha = c.inputs.size() > kFactors + 1 ? sign * *c.in<float>(kFactors + 1) : sign;
      if (pass.weights == nullptr) return products.update.run(args, c.scratch);
    }
    kernels::update_by_nonzeros(shape, args, nonzeros, pass);
  }
};

Kernel prepare(const OpCall& call) {
  const auto parts =
      std::static_pointer_cast<const Parts>(call.attr<Tensor>("parts").item<Handle>());
  const Products products(
      {.m = call.shape(0)[1], .n = call.shape(1)[1], .k = call.shape(0)[0], .transpose_a = true});
  return {[parts, products](const KernelContext& c) { parts->run(products, c); }, parts->reuse(),
          std::max(products.update.scratch_bytes(), products.input_gradient.scratch_bytes())};
}

}  // namespace

Instruction weight_pass(const Instruction& product, const Instruction* chain,
                        const Instruction* input_gradient) {
  static const OpDef op = fused_op("_WeightPass", prepare);
  const auto parts = std::make_shared<Parts>();
  std::vector<Id> inputs = {product.inputs[0], product.inputs[1]};
  std::vector<Id> outputs = chain != nullptr ? chain->outputs : product.outputs;
  if (chain != nullptr) {
    parts->chain = chain_of(*chain->attrs);
    parts->gradient = std::ranges::find(chain->inputs, product.outputs[0]) - chain->inputs.begin();
    std::ranges::remove_copy(chain->inputs, std::back_inserter(inputs), product.outputs[0]);
  } else {
    inputs.push_back(role_input(product, Role::kAddend).value());
    if (const std::optional<Id> scale = role_input(product, Role::kScale)) inputs.push_back(*scale);
    if (has_role(product, Role::kNegated)) parts->sign = -1;
  }
  if (input_gradient != nullptr) {
    parts->weights = std::ranges::find(inputs, input_gradient->inputs[1]) - inputs.begin();
    outputs.push_back(input_gradient->outputs[0]);
  }
  return {&op, std::make_shared<const Attrs>(Attrs{{"parts", Tensor::scalar<Handle>(parts)}}),
          inputs, outputs, product.name};
}

}  // namespace hansa::engine
