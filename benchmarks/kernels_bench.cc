// Times the kernels on one thread, with oneDNN's GEMM beside ours. The shapes are those of a
// training step of the example models, and some on either side of the kernels' thresholds.
#include <benchmark/benchmark.h>
#include <omp.h>
#include <oneapi/dnnl/dnnl.h>

#include <cstdlib>
#include <memory>
#include <random>
#include <vector>

#include "hansa/backends/cpu/kernels/conv.h"
#include "hansa/backends/cpu/kernels/elementwise.h"
#include "hansa/backends/cpu/kernels/gemm.h"
#include "hansa/backends/cpu/kernels/pool.h"
#include "hansa/backends/cpu/kernels/reduce.h"
#include "hansa/backends/cpu/kernels/softmax.h"

namespace hansa::kernels {
namespace {

using benchmark::State;
using benchmark::internal::Benchmark;

// Random floats, aligned as a tensor's are.
class Array {
 public:
  explicit Array(size_t count)
      : data_(static_cast<float*>(std::aligned_alloc(64, (count / 16 + 1) * 64)), std::free) {
    std::minstd_rand random(count);
    std::uniform_real_distribution<float> uniform(-1, 1);
    for (size_t i = 0; i < count; ++i) data_.get()[i] = uniform(random);
  }

  static Array scratch(size_t bytes) { return Array(bytes / sizeof(float) + 1); }

  operator float*() const { return data_.get(); }

 private:
  std::unique_ptr<float, void (*)(void*)> data_;
};

void report_flops(State& state, int64_t multiplications) {
  state.counters["flops"] = {2.0 * multiplications, benchmark::Counter::kIsIterationInvariantRate};
}

enum DensePass { kForward, kInputGrad, kUpdate };

// The arguments are the batch, the layer's inputs and its units.
template <DensePass kPass, bool kLibrary>
void dense(State& state) {
  const int64_t batch = state.range(0), inputs = state.range(1), units = state.range(2);
  const GemmShape shapes[] = {{batch, units, inputs, false, false},
                              {batch, inputs, units, false, true},
                              {inputs, units, batch, true, false}};
  const GemmShape& shape = shapes[kPass];
  const int64_t m = shape.m, n = shape.n, k = shape.k;
  const bool transpose_a = shape.transpose_a, transpose_b = shape.transpose_b;
  const Gemm gemm(shape);
  const Array a(m * k), b(k * n), out(m * n), scratch = Array::scratch(gemm.scratch_bytes());
  GemmArgs args{.a = a, .b = b, .out = out};
  if (kPass == kUpdate) {
    args.alpha = -0.1f;
    args.addend = out;
  }
  omp_set_num_threads(1);
  for (auto _ : state) {
    if (kLibrary) {
      dnnl_sgemm(transpose_a ? 'T' : 'N', transpose_b ? 'T' : 'N', m, n, k, args.alpha, a,
                 transpose_a ? m : k, b, transpose_b ? k : n, args.addend ? 1 : 0, out, n);
    } else {
      gemm.run(args, scratch);
    }
  }
  report_flops(state, m * n * k);
}

void dense_shapes(Benchmark* bench) {
  bench->Unit(benchmark::kMicrosecond);
  for (const int batch : {10, 32, 64, 128, 1000}) {
    bench->Args({batch, 784, 10})->Args({batch, 784, 200})->Args({batch, 200, 200});
    bench->Args({batch, 200, 10})->Args({batch, 3136, 512})->Args({batch, 512, 10});
  }
}

BENCHMARK(dense<kForward, false>)->Name("forward/hansa")->Apply(dense_shapes);
BENCHMARK(dense<kForward, true>)->Name("forward/onednn")->Apply(dense_shapes);
BENCHMARK(dense<kInputGrad, false>)->Name("input_grad/hansa")->Apply(dense_shapes);
BENCHMARK(dense<kInputGrad, true>)->Name("input_grad/onednn")->Apply(dense_shapes);
BENCHMARK(dense<kUpdate, false>)->Name("update/hansa")->Apply(dense_shapes);
BENCHMARK(dense<kUpdate, true>)->Name("update/onednn")->Apply(dense_shapes);

// A convolution with "same" padding. The arguments are the batch, the image's side, the window's
// side, the channels and the filters. The rate counts the taps that fall on padding.
struct ConvLayer {
  explicit ConvLayer(State& state)
      : axis{state.range(1), state.range(1), state.range(2), 1, 1, state.range(2) / 2},
        shape{{state.range(0), axis, axis, state.range(3)}, state.range(4)} {
    report_flops(state, pixels * weights);
  }

  WindowAxis axis;
  ConvShape shape;
  int64_t pixels = shape.window.batch * axis.input * axis.input;
  int64_t weights = axis.size * axis.size * shape.window.channels * shape.filters;
  Array input = Array(pixels * shape.window.channels);
  Array filter = Array(weights);
  Array bias = Array(shape.filters);
  Array output = Array(pixels * shape.filters);
};

void conv_forward(State& state) {
  const ConvLayer layer(state);
  const ConvForward conv(layer.shape, true, Activation::kRelu);
  const Array scratch = Array::scratch(conv.scratch_bytes());
  for (auto _ : state) conv.run(layer.input, layer.filter, layer.bias, layer.output, scratch);
}

void conv_input_grad(State& state) {
  const ConvLayer layer(state);
  const ConvBackwardInput conv(layer.shape);
  const Array scratch = Array::scratch(conv.scratch_bytes());
  for (auto _ : state) conv.run(layer.filter, layer.output, layer.input, scratch);
}

void conv_filter_grad(State& state) {
  const ConvLayer layer(state);
  const ConvBackwardFilter conv(layer.shape);
  const Array scratch = Array::scratch(conv.scratch_bytes());
  for (auto _ : state) conv.run(layer.input, layer.output, layer.filter, scratch);
}

void conv_shapes(Benchmark* bench) {
  bench->Unit(benchmark::kMicrosecond)->Args({10, 28, 5, 1, 32})->Args({10, 14, 5, 32, 64});
  for (const int channels : {3, 8, 16, 64}) bench->Args({10, 24, 3, channels, 32});
}

BENCHMARK(conv_forward)->Apply(conv_shapes);
BENCHMARK(conv_input_grad)->Apply(conv_shapes);
BENCHMARK(conv_filter_grad)->Apply(conv_shapes);

// 2 x 2 pooling. The arguments are the batch, the image's side and the channels.
template <bool kGradient>
void pool(State& state) {
  const WindowAxis axis{state.range(1), state.range(1) / 2, 2, 2};
  const Window window{state.range(0), axis, axis, state.range(2)};
  const size_t size = window.batch * axis.input * axis.input * window.channels;
  const Array input(size), output(size / 4), input_grad(size);
  for (auto _ : state) {
    kGradient ? max_pool_grad(window, input, output, input_grad) : max_pool(window, input, output);
  }
}

void pool_shapes(Benchmark* bench) {
  bench->Unit(benchmark::kMicrosecond)->Args({10, 28, 32})->Args({10, 14, 64});
}

BENCHMARK(pool<false>)->Name("max_pool")->Apply(pool_shapes);
BENCHMARK(pool<true>)->Name("max_pool_grad")->Apply(pool_shapes);

void cross_entropy(State& state) {
  const size_t rows = state.range(0), classes = state.range(1);
  const Array logits(rows * classes), loss(rows), gradient(rows * classes);
  const std::vector<int64_t> labels(rows, 3);
  for (auto _ : state) softmax_cross_entropy(logits, labels.data(), rows, classes, loss, gradient);
}

BENCHMARK(cross_entropy)->Args({10, 10})->Args({32, 1000});

void bias_grad(State& state) {
  const size_t rows = state.range(0), columns = state.range(1);
  const Array x(rows * columns), out(columns);
  for (auto _ : state) sum_rows(x, rows, columns, out);
}

BENCHMARK(bias_grad)->Args({10, 10})->Args({10, 200})->Args({7840, 32})->Args({1960, 64});

void relu_grad(State& state) {
  const size_t count = state.range(0);
  const Array gradient(count), output(count);
  const BinaryLoop loop = binary_loop(BinaryOp::kReluGrad, Operands::kArrays);
  for (auto _ : state) loop(gradient, output, gradient, count);
}

BENCHMARK(relu_grad)->Arg(2000)->Arg(7840 * 32)->Arg(1960 * 64);

}  // namespace
}  // namespace hansa::kernels

BENCHMARK_MAIN();
