"""An optimizer as the C++ algorithms take it."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from hansa import _core, _native_types
from hansa._computation import ConcreteComputation
from hansa._types import StructType, Type
from hansa.learning import _nest
from hansa.learning._keras_objects import is_keras
from hansa.learning._tracing import tensor_specs, trace, uses_tensorflow
from hansa.learning.optimizers._base import LEARNING_RATE_KEY, Optimizer
from hansa.learning.optimizers._builtin import BuiltinOptimizer
from hansa.learning.optimizers._scheduling import OptimizerOfRate
from hansa.learning.optimizers._target import Target
from hansa.learning.optimizers._torch import TorchOptimizer, from_torch, of_rate

_AnyOptimizer = Optimizer[Any, Any, Any]


def _is_keras_optimizer(value: object) -> bool:
    return is_keras(value, "optimizers.Optimizer") or (
        uses_tensorflow() and hasattr(value, "apply_gradients")
    )


class _Tracer:
    """Traces an optimizer's methods for the types that C++ asks for."""

    def __init__(self, for_specs: Callable[[Any], _AnyOptimizer], on_arrays: bool = False) -> None:
        self._on_arrays = on_arrays or not uses_tensorflow()
        self._trace = functools.partial(trace, on_arrays=on_arrays)
        self._for_specs = for_specs
        self._optimizer: _AnyOptimizer
        self._traced: dict[tuple[str, str], ConcreteComputation] = {}

    def _once(self, method: str, native: _core.Type) -> _core.Expr:
        key = method, str(native)
        if key not in self._traced:
            spec = _native_types.from_native(native)
            self._traced[key] = getattr(self, method)(spec)
        return self._traced[key]._native

    def lower(self) -> _core.learning.Optimizer:
        methods = "initialize", "next", "get_hparams", "set_hparams"
        return _core.learning.traced_optimizer(*(functools.partial(self._once, m) for m in methods))

    def initialize(self, weights: Type) -> ConcreteComputation:
        specs = _nest.map_leaves(_same, weights) if self._on_arrays else tensor_specs(weights)
        self._optimizer = self._for_specs(specs)
        first = self._trace(lambda: self._optimizer.initialize(specs))
        self._state_type = first.type_signature.result
        return first

    def next(self, arguments: StructType) -> ConcreteComputation:
        def step(state: Any, weights: Any, gradients: Any) -> Any:
            fresh, moved = self._optimizer.next(state, weights, gradients)
            # A mapping may come back with its keys in another order.
            return _nest.flatten(fresh, like=state), _nest.flatten(moved, like=weights)

        traced = self._trace(step, self._state_type, arguments[1], arguments[1])
        wanted = StructType([_nest.flatten(self._state_type), _nest.flatten(arguments[1])])
        if not wanted.is_assignable_from(traced.type_signature.result):
            raise TypeError(
                f"the optimizer's next must keep the types of the state and the weights, {wanted}, "
                f"but gives {traced.type_signature.result}"
            )
        return traced

    def get_hparams(self, _: Type) -> ConcreteComputation:
        return self._trace(self._optimizer.get_hparams, self._state_type)

    def set_hparams(self, arguments: StructType) -> ConcreteComputation:
        return self._trace(self._optimizer.set_hparams, self._state_type, arguments[1])


def _same(value: Any) -> Any:
    return value


def _lower_keras(
    make: Callable[[], Any], target: Target, rated: bool = False
) -> _core.learning.Optimizer:
    from hansa.learning.optimizers._keras import KerasOptimizer

    return _Tracer(lambda specs: KerasOptimizer(make, specs, target, rated)).lower()


def lower_optimizer(
    optimizer: Any,
    what: str = "the optimizer",
    on_arrays: bool = False,
    *,
    target: Target | None = None,
) -> _core.learning.Optimizer:
    """Takes an `Optimizer`, or a function that makes one or a Keras optimizer.

    Without a `target`, it is a server's optimizer for weights that have no names.
    """
    optimizer = from_torch(optimizer)
    made = optimizer() if callable(optimizer) else optimizer
    if isinstance(made, BuiltinOptimizer) and made.is_constant:
        return made.native
    if isinstance(made, Optimizer):
        return _Tracer(lambda _: made, on_arrays or isinstance(made, TorchOptimizer)).lower()
    if callable(optimizer) and _is_keras_optimizer(made):
        return _lower_keras(optimizer, target or Target(lasts=True))
    raise TypeError(
        f"{what} must be an Optimizer, such as build_sgdm(0.1), or a function that makes a Keras "
        f"optimizer; got {type(made).__name__}"
    )


def _other_settings(optimizer: Any, rate: float) -> Any:
    """Its settings but for the learning rate, if that is `rate`; else `None`."""
    is_builtin = isinstance(optimizer, BuiltinOptimizer) and optimizer.is_constant
    if is_builtin or isinstance(optimizer, TorchOptimizer):
        settings = {**optimizer.settings, **(optimizer.options if is_builtin else {})}
    elif _is_keras_optimizer(optimizer):
        settings = {**optimizer.get_config(), "name": None}
    else:
        return None
    return settings if settings.pop(LEARNING_RATE_KEY) == rate else None


def lower_optimizer_of_rate(
    make: Callable[[Any], Any], on_arrays: bool, target: Target
) -> _core.learning.Optimizer:
    """For a function from a rate to an optimizer. The rate is the result's `learning_rate`."""
    # Two trials show whether the function does nothing with the rate but pass it on.
    rates = 0.25, 0.5
    made = [of_rate(make, rate) for rate in rates]
    first, second = map(_other_settings, made, rates)
    passes_on = first is not None and first == second
    if isinstance(made[0], Optimizer) and (passes_on or not isinstance(made[0], TorchOptimizer)):
        rated = made[0] if passes_on else OptimizerOfRate(make, rates[0])
        return lower_optimizer(rated, on_arrays=on_arrays)
    if not passes_on:
        raise TypeError(
            "client_optimizer_fn must make an Optimizer, or one of Keras or PyTorch whose learning "
            f"rate is its argument; got {made[0]!r}"
        )
    return _lower_keras(lambda: make(rates[0]), target, rated=True)
