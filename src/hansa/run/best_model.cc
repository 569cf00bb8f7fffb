#include "hansa/run/best_model.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "hansa/base/suggest.h"
#include "hansa/learning/pooled_metrics.h"

namespace hansa::program {
namespace {

using Candidate = BestModel::Candidate;

void check_column(const Plan& plan, const Metrics& columns) {
  const BestSettings& best = *plan.evaluate.best;
  const auto fail = [&](const std::string& problem) {
    throw ValueError("{}: {}", best.place, problem);
  };
  if (!plan.traits.trains) fail("this algorithm never changes the model; remove this key");
  if (plan.evaluate.every == 0)
    fail("with evaluate.every = 0 no round is measured; set that to 1 or more");
  std::vector<std::string> usable;
  for (const Metric& column : columns.entries) {
    if (!plan.data.test && column.name.starts_with("test_")) continue;
    if (column.is_public || !plan.privacy) {
      usable.push_back(column.name);
    } else if (column.name == best.column) {
      fail(fmt::format(
          "{} comes from the private clients without noise, so epsilon would not cover the choice; "
          "set data.validation_clients to hold some out",
          best.column));
    }
  }
  if (std::ranges::count(usable, best.column) > 0) return;
  if (!plan.data.validation && best.column.starts_with("validation_")) {
    fail(fmt::format(
        "{} is never measured, since no clients are held out; set data.validation_clients",
        best.column));
  }
  if (usable.empty() || (!plan.data.test && best.column.starts_with("test_"))) {
    fail(fmt::format(
        "{} is never measured, since there are no test examples; set data.validation_clients, and "
        "name validation_loss",
        best.column));
  }
  const std::string hint = suggest(best.column, usable);
  fail(fmt::format("an evaluation has no column {:?}{}", best.column,
                   hint.empty() ? "; expected one of " + join(usable) : hint));
}

bool higher_is_better(const BestSettings& best) {
  if (best.wants_highest) return *best.wants_highest;
  const auto is_among = [&](const std::vector<std::string>& metrics) {
    return std::ranges::any_of(
        metrics, [&](const std::string& metric) { return best.column.ends_with("_" + metric); });
  };
  if (is_among({"loss", "error", "mae", "mse", "rmse", "crossentropy", "perplexity"})) return false;
  if (is_among({"accuracy", "auc"}) || is_among(learning::classification_metric_names()))
    return true;
  throw ValueError(
      R"({}: it is not known which way {} improves; write {{ column = {:?}, goal = "lowest" }}, )"
      R"(or "highest")",
      best.place, best.column, best.column);
}

Value to_value(const std::optional<Candidate>& model) {
  if (!model) return {};
  return Value::structure(
      {{"round", model->round}, {"value", model->value}, {"weights", model->weights}});
}

std::optional<Candidate> to_candidate(const Value& value) {
  if (value.size() == 0) return std::nullopt;
  return Candidate{value["round"].item<int64_t>(), value["value"].item<double>(), value["weights"]};
}

}  // namespace

BestModel::BestModel(const Plan& plan, const Metrics& columns)
    : settings_(plan.evaluate.best.value()), every_(plan.evaluate.every) {
  check_column(plan, columns);
  wants_highest_ = higher_is_better(settings_);
}

bool BestModel::is_beaten_by(const Metrics& metrics) const {
  const std::optional<double> value = metrics[settings_.column];
  if (!value || !std::isfinite(*value)) return false;
  return !regular_ || (wants_highest_ ? *value > regular_->value : *value < regular_->value);
}

void BestModel::note_round(int64_t round, std::optional<Candidate> better) {
  closing_.reset();
  if (better) (round % every_ == 0 ? regular_ : closing_) = std::move(better);
  is_out_of_patience_ =
      settings_.patience && (round - round_to_beat()) / every_ >= *settings_.patience;
}

Value BestModel::state() const {
  return Value::structure({{"regular", to_value(regular_)},
                           {"closing", to_value(closing_)},
                           {"is_out_of_patience", is_out_of_patience_}});
}

void BestModel::restore(const Value& state) {
  regular_ = to_candidate(state["regular"]);
  closing_ = to_candidate(state["closing"]);
  is_out_of_patience_ = state["is_out_of_patience"].item<bool>();
}

}  // namespace hansa::program
