#include "hansa/learning/algorithm/reductions.h"

#include <algorithm>

#include "hansa/aggregators/parts.h"
#include "hansa/base/limits.h"
#include "hansa/learning/sequences.h"
#include "hansa/learning/training_checks.h"
#include "hansa/local/leafwise.h"

namespace hansa::algorithm::internal {
namespace {

using aggregators::internal::map_local;
using Kind = Reduction::Kind;
using Weighting = Reduction::Weighting;

int64_t elements_of(const Symbols& value) {
  int64_t count = 0;
  for (const Symbol& leaf : value.leaves())
    count += is_floating(leaf.dtype()) ? leaf.shape().elements() : 0;
  return count;
}

Traced stateless(const AggregationProcess& process, std::vector<Traced> arguments) {
  arguments.insert(arguments.begin(), process.initialize());
  return process.next.call(arguments)["result"];
}

/// `stacks` is the type of the result: each tensor of the value, and the weight, with a first axis.
Traced collected(const Traced& value, const Traced& weight, const Type& stacks) {
  const Traced entries = map_local({value, weight}, [](const Symbols& own, const Symbols& counts) {
    const std::vector<Symbol> leaves = Symbols::tuple({own, counts}).leaves();
    return Symbols::tuple({leaves.begin(), leaves.end()});
  });
  const Traced batches = map_local(
      {Expr::call(Intrinsic::kCollect, entries.expr())},
      [&](const Symbols& all) { return learning::batched(all, limits::kClients, stacks); });
  const Computation of_nobody = local_computation([&](const GraphBuilder& graph) {
    std::vector<Symbols> empty;
    for (const Type& leaf : stacks.leaves())
      empty.emplace_back(zeros(graph, {leaf.dtype(), leaf.shape().with_dim(0, 0)}));
    return Symbols::tuple(empty);
  });
  return sequence_reduce(
      batches, of_nobody(),
      federated_computation(Type::tuple({stacks, stacks}),
                            [](const Traced&, const Traced& all) { return all; }));
}

}  // namespace

Reductions::Reductions(const Session& session, const Definition& definition, const Symbols& weights,
                       const Symbols& results)
    : session_(session) {
  const Liveness live(session.recording, Symbols::tuple({weights, results}));
  for (size_t index = 0; index < session.reductions.size(); ++index) {
    // An aggregator of its own has a place in the state, whether or not its result is read.
    const Reduction& reduction = session.reductions[index];
    if (reduction.factory || live.has_any(reduction.result)) live_.push_back(index);
  }
  const Liveness upstream(session.recording, weights);
  main_ = largest(upstream, true);
  choose_attacked(upstream);
  choose_aggregator(definition, upstream);
  for (const size_t index : live_) {
    const Reduction& reduction = session.reductions[index];
    if (reduction.kind == Kind::kCollect && guards_.secure) {
      throw ValueError(
          "collect() shows the server each client's value, which a secure aggregator must hide; "
          "take a sum() or a mean()");
    }
    if (!reduction.factory) continue;
    own_places_[index] = own_.size();
    const aggregators::Factory& own = *reduction.factory;
    own_.push_back(
        (own.weighted ? own : as_weighted(own)).create(reduction.value.type(), DType::kFloat32));
    if (learning::internal::is_private(own, own_.back())) {
      learning::internal::refuse_privacy(definition.name,
                                         "its clients' updates would bypass that mean's noise");
    }
  }
}

std::optional<size_t> Reductions::largest(const Liveness& upstream, bool of_means) const {
  std::optional<size_t> best;
  const auto rank = [&](size_t index) {
    const Reduction& reduction = session_.reductions[index];
    // An earlier map's mean, such as a gradient for a correction, only prepares the update.
    return std::tuple(upstream.has_any(reduction.result), reduction.of_weights.has_value(),
                      reduction.piece, elements_of(reduction.value));
  };
  for (const size_t index : live_) {
    const Reduction& reduction = session_.reductions[index];
    const bool fits = of_means ? reduction.kind == Kind::kMean && !reduction.factory
                               : reduction.kind != Kind::kSize;
    if (fits && (!best || rank(index) > rank(*best))) best = index;
  }
  return best;
}

void Reductions::choose_attacked(const Liveness& upstream) {
  const std::optional<size_t> update = largest(upstream, false);
  for (const size_t index : live_) {
    const Reduction& reduction = session_.reductions[index];
    if (reduction.piece != session_.reductions[update.value_or(index)].piece) continue;
    if (index == update || (reduction.of_weights &&
                            (upstream.has_any(reduction.result) ||
                             reduction.of_weights == session_.reductions[*update].of_weights))) {
      attacked_.insert(index);
    }
  }
}

/// Whole weights that were clipped or noised as if they were an update would ruin the model.
void Reductions::check_is_a_change() const {
  const Recording& recording = session_.recording;
  std::vector<Symbols> results;
  for (const size_t index : joined_) results.push_back(session_.reductions[index].result);
  std::vector<Symbols> states = {session_.weights_input};
  for (const Kept& field : session_.server_state.fields) {
    if (elements_of(field.input) > std::ssize(field.input.leaves())) states.push_back(field.input);
  }
  const std::vector<bool> of_aggregator = recording.readers_of(Symbols::tuple(results));
  const std::vector<bool> of_state = recording.readers_of(Symbols::tuple(states));
  for (const Symbol& tensor : session_.weights.held()) {
    if (!of_aggregator[tensor.node().id] || of_state[tensor.node().id]) continue;
    throw ValueError(
        "an aggregator or an attack is made for updates, and would be given whole weights; have "
        "the clients "
        "return their weights minus the server's, and add the mean of that");
  }
}

void Reductions::join_all(const Definition& definition) {
  if (definition.never_private != nullptr)
    learning::internal::refuse_privacy(definition.name, definition.never_private);
  joined_.clear();
  for (const size_t index : live_) {
    const Reduction& reduction = session_.reductions[index];
    if (reduction.kind == Kind::kSize) continue;
    if (reduction.kind != Kind::kMean || reduction.factory ||
        reduction.piece != session_.reductions[*main_].piece) {
      throw ValueError(
          "{} cannot go with a private aggregator: one draw of noise covers only the sums and "
          "means "
          "of one map; do without collect() and without a second map",
          definition.name);
    }
    joined_.push_back(index);
  }
}

void Reductions::choose_aggregator(const Definition& definition, const Liveness& upstream) {
  const learning::TrainingOptions& options = session_.options;
  const std::vector<Reduction>& all = session_.reductions;
  if (!main_) {
    if (!options.aggregator.is_plain) {
      throw ValueError("{} takes no mean() or sum() for the aggregator to make; leave that out",
                       definition.name);
    }
    aggregator_ = aggregators::mean().create(Type(), DType::kFloat32);
    return;
  }
  const auto is_weighted = [&](size_t index) {
    return all[index].weighting == Weighting::kOwn ||
           (all[index].weighting == Weighting::kOfOptions &&
            options.weighting == learning::ClientWeighting::kExamples);
  };
  if (options.aggregator.is_private && all[*main_].weighting == Weighting::kOwn) {
    throw ValueError(
        "with a private aggregator, a mean's weight would let one client count for more than the "
        "clip allows; take the mean() without one");
  }
  learning::internal::check_weighting(options, is_weighted(*main_));
  aggregator_ = learning::internal::create_aggregator(options, all[*main_].value.type());
  guards_ = aggregators::guards_of(*aggregator_);
  is_private_ = learning::internal::is_private(options.aggregator, *aggregator_);
  if (is_private_) {
    join_all(definition);
    learning::internal::check_private(options, std::ranges::any_of(joined_, is_weighted),
                                      session_.work->statistics_change.size() > 0);
  } else {
    // An update may come in parts, such as a body and a head.
    const Reduction& main = all[*main_];
    std::ranges::copy_if(live_, std::back_inserter(joined_), [&](size_t index) {
      const Reduction& other = all[index];
      return index == main_ || (other.kind == Kind::kMean && other.of_weights && !other.factory &&
                                other.piece == main.piece && other.weighed_by == main.weighed_by &&
                                upstream.has_any(other.result));
    });
  }
  if (!options.aggregator.is_plain && definition.never_aggregated != nullptr)
    throw ValueError("{} takes no aggregator: {}", definition.name, definition.never_aggregated);
  if (!options.aggregator.is_plain || session_.clients.scale_updates) check_is_a_change();
  std::vector<Type> types;
  types.reserve(joined_.size());
  for (const size_t index : joined_) types.push_back(all[index].value.type());
  if (joined_.size() > 1)
    aggregator_ = learning::internal::create_aggregator(options, Type::tuple(types));
}

std::map<size_t, Symbols> Reductions::wanted(const Symbols& ending) const {
  const size_t last = session_.work->last_piece;
  std::map<size_t, std::vector<Symbols>> pairs = {{last, {}}};
  for (const size_t index : live_) {
    const Reduction& reduction = session_.reductions[index];
    pairs[reduction.piece].push_back(Symbols::tuple({reduction.value, reduction.weight}));
  }
  std::map<size_t, Symbols> all;
  for (const auto& [piece, own] : pairs)
    all[piece] = Symbols::tuple({Symbols::tuple(own), piece == last ? ending : Symbols()});
  return all;
}

Traced Reductions::through_aggregator(const Traced& value, const Traced& weight,
                                      States& states) const {
  std::vector<Traced> arguments = {states.state, value};
  if (aggregator_->is_weighted()) arguments.push_back(weight);
  const Traced output =
      with_context([] { return "aggregator"; }, [&] { return aggregator_->next.call(arguments); });
  states.state = output["state"];
  states.measurements = output["measurements"];
  states.weight = weight;
  return output["result"];
}

Traced Reductions::reduce(size_t index, const Traced& value, const Traced& weight,
                          States& states) const {
  const Reduction& reduction = session_.reductions[index];
  const Type type = reduction.value.type();
  if (index == main_) return through_aggregator(value, weight, states);
  if (reduction.kind == Kind::kCollect) return collected(value, weight, reduction.result.type());
  if (reduction.factory) {
    const size_t place = own_places_.at(index);
    const Traced output = own_[place].next(states.own[place], value, weight);
    states.own[place] = output["state"];
    return output["result"];
  }
  if (reduction.kind == Kind::kMean)
    return stateless(aggregators::guarded_mean(guards_).create(type, DType::kFloat32),
                     {value, weight});
  if (reduction.kind == Kind::kSize && is_private_) {
    if (!session_.clients.expected_cohort) {
      throw ValueError(
          "with a private aggregator, a sum() and the cohort's size need the number of clients "
          "that it expects; take a mean(), or train under [privacy]");
    }
    return federated_value(static_cast<float>(*session_.clients.expected_cohort), kServer);
  }
  return stateless(
      (guards_.secure ? aggregators::wide_secure_sum() : aggregators::sum()).create(type), {value});
}

void Reductions::reduce_all(size_t piece, const Traced& wanted, const std::optional<Traced>& scale,
                            States& states, Cutter& cutter) const {
  std::vector<Traced> joined;
  std::optional<Traced> joint_weight;
  int64_t place = 0;
  for (const size_t index : live_) {
    if (session_.reductions[index].piece != piece) continue;
    const Traced pair = wanted[place++];
    Traced value = pair[0];
    if (scale && attacked_.contains(index)) {
      value = map_local({value, *scale}, [](const Symbols& own, const Symbol& factor) {
        return leafwise::scale(own, factor);
      });
    }
    if (states.stops_at_update && index == main_) {
      states.update = value;
      states.weight = pair[1];
    } else if (joined_.size() > 1 && std::ranges::count(joined_, index) > 0) {
      joined.push_back(value);
      joint_weight = pair[1];
    } else {
      cutter.bind(session_.reductions[index].result, reduce(index, value, pair[1], states));
    }
  }
  if (joined.empty()) return;
  const Traced means =
      through_aggregator(federated_zip(Traced::tuple(joined)), *joint_weight, states);
  for (size_t index = 0; index < joined_.size(); ++index)
    cutter.bind(session_.reductions[joined_[index]].result, means[static_cast<int64_t>(index)]);
}

std::pair<Traced, Traced> Reductions::run(Cutter& cutter, const std::optional<Traced>& scale,
                                          States& states) const {
  std::optional<Traced> of_clients;
  std::optional<Traced> of_server;
  cutter.run([&](size_t piece, const Traced& made) {
    if (piece > session_.work->last_piece) {
      of_server = made;
    } else {
      reduce_all(piece, made[0], scale, states, cutter);
      of_clients = made[1];
    }
  });
  return {of_clients.value(), of_server.value()};
}

}  // namespace hansa::algorithm::internal
