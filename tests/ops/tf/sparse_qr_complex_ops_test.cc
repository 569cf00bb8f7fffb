// Sparse tensors, QR and complex numbers.
#include <cmath>
#include <numbers>

#include "tests/support/arrays.h"

namespace hansa::test {
namespace {

using Complex = std::complex<double>;

Tensor longs(const Shape& shape, const std::vector<int64_t>& values) {
  return Tensor::of(shape, values);
}

TEST(SparseOps, GiveDenseResults) {
  const Tensor cells = longs({3, 2}, {0, 0, 0, 2, 1, 1});
  const Tensor shape = longs({2}, {2, 3});
  const Tensor values = numbers({-1, -2, 3});
  EXPECT_EQ(printed("SparseToDense", {cells, shape, values, number(9)}), "[[-1,9,-2],[9,3,9]]");
  EXPECT_EQ(printed("SparseToDense", {number(1), numbers({2}), number(4), number(0)}), "[0,4]");
  EXPECT_EQ(printed("SparseReduceSum", {cells, values, shape, number(-1)}), "[-3,3]");
  EXPECT_EQ(printed("SparseReduceMax", {cells, values, shape, number(1)}, {{"keep_dims", true}}),
            "[[-1],[3]]");
  EXPECT_EQ(printed("SparseTensorDenseMatMul", {cells, values, shape, counting({3, 2})}),
            "[[-11,-14],[9,12]]");
  expect_refusal("out of order", "SparseToDense",
                 {numbers({1, 0}), numbers({2}), number(4), number(0)});
  expect_refusal("index 2, at position 3, is not in [0, 2)", "SparseReduceSum",
                 {cells, values, longs({2}, {2, 2}), number(1)});
  expect_op_gradients("SparseToDense", {cells, shape, doubles({3}), doubles({})});
  expect_op_gradients("SparseReduceSum", {cells, doubles({3}), shape, number(-1)});
  expect_op_gradients("SparseTensorDenseMatMul", {cells, doubles({3}), shape, doubles({3, 2})});
  expect_op_gradients("SparseTensorDenseMatMul", {cells, doubles({3}), shape, doubles({4, 2})},
                      {{"adjoint_a", true}, {"adjoint_b", true}});
}

TEST(QrOp, ReflectsAwayFromEachColumn) {
  const auto factor = [](const Tensor& matrix, bool full) {
    return run_all(
        [&](Inputs in) -> std::vector<Symbol> {
          const GraphBuilder& graph = in[0].graph();
          const BuiltNode& qr = graph.add("Qr", in, {{"full_matrices", full}});
          const Symbol q = graph.output(qr, 0);
          const Symbol r = graph.output(qr, 1);
          return {q, r, graph.apply("MatMul", {q, r})};
        },
        {matrix});
  };
  const auto small = factor(floats({2, 2}, {3, 1, 4, 2}), false);
  EXPECT_TRUE(close(small[0], floats({2, 2}, {-0.6, -0.8, -0.8, 0.6})));
  EXPECT_TRUE(close(small[1], floats({2, 2}, {-5, -2.2, 0, 0.4})));
  for (const Shape& shape : {Shape{5, 3}, Shape{3, 5}}) {
    for (const bool full : {false, true})
      EXPECT_TRUE(close(factor(doubles(shape), full)[2], doubles(shape), 1e-12));
  }
}

TEST(ComplexOps, JoinAndSplitParts) {
  const Tensor z = run_op("Complex", {floats({2}, {3, 0}), floats({}, {4})});
  EXPECT_TRUE(close(run_op("Real", {z}), floats({2}, {3, 0})));
  EXPECT_TRUE(close(run_op("Imag", {run_op("Conj", {z})}), floats({2}, {-4, -4})));
  EXPECT_TRUE(close(run_op("ComplexAbs", {z}), floats({2}, {5, 4})));
  EXPECT_TRUE(close(run_op("Angle", {z}), floats({2}, {0.9272952, 1.5707963})));
  expect_refusal("got complex64 and float64", "Real", {z}, {{"Tout", DType::kFloat64}});
}

TEST(ComplexOps, TransformAnyLength) {
  for (const int64_t length : {1, 2, 6, 8, 13}) {
    const Tensor x = run_op("Complex", {doubles({2, length}), doubles({length})},
                            {{"Tout", DType::kComplex128}});
    const Tensor y = run_op("FFT", {x});
    const Tensor back = run_op("IFFT2D", {run_op("FFT2D", {x})});
    for (int64_t at = 0; at < 2 * length; ++at) {
      Complex expected = 0;
      for (int64_t term = 0; term < length; ++term) {
        const double turns = static_cast<double>(at * term) / static_cast<double>(length);
        expected += x.data<Complex>()[at / length * length + term] *
                    std::polar(1.0, -2 * std::numbers::pi * turns);
      }
      EXPECT_LT(std::abs(y.data<Complex>()[at] - expected), 1e-11);
      EXPECT_LT(std::abs(back.data<Complex>()[at] - x.data<Complex>()[at]), 1e-11);
    }
  }
}

}  // namespace
}  // namespace hansa::test
