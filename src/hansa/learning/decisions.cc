#include "hansa/learning/decisions.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "hansa/local/arithmetic.h"
#include "hansa/ops/arrays.h"
#include "hansa/ops/math.h"

namespace hansa::learning {
namespace {

bool is_constant(const Symbol& x, double number) {
  const Tensor& value = x.info().value;
  return value.is_valid() && value.shape().is_scalar() &&
         (value.dtype() == DType::kFloat32
              ? value.item<float>() == number
              : value.dtype() == DType::kFloat64 && value.item<double>() == number);
}

/// Sigmoids of several exclusive classes do not add up to one, so a loss takes them for logits.
bool comes_as_probabilities(const Symbol& x, bool is_exclusive) {
  static const std::set<std::string> keeps_values = {
      "Cast",  "ClipByValue", "EnsureShape",  "ExpandDims",   "GatherV2",  "Identity", "Reshape",
      "Slice", "Squeeze",     "StopGradient", "StridedSlice", "Transpose", "Maximum",  "Minimum"};
  const BuiltNode& node = x.node();
  const auto input = [&](size_t index) {
    const BuiltNode::Source& source = node.sources[index];
    return x.graph().output(x.graph().node(source.node), source.index);
  };
  const std::string& op = node.def.op;
  if (op == "Softmax" || (op == "Sigmoid" && !is_exclusive)) return true;
  if (op == "ClipByValue" && is_constant(input(1), 0) && is_constant(input(2), 1)) return true;
  return keeps_values.contains(op) && comes_as_probabilities(input(0), is_exclusive);
}

/// Without the batch's axis, the axis `skipped` and those of size 1.
std::vector<int64_t> positions_of(const Shape& shape, int skipped = 0) {
  std::vector<int64_t> sizes;
  for (int axis = 1; axis < shape.rank(); ++axis) {
    if (axis != skipped && shape[axis] != 1) sizes.push_back(shape[axis]);
  }
  return sizes;
}

bool may_be_same(const std::vector<int64_t>& first, const std::vector<int64_t>& second) {
  return std::ranges::equal(
      first, second, [](int64_t a, int64_t b) { return a == b || a == kUnknown || b == kUnknown; });
}

struct Task {
  /// Of the outputs. Zero if each of them is a position of its own.
  int axis = 0;
  int64_t columns = 1;
  /// Whether there is a label for each output, and not one for each position.
  bool has_label_each = true;
};

Task task_of(const Shape& outputs, const Shape& labels, const Reading& reading) {
  if (outputs.rank() > 0 && labels.rank() > 0) {
    const int last = outputs.rank() - 1;
    std::vector<int> axes = {last, std::min(last, 1)};
    if (reading.class_axis) axes = {normalize_axis(*reading.class_axis, outputs.rank())};
    for (const int axis : axes) {
      if (axis == 0 || outputs[axis] == kUnknown) continue;
      if (!may_be_same(positions_of(outputs, axis), positions_of(labels))) continue;
      return outputs[axis] == 1 ? Task() : Task{axis, outputs[axis], false};
    }
    if (may_be_same(positions_of(outputs), positions_of(labels))) {
      if (last == 0 || reading.micro) return {};
      if (axes[0] > 0 && outputs[axes[0]] != kUnknown && (last == 1 || reading.class_axis))
        return {axes[0], outputs[axes[0]]};
      throw ValueError(
          "outputs and labels of shape {} do not tell which axis has the labels; in Python, give "
          "the metric a class_axis, or average=\"micro\" to pool all positions",
          outputs);
    }
  }
  throw ValueError(
      "a classifier has a score for each class of each label, or one score for each label of 0 or "
      "1, but the outputs have the shape {} and the labels {}",
      outputs, labels);
}

/// `x` has as many elements as the outputs, whose shape is `shape`.
Symbol as_matrix(const Symbol& x, const Shape& shape, const Task& task) {
  if (task.axis == 0 || task.axis == shape.rank() - 1) return reshape(x, {-1, task.columns});
  const Shape inner = shape.slice(task.axis + 1);
  if (!inner.is_static()) {
    std::vector<int32_t> order(static_cast<size_t>(shape.rank()));
    std::iota(order.begin(), order.end(), 0);
    std::rotate(order.begin() + task.axis, order.begin() + task.axis + 1, order.end());
    return reshape(transpose(x, order), {-1, task.columns});
  }
  const Symbol cube = reshape(x, {-1, task.columns, inner.elements()});
  return reshape(transpose(cube, {0, 2, 1}), {-1, task.columns});
}

/// As int32, with -1 for one that is ignored.
Symbol checked_labels(const Symbol& given, int64_t classes, std::optional<int64_t> ignored) {
  const Symbol labels = cast(given, DType::kFloat64);
  const Symbol is_whole = equal(floor(labels), labels);
  Symbol counts = logical_or(labels >= 0, logical_and(labels < 0, logical_not(is_whole)));
  if (ignored) counts = logical_and(counts, not_equal(labels, *ignored));
  const Symbol fits = logical_or(logical_not(counts), logical_and(is_whole, labels < classes));
  const std::string message = fmt::format(
      "this metric is for a classifier, so each label must be a whole number from 0 to {}, or be "
      "ignored",
      classes - 1);
  return cast(
      hansa::internal::only_if(fits, where(counts, labels, scalar_like(labels, -1)), message),
      DType::kInt32);
}

/// Each logit, less the log of the mean of the exponentials of the others. That rises with the
/// class's probability, but neither saturates for huge logits nor rounds tiny ones away.
Symbol against_others(const Symbol& logits, const Symbol& is_top) {
  constexpr double kHuge = 1e300;
  const Symbol lowest = scalar_like(logits, -kHuge);
  const Symbol finite =
      where(logits < -kHuge, lowest, where(logits > kHuge, scalar_like(logits, kHuge), logits));
  const auto others = static_cast<double>(logits.shape()[1] - 1);
  const Symbol top = reduce_max(finite, {1}, true);
  const Symbol terms = exp(finite - top);
  const Symbol beside_top = top + log((reduce_sum(terms, {1}, true) - terms) / others);
  const Symbol rest = where(is_top, lowest * 2, finite);
  const Symbol second = reduce_max(rest, {1}, true);
  const Symbol below_top = second + log(reduce_sum(exp(rest - second), {1}, true) / others);
  return finite - where(is_top, below_top, beside_top);
}

Symbol is_class(const Symbol& classes, int64_t count) {
  return equal(classes, iota(scalar_like(classes, count)));
}

}  // namespace

Decisions read_decisions(const Symbol& outputs, const Symbol& labels, const Reading& reading) {
  if (!is_floating(outputs.dtype()))
    throw ValueError("the outputs must be logits or probabilities, not {}", outputs.dtype());
  const double threshold = reading.threshold.value_or(0.5);
  if (!(threshold > 0 && threshold < 1))
    throw ValueError("the threshold is a probability, above 0 and below 1; got {}", threshold);
  const Task task = task_of(outputs.shape(), labels.shape(), reading);
  const bool are_probabilities =
      reading.probabilities.value_or(comes_as_probabilities(outputs, !task.has_label_each));
  const Symbol classes = checked_labels(
      task.has_label_each ? as_matrix(labels, outputs.shape(), task) : reshape(labels, {-1, 1}),
      task.has_label_each ? 2 : task.columns, reading.ignored);

  Symbol scores = cast(as_matrix(outputs, outputs.shape(), task), DType::kFloat64);
  Decisions found{.is_exclusive = !task.has_label_each && task.columns > 2};
  if (found.is_exclusive) {
    if (reading.threshold) {
      throw ValueError("of {} classes the highest is predicted, so remove the threshold",
                       task.columns);
    }
    found.truth = is_class(classes, task.columns);
    found.predicted = is_class(expand_dims(argmax(scores, 1), 1), task.columns);
    if (!are_probabilities) scores = against_others(scores, found.predicted);
  } else {
    if (!task.has_label_each) {
      const Symbol second = slice(scores, {0, 1}, {-1, 1});
      scores = are_probabilities ? second : second - slice(scores, {0, 0}, {-1, 1});
    }
    found.truth = equal(classes, 1);
    found.predicted = are_probabilities ? cast(scores, outputs.dtype()) > threshold
                                        : scores > std::log(threshold / (1 - threshold));
  }
  found.scores = cast(scores, DType::kFloat32);
  found.counted = logical_or(found.truth, classes >= 0);
  found.predicted = logical_and(found.predicted, found.counted);
  if (reading.micro) {
    for (Symbol* matrix : {&found.scores, &found.truth, &found.predicted, &found.counted})
      *matrix = reshape(*matrix, {-1, 1});
  }
  return found;
}

}  // namespace hansa::learning
