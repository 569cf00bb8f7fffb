#include "hansa/program/fit_model.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "hansa/data/fields.h"
#include "hansa/learning/model_parts.h"
#include "hansa/local/arithmetic.h"
#include "hansa/local/leafwise.h"
#include "hansa/ops/arrays.h"
#include "hansa/ops/math.h"

namespace hansa::program {
namespace {

using learning::BatchOutput;
using learning::Model;
using Conversion = std::function<Symbol(const Symbol&)>;
using Conversions = std::function<Symbols(const Symbols&)>;

/// A struct around one tensor is that tensor.
Type unwrapped(const Type& type) { return type.leaf_count() == 1 ? type.leaves().front() : type; }

Type labels_of(const Model& model) {
  return unwrapped(model.batch[data::fields_of(model.batch).y]);
}

/// Only what keeps the meaning of every axis; nothing otherwise.
Conversion rearrangement(const Shape& given, const Shape& wanted) {
  const std::optional<data::Rearrangement> kind = data::rearrangement(given, wanted);
  if (!kind) return nullptr;
  if (kind == data::Rearrangement::kNone) return std::identity();
  if (kind == data::Rearrangement::kChannelsFirst)
    return [](const Symbol& images) { return transpose(images, {0, 3, 1, 2}); };
  const Shape example = wanted.is_static() ? wanted : Shape{given.elements()};
  return [sizes = Shape{kUnknown}.concat(example).to_vector()](const Symbol& x) {
    return reshape(x, sizes);
  };
}

/// A cast to integers that would change a value fails the round.
Symbol exact_cast(const Symbol& x, DType dtype, const std::string& what) {
  if (x.dtype() == DType::kString) return x;
  const bool widens = x.dtype() == DType::kInt32 && dtype == DType::kInt64;
  if (x.dtype() == dtype || is_floating(dtype) || widens) return cast(x, dtype);
  const Symbol wide = cast(x, DType::kFloat64);
  const Symbol is_kept = equal(cast(cast(x, dtype), DType::kFloat64), wide);
  const std::string message = fmt::format(
      "the model takes {} of {}, but the data has other numbers; see data.divide_by and "
      "data.standardize",
      what, dtype);
  Symbol whole = hansa::internal::only_if(is_kept, cast(x, dtype), message);
  if (x.dtype() != DType::kFloat32) return whole;
  // From here on, a float32 stands for several integers.
  constexpr double kFirstRounded = 1 << 24;
  return hansa::internal::only_if(
      abs(wide) < kFirstRounded, whole,
      fmt::format("the model takes {} of {}, but the data's have passed through float32, which "
                  "rounds from {} on; name their columns in data.inputs to keep them as they are",
                  what, dtype, kFirstRounded));
}

Conversion conversion(const Type& given, const Type& wanted, const std::string& what) {
  const Shape from = given.shape().slice(1);
  const Shape to = wanted.shape().slice(1);
  const Conversion rearrange = rearrangement(from, to);
  if (!rearrange) {
    const bool may_reshape = what == "features" && from.elements() == to.elements();
    throw ValueError("the model takes {} of shape {} for each example, but the data's have {}{}",
                     what, to, from,
                     may_reshape ? fmt::format("; to reshape them, set data.shape = {}", to) : "");
  }
  if ((given.dtype() == DType::kString) != (wanted.dtype() == DType::kString))
    throw ValueError("the model takes {} of {}, but the data's are {}", what, wanted, given);
  return [=](const Symbol& x) { return exact_cast(rearrange(x), wanted.dtype(), what); };
}

/// `root` is the field's name in a batch, and `what` stands for it if it is one tensor.
Conversions conversions(const Type& given, const Type& wanted, const std::string& root,
                        const std::string& what) {
  const std::vector<size_t> sources = data::match_leaves(given, wanted, root);
  const std::vector<Type> from = given.leaves();
  const std::vector<Type> to = wanted.leaves();
  const std::vector<std::string> paths = data::leaf_paths(wanted, root);
  std::vector<Conversion> each;
  for (size_t leaf = 0; leaf < to.size(); ++leaf)
    each.push_back(
        conversion(from[sources[leaf]], to[leaf], wanted.is_tensor() ? what : paths[leaf]));
  return [=](const Symbols& field) {
    const std::vector<Symbol> leaves = field.leaves();
    std::vector<Symbol> made;
    for (size_t leaf = 0; leaf < each.size(); ++leaf)
      made.push_back(each[leaf](leaves[sources[leaf]]));
    return Symbols::from_leaves(made, wanted);
  };
}

/// A weight of one for each row of `like`.
Symbol even_weights(const Symbol& like, const TensorSpec& spec) {
  const Symbol ones = like.graph().constant(Tensor::full(spec.dtype, spec.shape.slice(1), 1));
  const Symbol rows = slice(shape_of(like), {0}, {1});
  return broadcast_to(ones, ones.shape().is_scalar() ? rows : concat({rows, shape_of(ones)}));
}

/// Those that a row of metrics.csv can hold. The counts have columns of their own.
std::vector<NamedSymbols> scalar_metrics(const Symbols& metrics) {
  const std::set<std::string> left_out = {"", "examples", "num_examples", "num_batches"};
  std::vector<NamedSymbols> scalars;
  if (!metrics.is_struct()) return scalars;
  for (const auto& [name, metric] : metrics.fields()) {
    if (left_out.contains(name) || !metric.type().is_tensor()) continue;
    if (metric.symbol().shape().is_scalar() && is_real(metric.symbol().dtype()))
      scalars.push_back({name, metric});
  }
  return scalars;
}

bool reports_loss(const Model& model) {
  bool found = false;
  local_computation(learning::totals_type(model), [&](const Symbols& totals) {
    found =
        std::ranges::count(scalar_metrics(model.finalize(totals)), "loss", &NamedSymbols::name) > 0;
    return totals;
  });
  return found;
}

/// Whether `outputs` has the axes of `labels` for each example, and nothing else.
bool has_axes_of(const Shape& outputs, const Shape& labels) {
  return outputs.merge(labels) ||
         data::rearrangement(labels, outputs) == data::Rearrangement::kAxesOfOne;
}

Symbol input_of(const Symbol& x, size_t index) {
  const BuiltNode::Source& source = x.node().sources[index];
  return x.graph().output(x.graph().node(source.node), source.index);
}

/// What computed the values of `x`. With `any_layout`, they may have moved since.
Symbol origin_of(Symbol x, bool any_layout) {
  static const std::set<std::string> keeps = {"Cast", "EnsureShape", "Identity", "StopGradient"};
  static const std::set<std::string> moves = {"ExpandDims", "Reshape", "Squeeze", "Transpose"};
  while (keeps.contains(x.node().def.op) || (any_layout && moves.contains(x.node().def.op)))
    x = input_of(x, 0);
  return x;
}

bool is_clip(const Symbol& x, double low, double high) {
  const auto has = [&](size_t index, double number) {
    const Tensor bound = input_of(x, index).info().value;
    if (!bound.is_valid() || !bound.shape().is_scalar()) return false;
    return bound.dtype() == DType::kFloat32
               ? bound.item<float>() == number
               : bound.dtype() == DType::kFloat64 && bound.item<double>() == number;
  };
  return x.node().def.op == "ClipByValue" && has(1, low) && has(2, high);
}

/// The last op tells what an output is; see docs/model-files.md. If its labels' type would not tell
/// that too, it comes in a struct whose one field is named for its kind, as `Predictions` reads it.
Symbols described(const Symbol& output, const Type& labels) {
  const Symbol last = origin_of(output, false);
  const bool has_classes = class_axis(Symbols(output).type(), labels).has_value();
  if (origin_of(output, has_classes).node().def.op == "Softmax") {
    if (has_classes) return log(output);
    if (output.shape().rank() > 1) return {{"class logits", log(output)}};
  }
  if (is_clip(last, 0, 1) && !has_classes) return {{"binary probabilities", output}};
  if (is_clip(last, -HUGE_VAL, HUGE_VAL)) return {{"binary logits", output}};
  return output;
}

/// Several outputs, each as `described`.
Symbols each_described(const Symbols& outputs) {
  if (!outputs.is_struct()) return described(outputs.symbol(), Type());
  std::vector<NamedSymbols> fields;
  for (const auto& [name, part] : outputs.fields()) fields.push_back({name, each_described(part)});
  return Symbols::structure(std::move(fields));
}

/// The outputs as `hansa predict` takes them.
Symbols checked_outputs(const Symbols& given, const Type& labels) {
  const Symbols outputs = map_leaves(given, [](const Symbol& output) {
    if (output.shape().rank() < 1 || (!is_real(output.dtype()) && output.dtype() != DType::kBool)) {
      throw ValueError("a prediction needs numbers for each example, but the model gives {}",
                       Type::tensor(output.dtype(), output.shape()));
    }
    return is_floating(output.dtype()) ? cast(output, DType::kFloat32) : output;
  });
  if (outputs.leaves().size() != 1) return each_described(outputs);
  const Symbol only = outputs.leaves().front();
  const int rank = only.shape().rank();
  if (class_axis(Symbols(only).type(), labels).value_or(rank - 1) == rank - 1)
    return described(only, labels);
  std::vector<int32_t> order = {0};
  for (int axis = 2; axis < rank; ++axis) order.push_back(axis);
  order.push_back(1);
  return described(transpose(only, order), labels);
}

}  // namespace

bool takes_numbers(const Model& model) {
  const Type labels = labels_of(model);
  return !labels.is_tensor() || !is_integer(labels.dtype());
}

std::optional<int> class_axis(const Type& outputs, const Type& labels) {
  if (!outputs.is_tensor() || !labels.is_tensor() || !is_floating(outputs.dtype()) ||
      !is_integer(labels.dtype()) || outputs.shape().rank() < 2) {
    return std::nullopt;
  }
  const Shape each = outputs.shape().slice(1);
  const Shape wanted = labels.shape().slice(1);
  // An axis that varies has positions, if the other end is fixed.
  const bool ends_in_positions = each[-1] == kUnknown && each[0] > 1;
  if (each[-1] != 1 && !ends_in_positions && has_axes_of(each.slice(0, each.rank() - 1), wanted))
    return each.rank();
  if (each[0] != 1 && has_axes_of(each.slice(1), wanted)) return 1;
  return std::nullopt;
}

std::optional<int64_t> count_logits(const Model& model) {
  if (!model.predict || takes_numbers(model)) return std::nullopt;
  const Type outputs = unwrapped(learning::take_apart(model).predict().type().result());
  const std::optional<int> axis = class_axis(outputs, labels_of(model));
  if (!axis || outputs.shape()[*axis] < 2) return std::nullopt;
  return outputs.shape()[*axis];
}

Conversions fit_batch(const Type& given, const Type& wanted) {
  const data::BatchFields from = data::fields_of(given);
  const data::BatchFields to = data::fields_of(wanted);
  if (from.w) data::check_takes_weights(wanted);
  std::vector<Conversions> fields(wanted.size());
  const auto feed = [&](size_t source, size_t target, const char* root, const char* what) {
    fields[target] = [source, convert = conversions(given[source], wanted[target], root, what)](
                         const Symbols& batch) { return convert(batch[source]); };
  };
  feed(from.x, to.x, "x", "features");
  feed(from.y, to.y, "y", "labels");
  if (from.w && to.w) {
    feed(*from.w, *to.w, "w", "weights");
  } else if (to.w) {
    const Type& weights = wanted[*to.w];
    for (const Type& leaf : weights.leaves()) {
      if (is_real(leaf.dtype()) && leaf.shape().slice(1).is_static()) continue;
      throw ValueError("the data has no weights, and ones cannot stand for the model's, {}",
                       weights);
    }
    fields[*to.w] = [weights](const Symbols& batch) {
      std::vector<Symbol> ones;
      for (const Type& leaf : weights.leaves())
        ones.push_back(even_weights(batch.leaves().front(), leaf.spec()));
      return Symbols::from_leaves(ones, weights);
    };
  }
  return [fields, wanted](const Symbols& batch) {
    std::vector<Symbol> leaves;
    for (const Conversions& field : fields) {
      const std::vector<Symbol> own = field(batch).leaves();
      leaves.insert(leaves.end(), own.begin(), own.end());
    }
    return Symbols::from_leaves(leaves, wanted);
  };
}

Model fit_model(const Model& model, const Type& batch) {
  const Conversions convert = fit_batch(batch, model.batch);
  const Conversions features =
      conversions(batch[0], model.batch[data::fields_of(model.batch).x], "x", "features");
  const bool has_own_loss = reports_loss(model);

  Model fitted = model;
  fitted.batch = batch;
  fitted.initial_totals = [=](const GraphBuilder& graph) {
    return Symbols{{"own", model.initial_totals(graph)},
                   {"loss", zeros(graph, {DType::kFloat64})},
                   {"examples", zeros(graph, {DType::kInt64})}};
  };
  fitted.forward = [=](const Symbols& weights, const Symbols& totals, const Symbols& examples,
                       bool training) {
    BatchOutput output = model.forward(weights, totals["own"], convert(examples), training);
    const Symbol count = cast(output.examples, DType::kInt64);
    // A batch's loss may be NaN for want of labels, and a site cannot send a total that is.
    Symbol loss = totals["loss"];
    if (!has_own_loss) {
      const Symbol mean = reduce_mean(cast(output.loss, DType::kFloat64));
      loss = where(count > 0, loss + mean * cast(count, DType::kFloat64), loss);
    }
    output.totals = {
        {"own", output.totals}, {"loss", loss}, {"examples", totals["examples"] + count}};
    return output;
  };
  fitted.finalize = [=](const Symbols& totals) {
    // A model's own `loss` takes the place of this one, which has any regularizers in it.
    Symbols metrics = {{"loss", totals["loss"] / cast(totals["examples"], DType::kFloat64)}};
    for (const auto& [name, metric] : scalar_metrics(model.finalize(totals["own"])))
      metrics = leafwise::with_field(metrics, name, metric);
    return leafwise::with_field(metrics, "examples", totals["examples"]);
  };
  if (!model.predict) return fitted;
  fitted.predict = [=](const Symbols& weights, const Symbols& given) -> Symbols {
    return checked_outputs(model.predict(weights, features(given)), labels_of(model));
  };
  return fitted;
}

}  // namespace hansa::program
