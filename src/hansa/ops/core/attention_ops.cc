// Scaled dot-product attention on [batch, position, head, width], and rotary embeddings.
#include "hansa/ops/attention.h"

#include <cmath>

#include "hansa/backends/cpu/kernels/attention.h"
#include "hansa/backends/cpu/kernels/rotary.h"
#include "hansa/base/threads.h"
#include "hansa/graph/outline.h"
#include "hansa/ops/arrays.h"
#include "hansa/ops/core/formulas.h"
#include "hansa/ops/distributions.h"
#include "hansa/ops/math.h"
#include "hansa/ops/nn.h"

namespace hansa::internal {
namespace {

using Symbols = std::vector<Symbol>;

void expect_shape(const OpCall& call, size_t input, const char* name, const Shape& expected) {
  if (expected.merge(call.shape(input))) return;
  throw ValueError("the {} must have the shape {}, got {}", name, expected, call.shape(input));
}

void expect_broadcasts(const OpCall& call, size_t input, const char* name, const Shape& whole) {
  const Shape own = call.shape_of_rank(input, whole.rank());
  for (int axis = 0; axis < whole.rank(); ++axis) {
    if (own[axis] != 1 && !Shape{own[axis]}.merge({whole[axis]}))
      throw ValueError("the {}, of shape {}, does not broadcast to {}", name, own, whole);
  }
}

/// Gives the result's shape.
Shape check_attention(const OpCall& call) {
  const Shape q = call.shape_of_rank(kQueries, 4), k = call.shape_of_rank(kKeys, 4);
  expect_shape(call, kKeys, "keys", {q[0], kUnknown, kUnknown, q[3]});
  expect_shape(call, kValues, "values", {q[0], k[1], k[2], kUnknown});
  if (k[2] == 0 || (q[2] != kUnknown && k[2] != kUnknown && q[2] % k[2] != 0))
    throw ValueError("{} heads of queries cannot share {} heads of keys", q[2], k[2]);
  if (call.dtype(kMask) != DType::kBool && call.dtype(kMask) != call.dtype(kQueries))
    throw TypeError("the mask must be bool or {}, got {}", call.dtype(kQueries), call.dtype(kMask));
  expect_broadcasts(call, kMask, "mask", {q[0], q[2], q[1], k[1]});
  expect_shape(call, kSeed, "seed", {2});
  return q.with_dim(3, call.shape_of_rank(kValues, 4)[3]);
}

void infer_attention_grad(const OpCall& call) {
  expect_shape(call, kAttentionGrad, "gradient", check_attention(call));
  for (const size_t input : {kQueries, kKeys, kValues})
    call.outputs[input].shape = call.shape_of_rank(input, 4);
}

template <bool kBackward>
Kernel prepare_attention(const OpCall& call) {
  const kernels::Attention fixed{resolve_attention(call.attrs, call.inputs),
                                 call.attr<float>("scale"), call.attr<float>("rate")};
  return {[fixed](const KernelContext& c) {
    kernels::Attention attention = fixed;
    attention.key = c.in<uint64_t>(kSeed)[0];
    attention.counter = c.in<uint64_t>(kSeed)[1];
    attention.queries = c.in<float>(kQueries);
    attention.keys = c.in<float>(kKeys);
    attention.values = c.in<float>(kValues);
    attention.mask = c.input(kMask).raw();
    const size_t live = kBackward ? kAttentionGrad + 1 : kAttentionGrad;
    if (c.inputs.size() > live) attention.live = c.in<bool>(live);
    if (!kBackward) return kernels::attend(attention, c.out<float>());
    kernels::attend_backward(attention, c.in<float>(kAttentionGrad),
                             {c.out<float>(kQueries), c.out<float>(kKeys), c.out<float>(kValues)});
  }};
}

/// Of the shares, which have this shape.
Symbol dropout_factors(const Symbol& shares, const Symbol& seed, float rate) {
  const GraphBuilder& graph = seed.graph();
  const Symbol key = cast(slice(seed, {0}, {1}), DType::kUInt64);
  const Symbol counter =
      cast(seed * graph.constant(Tensor::vector<int64_t>({0, 1})), DType::kUInt64);
  const Symbol draws =
      graph.apply("StatelessRandomUniformV2",
                  {shape_of(shares), key, counter, graph.constant(Tensor::scalar(kPhilox))});
  return cast(draws >= rate, shares.dtype()) * (rate < 1 ? 1 / (1 - rate) : 0);
}

Symbols attention_formula(const Attrs& attrs, const Symbols& in) {
  const Symbols q = sizes_of(in[kQueries], 4), k = sizes_of(in[kKeys], 4),
                v = sizes_of(in[kValues], 4);
  in[kMask].refine_shape(Shape::unknown_dims(4));
  const Symbol sharers = floor_divide(q[2], k[2]);
  const Symbol zero = scalar_like(in[kQueries], 0), never = scalar_like(zero, -INFINITY);
  Symbol added = in[kMask].dtype() == DType::kBool ? where(in[kMask], zero, never) : in[kMask];
  if (get_attr<bool>(attrs, "causal"))
    added = where(expand_dims(iota(q[1]), 1) >= iota(k[1]), added, never);
  // A query that sees no key gives zeros, where the softmax would give NaN.
  const Symbol is_blind = reduce_all(equal(added, never), {3}, true);
  const Symbol queries = reshape(in[kQueries] * get_attr<float>(attrs, "scale"),
                                 stack({q[0], q[1], k[2], sharers, q[3]}));
  const Symbol scores =
      reshape(einsum("bqgsd,bkgd->bgsqk", {queries, in[kKeys]}), stack({q[0], q[2], q[1], k[1]}));
  Symbol shares =
      softmax(scores + where(is_blind, zero, added)) * cast(logical_not(is_blind), zero.dtype());
  if (const float rate = get_attr<float>(attrs, "rate"); rate > 0)
    shares = shares * dropout_factors(shares, in[kSeed], rate);
  const Symbol grouped = reshape(shares, stack({q[0], k[2], sharers, q[1], k[1]}));
  return {reshape(einsum("bgsqk,bkgd->bqgsd", {grouped, in[kValues]}),
                  stack({q[0], q[1], q[2], v[3]}))};
}

Symbols attention_gradient(const GradientContext& c) {
  // A mask that trains, as T5's does, needs the gradients of all the scores.
  if (c.wanted[kMask]) return gradient_of(attention_formula)(c);
  Symbols inputs(c.inputs.begin(), c.inputs.end());
  inputs.push_back(c.grad());
  return outputs_of(c.graph(), c.graph().add("HansaAttentionGrad", inputs, c.attrs));
}

void infer_rotate(const OpCall& call) {
  const Shape x = call.shape_of_rank(0, 4);
  if (x[3] != kUnknown && x[3] % 2 != 0)
    throw ValueError("a head's width must be even, got the shape {}", x);
  for (const size_t table : {1, 2}) {
    expect_shape(call, table, "tables", {kUnknown, x[1], x[3]});
    expect_broadcasts(call, table, "table", {x[0], x[1], x[3]});
  }
  call.outputs[0].shape = x;
}

Kernel prepare_rotate(const OpCall& call) {
  const size_t heads = call.shape(0)[2], width = call.shape(0)[3];
  const auto run = [=, transposed = call.attr<bool>("transposed")](const KernelContext& c) {
    if (c.output().size() == 0) return;
    const size_t size = heads * width;
    share(c.output().size() / size, 1 + 50'000 / size, 1, [&](size_t first, size_t count) {
      for (size_t row = first; row < first + count; ++row) {
        const auto table = [&](size_t input) {
          return c.in<float>(input) + row * width % c.input(input).size();
        };
        kernels::rotate(c.in<float>(0) + row * size, heads, width, table(1), table(2), transposed,
                        c.out<float>() + row * size);
      }
    });
  };
  return {run, {{0, 0}}};
}

Symbols rotate_formula(const Attrs& attrs, const Symbols& in) {
  const GraphBuilder& graph = in[0].graph();
  in[0].refine_shape(Shape::unknown_dims(4));
  const auto turned = [&](const Symbol& x) {
    const Symbols halves = outputs_of(
        graph, graph.add("Split", {graph.constant(Tensor::scalar(3)), x}, {{"num_split", 2}}));
    return concat({-halves[1], halves[0]}, 3);
  };
  const Symbol kept = in[0] * expand_dims(in[1], 2), sin = expand_dims(in[2], 2);
  return {get_attr<bool>(attrs, "transposed") ? kept - turned(in[0] * sin)
                                              : kept + turned(in[0]) * sin};
}

Symbols rotate_gradient(const GradientContext& c) {
  if (c.wanted[1] || c.wanted[2]) return gradient_of(rotate_formula)(c);
  return {c.graph().apply("HansaRotate", {c.grad(), c.inputs[1], c.inputs[2]},
                          {{"transposed", !get_attr<bool>(c.attrs, "transposed")}})};
}

}  // namespace

kernels::AttentionShape resolve_attention(const Attrs& attrs, std::span<const TensorInfo> inputs) {
  const auto size = [&](size_t input, int axis) {
    return static_cast<size_t>(inputs[input].shape[axis]);
  };
  return {.batch = size(kQueries, 0),
          .queries = size(kQueries, 1),
          .keys = size(kKeys, 1),
          .heads = size(kQueries, 2),
          .key_heads = size(kKeys, 2),
          .width = size(kQueries, 3),
          .value_width = size(kValues, 3),
          .mask = {size(kMask, 0), size(kMask, 1), size(kMask, 2), size(kMask, 3)},
          .is_boolean = inputs[kMask].dtype == DType::kBool,
          .causal = get_attr<bool>(attrs, "causal")};
}

void register_attention_ops(OpRegistry& ops) {
  const std::string_view inputs = "queries: T, keys: T, values: T, mask: Tmask, seed: int64";
  const Attrs defaults = {{"scale", 1.0F}, {"causal", false}, {"rate", 0.0F}};
  ops.add(fmt::format("HansaAttention({}) -> (output: T)", inputs),
          {.defaults = defaults,
           .accepts = is_float32_or_64,
           .infer = [](const OpCall& call) { call.outputs[0].shape = check_attention(call); },
           .prepare = prepare_attention<false>,
           .gradient = attention_gradient,
           .formula = attention_formula});
  const OpFormula backward = backward_of(attention_formula, 3);
  ops.add(
      fmt::format("HansaAttentionGrad({}, grad: T) -> (query_grad: T, key_grad: T, value_grad: T)",
                  inputs),
      {.defaults = defaults,
       .accepts = is_float32_or_64,
       .infer = infer_attention_grad,
       .prepare = prepare_attention<true>,
       .gradient = gradient_of(backward),
       .formula = backward});
  ops.add("HansaRotate(x: T, cos: T, sin: T) -> (y: T)", {.defaults = {{"transposed", false}},
                                                          .accepts = is_float32_or_64,
                                                          .infer = infer_rotate,
                                                          .prepare = prepare_rotate,
                                                          .gradient = rotate_gradient,
                                                          .formula = rotate_formula});
}

}  // namespace hansa::internal
