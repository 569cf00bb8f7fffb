// A client, as its work sees it.
#include <algorithm>

#include "hansa/learning/algorithm/session.h"
#include "hansa/learning/sequences.h"
#include "hansa/local/leafwise.h"
#include "hansa/local/splice.h"
#include "hansa/ops/arrays.h"

namespace hansa::algorithm {
namespace {

using internal::Key;
using internal::OpenStep;
using internal::Session;
using internal::Statistics;

Symbol rows_of(const Symbols& batch) {
  const std::vector<Symbol> leaves = batch.leaves();
  const Symbol& first = leaves.at(0);
  const Symbol zero = zeros(first.graph(), {DType::kInt32});
  return cast(first.shape().is_scalar() ? zero + 1 : gather(shape_of(first), zero), DType::kInt64);
}

Symbol without_copies(Symbol x) {
  while (x.node().def.op == "Identity") {
    const BuiltNode::Source source = x.node().sources[0];
    x = x.graph().output(x.graph().node(source.node), source.index);
  }
  return x;
}

bool shares_a_tensor(const Weights& a, const Weights& b) {
  const std::vector<Symbol> of_a = a.only(b).held();
  const std::vector<Symbol> of_b = b.only(a).held();
  return !std::ranges::equal(of_a, of_b, [](const Symbol& x, const Symbol& y) {
    return Key(without_copies(x)) != Key(without_copies(y));
  });
}

/// A fold's state: the caller's parts with their statistics, and then the client's own accounts.
class Carried {
 public:
  Carried(const Session& session, Parts parts)
      : parts(std::move(parts)),
        statistics(session.statistics->values),
        totals(session.model().initial_totals(session.graph())),
        steps(zeros(session.graph(), {DType::kInt64})),
        examples(steps),
        shared_(session.statistics.get()) {}

  std::vector<Symbol> leaves() const {
    std::vector<Symbol> all;
    const auto add = [&](const std::vector<Symbol>& more) {
      all.insert(all.end(), more.begin(), more.end());
    };
    for (const Part& part : parts) {
      add(internal::held_of(part));
      if (const Statistics* own = own_statistics(part)) add(own->values.leaves());
    }
    add(Symbols::tuple({statistics, totals, steps, examples}).leaves());
    return all;
  }

  Carried with_leaves(const std::vector<Symbol>& leaves) const {
    auto next = leaves.begin();
    const auto take = [&](size_t count) {
      next += static_cast<std::ptrdiff_t>(count);
      return std::vector(next - static_cast<std::ptrdiff_t>(count), next);
    };
    const auto refill = [&](const Symbols& old) {
      return old.with_leaves(take(old.leaves().size()));
    };
    Carried result = *this;
    for (Part& part : result.parts) {
      if (const auto* tensors = std::get_if<Symbols>(&part)) {
        part = refill(*tensors);
        continue;
      }
      const Statistics* own = own_statistics(part);
      Weights weights = std::get<Weights>(part).with_held(take(internal::held_of(part).size()));
      if (own != nullptr) {
        weights = Session::with_statistics(
            weights, std::make_shared<Statistics>(Statistics{refill(own->values)}));
      }
      part = weights;
    }
    result.statistics = refill(statistics);
    result.totals = refill(totals);
    result.steps = *next++;
    result.examples = *next;
    return result;
  }

  const Statistics* own_statistics(const Part& part) const {
    const auto* weights = std::get_if<Weights>(&part);
    const Statistics* own = weights != nullptr ? Session::statistics_of(*weights).get() : nullptr;
    return own == shared_ ? nullptr : own;
  }

  Parts parts;
  Symbols statistics, totals;
  Symbol steps, examples;

 private:
  const Statistics* shared_;
};

Symbols after_step(const OpenStep& step, const Statistics& statistics) {
  const auto moved = step.moved.find(&statistics);
  return moved == step.moved.end() ? statistics.values
                                   : conform_to_type(moved->second, statistics.values.type());
}

/// Weights that the model was trained at take on what the pass itself did to them, and then keep to
/// the model's constraints.
Weights settled(const Session& session, OpenStep& step, const Weights& before, Weights after) {
  bool is_trained = false;
  for (auto& [at, changed] : step.passes) {
    if (!shares_a_tensor(at, before)) continue;
    if (changed && !is_trained)
      after = after.replace(after.only(at) + (changed->only(after) - at.only(after)));
    is_trained = true;
  }
  return is_trained ? session.constrained(before, after) : after;
}

Part next_part(const Session& session, OpenStep& step, const Carried& now, const Part& before,
               const Part& after) {
  session.check_visible(after);
  if (before.index() != after.index())
    throw TypeError("one of the two is weights, and the other is not");
  if (const auto* tensors = std::get_if<Symbols>(&before))
    return conform_to_type(std::get<Symbols>(after), tensors->type());
  const auto& old = std::get<Weights>(before);
  const auto& fresh = std::get<Weights>(after);
  if (old.names() != fresh.names())
    throw TypeError("the weights had {}, and now have {}", join(old.names()), join(fresh.names()));
  const Type structure = Session::structure_of(old);
  conform_to_type(Symbols::from_leaves(fresh.tensors(), structure),
                  Symbols::from_leaves(old.tensors(), structure).type());
  const Statistics* own = now.own_statistics(before);
  return Session::with_statistics(
      settled(session, step, old, fresh),
      own != nullptr ? std::make_shared<Statistics>(Statistics{after_step(step, *own)})
                     : Session::statistics_of(old));
}

bool is_trained_in(const OpenStep& step, const Part& part) {
  const auto* weights = std::get_if<Weights>(&part);
  return weights != nullptr && std::ranges::any_of(step.passes, [&](const auto& pass) {
           return shares_a_tensor(pass.first, *weights);
         });
}

void check_changes_are_carried(const OpenStep& step, const Parts& state) {
  const auto carries = [&](const Part& part) { return is_trained_in(step, part); };
  if (step.passes.empty() || !step.passes[0].second || std::ranges::any_of(state, carries)) return;
  throw ValueError(
      "the model changes trainable weights in its forward pass, as spectral normalization "
      "does, and a gradient cannot carry that change; use fed_avg, fed_prox or scaffold");
}

}  // namespace

Part& Client::keep_part(const std::string& name, const Part& first) const {
  Session& session = *session_;
  session.check_at_client("a client's state");
  if (!session.steps.empty() && session.client_state.find(name) == nullptr)
    throw ValueError("a client's state cannot begin in a step of a fold; keep it before the fold");
  return session.keep(session.client_state, session.work->first_piece, name, first);
}

Part& Client::kept_part(const std::string& name) const {
  session_->check_at_client("a client's state");
  return session_->kept(session_->client_state, name);
}

Parts Client::fold_parts(const Parts& first, const Step& step, int64_t epochs) const {
  Session& session = *session_;
  session.check_has_batches("a fold");
  if (epochs < 1) throw ValueError("a fold needs at least 1 epoch, got {}", epochs);
  for (const Part& part : first) session.check_visible(part);
  internal::Work& work = *session.work;
  const Carried start(session, first);
  bool is_counted = false;
  std::vector<bool> is_trained;
  const auto one_step = [&](const std::vector<Symbol>& leaves, const Symbols& batch) {
    Carried now = start.with_leaves(leaves);
    session.statistics->values = now.statistics;
    session.steps.push_back({batch, now.totals});
    Parts next = step(now.parts, batch);
    OpenStep done = std::move(session.steps.back());
    session.steps.pop_back();
    with_context([] { return "a step must give a state like the one that it was given"; },
                 [&] {
                   if (next.size() != first.size())
                     throw TypeError("that has {} parts, and this {}", first.size(), next.size());
                   for (size_t index = 0; index < next.size(); ++index)
                     next[index] = next_part(session, done, now, now.parts[index], next[index]);
                 });
    check_changes_are_carried(done, now.parts);
    for (const Part& part : now.parts) is_trained.push_back(is_trained_in(done, part));
    is_counted = done.is_counted;
    work.has_moved_statistics |= done.moved.contains(session.statistics.get());
    now.parts = std::move(next);
    now.statistics = after_step(done, *session.statistics);
    now.totals = conform_to_type(done.totals, now.totals.type());
    now.steps = now.steps + 1;
    now.examples = now.examples + (done.examples ? *done.examples : rows_of(batch));
    return now.leaves();
  };
  Carried last = start.with_leaves(
      session.recording.fold(learning::repeated(work.batches, epochs), start.leaves(), one_step));
  session.statistics->values = last.statistics;
  for (size_t index = 0; index < first.size(); ++index) {
    const std::vector<Symbol> before = internal::held_of(first[index]);
    if (!is_trained[index] && (before.empty() || !work.models.contains(before[0]))) continue;
    for (const Symbol& tensor : internal::held_of(last.parts[index])) work.models.emplace(tensor);
  }
  if (session.steps.empty() && !work.totals) {
    const auto per_epoch = [&](const Symbol& count) {
      return epochs == 1 ? count
                         : floor_divide(count, scalar_like(count, static_cast<double>(epochs)));
    };
    work.steps = per_epoch(last.steps);
    work.examples = per_epoch(last.examples);
    if (is_counted) work.totals = last.totals;
  }
  return std::move(last.parts);
}

Weights Client::train(const Weights& start, const Descent& descent) const {
  Session& session = *session_;
  session.check_at_client("training");
  const Network model(session_);
  const Weights trained = descent.only ? start.only(*descent.only) : start;
  const Stepper optimizer = Server(session_).client_optimizer(trained);
  const auto step = [&](const Parts& state, const Symbols& batch) {
    const auto& own = std::get<Weights>(state[0]);
    const Weights whole = Session::with_statistics(start.replace(own), Session::statistics_of(own));
    const auto [next, weights] = optimizer.next(
        std::get<Symbols>(state[1]), own,
        descent.gradient ? descent.gradient(whole, batch) : model.grad(whole, batch));
    return Parts{weights, next};
  };
  const Weights first = Session::with_statistics(trained, Session::statistics_of(start));
  const auto last =
      std::get<Weights>(fold_parts({first, optimizer.start()}, step, descent.epochs)[0]);
  Weights result = Session::with_statistics(start.replace(last), Session::statistics_of(last));
  if (Session::statistics_of(result) == session.statistics) session.work->trained = result;
  return result;
}

Symbol Client::loss(const Weights& weights) const {
  const Network model(session_);
  const Symbol zero = zeros(session_->graph(), {DType::kFloat64});
  const auto [sum, count] = fold(
      std::tuple(zero, zero), [&](const Symbol& total, const Symbol& seen, const Symbols& batch) {
        const Symbol rows = cast(rows_of(batch), DType::kFloat64);
        const Symbol mean = cast(model.apply(weights, batch).loss(), DType::kFloat64);
        return std::tuple(total + rows * mean, seen + rows);
      });
  return cast(divide_no_nan(sum, count), DType::kFloat32);
}

Weights Client::gradient(const Weights& weights) const {
  const Network model(session_);
  const auto step = [&](const Weights& total, const Symbol& seen, const Symbols& batch) {
    const Weights own = model.grad(weights, batch);
    const Symbol examples = *session_->steps.back().examples;
    return std::tuple(total + examples * own, seen + examples);
  };
  const auto [sum, count] =
      fold(std::tuple(weights.zeros(), zeros(session_->graph(), {DType::kInt64})), step);
  return divide_no_nan(1, cast(count, DType::kFloat64)) * sum;
}

Symbol Client::steps() const {
  session_->check_has_batches("a client's steps");
  return cast(session_->work->steps, DType::kFloat32);
}

Symbol Client::examples() const {
  session_->check_has_batches("a client's examples");
  return cast(session_->work->examples, DType::kFloat32);
}

Symbols Client::totals() const {
  session_->check_has_batches("a client's totals");
  const std::optional<Symbols>& totals = session_->work->totals;
  return totals ? *totals : session_->model().initial_totals(session_->graph());
}

Evaluate kept_by_client(const std::string& name) {
  return [name](const Network&, const Server&, const Client& client) { return client.kept(name); };
}

}  // namespace hansa::algorithm
