// What the files of the submodule `learning` share.
#pragma once

#include "bindings/common.h"
#include "hansa/learning/processes.h"
#include "hansa/local/splice.h"

namespace hansa::python {

/// The result of a local computation that Python has traced, as part of `graph`.
inline Symbols splice(const Computation& function, const std::optional<Symbols>& argument,
                      const GraphBuilder& graph) {
  return deserialize_and_call_tf_computation(function.expr(), argument, graph).result;
}

/// `initialize` and `next`; a learning process's `get_model_weights` and `set_model_weights`; the
/// two for the hyperparameters, which Python may leave out; and any `initial_client_state`.
using Parts = std::vector<Expr>;

inline std::optional<learning::Hparams> hparams_at(const Parts& parts, size_t index) {
  if (parts.size() <= index) return std::nullopt;
  return learning::Hparams{Computation(parts[index]), Computation(parts.at(index + 1))};
}

template <typename Process>
Process process_of(const Parts& parts) {
  const auto part = [&](size_t index) { return Computation(parts.at(index)); };
  if constexpr (std::is_same_v<Process, learning::LearningProcess>) {
    return {part(0), part(1), part(2), part(3), hparams_at(parts, 4)};
  } else if constexpr (requires(Process process) { process.hparams; }) {
    return {part(0), part(1), hparams_at(parts, 2)};
  } else {
    return {part(0), part(1)};
  }
}

template <typename Process>
std::optional<Process> process_of(const std::optional<Parts>& parts) {
  return parts ? std::optional(process_of<Process>(*parts)) : std::nullopt;
}

template <typename Process>
Parts parts_of(const Process& process) {
  constexpr bool kLearns = std::is_same_v<Process, learning::LearningProcess>;
  Parts parts = {process.initialize.expr(), process.next.expr()};
  if constexpr (kLearns)
    parts.insert(parts.end(), {process.get_model_weights.expr(), process.set_model_weights.expr()});
  if constexpr (requires { process.hparams; })
    parts.insert(parts.end(), {process.hparams.get.expr(), process.hparams.set.expr()});
  if constexpr (kLearns) {
    if (process.initial_client_state) parts.push_back(process.initial_client_state->expr());
  }
  return parts;
}

inline std::optional<Computation> computation_of(const std::optional<Expr>& expr) {
  return expr ? std::optional(Computation(*expr)) : std::nullopt;
}

void bind_learning_models(nb::module_& m);
void bind_learning_optimizers(nb::module_& m);
void bind_learning_variants(nb::module_& m);

}  // namespace hansa::python
