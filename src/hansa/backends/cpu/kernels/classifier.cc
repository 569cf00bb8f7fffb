#include "hansa/backends/cpu/kernels/classifier.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>
#include <utility>
#include <vector>

#include "hansa/backends/cpu/kernels/elementwise.h"
#include "hansa/backends/cpu/kernels/even_split.h"
#include "hansa/backends/cpu/kernels/packed_product.h"
#include "hansa/backends/cpu/kernels/reduce.h"
#include "hansa/backends/cpu/kernels/softmax.h"
#include "hansa/backends/cpu/kernels/workspace.h"
#include "hansa/base/threads.h"
#include "hansa/tensor/half.h"

namespace hansa::kernels {
namespace {

constexpr size_t kChunk = 1536;
constexpr size_t kChunkStride = kChunk + 16;
constexpr size_t kMostRows = 1024;
constexpr size_t kFewestSharedRows = 16;

void scale(float* x, size_t count, float factor) {
  static const BinaryLoop multiply = binary_loop(BinaryOp::kMul, Operands::kScalarSecond);
  if (factor != 1) multiply(x, &factor, x, count);
}

/// A row's softmax so far. Its terms are exp(logit - top).
struct Progress {
  /// The label's share, less one, without the rounding of that difference.
  double miss() const { return -others / total(); }
  double total() const { return others + std::exp(double{picked} - top); }

  // Not minus infinity, which a whole chunk of logits may be.
  float top = std::numeric_limits<float>::lowest();
  float picked = 0;
  double others = 0;
};

/// The work on some rows. The label's term stays out of all sums until the end.
class Block {
 public:
  Block(const Classifier& classifier, std::span<const size_t> rows)
      : c_(classifier),
        rows_(rows),
        classes_(c_.shape.n),
        width_(c_.shape.k),
        chunks_((classes_ + kChunk - 1) / kChunk),
        trains_(c_.weight_grad != nullptr || c_.bias_grad != nullptr),
        weights_{c_.weights, c_.shape.transpose_b ? width_ : classes_, c_.shape.transpose_b,
                 c_.shape.has_narrow_b},
        x_(rows.size() * width_),
        pull_(c_.x_grad == nullptr ? 0 : rows.size() * width_),
        terms_(rows.size() * kChunkStride * (trains_ ? chunks_ : 1)),
        progress_(rows.size()),
        tops_(rows.size() * chunks_) {}

  void run(bool is_first) {
    for (size_t row = 0; row < rows_.size(); ++row)
      std::copy_n(c_.x + rows_[row] * width_, width_, x_.data() + row * width_);
    for (size_t chunk = 0; chunk < chunks_; ++chunk) take_in(chunk);
    for_each_row([&](size_t row) { finish(row); });
    for (size_t chunk = 0; trains_ && chunk < chunks_; ++chunk) train(chunk, is_first);
  }

 private:
  template <typename Body>
  void for_each_row(const Body& body) const {
    share(rows_.size(), kFewestSharedRows, 1, [&](size_t first, size_t count) {
      for (size_t row = first; row < first + count; ++row) body(row);
    });
  }

  size_t size_of(size_t chunk) const { return std::min(kChunk, classes_ - chunk * kChunk); }
  float* terms(size_t chunk, size_t row = 0) const {
    return terms_.data() + ((trains_ ? chunk : 0) * rows_.size() + row) * kChunkStride;
  }
  Matrix weights_from(size_t first) const {
    return weights_.transposed ? weights_.from(first, 0) : weights_.from(0, first);
  }
  /// Null unless the row's label is in that chunk.
  float* label_in(size_t chunk, size_t row) const {
    const auto label = static_cast<size_t>(c_.labels[rows_[row]]);
    return label / kChunk == chunk ? terms(chunk, row) + label % kChunk : nullptr;
  }

  void multiply(size_t m, size_t n, size_t k, const Matrix& a, const Matrix& b,
                const GemmArgs& args, size_t out_stride) const {
    multiply_packed({m, n, k, a, b, args, out_stride, c_.shape.in_bfloat16});
  }

  void take_in(size_t chunk) {
    const size_t first = chunk * kChunk, size = size_of(chunk);
    Matrix weights = weights_from(first);
    multiply(rows_.size(), size, width_, {x_.data(), width_}, weights,
             {.out = terms(chunk), .bias = c_.bias == nullptr ? nullptr : c_.bias + first},
             kChunkStride);
    for_each_row([&](size_t row) {
      Progress& now = progress_[row];
      float* const line = terms(chunk, row);
      const float top = tops_[row * chunks_ + chunk] = largest(line, size, now.top);
      const float shrink = std::exp(now.top - top);
      if (float* label = label_in(chunk, row))
        now.picked = std::exchange(*label, -std::numeric_limits<float>::infinity());
      now.others = now.others * shrink + shifted_exp(line, size, top);
      now.top = top;
      if (c_.x_grad != nullptr && chunk > 0) scale(pull_.data() + row * width_, width_, shrink);
    });
    if (c_.x_grad == nullptr) return;
    weights.transposed = !weights.transposed;
    multiply(rows_.size(), width_, size, {terms(chunk), kChunkStride}, weights,
             {.out = pull_.data(), .addend = chunk == 0 ? nullptr : pull_.data()}, width_);
  }

  /// As the products read it.
  float weight(const Matrix& of_label, size_t input) const {
    const size_t at = of_label.transposed ? input : input * of_label.stride;
    if (of_label.is_narrow) return static_cast<const BFloat16*>(of_label.data)[at];
    const float exact = static_cast<const float*>(of_label.data)[at];
    return c_.shape.in_bfloat16 ? static_cast<float>(BFloat16(exact)) : exact;
  }

  void finish(size_t row) const {
    const Progress& done = progress_[row];
    const size_t place = rows_[row];
    c_.loss[place] = static_cast<float>(std::log(done.total()) - (double{done.picked} - done.top));
    if (c_.x_grad == nullptr) return;
    const auto of_others = static_cast<float>(c_.loss_grad[place] / done.total());
    const auto of_label = static_cast<float>(c_.loss_grad[place] * done.miss());
    const Matrix label = weights_from(c_.labels[place]);
    for (size_t input = 0; input < width_; ++input) {
      c_.x_grad[place * width_ + input] =
          of_others * pull_.data()[row * width_ + input] + of_label * weight(label, input);
    }
  }

  void train(size_t chunk, bool is_first) const {
    const size_t first = chunk * kChunk, size = size_of(chunk);
    for_each_row([&](size_t row) {
      const Progress& done = progress_[row];
      const double grad = c_.loss_grad[rows_[row]];
      const double shrink = std::exp(double{tops_[row * chunks_ + chunk]} - done.top);
      scale(terms(chunk, row), size, static_cast<float>(grad * shrink / done.total()));
      if (float* label = label_in(chunk, row)) *label = static_cast<float>(grad * done.miss());
    });
    if (c_.bias_grad != nullptr) {
      static const BinaryLoop add = binary_loop(BinaryOp::kAdd, Operands::kArrays);
      for (size_t row = 0; row < rows_.size(); ++row)
        add(c_.bias_grad + first, terms(chunk, row), c_.bias_grad + first, size);
    }
    if (c_.weight_grad == nullptr) return;
    float* const out = c_.weight_grad + first * (weights_.transposed ? width_ : 1);
    const GemmArgs args{.out = out, .addend = is_first ? nullptr : out};
    if (weights_.transposed) {
      multiply(size, width_, rows_.size(), {terms(chunk), kChunkStride, true}, {x_.data(), width_},
               args, width_);
    } else {
      multiply(width_, size, rows_.size(), {x_.data(), width_, true}, {terms(chunk), kChunkStride},
               args, classes_);
    }
  }

  const Classifier& c_;
  std::span<const size_t> rows_;
  size_t classes_;
  size_t width_;
  size_t chunks_;
  bool trains_;
  Matrix weights_;
  Workspace x_;
  /// The sum of the classes' weights, each times its term.
  Workspace pull_;
  Workspace terms_;
  std::vector<Progress> progress_;
  /// For each row, the top that each chunk's terms were taken from.
  std::vector<float> tops_;
};

}  // namespace

void classify(const Classifier& c) {
  const size_t classes = c.shape.n, width = c.shape.k;
  std::vector<size_t> rows;
  for (size_t row = 0; row < static_cast<size_t>(c.shape.m); ++row) {
    if (c.live == nullptr || c.live[row]) {
      rows.push_back(row);
      continue;
    }
    c.loss[row] = 0;
    if (c.x_grad != nullptr) std::fill_n(c.x_grad + row * width, width, 0.0F);
  }
  if (c.bias_grad != nullptr) std::fill_n(c.bias_grad, classes, 0.0F);
  if (rows.empty()) {
    if (c.weight_grad != nullptr) std::fill_n(c.weight_grad, classes * width, 0.0F);
    return;
  }
  // A block's logits are then no larger than the weights' gradient, unless that is narrow.
  const bool trains = c.weight_grad != nullptr || c.bias_grad != nullptr;
  const EvenSplit blocks(rows.size(),
                         trains ? std::clamp<size_t>(width, 256, kMostRows) : kMostRows);
  for (size_t block = 0, first = 0; block < blocks.parts(); first += blocks.size(block++))
    Block(c, std::span(rows).subspan(first, blocks.size(block))).run(block == 0);
}

}  // namespace hansa::kernels
