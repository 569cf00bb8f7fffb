// The model, as a round calls it.
#include <algorithm>

#include "hansa/base/suggest.h"
#include "hansa/learning/algorithm/session.h"
#include "hansa/learning/model_parts.h"
#include "hansa/local/leafwise.h"
#include "hansa/local/splice.h"
#include "hansa/ops/arrays.h"

namespace hansa::algorithm {
namespace {

using internal::Key;
using internal::Session;

constexpr const char* kConvertAgain = "if it is from a model file, save that file again";

bool is_same(const Symbols& a, const Symbols& b) {
  return std::ranges::equal(a.leaves(), b.leaves(), [](Key x, Key y) { return x == y; });
}

/// The client's statistics go on with the weights that it trains. Out of training, those that it
/// was sent are still the server's model, and so keep the server's statistics.
Symbols statistics_for(const Session& session, const Weights& weights,
                       const internal::Statistics& statistics, bool training) {
  const learning::Subset& averaged = session.roles.statistics;
  if (training || averaged.empty() || !session.of_server ||
      &statistics != session.statistics.get() ||
      !std::ranges::equal(weights.held(), session.given.only(weights).held(),
                          [](Key x, Key y) { return x == y; })) {
    return statistics.values;
  }
  return averaged.replace(statistics.values, averaged.of(session.work->first_statistics));
}

struct Call {
  Symbols trainable;
  learning::BatchOutput output;
};

Call call(Session& session, const Weights& weights, const Symbols& batch, bool training) {
  if (!session.is_open) throw ValueError("the model is used after its round");
  session.check_visible(weights);
  session.check_visible(batch);
  const learning::Model& model = session.model();
  internal::OpenStep* step = session.steps.empty() ? nullptr : &session.steps.back();
  const std::shared_ptr<internal::Statistics>& own = Session::statistics_of(weights);
  const internal::Statistics& statistics = own ? *own : *session.statistics;
  const Symbols zeros = leafwise::zeros(session.graph(), model.weights["trainable"]);
  const Symbols trainable = session.trainable_with(session.given.replace(weights), zeros);
  const Symbols all =
      Symbols::tuple({trainable, statistics_for(session, weights, statistics, training)});
  learning::BatchOutput output = model.forward(
      Symbols::from_leaves(all.leaves(), model.weights),
      step != nullptr ? step->totals : model.initial_totals(session.graph()),
      with_context([] { return "the batch"; }, [&] { return conform_to_type(batch, model.batch); }),
      training);
  if (step == nullptr || !training) return {trainable, std::move(output)};

  // Labels that were made up for mere features must count in no metric.
  const bool has_labels = std::ranges::none_of(
      session.made_up, [&](const Symbols& other) { return is_same(other, batch); });
  if (!step->is_counted && has_labels) {
    step->totals = output.totals;
    step->is_counted = true;
    if (is_same(batch, step->batch)) step->examples = cast(output.examples, DType::kInt64);
  }
  step->moved.emplace(&statistics, output.non_trainable);
  step->passes.emplace_back(weights, output.trainable
                                         ? std::optional(Session::like(weights, *output.trainable))
                                         : std::nullopt);
  return {trainable, std::move(output)};
}

Symbol zeros_for(const Type& leaf, const Symbol& rows) {
  std::vector<Symbol> sizes = {rows};
  for (const int64_t size : leaf.shape().slice(1).to_vector())
    sizes.push_back(scalar_like(rows, static_cast<double>(size == kUnknown ? 1 : size)));
  return broadcast_to(zeros(rows.graph(), {leaf.dtype()}), stack(sizes));
}

Symbols zeros_for_all(const Type& type, const Symbol& rows) {
  std::vector<Symbol> leaves;
  for (const Type& leaf : type.leaves()) {
    leaves.push_back(zeros_for(leaf, rows));
    leaves.back().refine_shape(leaf.shape().with_dim(0, kUnknown));
  }
  return Symbols::from_leaves(leaves, type);
}

std::string layer_of(const std::string& tensor) {
  return tensor.substr(0, tensor.find_last_of("./"));
}

/// Keras puts the model's name before a layer's in a tensor's name, but not in a tap's.
std::vector<std::string>::const_iterator tap_of(const std::string& layer,
                                                const std::vector<std::string>& taps) {
  for (size_t start = 0;; start = layer.find('/', start) + 1) {
    const auto found = std::ranges::find(taps, layer.substr(start));
    if (found != taps.end() || layer.find('/', start) == std::string::npos) return found;
  }
}

/// That of the last tensor, unless the taps show that another with tensors runs after it.
std::string last_layer(const std::vector<std::string>& tensors,
                       const std::vector<std::string>& taps) {
  std::string last = layer_of(tensors.back());
  for (const std::string& tensor : tensors) {
    const std::string layer = layer_of(tensor);
    const auto tap = tap_of(layer, taps);
    if (tap == taps.end() || tap <= tap_of(last, taps)) continue;
    // A module ends after those inside it.
    const auto is_inside = [&](const std::string& other) {
      return other.starts_with(*tap + ".") || other.starts_with(*tap + "/");
    };
    if (std::ranges::none_of(taps, is_inside)) last = layer;
  }
  return last;
}

}  // namespace

const Symbols& Pass::outputs() const {
  if (!output_.outputs) throw ValueError("this model does not give its outputs; {}", kConvertAgain);
  return *output_.outputs;
}

std::vector<std::string> Pass::tap_names() const {
  std::vector<std::string> names;
  for (const NamedSymbols& field : output_.taps.fields()) names.push_back(field.name);
  return names;
}

Symbol Pass::tap(const std::string& name) const {
  const std::vector<std::string> names = tap_names();
  if (names.empty())
    throw ValueError("this model does not give its inner layers' outputs; {}", kConvertAgain);
  if (std::ranges::count(names, name) == 0)
    throw ValueError("the model has no inner layer {:?}{}", name, suggest(name, names));
  return output_.taps[name];
}

Weights Network::grad(const Weights& weights, const Symbols& batch) const {
  const auto [trainable, output] = call(*session_, weights, batch, true);
  // Taken at the model's own arguments, it holds even if `weights` has one tensor twice.
  const learning::Subset subset = Session::subset_of(weights);
  return weights.zeros().with_tensors((output.gradients
                                           ? subset.of(*output.gradients)
                                           : gradients(output.loss, subset.of(trainable)))
                                          .leaves());
}

Pass Network::train(const Weights& weights, const Symbols& batch) const {
  session_->has_own_loss = true;
  return Pass(call(*session_, weights, batch, true).output);
}

Pass Network::apply(const Weights& weights, const Symbols& batch) const {
  return Pass(call(*session_, weights, batch, false).output);
}

Symbols Network::batch_of(const Symbols& features) const {
  const Type& type = model().batch;
  const size_t place = learning::features_and_labels(type).first;
  for (const internal::OpenStep& step : session_->steps) {
    if (is_same(step.batch[place], features)) return step.batch;
  }
  const Symbols fitted = with_context([] { return "the features"; },
                                      [&] { return conform_to_type(features, type[place]); });
  const Symbol sizes = shape_of(fitted.leaves().at(0));
  std::vector<NamedSymbols> fields =
      zeros_for_all(type, gather(sizes, zeros(sizes.graph(), {DType::kInt32}))).fields();
  fields[place].value = fitted;
  Symbols batch = Symbols::structure(std::move(fields), type.tag());
  session_->made_up.push_back(batch);
  return batch;
}

Symbols Network::labels_of(const Symbols& batch) const {
  return batch[learning::features_and_labels(model().batch).second];
}

Symbols Network::sample_batch() const {
  return zeros_for_all(model().batch, session_->graph().constant(Tensor::scalar<int32_t>(1)));
}

std::string Network::head() const {
  const std::vector<std::string> taps = apply(session_->weights, sample_batch()).tap_names();
  // JAX's tensors, for one, are in the order of the alphabet.
  if (taps.empty())
    throw ValueError("this model does not tell which layer runs last; name the head");
  return last_layer(session_->weights.names(), taps);
}

std::string Network::representation() const {
  const Pass pass = apply(session_->weights, sample_batch());
  const std::vector<std::string> names = pass.tap_names();
  const std::string last = last_layer(session_->weights.names(), names);
  const auto found = tap_of(last, names);
  if (found != names.end() && found != names.begin()) return *std::prev(found);
  throw ValueError(
      "no inner layer is known to come just before the last one, {:?}; name the representation{}",
      last, names.empty() ? "" : ", one of " + join(names));
}

bool Network::averages_statistics() const { return !session_->roles.statistics.empty(); }
const learning::Model& Network::model() const { return session_->model(); }

}  // namespace hansa::algorithm
