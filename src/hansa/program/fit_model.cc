#include "hansa/program/fit_model.h"

#include <algorithm>
#include <set>

#include "hansa/learning/model_parts.h"
#include "hansa/local/arithmetic.h"
#include "hansa/local/leafwise.h"
#include "hansa/ops/math.h"

namespace hansa::program {
namespace {

using learning::BatchOutput;
using learning::Model;
using Conversion = std::function<Symbol(const Symbol&)>;

const Type& labels_of(const Model& model) {
  return model.batch[learning::features_and_labels(model.batch).second];
}

std::vector<int64_t> without_ones(const Shape& shape) {
  std::vector<int64_t> sizes = shape.to_vector();
  std::erase(sizes, 1);
  return sizes;
}

/// Only what keeps the meaning of every axis; nothing otherwise.
Conversion rearrangement(const Shape& given, const Shape& wanted) {
  if (wanted.covers(given)) return std::identity();
  if (wanted.is_static() && without_ones(wanted) == without_ones(given)) {
    return [sizes = Shape{kUnknown}.concat(wanted).to_vector()](const Symbol& x) {
      return reshape(x, sizes);
    };
  }
  if (given.rank() == 3 && wanted.covers({given[2], given[0], given[1]}))
    return [](const Symbol& images) { return transpose(images, {0, 3, 1, 2}); };
  return nullptr;
}

/// A cast to integers that would change a value fails the round.
Symbol exact_cast(const Symbol& x, DType dtype, const std::string& what) {
  const bool widens = x.dtype() == DType::kInt32 && dtype == DType::kInt64;
  if (x.dtype() == dtype || is_floating(dtype) || widens) return cast(x, dtype);
  const Symbol wide = cast(x, DType::kFloat64);
  const Symbol is_kept = equal(cast(cast(x, dtype), DType::kFloat64), wide);
  const std::string message = fmt::format(
      "the model takes {} of {}, but the data has other numbers; see data.divide_by and "
      "data.standardize",
      what, dtype);
  return hansa::internal::only_if(is_kept, cast(x, dtype), message);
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
  return [=](const Symbol& x) { return exact_cast(rearrange(x), wanted.dtype(), what); };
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

/// `hansa predict` takes one number for each example, or a logit for each class.
Symbol checked_outputs(const Symbols& outputs, const Type& labels) {
  const Type type = outputs.type();
  if (type.is_tensor() && is_floating(type.dtype()) && type.shape().rank() > 0) {
    const Shape each = type.shape().slice(1);
    const bool fits = is_floating(labels.dtype())
                          ? each.elements() == 1
                          : each.rank() == labels.shape().rank() && each[-1] != 1;
    if (fits) return cast(outputs, DType::kFloat32);
  }
  throw ValueError(
      "a prediction needs {}, but the model gives {}",
      is_floating(labels.dtype()) ? "one number for each example" : "a logit for each class", type);
}

}  // namespace

bool takes_numbers(const Model& model) { return is_floating(labels_of(model).dtype()); }

std::optional<int64_t> count_logits(const Model& model) {
  if (!model.predict || takes_numbers(model)) return std::nullopt;
  const Type outputs = learning::take_apart(model).predict().type().result();
  if (!outputs.is_tensor() || outputs.shape().rank() != 2 || outputs.shape()[1] < 2)
    return std::nullopt;
  return outputs.shape()[1];
}

Model fit_model(const Model& model, const Type& batch) {
  const auto [x, y] = learning::features_and_labels(model.batch);
  const Conversion features = conversion(batch[0], model.batch[x], "features");
  const Conversion labels = conversion(batch[1], model.batch[y], "labels");

  const bool has_own_loss = reports_loss(model);

  Model fitted = model;
  fitted.batch = batch;
  fitted.initial_totals = [=](const GraphBuilder& graph) {
    return Symbols{{"own", model.initial_totals(graph)},
                   {"loss", zeros(graph, {DType::kFloat64})},
                   {"examples", zeros(graph, {DType::kInt64})}};
  };
  fitted.forward = [=, is_swapped = x > y](const Symbols& weights, const Symbols& totals,
                                           const Symbols& examples, bool training) {
    std::vector<Symbol> inputs = {features(examples[0]), labels(examples[1])};
    if (is_swapped) std::swap(inputs[0], inputs[1]);
    BatchOutput output =
        model.forward(weights, totals["own"], Symbols::from_leaves(inputs, model.batch), training);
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
  fitted.predict = [=](const Symbols& weights, const Symbols& given) -> Symbols {
    if (!model.predict) throw ValueError("the model's file says nothing of how to predict");
    return checked_outputs(model.predict(weights, features(given)), batch[1]);
  };
  return fitted;
}

}  // namespace hansa::program
