// What a round asks of its clients' results. `reductions.h` later chooses the aggregators.
#include <algorithm>

#include "hansa/learning/algorithm/session.h"
#include "hansa/local/leafwise.h"
#include "hansa/ops/arrays.h"

namespace hansa::algorithm {
namespace {

using internal::Reduction;
using internal::Returned;
using internal::Session;
using Kind = Reduction::Kind;

bool is_plain(const Session& session) {
  const aggregators::Factory& factory = session.options.aggregator;
  return factory.is_plain && factory.weighted && !session.weights_are_sent &&
         !session.clients.scale_updates;
}

Symbols tensors_of(const Part& part, bool as_held) {
  const auto* weights = std::get_if<Weights>(&part);
  if (weights == nullptr) return std::get<Symbols>(part);
  return Symbols::from_leaves(as_held ? weights->held() : weights->tensors(),
                              Session::structure_of(*weights));
}

Part part_like(const Part& like, const Symbols& tensors, bool as_held) {
  const auto* weights = std::get_if<Weights>(&like);
  if (weights == nullptr) return tensors;
  return as_held ? weights->with_held(tensors.leaves()) : weights->with_tensors(tensors.leaves());
}

/// `part`, with `sign` times `origin` added to the tensors that this has.
Part shifted(const Part& part, const std::optional<Weights>& origin, int sign) {
  if (!origin) return part;
  const auto& weights = std::get<Weights>(part);
  const Weights own = weights.only(*origin);
  return weights.replace(sign < 0 ? own - *origin : own + *origin);
}

Symbols as_numbers(const Symbols& tensors, bool as_floats) {
  return map_leaves(tensors, [&](const Symbol& x) {
    if (!x.shape().is_static()) {
      throw TypeError("a client's result must have one known shape for all, but it is {}",
                      x.info().spec());
    }
    if (is_floating(x.dtype())) return x;
    return cast(x, as_floats                   ? DType::kFloat32
                   : x.dtype() == DType::kBool ? DType::kInt32
                                               : x.dtype());
  });
}

/// A sum that was taken in floats gets the dtype that it would have had.
Symbols as_sums_of(const Symbols& sums, const Symbols& tensors) {
  return map_leaves(sums, tensors, [](const Symbol& sum, const Symbol& x) {
    if (is_floating(x.dtype()) || !is_floating(sum.dtype())) return sum;
    return cast(round(sum), x.dtype() == DType::kBool ? DType::kInt32 : x.dtype());
  });
}

/// `make` fills in the clients' side.
Symbols reduce(Session& session, Kind kind, const std::function<void(Reduction&)>& make) {
  session.check_at_server("a reduction");
  Reduction reduction{kind, session.work->last_piece};
  session.recording.within(reduction.piece, [&] { make(reduction); });
  const Symbols needs = Symbols::tuple({reduction.value, reduction.weight});
  Type type = reduction.value.type();
  if (kind == Kind::kCollect) {
    std::vector<Type> stacks;
    for (const Type& leaf : needs.type().leaves())
      stacks.push_back(Type::tensor(leaf.dtype(), Shape{kUnknown}.concat(leaf.shape())));
    type = Type::tuple(stacks);
  }
  reduction.result = session.recording.input(type, needs);
  return session.reductions.emplace_back(std::move(reduction)).result;
}

std::optional<size_t> if_weights(const Session& session, size_t index) {
  return std::holds_alternative<Weights>(session.returned.at(index).value) ? std::optional(index)
                                                                           : std::nullopt;
}

Part total_of(Session& session, size_t index, Kind kind, bool as_floats) {
  const Returned& returned = session.returned.at(index);
  Symbols tensors;
  const Symbols sums = reduce(session, kind, [&](Reduction& reduction) {
    reduction.of_weights = if_weights(session, index);
    tensors = tensors_of(returned.value, true);
    reduction.value = leafwise::zero_unless(returned.counts, as_numbers(tensors, as_floats));
    reduction.weight = cast(returned.counts, DType::kFloat32);
  });
  return part_like(returned.value, as_sums_of(sums, tensors), true);
}

Symbol size_with(Session& session, const Symbol& counts) {
  const bool is_latest = internal::Key(counts) == session.work->counts;
  if (is_latest && session.size) return *session.size;
  Symbol size = reduce(session, Kind::kSize, [&](Reduction& reduction) {
    reduction.value = reduction.weight = cast(counts, DType::kFloat32);
  });
  if (is_latest) session.size = size;
  return size;
}

}  // namespace

Part Results::mean(const std::optional<Results>& weight,
                   const std::optional<aggregators::Factory>& factory) const {
  Session& session = *session_;
  Returned& returned = session.returned.at(index_);
  const bool is_usual = !weight && !factory;
  if (is_usual && returned.mean) return *returned.mean;
  // Any other aggregator is shown the model's own layouts.
  const bool as_held = is_plain(session) && !factory;
  // What clips, rounds, attacks or adds noise must act on the change of trained weights.
  const std::optional<Weights> origin = as_held ? std::nullopt : returned.origin;
  const Symbols mean = reduce(session, Kind::kMean, [&](Reduction& reduction) {
    reduction.factory = factory;
    reduction.of_weights = if_weights(session, index_);
    Symbol counts = returned.counts;
    reduction.weight = cast(counts, DType::kFloat32);
    if (weight) {
      const Returned& given = session.returned.at(weight->index_);
      const auto* number = std::get_if<Symbols>(&given.value);
      if (number == nullptr || number->is_struct() || !number->symbol().shape().is_scalar())
        throw TypeError("a mean's weight must be one number from each client");
      reduction.weighed_by = number->symbol();
      counts = logical_and(counts, given.counts);
      reduction.weight = leafwise::zero_unless(counts, cast(*number, DType::kFloat32));
      reduction.weighting =
          given.is_of_options ? Reduction::Weighting::kOfOptions : Reduction::Weighting::kOwn;
    }
    reduction.value = leafwise::zero_unless(
        counts, as_numbers(tensors_of(shifted(returned.value, origin, -1), as_held), true));
  });
  Part result = shifted(part_like(returned.value, mean, as_held), origin, 1);
  if (is_usual) returned.mean = result;
  return result;
}

Part Results::sum() const {
  Session& session = *session_;
  const Returned& returned = session.returned.at(index_);
  if (is_plain(session)) return total_of(session, index_, Kind::kSum, false);
  const Symbols means = tensors_of(mean(), true);
  const Symbol size = size_with(session, returned.counts);
  const Symbols sums = leafwise::zero_unless(size > 0, leafwise::scale(means, size));
  return part_like(returned.value, as_sums_of(sums, tensors_of(returned.value, true)), true);
}

Part Results::exact_sum() const {
  return total_of(*session_, index_, Kind::kExactSum, !is_plain(*session_));
}

Part Results::collect() const {
  const Returned& returned = session_->returned.at(index_);
  Symbols tensors;
  std::vector<Symbol> stacks = reduce(*session_, Kind::kCollect, [&](Reduction& reduction) {
                                 tensors = tensors_of(returned.value, false);
                                 (void)as_numbers(tensors, false);
                                 reduction.value = leafwise::zero_unless(returned.counts, tensors);
                                 reduction.weight = cast(returned.counts, DType::kFloat32);
                               }).leaves();
  const Symbol rows = reshape(session_->graph().apply("Where", {stacks.back() > 0}), {-1});
  stacks.pop_back();
  for (Symbol& stack : stacks) stack = gather(stack, rows);
  return part_like(returned.value, tensors.with_leaves(stacks), false);
}

Symbol Cohort::size() const {
  if (!session_->work) throw ValueError("the cohort's size is known once it has been mapped");
  return size_with(*session_, session_->work->counts);
}

}  // namespace hansa::algorithm
