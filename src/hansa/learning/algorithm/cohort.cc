// The clients together: a map, and what is checked of each client at its end.
#include <algorithm>

#include "hansa/learning/algorithm/session.h"
#include "hansa/learning/statistics.h"
#include "hansa/local/leafwise.h"

namespace hansa::algorithm {
namespace {

using internal::Key;
using internal::Session;

/// The field of a client's state that has its local tensors.
constexpr const char* kLocalTensors = "weights";

Symbols all_weights(const Session& session, const Weights& trainable, const Symbols& given) {
  return Symbols::from_leaves(Symbols::tuple({session.trainable_with(trainable, given["trainable"]),
                                              session.statistics->values})
                                  .leaves(),
                              session.model().weights);
}

std::vector<Key> keys_at_server(const Session& session) {
  std::vector<Key> keys;
  const auto add = [&](const Part& part) {
    for (const Symbol& tensor : internal::held_of(part)) keys.emplace_back(tensor);
  };
  add(session.weights);
  for (const internal::Kept& field : session.server_state.fields) {
    if (field.name != internal::kFirstWeights) add(field.value);
  }
  return keys;
}

std::optional<Weights> origin_of(const Session& session, const Part& part) {
  const auto* weights = std::get_if<Weights>(&part);
  if (weights == nullptr) return std::nullopt;
  const std::vector<std::string> names = weights->names();
  const std::vector<Symbol> tensors = weights->held();
  std::vector<std::string> trained;
  for (size_t index = 0; index < names.size(); ++index) {
    if (session.work->models.contains(tensors[index])) trained.push_back(names[index]);
  }
  return session.weights.named(trained);
}

Results result_of(const SessionPtr& session, Part value, bool is_of_options = false) {
  std::optional<Weights> origin = origin_of(*session, value);
  session->returned.push_back(
      {std::move(value), session->work->counts, std::move(origin), is_of_options});
  return {session, session->returned.size() - 1};
}

internal::Work& work_so_far(Session& session, std::string_view what) {
  session.check_at_server(what);
  if (!session.work) throw ValueError("{} is known once the cohort has been mapped", what);
  return *session.work;
}

}  // namespace

void Session::enter_clients() {
  recording.open(internal::kAtClients);
  of_server = {weights, given};
  if (!work) {
    work = {.batches = recording.input(Type::sequence(model().batch)),
            .first_piece = recording.piece()};
    if (weights_are_sent) work->weights = recording.input(model().weights);
    work->is_sound = graph().constant(Tensor::scalar(true));
  }
  Symbols all = work->weights.value_or(weights_input);
  const bool is_first = work->last_piece == 0;
  if (is_first) statistics->values = work->first_statistics = all["non_trainable"];
  if (work->weights) {
    if (!std::ranges::equal(weights.held(), first_sent.held(), [](Key a, Key b) { return a == b; }))
      throw ValueError("a distributor sends the weights once, as the round finds them");
    given = weights_of(all["trainable"], learning::Subset(model().weights["trainable"]));
  } else {
    given = given.replace(weights);
  }
  if (!roles.local.empty()) {
    all = all_weights(*this, given, all);
    const Part& own = keep(client_state, work->first_piece, kLocalTensors, roles.local.of(all));
    all = roles.local.replace(all, std::get<Symbols>(own));
    statistics->values = all["non_trainable"];
    given = given.replace(weights_of(all["trainable"], roles.trained).without(weights));
  }
  weights = with_statistics(given.only(weights_of(all["trainable"], roles.trained)), statistics);
}

void Session::leave_clients() {
  work->last_piece = recording.piece();
  std::tie(weights, given) = *of_server;
  of_server.reset();
  recording.open(internal::kAtServer);
}

std::vector<Results> Cohort::map_parts(const std::function<Parts(const Client&)>& work) const {
  Session& session = *session_;
  session.check_at_server("a map over the cohort");
  session.check_visible(session.weights);
  if (session.work) session.statistics->values = session.work->last_statistics;
  session.enter_clients();
  internal::Work& done = *session.work;
  for (const Symbol& tensor : session.weights.held()) done.models.emplace(tensor);
  const Client client(session_);
  // It counts the batches, and runs only if they are asked for before another fold has done so.
  if (!done.steps.is_valid())
    client.fold_parts({}, [](const Parts&, const Symbols&) { return Parts(); });

  const std::vector<Key> before = keys_at_server(session);
  Parts parts = work(client);
  if (keys_at_server(session) != before) {
    throw ValueError(
        "a client's work changes the server's state; return the value, and reduce it at the "
        "server");
  }
  std::vector<Symbols> checked;
  for (Part& part : parts) {
    session.check_visible(part);
    // Local tensors are never sent.
    if (const auto* weights = std::get_if<Weights>(&part)) part = weights->only(session.first_sent);
    for (const Symbol& tensor : internal::held_of(part)) checked.emplace_back(tensor);
  }
  done.last_statistics = session.statistics->values;
  if (done.has_moved_statistics && !session.roles.statistics.empty()) {
    checked.push_back(done.statistics_change = learning::internal::statistics_change(
                          session.roles.statistics, done.first_statistics, done.last_statistics));
  }
  if (!session.roles.local.empty()) {
    session.kept(session.client_state, kLocalTensors) = session.roles.local.of(
        all_weights(session, done.trained ? session.given.replace(*done.trained) : session.given,
                    session.weights_input));
  }
  done.is_sound = logical_and(logical_and(done.is_sound, session.is_sound(session.client_state)),
                              leafwise::all_finite(session.graph(), Symbols::tuple(checked)));
  done.counts = logical_and(done.is_sound, done.steps > 0);
  session.leave_clients();
  session.statistics->values = session.weights_input["non_trainable"];
  session.size.reset();

  std::vector<Results> results;
  results.reserve(parts.size());
  for (Part& part : parts) results.push_back(result_of(session_, std::move(part)));
  return results;
}

Results Cohort::examples() const {
  return result_of(session_, Symbols(work_so_far(*session_, "the cohort's examples").examples));
}

Results Cohort::weights() const {
  const internal::Work& work = work_so_far(*session_, "the cohort's weighting");
  session_->uses.weighting = true;
  const bool is_uniform = session_->options.weighting == learning::ClientWeighting::kUniform;
  return result_of(session_, Symbols(is_uniform ? work.counts : work.examples), true);
}

int64_t Cohort::population() const {
  if (!session_->clients.population)
    throw ValueError("the algorithm needs the number of all clients; give it the population");
  session_->uses.population = true;
  return *session_->clients.population;
}

}  // namespace hansa::algorithm
