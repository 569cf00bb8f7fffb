#include "hansa/learning/algorithm/build.h"

#include <algorithm>

#include "hansa/language/federated.h"
#include "hansa/learning/algorithm/ending.h"
#include "hansa/learning/algorithm/reductions.h"
#include "hansa/learning/algorithm/server_state.h"
#include "hansa/learning/composed_state.h"
#include "hansa/learning/finalizers.h"
#include "hansa/learning/statistics.h"
#include "hansa/learning/training_checks.h"
#include "hansa/local/leafwise.h"

namespace hansa::algorithm {
namespace {

using namespace internal;

/// What the server's last piece gives.
struct ServerEnding {
  /// The trainable weights, before they are found finite or not.
  Symbols fresh;
  bool has_changed;
  ServerState kept;
  Symbols wanted;
};

ServerEnding end_at_server(Session& session) {
  const Weights& first = session.first_sent;
  const auto describe = [] { return "the server's weights must keep their names and shapes"; };
  const Symbols& old = session.weights_input["trainable"];
  const bool has_changed = !std::ranges::equal(session.weights.held(), first.held(),
                                               [](Key a, Key b) { return a == b; });
  const Symbols fresh = !has_changed ? old : with_context(describe, [&] {
    session.check_visible(session.weights);
    (void)(session.weights - first);
    (void)session.trainable_with(session.weights, old);
    return session.trainable_with(session.constrained(first, session.weights), old);
  });
  const learning::Subset& sent = session.roles.sent;
  const Symbols optimizer =
      session.optimizer ? std::get<Symbols>(session.optimizer->value) : Symbols();
  std::vector<Symbols> checked = session.updates;
  checked.insert(checked.end(), {has_changed ? sent.of(fresh) : Symbols(), optimizer});
  const Symbol accepted =
      logical_and(leafwise::all_finite(session.graph(), Symbols::tuple(checked)),
                  session.is_sound(session.server_state));
  const Symbols trainable =
      has_changed ? sent.replace(old, leafwise::where(accepted, sent.of(fresh), sent.of(old)))
                  : old;
  ServerState kept(session, accepted);
  Symbols wanted = {
      {"weights", leafwise::with_field(session.weights_input, "trainable", trainable)},
      {"kept", kept.wanted()},
      {"optimizer", session.optimizer
                        ? leafwise::where(accepted, optimizer, session.optimizer->input)
                        : Symbols()},
      {"measurements", {{"update_non_finite", cast(logical_not(accepted), DType::kInt32)}}}};
  return {fresh, has_changed, std::move(kept), std::move(wanted)};
}

/// In a further piece of the clients, on the states as a round finds them.
Symbols record_own_weights(const SessionPtr& session, const Definition& definition) {
  Session& now = *session;
  now.is_measuring = true;
  for (Kept& field : now.server_state.fields) field.value = field.start;
  now.weights = now.first_sent;
  now.statistics->values = now.weights_input["non_trainable"];
  // Only a client that has trained is measured so, and its state has left its first value behind.
  for (Kept& field : now.client_state.fields)
    now.recording.within(now.work->first_piece, [&] { field.value = now.as_given(field); });
  now.enter_clients();
  Weights own = now.weights;
  if (definition.evaluate)
    own = definition.evaluate(Network(session), Server(session), Client(session));
  now.check_visible(own);
  const std::shared_ptr<Statistics>& statistics = Session::statistics_of(own);
  const Symbols all =
      Symbols::tuple({now.trainable_with(now.given.replace(own), now.weights_input["trainable"]),
                      (statistics ? statistics : now.statistics)->values});
  return leafwise::where(*now.client_state.started,
                         Symbols::from_leaves(all.leaves(), now.model().weights),
                         now.weights_input);
}

class Builder {
 public:
  Builder(const SessionPtr& session, const Definition& definition)
      : session_(*session),
        model_(session->model()),
        is_measured_(definition.evaluate || !session->roles.local.empty()),
        client_(session_, is_measured_),
        last_piece_(session_.recording.piece()),
        server_(end_at_server(session_)),
        reductions_(session_, definition, server_.fresh,
                    Symbols::tuple({server_.wanted, client_.wanted()})),
        distributor_(session_.options.distributor
                         ? *session_.options.distributor
                         : learning::build_broadcast_process(model_.weights)) {
    if (!session_.has_own_loss) learning::internal::check_learns(model_, session_.roles.sent);
    if (session_.optimizer) {
      finalizer_ = build_apply_optimizer_finalizer(session_.options.server_optimizer,
                                                   model_.weights, session_.stepped);
    }
    const size_t fields = session_.server_state.fields.size() + session_.client_state.fields.size();
    if (is_measured_) own_weights_ = record_own_weights(session, definition);
    own_piece_ = session_.recording.piece();
    if (fields != session_.server_state.fields.size() + session_.client_state.fields.size())
      throw ValueError("a client is measured only with the state that its rounds keep");
    session_.recording.open(kAtServer);
    session_.is_open = false;
  }

  Built build() {
    const Computation initialize =
        federated_computation([&] { return first_state(); }, "initialize");
    const Type& state = initialize.type().result();
    const std::optional<Computation> first_of_client = client_.initial_state();
    const Type batches = Type::sequence(model_.batch);
    std::vector<Field> parameter = {
        {"state", state},
        {"client_data",
         at_clients(session_.clients.scale_updates ? Type::tuple({batches, DType::kFloat32})
                                                   : batches)}};
    if (first_of_client)
      parameter.push_back({"client_state", at_clients(first_of_client->type().result())});
    const Computation next = federated_computation(
        Type::structure(parameter), [&](const Traced& argument) { return round(argument); },
        "next");

    Built built{learning::internal::with_composed_state(
                    initialize, next, server_.kept.hparams(state.member()["client_work"]),
                    finalizer_ ? finalizer_->hparams : learning::no_hparams(Type())),
                std::nullopt, session_.uses, server_.has_changed};
    built.process.initial_client_state = first_of_client;
    if (is_measured_) {
      built.own_weights = federated_computation(
          Type::tuple({state, parameter[2].type}),
          [&](const Traced& whole, const Traced& kept) { return own_weights(whole, kept); }, "own");
    }
    return built;
  }

 private:
  /// Gives the states of the means' own aggregators.
  std::vector<Traced> bind_state(Cutter& cutter, const Traced& state) const {
    cutter.bind(session_.weights_input, state["global_model_weights"]);
    if (session_.optimizer) cutter.bind(session_.optimizer->input, state["finalizer"]);
    return server_.kept.bind(cutter, state["client_work"], reductions_);
  }

  Traced first_state() const {
    const Traced weights = federated_eval(local_computation(model_.initial_weights), kServer);
    return federated_zip(
        {{"global_model_weights", weights},
         {"distributor", distributor_.initialize()},
         {"client_work", server_.kept.first(reductions_)},
         {"aggregator", reductions_.aggregator().initialize()},
         {"finalizer", finalizer_ ? finalizer_->initialize() : nothing_at_server()}});
  }

  std::map<size_t, Symbols> wanted() const {
    std::map<size_t, Symbols> all = reductions_.wanted(client_.wanted());
    all[last_piece_] = server_.wanted;
    return all;
  }

  Traced round(const Traced& argument) const {
    const Work& work = *session_.work;
    const Traced state = argument["state"];
    Cutter cutter(session_.recording, wanted());
    Reductions::States aggregated{state["aggregator"], nothing_at_server(),
                                  bind_state(cutter, state)};
    const Traced sent = with_context(
        [] { return "distributor"; },
        [&] { return distributor_.next(state["distributor"], state["global_model_weights"]); });
    if (work.weights) cutter.bind(*work.weights, sent["result"]);
    const Traced data = argument["client_data"];
    const bool scales = session_.clients.scale_updates;
    cutter.bind(work.batches, scales ? data[0] : data);
    if (client_.has_state())
      cutter.bind(client_.state().of(&Slot::input), argument["client_state"]);

    const auto [of_clients, of_server] =
        reductions_.run(cutter, scales ? std::optional(data[1]) : std::nullopt, aggregated);
    Traced weights = of_server["weights"];
    if (work.statistics_change.size() > 0) {
      weights = learning::internal::average_statistics(
          weights, of_clients["statistics"],
          aggregated.weight ? *aggregated.weight : of_clients["weight"], reductions_.aggregator());
    }
    std::vector<NamedTraced> output = {
        {"state",
         federated_zip({{"global_model_weights", weights},
                        {"distributor", sent["state"]},
                        {"client_work", server_.kept.next(of_server["kept"], aggregated.own)},
                        {"aggregator", aggregated.state},
                        {"finalizer", of_server["optimizer"]}})},
        {"metrics",
         federated_zip({{"distributor", sent["measurements"]},
                        {"client_work", client_.measurements(of_clients, of_server["kept"])},
                        {"aggregator", aggregated.measurements},
                        {"finalizer", of_server["measurements"]}})}};
    client_.add_results(of_clients, output);
    return Traced::structure(output);
  }

  Traced own_weights(const Traced& state, const Traced& kept) const {
    Cutter cutter(session_.recording, {{own_piece_, own_weights_}});
    bind_state(cutter, state);
    cutter.bind(client_.state().of(&Slot::input), kept);
    if (const std::optional<Symbols>& sent = session_.work->weights)
      cutter.bind(*sent, federated_broadcast(state["global_model_weights"]));
    std::optional<Traced> weights;
    with_context([] { return "the weights that a client is measured with"; },
                 [&] { cutter.run([&](size_t, const Traced& made) { weights = made; }); });
    return *weights;
  }

  Session& session_;
  const learning::Model& model_;
  const bool is_measured_;
  const ClientEnding client_;
  const size_t last_piece_;
  const ServerEnding server_;
  const Reductions reductions_;
  const learning::DistributionProcess distributor_;
  std::optional<learning::FinalizerProcess> finalizer_;
  Symbols own_weights_;
  size_t own_piece_ = 0;
};

}  // namespace

std::vector<std::string> Uses::options() const {
  std::vector<std::string> names;
  if (client_optimizer) names.emplace_back("client_optimizer");
  if (server_optimizer) names.emplace_back("server_optimizer");
  if (weighting) names.emplace_back("weighting");
  return names;
}

Built build(const learning::Model& model, const Definition& definition,
            const learning::TrainingOptions& options, const Clients& clients) {
  const auto session =
      std::make_shared<Session>(model, options, clients, options.distributor.has_value());
  record_round(session, definition);
  return Builder(session, definition).build();
}

}  // namespace hansa::algorithm
