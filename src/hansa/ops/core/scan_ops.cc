// Running sums and products along an axis.
#include "hansa/ops/math.h"
#include "hansa/ops/rows.h"
#include "hansa/ops/rules.h"

namespace hansa::internal {
namespace {

using Grads = std::vector<Symbol>;

struct Scan {
  AxisView view;
  bool exclusive;
  bool reverse;
};

template <typename T, typename Fn, int kStart>
void run_scan(const Scan& scan, const KernelContext& c) {
  const auto [outer, length, inner] = scan.view;
  const int64_t step = scan.reverse ? -inner : inner;
  const int64_t lag = scan.exclusive ? step : 0;
  const T* x = c.in<T>(0);
  T* out = c.out<T>();
  for (int64_t block = 0; block < outer; ++block) {
    int64_t row = (block * length + (scan.reverse ? length - 1 : 0)) * inner;
    for (int64_t at = row; at < row + inner; ++at) out[at] = scan.exclusive ? T(kStart) : x[at];
    for (int64_t done = 1; done < length; ++done) {
      row += step;
      for (int64_t at = row; at < row + inner; ++at)
        out[at] = static_cast<T>(Fn()(Arithmetic<T>(out[at - step]), Arithmetic<T>(x[at - lag])));
    }
  }
}

void infer_scan(const OpCall& call) {
  check_indices(call, 1);
  const auto axis = scalar_integer(call, 1);
  if (axis && call.shape(0).has_rank()) normalize_axis(*axis, call.shape(0).rank());
  infer_like_input(call);
}

template <typename Fn, int kStart>
Kernel prepare_scan(const OpCall& call) {
  const Scan scan{AxisView(call.shape(0), *scalar_integer(call, 1)), call.attr<bool>("exclusive"),
                  call.attr<bool>("reverse")};
  const auto run =
      dispatch(kNumericTypes, call.dtype(0), []<typename T>() { return &run_scan<T, Fn, kStart>; });
  return {[scan, run](const KernelContext& c) { run(scan, c); }};
}

/// For each element, the sum of `values` over the outputs that it is a part of.
Symbol sum_over_uses(const GradientContext& c, const Symbol& values) {
  return c.graph().apply(
      "Cumsum", {values, c.inputs[1]},
      {{"exclusive", c.attrs.at("exclusive")}, {"reverse", !get_attr<bool>(c.attrs, "reverse")}});
}

/// Dividing by an element fails where it is zero. Of the zeros in a line, only the first has a
/// gradient, which is what it would be if that zero were one.
Grads cumprod_gradient(const GradientContext& c) {
  const Symbol& x = c.inputs[0];
  const Symbol is_zero = cast(equal(x, 0), x.dtype());
  const Symbol seen =
      c.graph().apply("Cumsum", {is_zero, c.inputs[1]}, {{"reverse", c.attrs.at("reverse")}});
  const Symbol first_zero = is_zero * cast(equal(seen, 1), x.dtype());
  const Symbol without =
      c.graph().apply("Cumprod", {x + first_zero, c.inputs[1]},
                      {{"exclusive", c.attrs.at("exclusive")}, {"reverse", c.attrs.at("reverse")}});
  return {divide_no_nan(sum_over_uses(c, c.grad() * c.outputs[0]), x) +
          first_zero * sum_over_uses(c, c.grad() * without)};
}

OpDef scan_op(Kernel (*prepare)(const OpCall&), GradientRule gradient) {
  return {.defaults = {{"exclusive", false}, {"reverse", false}},
          .accepts = is_numeric,
          .value_inputs = {1},
          .infer = infer_scan,
          .prepare = prepare,
          .gradient = std::move(gradient)};
}

}  // namespace

void register_scan_ops(OpRegistry& ops) {
  ops.add("Cumsum(x: T, axis: Tidx) -> (out: T)",
          scan_op(prepare_scan<decltype(kAdd), 0>,
                  [](const GradientContext& c) -> Grads { return {sum_over_uses(c, c.grad())}; }));
  ops.add("Cumprod(x: T, axis: Tidx) -> (out: T)",
          scan_op(prepare_scan<decltype(kMultiply), 1>, cumprod_gradient));
}

}  // namespace hansa::internal
