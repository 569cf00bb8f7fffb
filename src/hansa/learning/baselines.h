// The built-in synchronous algorithms, as definitions for `algorithm::build`. Each is a file of
// `baselines/`, which also declares it for experiment files, Python and the docs.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "hansa/base/declaration.h"
#include "hansa/learning/algorithm/build.h"

namespace hansa::algorithm {

// Each throws a `ValueError` that names a setting that is out of range. An empty `representation`
// or `head` means `Network`'s.

Definition fed_avg();
Definition fed_prox(double strength);
Definition fed_sgd();
Definition mime_lite(const std::optional<aggregators::Factory>& gradient_aggregator = {});
Definition scaffold();
Definition fed_nova();
Definition fed_dyn(double alpha);
Definition moon(double weight, double temperature, const std::string& representation = "");
Definition q_fed_avg(double q);

// These give each client a model of its own.

Definition ditto(double strength, int64_t personal_epochs = 1);
Definition fed_rep(const std::string& head = "", int64_t head_epochs = 1);
Definition per_fed_avg(double personal_rate, bool first_order = false);
Definition pfed_me(double strength, double personal_rate, int64_t personal_steps);
Definition fed_proto(double weight, const std::string& representation = "");
Definition ifca(int64_t clusters);

// Training without federation. A client keeps its optimizer's state, so its rounds make one
// descent.

/// Each client trains a model of its own, which starts as the server's, and sends only its metrics.
Definition local();
/// For cohorts of one client, who has all examples: the server's model becomes that client's.
Definition central();

struct BaselineDef {
  declared::Declaration declaration;
  std::function<Definition(const declared::Values&)> make;
  // What a run must know before it has a model.
  bool has_client_optimizer = true;
  bool keeps_client_state = false;
  bool depends_on_population = false;
  bool sends_only_updates = false;
  /// If not, the server's weights are of no use by themselves.
  bool has_shared_model = true;
  /// If not, its paper gives the clients' weights, and a weighting by examples is refused.
  bool has_weighting = true;
  bool has_server_optimizer = true;
};

/// All but `local` and `central`.
const std::vector<BaselineDef>& baseline_defs();

}  // namespace hansa::algorithm
