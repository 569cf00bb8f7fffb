"""Weight decay and clipping around any optimizer."""

from __future__ import annotations

import numbers
from collections.abc import Callable
from typing import Any

from hansa import _computation, _core
from hansa._computation import ConcreteComputation
from hansa._errors import shows_users_line
from hansa._types import StructType
from hansa.learning._tracing import call
from hansa.learning.optimizers._base import Optimizer
from hansa.learning.optimizers._leaves import Moving, as_hparam
from hansa.learning.optimizers._scheduling import ScheduledByRound
from hansa.learning.optimizers._torch import checked

_AnyOptimizer = Optimizer[Any, Any, Any]


class _Adjusted(_AnyOptimizer):
    """`inner`, on gradients that the key `name` of an experiment file has changed."""

    def __init__(self, inner: _AnyOptimizer, name: str, amount: Any) -> None:
        if isinstance(amount, numbers.Real):
            # It refuses what is out of range.
            _core.learning.declared_optimizer("sgd", {name: amount})
        elif not hasattr(amount, "dtype"):
            raise TypeError(f"{name} must be a number or a tensor, got {amount!r}")
        self._inner, self._name, self._amount = inner, name, amount
        self._is_elementwise = inner._is_elementwise
        self._changes: dict[StructType, ConcreteComputation] = {}

    def initialize(self, specs: Any) -> Any:
        return self._inner.initialize(specs)

    def next(self, state: Any, weights: Any, gradients: Any) -> tuple[Any, Any]:
        moving = Moving(weights, gradients)
        if moving.spec not in self._changes:
            native = _core.learning.adjusted_gradients(self._name, moving.spec._native)
            self._changes[moving.spec] = _computation.wrap(native)
        argument = moving.weights, moving.gradients, as_hparam(self._amount)
        changed = call(self._changes[moving.spec], argument)
        return self._inner.next(state, weights, moving.put(moving.all_gradients, changed))

    def get_hparams(self, state: Any) -> Any:
        return self._inner.get_hparams(state)

    def set_hparams(self, state: Any, hparams: Any) -> Any:
        return self._inner.set_hparams(state, hparams)


def adjusted(optimizer: _AnyOptimizer, name: str, amount: Any) -> _AnyOptimizer:
    """A schedule stays outermost, where a builder looks for it."""
    if isinstance(optimizer, ScheduledByRound):
        return ScheduledByRound(_Adjusted(optimizer.inner, name, amount), optimizer.schedule)
    return _Adjusted(optimizer, name, amount)


@shows_users_line
def with_weight_decay(
    optimizer: _AnyOptimizer | Callable[[Any], Any], strength: Any
) -> _AnyOptimizer:
    """Adds `strength` times the weights to the gradients, before `optimizer` sees them."""
    return adjusted(checked(optimizer), "weight_decay", strength)


@shows_users_line
def with_gradient_clipping(
    optimizer: _AnyOptimizer | Callable[[Any], Any], norm: Any
) -> _AnyOptimizer:
    """Scales the gradients down, if need be, so that their joint L2 norm is at most `norm`."""
    return adjusted(checked(optimizer), "clip_norm", norm)
