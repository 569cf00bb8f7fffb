// Internal. Finds, in a traced computation, what reaches the server without passing its privacy
// noise. It reads the computation itself, so no wrapper can hide the noise or a way around it.
//
// It follows where values go, not how large they are: to bound what one client adds to a noisy sum
// is the job of whatever adds the noise.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "hansa/templates/processes.h"

namespace hansa::aggregators::internal {

/// What a value tells of the clients. Each kind outweighs those before it.
enum class Exposure : uint8_t {
  /// Nothing, or only through noise.
  kPublic,
  /// It is one client's own.
  kOwn,
  /// It comes from an exact sum over the clients, which noise can still hide.
  kSum,
  /// One client may move it without bound, as through an exact sum that the others were sent.
  kUnbounded,
};

struct Flow {
  bool is_exact() const { return exposure != Exposure::kPublic; }

  Exposure exposure = Exposure::kPublic;
  /// Whether it depends on noise that the server added.
  bool is_noised = false;
  /// The user's line with the aggregation that makes it exact, if that is known.
  std::shared_ptr<const std::string> origin;
};

/// One for each tensor of the field `name` of the result. The server's arguments count as public.
std::vector<Flow> flows_into(const Computation& computation, std::string_view name);

/// Whether noise that the server adds reaches the result.
bool adds_noise(const AggregationProcess& process);

/// The graphs that draw noise in a call, each as often as it runs.
std::vector<GraphProgramPtr> noise_draws(const Computation& computation);

/// The same server value, but it counts as public: whoever asked for it must keep it secret.
Traced as_diagnostic(const Traced& value);

// These throw a `ValueError` that names the cause and the remedy.

/// If the aggregator adds noise: that it ignores weights, and gives and keeps nothing exact.
void check_noise_covers(const AggregationProcess& process);
/// If noise reaches the field `state` of the result: that nothing exact does.
void check_noise_covers_state(const Computation& next);
/// That nothing exact reaches the field `state`, nor by way of other clients `client_state`.
void check_nothing_exact_is_kept(const Computation& next, std::string_view remedy);

}  // namespace hansa::aggregators::internal
