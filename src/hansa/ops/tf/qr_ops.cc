// The QR decomposition, by Householder reflections. The signs are TensorFlow's, which are LAPACK's:
// each reflection maps its column to the side of the axis that lies away from it.
#include <cmath>
#include <limits>

#include "hansa/ops/elementwise.h"

namespace hansa::internal {
namespace {

constexpr auto kQrTypes = TypeSet<float, double, Float16>() + kComplexTypes;

double conjugate(double x) { return x; }
std::complex<double> conjugate(std::complex<double> x) { return std::conj(x); }

/// Factors one matrix at a time, in double precision.
template <typename T>
class Householder {
 public:
  Householder(int64_t rows, int64_t columns, int64_t q_columns)
      : rows_(rows),
        columns_(columns),
        q_columns_(q_columns),
        a_(rows * columns),
        q_(rows * q_columns),
        scales_(std::min(rows, columns)),
        sums_(std::max(columns, q_columns)) {}

  /// Before `factor` the input, and after it R above the diagonal and the reflections below.
  std::vector<T>& a() { return a_; }
  const std::vector<T>& q() const { return q_; }

  void factor() {
    for (int64_t step = 0; step < std::ssize(scales_); ++step) {
      find_reflection(step);
      reflect(step, scales_[step], a_.data(), step + 1, columns_);
    }
    std::ranges::fill(q_, T(0));
    for (int64_t at = 0; at < q_columns_; ++at) q_[at * q_columns_ + at] = 1;
    for (int64_t step = std::ssize(scales_) - 1; step >= 0; --step)
      reflect(step, conjugate(scales_[step]), q_.data(), step, q_columns_);
  }

 private:
  void find_reflection(int64_t step) {
    T& head = a_[step * columns_ + step];
    double tail = 0;
    for (int64_t row = step + 1; row < rows_; ++row) tail += std::norm(a_[row * columns_ + step]);
    scales_[step] = 0;
    if (tail + std::norm(std::imag(head)) <= std::numeric_limits<double>::min()) return;
    const double length = std::sqrt(std::norm(head) + tail);
    const double image = std::real(head) >= 0 ? -length : length;
    for (int64_t row = step + 1; row < rows_; ++row) a_[row * columns_ + step] /= head - image;
    scales_[step] = conjugate((image - head) / image);
    head = image;
  }

  /// Applies a step's reflection to the columns of `matrix` from `first` on, a row at a time.
  void reflect(int64_t step, T scale, T* matrix, int64_t first, int64_t width) {
    const auto normal = [&](int64_t row) { return row == step ? T(1) : a_[row * columns_ + step]; };
    std::ranges::fill(sums_, T(0));
    for (int64_t row = step; row < rows_; ++row) {
      const T weight = conjugate(normal(row));
      for (int64_t at = first; at < width; ++at) sums_[at] += weight * matrix[row * width + at];
    }
    for (int64_t row = step; row < rows_; ++row) {
      const T weight = scale * normal(row);
      for (int64_t at = first; at < width; ++at) matrix[row * width + at] -= weight * sums_[at];
    }
  }

  int64_t rows_;
  int64_t columns_;
  int64_t q_columns_;
  std::vector<T> a_;
  std::vector<T> q_;
  std::vector<T> scales_;
  std::vector<T> sums_;
};

template <typename T>
void qr(const KernelContext& c) {
  if (c.output(0).size() == 0) return;
  using Wide = std::conditional_t<kIsComplex<T>, std::complex<double>, double>;
  const auto narrow = [](Wide value) { return static_cast<T>(static_cast<Arithmetic<T>>(value)); };
  const int64_t rows = c.input(0).shape()[-2];
  const int64_t columns = c.input(0).shape()[-1];
  const int64_t inner = c.output(0).shape()[-1];
  Householder<Wide> householder(rows, columns, inner);
  const T* input = c.in<T>(0);
  T* r = c.out<T>(1);
  for (T* q = c.out<T>(0); q != c.out<T>(0) + c.output(0).size();) {
    for (Wide& value : householder.a()) value = *input++;
    householder.factor();
    for (const Wide value : householder.q()) *q++ = narrow(value);
    for (int64_t at = 0; at < inner * columns; ++at)
      *r++ = narrow(at % columns < at / columns ? Wide(0) : householder.a()[at]);
  }
}

void infer_qr(const OpCall& call) {
  const Shape& shape = call.shape(0);
  if (!shape.has_rank()) return;
  if (shape.rank() < 2) throw ValueError("there is no matrix to factor in the shape {}", shape);
  // An unknown size is negative, and so is the smaller one.
  const int64_t inner =
      call.attr<bool>("full_matrices") ? shape[-2] : std::min(shape[-2], shape[-1]);
  call.outputs[0].shape = shape.with_dim(-1, inner);
  call.outputs[1].shape = shape.with_dim(-2, inner);
}

}  // namespace

void register_qr_ops(OpRegistry& ops) {
  ops.add("Qr(input: T) -> (q: T, r: T)",
          {.defaults = {{"full_matrices", false}},
           .accepts = [](DType dtype) { return is_in(kQrTypes, dtype); },
           .infer = infer_qr,
           .prepare = [](const OpCall& call) -> Kernel {
             return {dispatch(kQrTypes, call.dtype(0), []<typename T>() { return &qr<T>; })};
           }});
}

}  // namespace hansa::internal
