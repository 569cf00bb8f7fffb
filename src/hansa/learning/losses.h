// The losses of a stack of layers. Each is declared once, in `loss_defs`.
#pragma once

#include <string>
#include <vector>

#include "hansa/graph/builder.h"
#include "hansa/types/type.h"

namespace hansa::learning {

/// The metrics are `<loss,accuracy,examples>` for the cross-entropies, and else
/// `<loss,mean_absolute_error,examples>`. An example with several labels of 0 or 1, or several
/// targets, has the mean of their losses.
enum class Loss {
  /// `y` is an integer class for each row of logits. In a sequence of them, a negative one is
  /// padding and counts for nothing.
  kSoftmaxCrossEntropy,
  /// `y` is float32, with an element for each output.
  kMeanSquaredError,
  /// `y` has a number from 0 to 1 for each logit. Any other fails the call that meets it.
  kBinaryCrossEntropy,
  /// `y` is as for the mean squared error.
  kMeanAbsoluteError,
  /// Likewise. Half the squared error up to `huber_delta`, and a straight line from there.
  kHuber,
};

struct LossOptions {
  double huber_delta = 1;
};

enum class Labels { kClasses, kBinary, kNumbers };

/// What a loss is a function of. `outputs` has a row for each example.
struct Compared {
  Symbol outputs;
  /// A vector of classes, or else float32 in the shape of `outputs`.
  Symbol labels;
  /// `outputs - labels`, only if those are numbers.
  Symbol errors;
  LossOptions options;
};

struct LossDef {
  Loss loss;
  /// As in an experiment's file, and in Python.
  std::string name;
  Labels labels;
  /// The loss of each label.
  Symbol (*formula)(const Compared&);

  /// The name of the metric that is reported beside the loss.
  const char* metric() const {
    return labels == Labels::kNumbers ? "mean_absolute_error" : "accuracy";
  }
};

const std::vector<LossDef>& loss_defs();
const LossDef& definition_of(Loss loss);

/// Throws a `ValueError` unless `labels`, a batch's, fit an example's outputs of shape `output`.
void check_loss(const LossDef& loss, const LossOptions& options, const Shape& output,
                const Type& labels);

/// Sums over a batch's examples.
struct Scores {
  Symbol loss;
  /// Of `LossDef::metric`. A count is no float32, since that stops counting at 2^24.
  Symbol metric;
  /// An int32.
  Symbol examples;
};

/// `weights` is null, or a factor for each example's loss. The metric and the count ignore it.
Scores score(const LossDef& loss, const LossOptions& options, const Symbol& outputs,
             const Symbol& labels, const Symbol* weights);

}  // namespace hansa::learning
