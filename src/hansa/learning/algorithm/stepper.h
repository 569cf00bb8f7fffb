// An optimizer as a value: its state is carried through a fold, beside the weights.
#pragma once

#include <tuple>

#include "hansa/learning/algorithm/weights.h"
#include "hansa/learning/optimizers.h"

namespace hansa::algorithm {

class Stepper {
 public:
  /// For the tensors that `like` has. `hparams` take the place of the optimizer's own of the same
  /// names.
  Stepper(learning::Optimizer optimizer, const Weights& like, Symbols hparams = {});

  Symbols start() const;
  /// The next state and weights. Tensors that it is not for stay as they are.
  std::tuple<Symbols, Weights> next(const Symbols& state, const Weights& weights,
                                    const Weights& gradient) const;
  /// Such as "learning_rate", as a float32. Throws a `ValueError` if the optimizer has none.
  Symbol hparam(const std::string& name) const;

  /// `saved(start())`, but with the optimizer's own hyperparameters, and so the same in each round.
  Symbols first_saved() const;
  /// A state as it is kept from round to round, whatever the kernels' layouts are.
  Symbols saved(const Symbols& state) const;
  /// The way back, with this round's hyperparameters.
  Symbols resumed(const Symbols& saved) const;

 private:
  Symbols as_given(const Weights& weights) const;
  Symbols tuned(const Symbols& state) const;
  Symbols with_slots(const Symbols& state, bool to_held) const;

  learning::Optimizer optimizer_;
  Weights like_;
  Symbols hparams_;
  /// The structure in which the optimizer is given tensors.
  Type structure_;
};

}  // namespace hansa::algorithm
