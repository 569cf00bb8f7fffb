"""One step of a model, as the algorithms see it."""

import numpy as np

import hansa
from hansa import _computation, _core
from hansa._types import to_type
from hansa.arrays._array import Array
from hansa.learning import _nest
from hansa.learning.models._lowered import lower_model


class Step:
    def __init__(self, model, batch, training=True):
        lowered = lower_model(model)
        self._step = _computation.wrap(lowered.native.step(training))
        self.weights = _computation.wrap(lowered.native.initial_weights())()
        totals = self._step.type_signature.parameter[1]
        self._rest = _nest.map_leaves(lambda x: np.zeros(x.shape, x.dtype), totals), batch

    def result(self):
        return self._step((self.weights, *self._rest))

    def gradients(self, loss, with_own=False):
        """Of a function of the step's result, for each trainable weight; then the step's own."""

        @hansa.arrays.local_computation(to_type(self._step.type_signature.parameter))
        def derive(argument):
            weights = [("", _core.Symbols(x._symbol)) for x in _nest.flatten(argument[0][0])]
            result = self._step(argument)
            found = _core.local.gradients(loss(result)._symbol, _core.Symbols.struct(weights))
            arrays = [Array(x) for x in found.leaves()]
            return (arrays, _nest.flatten(result["gradients"])) if with_own else arrays

        return derive((self.weights, *self._rest))
