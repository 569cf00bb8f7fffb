#include "hansa/learning/algorithm/session.h"

#include <algorithm>

#include "hansa/learning/constraints.h"
#include "hansa/local/leafwise.h"

namespace hansa::algorithm::internal {

std::vector<Symbol> held_of(const Part& part) {
  const auto* weights = std::get_if<Weights>(&part);
  return weights != nullptr ? weights->held() : std::get<Symbols>(part).leaves();
}

Session::Session(const learning::Model& model, const learning::TrainingOptions& training,
                 const Clients& known, bool are_sent)
    : catalog(std::make_shared<const Catalog>(Catalog{model, model.weights["trainable"].leaves()})),
      options(training),
      clients(known),
      roles(assign_roles(model, training.roles)),
      weights_are_sent(are_sent),
      weights_input(recording.input(model.weights)),
      statistics(std::make_shared<Statistics>(Statistics{weights_input["non_trainable"]})),
      weights(weights_of(weights_input["trainable"], roles.sent)),
      given(weights_of(weights_input["trainable"], learning::Subset(model.weights["trainable"]))
                .replace(weights)),
      first_sent(weights) {}

void Session::check_at_server(std::string_view what) const {
  if (!is_open) throw ValueError("{} is used after its round", what);
  if (recording.region() != kAtServer)
    throw ValueError("{} is the server's; move it out of the client's work", what);
}

void Session::check_at_client(std::string_view what) const {
  if (!is_open || recording.region() == kAtServer)
    throw ValueError("{} is used outside the client's work", what);
}

void Session::check_has_batches(std::string_view what) const {
  check_at_client(what);
  if (!is_measuring) return;
  throw ValueError(
      "a client has no training batches when it is measured; keep its tuned model as state in its "
      "work, or fine-tune with evaluate.personalize");
}

void Session::check_visible(const Part& part) const {
  for (const Symbol& tensor : held_of(part)) recording.check_visible(tensor);
}

Weights Session::weights_of(const Symbols& trainable, const learning::Subset& subset) const {
  Weights result;
  result.catalog_ = catalog;
  result.statistics_ = statistics;
  const std::vector<Symbol> tensors = trainable.leaves();
  for (size_t index = 0; index < tensors.size(); ++index) {
    if (subset.has(index)) result.entries_.push_back(result.entry_for(index, tensors[index]));
  }
  return result;
}

Symbols Session::trainable_with(const Weights& part, const Symbols& all) const {
  std::vector<Symbol> tensors = all.leaves();
  for (const Weights::Entry& entry : part.entries_) {
    const Symbol tensor = part.shown(entry);
    if (!catalog->types[entry.index].is_assignable_from(tensor.info().spec())) {
      throw TypeError("the model's {:?} is {}, but these weights have {}",
                      catalog->name(entry.index), catalog->types[entry.index],
                      tensor.info().spec());
    }
    tensors[entry.index] = tensor;
  }
  return Symbols::from_leaves(tensors, model().weights["trainable"]);
}

Weights Session::like(const Weights& part, const Symbols& trainable) {
  return part.with_tensors(subset_of(part).of(trainable).leaves());
}

learning::Subset Session::subset_of(const Weights& part) {
  std::vector<bool> chosen(part.catalog_->types.size());
  for (const Weights::Entry& entry : part.entries_) chosen[entry.index] = true;
  return {part.catalog_->model.weights["trainable"], std::move(chosen)};
}

bool Session::has_layouts(const Weights& part) {
  return std::ranges::any_of(part.entries_, [&](const Weights::Entry& entry) {
    return !part.catalog_->layout(entry.index).is_plain();
  });
}

Weights Session::one_of(const Weights& part, size_t place) {
  return part.filtered([&](size_t index) { return index == part.entries_.at(place).index; });
}

const std::shared_ptr<Statistics>& Session::statistics_of(const Weights& part) {
  return part.statistics_;
}

Weights Session::with_statistics(Weights part, std::shared_ptr<Statistics> statistics) {
  part.statistics_ = std::move(statistics);
  return part;
}

Weights Session::constrained(const Weights& before, const Weights& after) const {
  learning::Model rules = model();
  // Another loss may reach what the model's own does not.
  if (has_own_loss) rules.unreached = nullptr;
  if (!has_constraints(rules)) return after;
  // A constraint reads only its own weight, so zeros can stand for the others.
  const Symbols zeros = leafwise::zeros(graph(), rules.weights["trainable"]);
  return like(after, constrain(rules, trainable_with(before, zeros), trainable_with(after, zeros)));
}

}  // namespace hansa::algorithm::internal
