// The state that a round keeps at the server and at each client. Between rounds it is in the
// model's own layouts.
#include <algorithm>

#include "hansa/base/suggest.h"
#include "hansa/learning/algorithm/session.h"
#include "hansa/local/leafwise.h"
#include "hansa/local/splice.h"

namespace hansa::algorithm::internal {
namespace {

/// Of the weights that are not trainable: those that a client's own model has.
learning::Subset own_statistics(const Session& session) {
  const Type& others = session.model().weights["non_trainable"];
  std::vector<bool> chosen(others.leaf_count());
  for (size_t index = 0; index < chosen.size(); ++index) {
    chosen[index] = session.roles.statistics.has(index) ||
                    session.roles.local.has(session.catalog->types.size() + index);
  }
  return {others, std::move(chosen)};
}

/// A whole model's tensors are a flat struct, by name.
Symbols form_of(const Session& session, const Part& value, bool with_statistics) {
  const auto* weights = std::get_if<Weights>(&value);
  if (weights == nullptr) return std::get<Symbols>(value);
  const std::vector<Symbol> tensors = weights->tensors();
  if (!with_statistics) return Symbols::from_leaves(tensors, Session::structure_of(*weights));
  std::vector<NamedSymbols> fields;
  for (const std::string& name : weights->names()) fields.push_back({name, tensors[fields.size()]});
  const std::shared_ptr<Statistics>& own = Session::statistics_of(*weights);
  const std::vector<Symbol> others = (own ? own : session.statistics)->values.leaves();
  const learning::Subset chosen = own_statistics(session);
  for (size_t index = 0; index < others.size(); ++index) {
    if (chosen.has(index))
      fields.push_back(
          {session.catalog->name(session.catalog->types.size() + index), others[index]});
  }
  return Symbols::structure(std::move(fields));
}

Part value_from(const Session& session, const Part& like, const Symbols& form,
                bool with_statistics) {
  const auto* weights = std::get_if<Weights>(&like);
  if (weights == nullptr) return form;
  const std::vector<Symbol> leaves = form.leaves();
  const auto split = leaves.begin() + std::ssize(weights->held());
  Weights value = weights->with_tensors({leaves.begin(), split});
  if (!with_statistics) return value;
  const learning::Subset chosen = own_statistics(session);
  const Symbols own = Symbols::from_leaves(std::vector(split, leaves.end()), chosen.type());
  return Session::with_statistics(value, std::make_shared<Statistics>(Statistics{chosen.replace(
                                             Session::statistics_of(*weights)->values, own)}));
}

}  // namespace

Kept* State::find(const std::string& name) {
  const auto found = std::ranges::find(fields, name, &Kept::name);
  return found == fields.end() ? nullptr : &*found;
}

Part& Session::keep(State& state, size_t piece, const std::string& name, const Part& first) {
  if (Kept* known = name.empty() ? nullptr : state.find(name)) return known->value;
  for (const char* taken : {kStarted, "rates", "round"}) {
    if (name == taken)
      throw ValueError("Hansa keeps a state {:?} itself; choose another name", name);
  }
  check_visible(first);
  const bool is_clients = &state == &client_state;
  const auto* model_like = std::get_if<Weights>(&first);
  const bool has_statistics = (is_clients || name == kFirstWeights) && model_like != nullptr &&
                              model_like->has_statistics();
  const Symbols form = form_of(*this, first, has_statistics);
  for (const Type& leaf : form.type().leaves()) {
    if (!leaf.is_tensor() || !leaf.shape().is_static())
      throw TypeError("the state {:?} must be tensors of known shapes, but has {}", name, leaf);
  }
  // One first value serves all clients, so a draw is made in the round.
  const auto is_drawn = [](const Symbol& leaf) { return leaf.node().may_use_state; };
  const bool is_fixed =
      recording.is_free(form) && !(is_clients && std::ranges::any_of(form.leaves(), is_drawn));
  Symbols input;
  recording.within(piece, [&] {
    input = recording.input(form.type());
    if (!is_fixed && !state.started) state.started = recording.input(DType::kBool);
  });
  const Part start =
      value_from(*this, first, is_fixed ? input : leafwise::where(*state.started, input, form),
                 has_statistics);
  if (is_clients && has_statistics) {
    for (const Symbol& tensor : held_of(start)) work->models.emplace(tensor);
  }
  const Symbols zeros = is_fixed ? form : leafwise::zeros(graph(), form.type());
  return state.fields.emplace_back(Kept{name, input, zeros, start, start, has_statistics}).value;
}

Part& Session::kept(State& state, const std::string& name) {
  if (Kept* known = state.find(name)) return known->value;
  std::vector<std::string> names;
  for (const Kept& field : state.fields) names.push_back(field.name);
  throw ValueError("the round keeps no state {:?} there{}", name, suggest(name, names));
}

Symbols Session::stored(const Kept& field) const {
  const auto describe = [&] {
    return fmt::format("the state {:?} must keep its tensors, dtypes and shapes", field.name);
  };
  return with_context(describe, [&] {
    check_visible(field.value);
    const auto* weights = std::get_if<Weights>(&field.value);
    if (field.value.index() != field.start.index() ||
        (weights != nullptr && weights->names() != std::get<Weights>(field.start).names())) {
      throw TypeError("it now has other weights");
    }
    return conform_to_type(form_of(*this, field.value, field.has_statistics), field.input.type());
  });
}

Part Session::as_given(const Kept& field) const {
  const auto* weights = std::get_if<Weights>(&field.start);
  if (weights == nullptr) return field.input;
  const Weights like = field.has_statistics ? with_statistics(*weights, statistics) : *weights;
  return value_from(*this, like, field.input, field.has_statistics);
}

Symbol Session::is_sound(const State& state) const {
  Symbol sound = graph().constant(Tensor::scalar(true));
  for (const Kept& field : state.fields) {
    const std::vector<Symbol> next = stored(field).leaves();
    const std::vector<Symbol> before = held_of(field.start);
    const std::vector<Symbol> held = held_of(field.value);
    const bool is_weights = std::holds_alternative<Weights>(field.value);
    for (size_t index = 0; index < next.size(); ++index) {
      const Symbol& now = index < held.size() ? held[index] : next[index];
      if (!is_floating(now.dtype()) || (index < held.size() && Key(now) == Key(before[index])))
        continue;
      // A running minimum, for one, starts as an infinity.
      const Symbol finite =
          is_weights ? is_finite(now) : logical_or(is_finite(now), equal(now, before[index]));
      sound = logical_and(sound, reduce_all(finite));
    }
  }
  return sound;
}

}  // namespace hansa::algorithm::internal
