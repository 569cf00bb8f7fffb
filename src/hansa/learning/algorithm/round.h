// What an algorithm is written with. One function is one round, and the function that it gives to
// `Cohort::map` is the client: what that reads of the server is broadcast, and what it returns can
// only be reduced. Both are called once, on symbols of one graph. `build.h` makes a process of
// them.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "hansa/aggregators/factory.h"
#include "hansa/learning/algorithm/parts.h"
#include "hansa/learning/algorithm/stepper.h"
#include "hansa/ops/math.h"

namespace hansa::algorithm {

using SessionPtr = std::shared_ptr<internal::Session>;

/// What the model makes of one batch.
class Pass {
 public:
  explicit Pass(learning::BatchOutput output) : output_(std::move(output)) {}

  const Symbol& loss() const { return output_.loss; }
  // These throw a `ValueError` that names the remedy if the model does not give it.
  const Symbols& outputs() const;
  /// What the inner layer or module of that name gave.
  Symbol tap(const std::string& name) const;
  std::vector<std::string> tap_names() const;

 private:
  learning::BatchOutput output_;
};

/// The model. Weights may lack tensors, and the server's then stand in for those.
///
/// In a fold, a step's first pass in training moves the statistics that go with its weights. The
/// first fold that has such a pass gives the round's training metrics. Out of training,
/// `Server::weights` itself has the server's statistics.
class Network {
 public:
  explicit Network(SessionPtr session) : session_(std::move(session)) {}

  /// Of the model's own loss, in training.
  Weights grad(const Weights& weights, const Symbols& batch) const;
  /// For another loss: take `gradient` of what is made of it.
  Pass train(const Weights& weights, const Symbols& batch) const;
  /// Not in training.
  Pass apply(const Weights& weights, const Symbols& batch) const;

  /// A batch for features that come with no labels. Only outputs and taps mean anything for it.
  Symbols batch_of(const Symbols& features) const;
  Symbols labels_of(const Symbols& batch) const;
  /// One example of zeros, from whose pass to read shapes.
  Symbols sample_batch() const;
  /// The layer of the last trainable tensor, and the tap before that layer's.
  std::string head() const;
  std::string representation() const;
  /// Whether the server has statistics that become the clients' mean.
  bool averages_statistics() const;
  const learning::Model& model() const;

 private:
  SessionPtr session_;
};

class Server {
 public:
  explicit Server(SessionPtr session);

  /// Further state, which has the value `first` in the first round. Assign to it. The state of a
  /// round that leaves any of it, or of the weights, not finite is dropped. A second call with the
  /// same name gives the same state, unless that name is empty.
  template <typename T>
  T& keep(const std::string& name, const T& first) const {
    return std::get<T>(keep_part(name, first));
  }
  /// For `Definition::evaluate`: what a round has kept.
  template <typename T = Weights>
  const T& kept(const std::string& name) const {
    return std::get<T>(kept_part(name));
  }
  Part& keep_part(const std::string& name, const Part& first) const;
  Part& kept_part(const std::string& name) const;

  /// A step of the options' server optimizer, with `update` as its gradient.
  void step(const Weights& update) const;
  /// Adds a scalar to the round's training metrics.
  void report(const std::string& name, const Symbol& value) const;
  /// What the weights were before the first round.
  Weights first_weights() const;
  /// The int32 number of rounds done.
  Symbol round() const;
  /// The options' client optimizer, with this round's rate, for the tensors of `like`.
  Stepper client_optimizer(const Weights& like) const;
  /// For constants.
  const GraphBuilder& graph() const;
  /// Throws a `ValueError` with the remedy unless the code that is running can read the tensor: a
  /// client's at the server, for one. A front end asks early, to name the user's line.
  void check_visible(const Symbol& tensor) const;

  /// The trainable tensors that are not frozen. Local ones are among them only for a client, which
  /// sees its own.
  Weights& weights;

 private:
  SessionPtr session_;
};

struct Descent {
  /// By default, `Network::grad`.
  std::function<Weights(const Weights& weights, const Symbols& batch)> gradient;
  /// If set, the other tensors stay as they are.
  std::optional<Weights> only;
  /// Passes over the round's batches.
  int64_t epochs = 1;
};

/// A client with no batch counts in no result, and keeps its state. So does one whose results or
/// state are not finite, and it is reported as rejected.
class Client {
 public:
  using Step = std::function<Parts(const Parts& state, const Symbols& batch)>;

  explicit Client(SessionPtr session) : session_(std::move(session)) {}

  /// State that stays with the client, and has the value `first` in its first round. Assign to it.
  /// If `first` is a whole model's weights, statistics of the client's own go with it.
  template <typename T>
  T& keep(const std::string& name, const T& first) const {
    return std::get<T>(keep_part(name, first));
  }
  template <typename T = Weights>
  const T& kept(const std::string& name) const {
    return std::get<T>(kept_part(name));
  }
  Part& keep_part(const std::string& name, const Part& first) const;
  Part& kept_part(const std::string& name) const;

  /// Calls `step(state, batch)` on the round's batches in order. The elements of a tuple are passed
  /// one by one.
  template <typename State, typename Fn>
  State fold(const State& first, const Fn& step) const {
    const auto on_parts = [&](const Parts& parts, const Symbols& batch) {
      const State state = internal::from_parts(first, parts);
      if constexpr (internal::kIsTuple<State>) {
        return internal::parts_of<State>(
            std::apply([&](const auto&... each) { return step(each..., batch); }, state));
      } else {
        return internal::parts_of<State>(step(state, batch));
      }
    };
    return internal::from_parts(first, fold_parts(internal::parts_of(first), on_parts));
  }
  Parts fold_parts(const Parts& first, const Step& step, int64_t epochs = 1) const;

  /// A fold of the options' client optimizer, which starts afresh. The client keeps the local
  /// tensors of the result.
  Weights train(const Weights& start, const Descent& descent = {}) const;
  /// The mean over the round's examples, not in training.
  Symbol loss(const Weights& weights) const;

  /// Likewise, of the gradient of the loss in training.
  Weights gradient(const Weights& weights) const;

  /// Of the round's batches, as float32.
  Symbol steps() const;
  Symbol examples() const;
  /// What the training metrics will be made of.
  Symbols totals() const;

 private:
  SessionPtr session_;
};

/// One result of each client. The options' aggregator takes the largest, of the last map, that
/// moves the weights, together with any other weights that do so and are weighed alike. The rest go
/// through a mean that is as secure, robust or clipped. A private aggregator takes all of them as
/// one value. Of weights that a fold has trained, an aggregator sees the change from the server's.
class Results {
 public:
  Results(SessionPtr session, size_t index) : session_(std::move(session)), index_(index) {}

  /// Zero if no client counts.
  Part sum() const;
  /// The same, but never clipped or robust, for state that must stay the clients' true total.
  Part exact_sum() const;
  /// `weight` is a scalar. If no client has any, the result is NaN. With a `factory`, that takes
  /// the place of the options' aggregator.
  Part mean(const std::optional<Results>& weight = {},
            const std::optional<aggregators::Factory>& factory = {}) const;
  /// With a first axis for the clients. Memory grows with the cohort.
  Part collect() const;

 private:
  SessionPtr session_;
  size_t index_;
};

template <typename T>
class Gathered {
 public:
  explicit Gathered(Results results) : results_(std::move(results)) {}
  operator std::optional<Results>() const { return results_; }

  T sum() const { return internal::part_as<T>(results_.sum()); }
  T exact_sum() const { return internal::part_as<T>(results_.exact_sum()); }
  T mean(const std::optional<Results>& weight = {},
         const std::optional<aggregators::Factory>& factory = {}) const {
    return internal::part_as<T>(results_.mean(weight, factory));
  }
  T collect() const { return internal::part_as<T>(results_.collect()); }

 private:
  Results results_;
};

class Cohort {
 public:
  explicit Cohort(SessionPtr session) : session_(std::move(session)) {}

  /// Runs `work(client)` at each client, and gives a `Gathered` in the place of each part of what
  /// it returns.
  template <typename Work>
  auto map(const Work& work) const {
    std::optional<std::invoke_result_t<Work, const Client&>> returned;
    const std::vector<Results> results = map_parts(
        [&](const Client& client) { return internal::parts_of(returned.emplace(work(client))); });
    size_t next = 0;
    auto gather = [&]<typename T>(const T&) { return Gathered<T>(results[next++]); };
    return internal::map_parts(*returned, gather);
  }
  std::vector<Results> map_parts(const std::function<Parts(const Client&)>& work) const;

  // These are of the last `map`.

  Results examples() const;
  /// Each client's examples, or one, as the options' weighting says.
  Results weights() const;
  /// The float32 number of clients that count.
  Symbol size() const;

  /// The number of all clients.
  int64_t population() const;

 private:
  SessionPtr session_;
};

using Evaluate = std::function<Weights(const Network&, const Server&, const Client&)>;

/// A client is measured with the weights that it keeps under `name`.
Evaluate kept_by_client(const std::string& name);

struct Definition {
  /// For messages.
  std::string name;
  std::function<void(const Network& model, const Server& server, const Cohort& cohort)> round;
  /// If set, a client that has trained is measured with the weights that it gives.
  Evaluate evaluate;
  /// If not, local tensors are refused. So they are if no client calls `Client::train`.
  bool allows_local = true;
  /// If set, it is why a private aggregator is refused.
  const char* never_private = nullptr;
  /// Likewise for any aggregator but the plain mean.
  const char* never_aggregated = nullptr;
  /// Whether the state holds the client optimizer's hyperparameters, where `hparams` can set them.
  bool keeps_hparams = true;
};

}  // namespace hansa::algorithm
