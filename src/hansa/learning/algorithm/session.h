// Internal. All that is known of a round while its function runs.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "hansa/learning/algorithm/build.h"
#include "hansa/learning/algorithm/catalog.h"
#include "hansa/learning/algorithm/recording.h"

namespace hansa::algorithm::internal {

/// The name of the flag that tells whether a state has been through a round.
inline constexpr const char* kStarted = "trained";
inline constexpr const char* kFirstWeights = "first_weights";

/// One field of the server's state, or of a client's.
struct Kept {
  std::string name;
  /// As the round is given it, and as it is before the first.
  Symbols input, first;
  /// At the start of the round, and now.
  Part start, value;
  bool has_statistics = false;
};

struct State {
  Kept* find(const std::string& name);

  std::deque<Kept> fields;
  /// Set if a first value is computed in the first round.
  std::optional<Symbol> started;
};

/// What a client returned.
struct Returned {
  Part value;
  /// Whether the client counts.
  Symbol counts;
  /// The server's own, of those of its tensors that are a trained model's rather than a change.
  std::optional<Weights> origin;
  /// For a weight that `Cohort::weights` made.
  bool is_of_options = false;
  /// The unweighted mean, once it has been asked for.
  std::optional<Part> mean;
};

struct Reduction {
  enum class Kind { kMean, kSum, kExactSum, kSize, kCollect };
  enum class Weighting { kNone, kOfOptions, kOwn };

  Kind kind;
  /// The clients' piece that makes `value` and `weight`, which are zero unless the client counts.
  size_t piece;
  Symbols value;
  Symbol weight;
  Weighting weighting = Weighting::kNone;
  std::optional<aggregators::Factory> factory;
  /// For a mean or a sum of weights: the number of what was returned, and what weighs it.
  std::optional<size_t> of_weights;
  std::optional<Key> weighed_by;
  /// Inputs at the server.
  Symbols result;
};

/// A step of a fold that is being traced.
struct OpenStep {
  Symbols batch;
  Symbols totals;
  /// Whether a pass is in the totals and, if that was on the whole batch, what the model counted.
  bool is_counted = false;
  std::optional<Symbol> examples;
  std::map<const Statistics*, Symbols> moved;
  /// The weights of each pass in training, and what the pass itself made of them, if anything.
  std::vector<std::pair<Weights, std::optional<Weights>>> passes;
};

/// What the clients have done so far.
struct Work {
  /// Inputs. `weights` is there only if they do not come by a broadcast.
  Symbols batches;
  std::optional<Symbols> weights;
  /// As the first map found them, and as the last one left them.
  Symbols first_statistics, last_statistics;
  size_t first_piece = 0, last_piece = 0;
  Symbol steps, examples;
  std::optional<Symbols> totals;
  /// Whether the client has sent nothing that is not finite, and whether it also has batches.
  Symbol is_sound, counts;
  Symbols statistics_change;
  bool has_moved_statistics = false;
  /// The tensors of the server's model and of the client's own, and what folds have made of them.
  std::set<Key> models;
  /// The last result of `Client::train`.
  std::optional<Weights> trained;
};

struct Session {
  /// With `are_sent`, the clients get the weights from outside the recording.
  Session(const learning::Model& model, const learning::TrainingOptions& training,
          const Clients& known, bool are_sent);

  const learning::Model& model() const { return catalog->model; }
  const GraphBuilder& graph() const { return recording.graph(); }
  /// These throw a `ValueError` that starts with `what`, if it is called in another place.
  void check_at_server(std::string_view what) const;
  void check_at_client(std::string_view what) const;
  void check_has_batches(std::string_view what) const;
  void check_visible(const Part& part) const;

  /// The tensors of `subset` among `trainable`, with the client's statistics.
  Weights weights_of(const Symbols& trainable, const learning::Subset& subset) const;
  /// The trainable weights of the model: those of `part`, and `all` for the others.
  Symbols trainable_with(const Weights& part, const Symbols& all) const;
  /// Each tensor of `part`, from the same place in `trainable`.
  static Weights like(const Weights& part, const Symbols& trainable);
  static learning::Subset subset_of(const Weights& part);
  static Type structure_of(const Weights& part) { return subset_of(part).type(); }
  static bool has_layouts(const Weights& part);
  static Weights one_of(const Weights& part, size_t place);
  static const std::shared_ptr<Statistics>& statistics_of(const Weights& part);
  static Weights with_statistics(Weights part, std::shared_ptr<Statistics> statistics);
  /// `after`, within the model's constraints.
  Weights constrained(const Weights& before, const Weights& after) const;

  /// `piece` is the one that gets the state.
  Part& keep(State& state, size_t piece, const std::string& name, const Part& first);
  Part& kept(State& state, const std::string& name);
  /// The form in which a field's value lasts. Throws a `TypeError` if it is not that of its start.
  Symbols stored(const Kept& field) const;
  /// A field as the round is given it, whether or not it has had its first value.
  Part as_given(const Kept& field) const;
  /// Whether all that has changed in the state is finite.
  Symbol is_sound(const State& state) const;

  /// This round's hyperparameters of the client optimizer, or some of them.
  Symbols client_hparams();

  /// Around a client's function.
  void enter_clients();
  void leave_clients();

  const std::shared_ptr<const Catalog> catalog;
  const learning::TrainingOptions options;
  const Clients clients;
  const learning::WeightRoles roles;
  const bool weights_are_sent;
  bool keeps_hparams = true;
  Recording recording;
  Uses uses;
  bool is_open = true;
  /// Whether `Definition::evaluate` is running.
  bool is_measuring = false;
  /// Whether a gradient may be of another loss than the model's.
  bool has_own_loss = false;

  /// The model's, as the round is given them.
  const Symbols weights_input;
  /// Those of the server or, in a map, of the client.
  const std::shared_ptr<Statistics> statistics;
  /// `Server::weights`, and all trainable tensors as the server or the client was given them.
  Weights weights, given;
  /// While a client's function runs, the server's two.
  std::optional<std::pair<Weights, Weights>> of_server;
  const Weights first_sent;

  State server_state, client_state;
  /// The client optimizer's hyperparameters or, with a schedule, the number of rounds done.
  std::optional<Kept> rates;
  std::optional<Symbols> hparams;
  std::optional<Symbol> round;
  std::vector<NamedSymbols> reported;
  /// The server optimizer's state, the tensors that it is for, and its gradients.
  std::optional<Kept> optimizer;
  std::optional<learning::Subset> stepped;
  std::vector<Symbols> updates;

  std::optional<Work> work;
  std::vector<OpenStep> steps;
  /// The batches whose labels are zeros.
  std::vector<Symbols> made_up;
  std::deque<Returned> returned;
  std::vector<Reduction> reductions;
  std::optional<Symbol> size;
};

/// The tensors of a part, as a fold holds them.
std::vector<Symbol> held_of(const Part& part);

}  // namespace hansa::algorithm::internal
