// A round as far as its aggregator.
#include "hansa/language/federated.h"
#include "hansa/learning/algorithm/build.h"
#include "hansa/learning/algorithm/server_state.h"

namespace hansa::algorithm {

learning::ClientWorkProcess build_client_work(const learning::Model& model,
                                              const Definition& definition,
                                              const learning::TrainingOptions& options,
                                              const Clients& clients) {
  using namespace internal;
  const auto session = std::make_shared<Session>(model, options, clients, true);
  record_round(session, definition);
  if (session->updates.size() != 1)
    throw ValueError("{} does not end with one step of the server's optimizer", definition.name);
  const Work& work = *session->work;
  const ClientEnding ending(*session, false);
  const ServerState kept(*session, session->is_sound(session->server_state));
  const Reductions reductions(*session, definition, session->updates[0],
                              Symbols::tuple({kept.wanted(), ending.wanted()}));
  const size_t last_piece = session->recording.piece();
  session->recording.open(kAtServer);
  session->is_open = false;

  const auto next = [&](const Traced& argument) {
    std::map<size_t, Symbols> wanted = reductions.wanted(ending.wanted());
    wanted[last_piece] = kept.wanted();
    Cutter cutter(session->recording, std::move(wanted));
    const Traced nothing = nothing_at_server();
    Reductions::States reduced{.state = nothing,
                               .measurements = nothing,
                               .own = kept.bind(cutter, argument["state"], reductions),
                               .stops_at_update = true};
    cutter.bind(*work.weights, argument["weights"]);
    cutter.bind(work.batches, argument["client_data"]);
    if (ending.has_state()) cutter.bind(ending.state().of(&Slot::input), argument["client_state"]);
    const auto [of_clients, of_server] = reductions.run(cutter, std::nullopt, reduced);

    std::vector<NamedTraced> result = {{"update", reduced.update.value()},
                                       {"update_weight", reduced.weight.value()}};
    if (work.statistics_change.size() > 0)
      result.push_back({"statistics", of_clients["statistics"]});
    std::vector<NamedTraced> output = {
        {"state", kept.next(of_server, reduced.own)},
        {"result", federated_zip(Traced::structure(result))},
        {"measurements", ending.measurements(of_clients, of_server)}};
    ending.add_results(of_clients, output);
    return Traced::structure(output);
  };
  const Computation initialize = federated_computation([&] { return kept.first(reductions); });
  const Type& state = initialize.type().result();
  const std::optional<Computation> first_of_client = ending.initial_state();
  std::vector<Field> parameter = {{"state", state},
                                  {"weights", at_clients(model.weights)},
                                  {"client_data", at_clients(Type::sequence(model.batch))}};
  if (first_of_client)
    parameter.push_back({"client_state", at_clients(first_of_client->type().result())});
  learning::ClientWorkProcess process(
      initialize, federated_computation(Type::structure(parameter), next, "work"),
      kept.hparams(state.member()));
  process.initial_client_state = first_of_client;
  return process;
}

}  // namespace hansa::algorithm
