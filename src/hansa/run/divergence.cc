#include "hansa/run/divergence.h"

#include <algorithm>
#include <cmath>

#include "hansa/base/format.h"

namespace hansa::program {
namespace {

/// A small cohort may fail by chance, when it draws only clients with bad data.
constexpr int64_t kFewestFailedRounds = 3;
constexpr double kFewestFailedUpdates = 5;

std::string describe_loss(double loss, std::optional<double> untrained, int64_t rounds) {
  if (!std::isfinite(loss)) return "the last model's loss is not finite";
  // A regression on large numbers starts with a large loss, so only growth counts.
  // A first round on data that is not scaled may merely overshoot.
  const double most = std::pow(RoundResult::kSuspectLoss, rounds > 1 ? 1 : 2);
  if (!untrained || !(loss > most * std::max(*untrained, 1.0))) return "";
  return fmt::format("the loss grew from {:.4g} to {:.4g}", *untrained, loss);
}

}  // namespace

std::string describe_failed_rounds(const History& history, int64_t rounds) {
  int64_t failed = 0;
  double updates = 0;
  int64_t round = rounds;
  for (; round > 0; --round) {
    const auto cell = [&](const char* column) { return history.cell(round, column).value_or(0); };
    if (cell("degenerate") == 0) break;
    // Nobody had an example, which is no failure.
    if (cell("rejected") == 0 && cell("examples") == 0) continue;
    ++failed;
    updates += cell("clients");
  }
  if (failed > 0 && round == 0) return "no round gave an update that was finite";
  if (failed < kFewestFailedRounds || updates < kFewestFailedUpdates) return "";
  return fmt::format("no round after round {} gave an update that was finite", round);
}

std::string describe_unsound_model(const RoundResult& result) {
  std::string cause;
  if (result.typical_loss)
    cause = describe_loss(*result.typical_loss, result.untrained_loss, result.round);
  if (cause.empty() && result.weights_overflow) cause = "the last model has weights above 1e19";
  return cause;
}

std::string describe_divergence(const History& history, const RoundResult& last) {
  std::string cause = describe_failed_rounds(history, history.rounds());
  if (cause.empty()) cause = describe_unsound_model(last);
  // Without that column, the run is private, and no draw of clients makes its update overflow.
  if (cause.empty() && last.update_refused && !history.cell(1, "degenerate"))
    cause = "the server's last update was not finite";
  return cause;
}

}  // namespace hansa::program
