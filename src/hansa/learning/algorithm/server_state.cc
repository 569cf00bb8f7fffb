#include "hansa/learning/algorithm/server_state.h"

#include <algorithm>

#include "hansa/language/federated.h"
#include "hansa/learning/composed_state.h"

namespace hansa::algorithm::internal {
namespace {

constexpr const char* kArguments = "arguments";

}  // namespace

ServerState::ServerState(const Session& session, const Symbol& accepted) : session_(session) {
  std::vector<Slot>& fields = slots_.fields;
  const State& kept = session.server_state;
  for (const Kept& field : kept.fields) fields.push_back(slot_of(session, field, accepted));
  if (kept.started) fields.push_back(started_slot(*kept.started, accepted));
  if (const std::optional<Symbol>& round = session.round)
    fields.push_back({"round", *round, zeros(session.graph(), {DType::kInt32}), *round + 1});

  Slot rates;
  if (const std::optional<Kept>& own = session.rates)
    rates = {"", own->input, own->first, std::get<Symbols>(own->value)};
  place_of_own_ = std::ssize(fields);
  if (std::ranges::any_of(fields, [](const Slot& slot) { return !slot.name.empty(); })) {
    rates.name = "rates";
    fields.insert(fields.begin(), rates);
    ++place_of_own_;
  } else if (fields.empty() || !rates.input.leaves().empty()) {
    fields.push_back(rates);
  }
  const bool is_scheduled = session.options.client_learning_rate && session.hparams;
  wanted_ = {{"slots", slots_.of(&Slot::next)},
             {"rate", is_scheduled ? *session.hparams : Symbols()},
             {"reported", Symbols::structure(session.reported)}};
}

Traced ServerState::join(const Traced& slots, const std::vector<Traced>& own) const {
  if (own.empty()) return slots;
  std::vector<NamedTraced> fields;
  for (const Slot& slot : slots_.fields)
    fields.push_back({slot.name, slots_.is_bare() ? slots : slots[std::ssize(fields)]});
  auto place = fields.begin() + place_of_own_;
  for (const Traced& state : own) place = std::next(fields.insert(place, {"", state}));
  return federated_zip(Traced::structure(fields));
}

Traced ServerState::first(const Reductions& reductions) const {
  std::vector<Traced> own;
  for (const AggregationProcess& each : reductions.own_aggregators())
    own.push_back(each.initialize());
  return join(
      federated_eval(free_computation(session_.recording, slots_.of(&Slot::first)), kServer), own);
}

Traced ServerState::next(const Traced& made, const std::vector<Traced>& own) const {
  return join(made["slots"], own);
}

std::vector<Traced> ServerState::bind(Cutter& cutter, const Traced& state,
                                      const Reductions& reductions) const {
  const int64_t count = std::ssize(reductions.own_aggregators());
  int64_t place = 0;
  for (const Slot& slot : slots_.fields) {
    cutter.bind(slot.input, slots_.is_bare() && count == 0
                                ? state
                                : state[place < place_of_own_ ? place : place + count]);
    ++place;
  }
  std::vector<Traced> own;
  own.reserve(count);
  for (place = 0; place < count; ++place) own.push_back(state[place_of_own_ + place]);
  return own;
}

learning::Hparams ServerState::hparams(const Type& state) const {
  const bool has_arguments = std::ranges::count(slots_.fields, kArguments, &Slot::name) > 0;
  const bool is_rates = session_.rates && !session_.options.client_learning_rate &&
                        state == session_.rates->input.type();
  if (!has_arguments && !is_rates) return learning::no_hparams(state);
  const Computation get = federated_computation(
      state, [&](const Traced& whole) { return has_arguments ? whole[kArguments] : whole; });
  const auto set = [&](const Traced& whole, const Traced& fresh) {
    return has_arguments ? learning::internal::with_fields(whole, {{kArguments, fresh}}) : fresh;
  };
  return {get, federated_computation({{"state", state}, {"hparams", get.type().result()}}, set)};
}

}  // namespace hansa::algorithm::internal
