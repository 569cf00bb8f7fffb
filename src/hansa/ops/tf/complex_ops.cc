// Complex numbers, and their Fourier transforms.
#include <bit>
#include <numbers>

#include "hansa/ops/rows.h"

namespace hansa::internal {
namespace {

using Complex = std::complex<double>;

void check_precision(DType whole, DType part) {
  if (is_complex(whole) && part == (whole == DType::kComplex64 ? DType::kFloat32 : DType::kFloat64))
    return;
  throw TypeError("complex64 goes with float32 and complex128 with float64, got {} and {}", whole,
                  part);
}

/// An op that gives a real number for each complex one.
template <typename Fn>
OpDef real_valued(Fn function) {
  OpDef op = unary_op(kComplexTypes, function);
  op.defaults = {{"Tout", DType::kFloat32}};
  op.infer = [](const OpCall& call) {
    check_precision(call.dtype(0), call.outputs[0].dtype);
    infer_like_input(call);
  };
  return op;
}

/// A transform of one length. One that is not a power of two becomes a longer convolution that is,
/// by Bluestein's method.
class Fourier {
 public:
  explicit Fourier(size_t length)
      : length_(length),
        padded_(std::has_single_bit(length) ? length : std::bit_ceil(2 * length - 1)),
        roots_(padded_ / 2) {
    for (size_t at = 0; at < roots_.size(); ++at) roots_[at] = turn(at, padded_);
    if (padded_ == length_) return;
    chirp_.resize(length);
    filter_.resize(padded_);
    for (size_t at = 0; at < length; ++at) {
      chirp_[at] = turn(at * at % (2 * length), 2 * length);
      filter_[at] = filter_[(padded_ - at) % padded_] =
          std::conj(chirp_[at]) / static_cast<double>(padded_);
    }
    butterflies(filter_.data());
  }

  /// How many elements `run` needs room for.
  size_t room() const { return padded_; }

  void run(Complex* line) const {
    if (padded_ == length_) return butterflies(line);
    for (size_t at = 0; at < padded_; ++at) line[at] = at < length_ ? line[at] * chirp_[at] : 0;
    butterflies(line);
    for (size_t at = 0; at < padded_; ++at) line[at] = std::conj(line[at] * filter_[at]);
    butterflies(line);
    for (size_t at = 0; at < length_; ++at) line[at] = std::conj(line[at]) * chirp_[at];
  }

 private:
  static Complex turn(size_t part, size_t whole) {
    return std::polar(
        1.0, -2 * std::numbers::pi * static_cast<double>(part) / static_cast<double>(whole));
  }

  void butterflies(Complex* line) const {
    for (size_t at = 1, reversed = 0; at < padded_; ++at) {
      size_t bit = padded_ / 2;
      for (; (reversed & bit) != 0; bit /= 2) reversed ^= bit;
      reversed |= bit;
      if (at < reversed) std::swap(line[at], line[reversed]);
    }
    for (size_t half = 1; half < padded_; half *= 2) {
      const size_t step = roots_.size() / half;
      for (Complex* block = line; block != line + padded_; block += 2 * half) {
        for (size_t at = 0; at < half; ++at) {
          const Complex odd = block[half + at] * roots_[at * step];
          block[half + at] = block[at] - odd;
          block[at] += odd;
        }
      }
    }
  }

  size_t length_;
  size_t padded_;
  std::vector<Complex> roots_;
  std::vector<Complex> chirp_;
  std::vector<Complex> filter_;
};

/// In place, along one axis. The inverse is the conjugate's transform, conjugated and scaled.
template <typename T>
void transform(const Fourier& fourier, const AxisView& view, bool inverse, const KernelContext& c) {
  auto* line = static_cast<Complex*>(c.scratch);
  const auto length = static_cast<double>(view.length);
  for (int64_t index = 0; index < view.outer * view.inner; ++index) {
    T* first = c.out<T>() + index / view.inner * view.length * view.inner + index % view.inner;
    for (int64_t at = 0; at < view.length; ++at)
      line[at] = inverse ? std::conj(first[at * view.inner]) : first[at * view.inner];
    fourier.run(line);
    for (int64_t at = 0; at < view.length; ++at)
      first[at * view.inner] = static_cast<T>(inverse ? std::conj(line[at]) / length : line[at]);
  }
}

/// Over the last `rank` axes.
OpDef fourier_op(int rank, bool inverse) {
  const auto infer = [rank](const OpCall& call) {
    if (!is_complex(call.dtype(0)))
      throw TypeError("the input must be complex, got {}", call.dtype(0));
    if (call.shape(0).has_rank() && call.shape(0).rank() < rank)
      throw ValueError("the input must have at least {} axes, got {}", rank, call.shape(0));
    infer_like_input(call);
  };
  const auto prepare = [=](const OpCall& call) -> Kernel {
    const Shape& shape = call.shape(0);
    std::vector<std::pair<Fourier, AxisView>> passes;
    size_t room = 0;
    for (int axis = -rank; axis < 0 && shape.elements() > 0; ++axis) {
      // Its tables are up to four times as long as the axis.
      check_tensor_size(DType::kComplex128, {4, shape[axis]});
      passes.emplace_back(Fourier(shape[axis]), AxisView(shape, axis));
      room = std::max(room, passes.back().first.room());
    }
    const auto run =
        dispatch(kComplexTypes, call.dtype(0), []<typename T>() { return &transform<T>; });
    return {.run =
                [passes = std::move(passes), run, inverse](const KernelContext& c) {
                  copy_elements(c.input(0), 0, c.output(), 0, c.output().size());
                  for (const auto& [fourier, view] : passes) run(fourier, view, inverse, c);
                },
            .scratch_bytes = room * sizeof(Complex)};
  };
  return {.infer = infer, .prepare = prepare};
}

}  // namespace

void register_complex_ops(OpRegistry& ops) {
  OpDef complex = binary_op(TypeSet<float, double>(),
                            [](auto real, auto imag) { return std::complex(real, imag); });
  complex.defaults = {{"Tout", DType::kComplex64}};
  complex.infer = [](const OpCall& call) {
    check_precision(call.outputs[0].dtype, call.dtype(0));
    infer_broadcast(call);
  };
  ops.add("Complex(real: T, imag: T) -> (out: Tout)", std::move(complex));
  ops.add("Real(input: T) -> (output: Tout)", real_valued([](auto z) { return z.real(); }));
  ops.add("Imag(input: T) -> (output: Tout)", real_valued([](auto z) { return z.imag(); }));
  ops.add("Angle(input: T) -> (output: Tout)", real_valued([](auto z) { return std::arg(z); }));
  ops.add("ComplexAbs(x: T) -> (y: Tout)", real_valued([](auto z) { return std::abs(z); }));
  ops.add("Conj(input: T) -> (output: T)",
          unary_op(kComplexTypes, [](auto z) { return std::conj(z); }));
  int rank = 0;
  for (const char* suffix : {"", "2D", "3D"}) {
    ++rank;
    for (const bool inverse : {false, true}) {
      ops.add(
          fmt::format("{}FFT{}(input: Tcomplex) -> (output: Tcomplex)", inverse ? "I" : "", suffix),
          fourier_op(rank, inverse));
    }
  }
}

}  // namespace hansa::internal
