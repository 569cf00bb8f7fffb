// Learning rates that change from round to round.
#pragma once

#include <cstdint>
#include <functional>

#include "hansa/learning/optimizers.h"

namespace hansa::learning {

/// From the int32 number of rounds done to a float32 rate.
using Schedule = std::function<Symbol(const Symbol& round)>;

// Each throws a `ValueError` that names a setting that is out of range.

Schedule constant_rate(double rate);
/// rate * decay ^ floor(round / every)
Schedule exponential_decay(double rate, double decay, int64_t every = 1);
/// Half a cosine from `rate` to `rate * final_fraction`, which holds from `rounds` on.
Schedule cosine_decay(double rate, int64_t rounds, double final_fraction = 0);
/// rate / sqrt(1 + round / every)
Schedule inverse_sqrt_decay(double rate, int64_t every = 1);
/// `schedule` times min(1, (round + 1) / rounds).
Schedule with_warmup(const Schedule& schedule, int64_t rounds);

/// Sets the hyperparameter `learning_rate` from the number of steps taken. On the server, a step is
/// a round. The state is `<step,optimizer>`.
Optimizer with_schedule(const Optimizer& inner, const Schedule& schedule);

}  // namespace hansa::learning
