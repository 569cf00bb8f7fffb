// Single-precision softmax over the rows of a rows x classes matrix. `classes` is positive.
// A result of the logits' size may be stored over the logits.
#pragma once

#include <cstddef>
#include <cstdint>

namespace hansa::kernels {

void softmax(const float* logits, size_t rows, size_t classes, float* out);

void log_softmax(const float* logits, size_t rows, size_t classes, float* out);

/// Each row's loss, and its gradient: the softmax, less one at the label.
/// Every label must be in [0, classes).
void softmax_cross_entropy(const float* logits, const int64_t* labels, size_t rows, size_t classes,
                           float* loss, float* gradient);

/// Replaces `x` with exp(x - shift), and gives the sum of that.
float shifted_exp(float* x, size_t count, float shift);

/// For one row: turns the gradient of `kept`, which is the softmax `shares` after any dropout, into
/// that of the logits.
void softmax_backward(const float* shares, const float* kept, size_t count, float* grad);

}  // namespace hansa::kernels
