"""An optimizer as the C++ algorithms take it."""

from __future__ import annotations

import copy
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
from hansa.learning.optimizers._scheduling import OptimizerOfRate, ScheduledByRound
from hansa.learning.optimizers._target import Target
from hansa.learning.optimizers._torch import TorchOptimizer, from_torch, of_rate
from hansa.learning.schedules import Schedule

_AnyOptimizer = Optimizer[Any, Any, Any]

# Keras's own that look at no axis of a weight.
_KERAS_ELEMENTWISE = frozenset(
    ["SGD", "Adam", "AdamW", "Adamax", "Nadam", "RMSprop", "Adagrad", "Adadelta", "Ftrl", "Lion"]
)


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
        # For each type of weights so far: the optimizer, and the tensors of its state and of them.
        self._started: list[tuple[_AnyOptimizer, Type, list[Type], list[Type]]] = []
        self._traced: dict[tuple[str, str], ConcreteComputation] = {}

    def _once(self, method: str, native: _core.Type) -> _core.Expr:
        key = method, str(native)
        if key not in self._traced:
            spec = _native_types.from_native(native)
            self._traced[key] = getattr(self, method)(spec)
        return self._traced[key]._native

    def lower(self, is_elementwise: bool) -> _core.learning.Optimizer:
        first, step, get, put = (
            functools.partial(self._once, method)
            for method in ("initialize", "next", "get_hparams", "set_hparams")
        )
        return _core.learning.traced_optimizer(first, step, get, put, is_elementwise)

    def _find(self, state: Type, weights: Type | None = None) -> tuple[_AnyOptimizer, Type]:
        """The optimizer that was started for these, and its state's type with its containers."""
        for optimizer, state_type, in_state, in_weights in reversed(self._started):
            fits = weights is None or _nest.flatten(weights) == in_weights
            if fits and _nest.flatten(state) == in_state:
                return optimizer, state_type
        return self._started[-1][:2]

    def initialize(self, weights: Type) -> ConcreteComputation:
        specs = _nest.map_leaves(_same, weights) if self._on_arrays else tensor_specs(weights)
        optimizer = self._for_specs(specs)
        first = self._trace(lambda: optimizer.initialize(specs))
        state = first.type_signature.result
        self._started.append((optimizer, state, _nest.flatten(state), _nest.flatten(weights)))
        return first

    def next(self, arguments: StructType) -> ConcreteComputation:
        optimizer, state_type = self._find(arguments[0], arguments[1])

        def step(state: Any, weights: Any, gradients: Any) -> Any:
            fresh, moved = optimizer.next(state, weights, gradients)
            # A mapping may come back with its keys in another order.
            return _nest.flatten(fresh, like=state), _nest.flatten(moved, like=weights)

        traced = self._trace(step, state_type, arguments[1], arguments[1])
        wanted = StructType([_nest.flatten(state_type), _nest.flatten(arguments[1])])
        if not wanted.is_assignable_from(traced.type_signature.result):
            raise TypeError(
                f"the optimizer's next must keep the types of the state and the weights, {wanted}, "
                f"but gives {traced.type_signature.result}"
            )
        return traced

    def get_hparams(self, state: Type) -> ConcreteComputation:
        optimizer, state_type = self._find(state)
        return self._trace(optimizer.get_hparams, state_type)

    def set_hparams(self, arguments: StructType) -> ConcreteComputation:
        optimizer, state_type = self._find(arguments[0])
        return self._trace(optimizer.set_hparams, state_type, arguments[1])


def _same(value: Any) -> Any:
    return value


def _lower_keras(
    make: Callable[[], Any], sample: Any, target: Target, rated: bool = False
) -> _core.learning.Optimizer:
    from hansa.learning.optimizers._keras import KerasOptimizer

    kind = type(sample)
    is_own = kind.__module__.partition(".")[0] in ("keras", "tf_keras")
    # Keras 2's legacy optimizers may hold any function of the gradients.
    transforms = getattr(sample, "gradient_transformers", None) or getattr(
        sample, "gradient_aggregator", None
    )
    is_elementwise = is_own and kind.__name__ in _KERAS_ELEMENTWISE and not transforms
    return _Tracer(lambda specs: KerasOptimizer(make, specs, target, rated)).lower(is_elementwise)


def split_schedule(optimizer: Any) -> tuple[Any, Schedule | None]:
    """An optimizer as a builder takes it, and the schedule of its rate by round, if it has one."""
    made = from_torch(optimizer)
    if not callable(made):
        return (made.inner, made.schedule) if isinstance(made, ScheduledByRound) else (made, None)
    sample = made()
    return split_schedule(sample) if isinstance(sample, Optimizer) else (made, None)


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
    target = target or Target(lasts=True)
    if isinstance(made, ScheduledByRound):
        if not target.lasts:
            raise ValueError(f"{what} has the same rate in every round; remove the schedule")
        inner = lower_optimizer(made.inner, what, on_arrays, target=target)
        return inner.with_schedule(made.schedule._computation._native)
    if isinstance(made, BuiltinOptimizer) and made.is_constant:
        return made.native
    if isinstance(made, Optimizer):
        # This one remembers the weights that it was started for.
        fresh = copy.copy if isinstance(made, OptimizerOfRate) else _same
        on_arrays = on_arrays or isinstance(made, TorchOptimizer)
        return _Tracer(lambda _: fresh(made), on_arrays).lower(made._is_elementwise)
    if callable(optimizer) and _is_keras_optimizer(made):
        return _lower_keras(optimizer, made, target)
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
    if isinstance(made[0], ScheduledByRound):
        raise ValueError("the clients' rate already has a schedule; remove the optimizer's own")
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
    return _lower_keras(lambda: make(rates[0]), made[0], target, rated=True)
