#include "hansa/learning/algorithm/ending.h"

#include <utility>

#include "hansa/language/federated.h"
#include "hansa/learning/compute.h"
#include "hansa/learning/evaluation.h"
#include "hansa/local/leafwise.h"

namespace hansa::algorithm::internal {
namespace {

using learning::ClientReport;

bool has_local_trainable(const Session& session) {
  return session.roles.trained.type().leaf_count() > session.roles.sent.type().leaf_count();
}

[[noreturn]] void refuse_local(const Definition& definition) {
  throw ValueError("{} cannot keep tensors local; use fed_avg or fed_prox for that",
                   definition.name);
}

}  // namespace

Slot slot_of(const Session& session, const Kept& field, const Symbol& accepted) {
  const Symbols next = session.stored(field);
  return {field.name, field.input, field.first,
          map_leaves(next, field.input, [&](const Symbol& fresh, const Symbol& old) {
            return Key(fresh) == old ? old : where(accepted, fresh, old);
          })};
}

Slot started_slot(const Symbol& started, const Symbol& accepted) {
  return {kStarted, started, started.graph().constant(Tensor::scalar(false)),
          logical_or(started, accepted)};
}

Symbols Slots::of(Symbols Slot::*part) const {
  if (is_bare()) return fields[0].*part;
  std::vector<NamedSymbols> named;
  named.reserve(fields.size());
  for (const Slot& slot : fields) named.push_back({slot.name, slot.*part});
  return Symbols::structure(std::move(named));
}

void record_round(const SessionPtr& session, const Definition& definition) {
  if (!definition.allows_local && !session->roles.local.empty()) refuse_local(definition);
  session->keeps_hparams = definition.keeps_hparams;
  definition.round(Network(session), Server(session), Cohort(session));
  if (!session->work)
    throw ValueError("{} gives its clients no work; map a function over the cohort",
                     definition.name);
  if (has_local_trainable(*session) && !session->work->trained) refuse_local(definition);
}

Traced training_metrics(const learning::Model& model, const learning::TrainingOptions& options,
                        const Traced& totals, const Traced& rejected) {
  const Computation report =
      options.metrics_aggregator ? *options.metrics_aggregator : sum_then_finalize(model);
  const Type taken = report.type().parameter().value_or(Type());
  const bool takes_rejected =
      taken.is_struct() && taken.size() == 2 && taken[1] == at_clients(DType::kBool);
  return takes_rejected ? report(totals, rejected) : report(totals);
}

ClientEnding::ClientEnding(Session& session, bool is_measured) : session_(session) {
  const Work& work = *session.work;
  State& kept = session.client_state;
  if (is_measured && !kept.started) {
    session.recording.within(work.first_piece,
                             [&] { kept.started = session.recording.input(DType::kBool); });
  }
  session.recording.within(work.last_piece, [&] {
    if (kept.started) state_.fields.push_back(started_slot(*kept.started, work.counts));
    const Symbols of_server = std::exchange(session.statistics->values, work.last_statistics);
    for (const Kept& field : kept.fields)
      state_.fields.push_back(slot_of(session, field, work.counts));
    session.statistics->values = of_server;
    const Symbol rejected = logical_and(logical_not(work.is_sound), work.steps > 0);
    const Symbols totals = work.totals.value_or(Symbols{{"examples", work.examples}});
    Symbols report = {{"rejected", rejected}};
    if (session.options.report == ClientReport::kMetrics) {
      report = leafwise::with_field(report, "metrics",
                                    work.totals ? session.model().finalize(totals) : totals);
    }
    wanted_ = {
        {"totals", leafwise::zero_unless(logical_not(rejected), totals)},
        {"report", report},
        {"state", state_.of(&Slot::next)},
        {"statistics", leafwise::zero_unless(work.counts, work.statistics_change)},
        {"weight", leafwise::zero_unless(work.counts, cast(work.examples, DType::kFloat32))}};
  });
}

std::optional<Computation> ClientEnding::initial_state() const {
  if (!has_state()) return std::nullopt;
  return free_computation(session_.recording, state_.of(&Slot::first));
}

Traced ClientEnding::measurements(const Traced& made, const Traced& of_server) const {
  const Traced learning_rate = of_server["rate"];
  std::vector<NamedTraced> fields = {
      {"train", session_.work->totals ? training_metrics(session_.model(), session_.options,
                                                         made["totals"], made["report"]["rejected"])
                                      : federated_sum(made["totals"])}};
  if (!session_.reported.empty()) {
    fields[0].value =
        learning::compute({fields[0].value, of_server["reported"]}, [](const Symbols& in) {
          std::vector<NamedSymbols> all = in[0].fields();
          for (const NamedSymbols& field : in[1].fields()) {
            if (std::ranges::count(all, field.name, &NamedSymbols::name) > 0)
              throw ValueError("there is a metric {:?} already; report it by another name",
                               field.name);
            all.push_back(field);
          }
          return Symbols::structure(std::move(all));
        });
  }
  if (learning_rate.size() > 0) fields.push_back({"client_learning_rate", learning_rate[0]});
  return federated_zip(Traced::structure(fields));
}

void ClientEnding::add_results(const Traced& made, std::vector<NamedTraced>& results) const {
  if (has_state()) results.push_back({"client_state", made["state"]});
  if (session_.options.report != ClientReport::kNothing)
    results.push_back({"clients", made["report"]});
}

}  // namespace hansa::algorithm::internal
