#include "hansa/program/settings/simulation_settings.h"

#include <algorithm>
#include <array>

namespace hansa::program {
namespace {

/// With these bounds, every time is finite.
constexpr double kLeastRate = 1e-9;
constexpr double kMostSpread = 10;

double at_least(const Setting& entry, double least) {
  if (entry.number() < least)
    entry.fail(fmt::format("expected at least {}, got {}", least, entry.number()));
  return entry.number();
}

void read_shortening(const Setting& table, SimulationSettings& settings) {
  if (const Setting* partial = table.find("partial_work")) {
    settings.partial_work = partial->boolean();
    if (settings.partial_work && table.find("deadline") == nullptr)
      partial->fail("every client finishes its work unless there is a `deadline`; set one");
  }
  if (const Setting* epochs = table.find("min_epochs")) settings.min_epochs = epochs->integer(1);
  const Setting* share = table.find("stragglers");
  if (share == nullptr) return;
  settings.stragglers = share->number();
  if (settings.stragglers < 0 || settings.stragglers > 1)
    share->fail(fmt::format("expected a probability from 0 to 1, got {}", settings.stragglers));
  if (!settings.min_epochs)
    share->fail("this is the share of clients that do fewer epochs; set `min_epochs` too");
}

}  // namespace

void check_shortened_work(const Setting& table, const std::string& algorithm, const Traits& traits,
                          const data::Batching& work) {
  const Setting* partial = table.find("partial_work");
  if (partial != nullptr && !partial->boolean()) partial = nullptr;
  const Setting* epochs = table.find("min_epochs");
  const Setting* either = partial != nullptr ? partial : epochs;
  if (either == nullptr) return;
  const auto refuse_if = [&](bool applies, std::string_view reason) {
    if (applies) either->fail(fmt::format("{} {}; remove this key", algorithm, reason));
  };
  refuse_if(!traits.is_synchronous, "lets each client finish at its own pace");
  refuse_if(!traits.trains, "takes no steps of training");
  if (partial != nullptr &&
      (work.steps ? *work.steps == 1 : work.batch_size == 0 && work.epochs == 1))
    partial->fail("a client's work is one step, which has no part to send; remove this key");
  if (epochs != nullptr && epochs->integer(1) >= work.epochs) {
    epochs->fail(work.steps
                     ? std::string("local work is by steps; set train.local_epochs instead")
                     : fmt::format("expected less than train.local_epochs, which is {}, got {}",
                                   work.epochs, epochs->integer(1)));
  }
}

SimulationSettings read_simulation_settings(const Setting& table) {
  table.allow_keys({"dropout", "examples_per_second", "speed_spread", "bytes_per_second",
                    "deadline", "partial_work", "min_epochs", "stragglers", "attack"});
  SimulationSettings settings;
  if (const Setting* dropout = table.find("dropout")) {
    settings.dropout = dropout->number();
    if (settings.dropout < 0 || settings.dropout >= 1) {
      dropout->fail(fmt::format("expected a probability of at least 0 and below 1, got {}",
                                settings.dropout));
    }
  }
  read_shortening(table, settings);
  settings.has_clock = std::ranges::any_of(
      std::array{"examples_per_second", "speed_spread", "bytes_per_second", "deadline"},
      [&](const char* key) { return table.find(key) != nullptr; });
  if (!settings.has_clock) return settings;
  settings.examples_per_second =
      at_least(table.get("examples_per_second", settings.examples_per_second), kLeastRate);
  settings.speed_spread = at_least(table.get("speed_spread", settings.speed_spread), 0);
  if (settings.speed_spread > kMostSpread) {
    table["speed_spread"].fail(fmt::format(
        "expected at most {}, got {}; it is the standard deviation of the speed's logarithm",
        kMostSpread, settings.speed_spread));
  }
  if (const Setting* bandwidth = table.find("bytes_per_second"))
    settings.bytes_per_second = at_least(*bandwidth, kLeastRate);
  if (const Setting* deadline = table.find("deadline"))
    settings.deadline = at_least(*deadline, kLeastRate);
  return settings;
}

}  // namespace hansa::program
