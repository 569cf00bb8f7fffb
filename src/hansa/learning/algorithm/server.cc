// The server, as a round's function sees it.
#include "hansa/learning/algorithm/session.h"
#include "hansa/local/leafwise.h"

namespace hansa::algorithm {
namespace {

using internal::Kept;
using internal::Session;

/// The piece that is given the state.
constexpr size_t kFirstPiece = 0;

Kept state_from(Session& session, const std::function<Symbols()>& make_first) {
  Symbols first;
  Symbols input;
  session.recording.within(kFirstPiece, [&] {
    first = make_first();
    input = session.recording.input(first.type());
  });
  return {"", input, first, input, input};
}

}  // namespace

Symbols Session::client_hparams() {
  if (hparams) return *hparams;
  const learning::Optimizer& base = options.client_optimizer;
  const learning::Schedule& schedule = options.client_learning_rate;
  uses.client_optimizer = true;
  rates = state_from(*this, [&]() -> Symbols {
    if (schedule) return zeros(graph(), {DType::kInt32});
    return keeps_hparams ? base.get_hparams(base.initial_state(graph(), roles.trained.type()))
                         : Symbols();
  });
  hparams = rates->input;
  if (!schedule) return *hparams;
  recording.within(kFirstPiece, [&] {
    hparams = Symbols{{"learning_rate", cast(schedule(rates->input), DType::kFloat32)}};
    rates->value = Symbols(rates->input + 1);
  });
  return *hparams;
}

Server::Server(SessionPtr session) : weights(session->weights), session_(std::move(session)) {}

Part& Server::keep_part(const std::string& name, const Part& first) const {
  session_->check_at_server("further state");
  return session_->keep(session_->server_state, kFirstPiece, name, first);
}

Part& Server::kept_part(const std::string& name) const {
  return session_->kept(session_->server_state, name);
}

void Server::step(const Weights& update) const {
  Session& session = *session_;
  session.check_at_server("a step of the server's optimizer");
  session.check_visible(update);
  // Its state is kept from round to round, and so has the model's own layouts.
  learning::Optimizer optimizer = session.options.server_optimizer;
  optimizer.is_elementwise = false;
  const Stepper stepper(optimizer, weights.replace(update).only(update));
  if (!session.optimizer) {
    session.optimizer = state_from(session, [&] { return stepper.start(); });
    session.stepped = Session::subset_of(update);
  }
  session.uses.server_optimizer = true;
  session.updates.push_back(Symbols::from_leaves(update.held(), Session::structure_of(update)));
  auto& state = std::get<Symbols>(session.optimizer->value);
  std::tie(state, weights) = stepper.next(state, weights, update);
}

void Server::report(const std::string& name, const Symbol& value) const {
  session_->check_at_server("a report");
  check_visible(value);
  if (!value.shape().is_scalar())
    throw TypeError("the metric {:?} must be one number, but is {}", name, value.info().spec());
  session_->reported.push_back({name, cast(value, DType::kFloat64)});
}

Weights Server::first_weights() const {
  Session& session = *session_;
  std::optional<Weights> first;
  session.recording.within(kFirstPiece, [&] {
    const Weights model = Session::with_statistics(
        session.first_sent, std::make_shared<internal::Statistics>(
                                internal::Statistics{session.weights_input["non_trainable"]}));
    first = std::get<Weights>(
        session.keep(session.server_state, kFirstPiece, internal::kFirstWeights, model));
  });
  return Session::with_statistics(weights.replace(*first), Session::statistics_of(*first));
}

Symbol Server::round() const {
  Session& session = *session_;
  if (!session.round) {
    session.recording.within(kFirstPiece,
                             [&] { session.round = session.recording.input(DType::kInt32); });
  }
  return *session.round;
}

const GraphBuilder& Server::graph() const { return session_->graph(); }

void Server::check_visible(const Symbol& tensor) const {
  session_->recording.check_visible(tensor);
}

Stepper Server::client_optimizer(const Weights& like) const {
  return {session_->options.client_optimizer, like, session_->client_hparams()};
}

}  // namespace hansa::algorithm
