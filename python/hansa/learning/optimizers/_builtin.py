"""The optimizers of the C++ library, which also run eagerly and inside a user's own traces."""

from __future__ import annotations

import collections
import functools
import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

from hansa import _computation, _core, _execution, _foreign, _values
from hansa._computation import ConcreteComputation
from hansa._errors import shows_users_line
from hansa._types import StructType, TensorType
from hansa.learning import _nest
from hansa.learning._tracing import call, keeps_python
from hansa.learning.optimizers._base import (
    Optimizer,
    check_weights_gradients_match,
    dtype_of,
    handle_indexed_slices_gradients,
)

# Valid for every setting. C++ is given it in place of a tensor, which goes into the state instead.
_STAND_IN = 0.5

_State = collections.OrderedDict[str, Any]


def _is_number(value: object) -> bool:
    return isinstance(value, numbers.Real)


def _filled(spec: Any, value: Any) -> Any:
    if _foreign.adapter_for(spec) is None:
        return np.full(spec.shape, value, spec.dtype)
    import tensorflow as tf

    return tf.fill(list(spec.shape), tf.constant(value, spec.dtype))


class BuiltinOptimizer(Optimizer[_State, Any, Mapping[str, Any]]):
    """A declared optimizer. `given` are its parameters, under their names in the state."""

    def __init__(self, kind: str, /, **given: Any) -> None:
        defaults = dict(_core.learning.optimizer_defaults(kind))
        # Only a real number may be a hyperparameter, and so a tensor.
        self.settings: dict[str, Any] = {
            name: given.get(name, default)
            for name, default in defaults.items()
            if isinstance(default, float)
        }
        for name, value in self.settings.items():
            if not _is_number(value) and not hasattr(value, "dtype"):
                raise TypeError(f"{name} must be a number or a tensor, got {value!r}")
        self.kind = kind
        self.options = {name: value for name, value in given.items() if name not in self.settings}
        self.is_constant = all(map(_is_number, self.settings.values()))
        reals = {n: float(x) if _is_number(x) else _STAND_IN for n, x in self.settings.items()}
        self.native = _core.learning.declared_optimizer(kind, self.options | reals)
        for name, value in self.settings.items():
            if not _is_number(value) and name not in self._layout:
                raise TypeError(f"{name} is no part of the state, so it must be a plain number")
        self._steps: dict[StructType, ConcreteComputation] = {}

    @functools.cached_property
    def _layout(self) -> _State:
        """The state for one scalar weight. What is kept for each weight is in a tuple."""
        first = _computation.wrap(self.native.initial_state(StructType([np.float32])._native))
        value = _execution.current_runtime().run(first._native, None, 0)
        state: _State = _values.from_unpacked(value, first.type_signature.result)
        return state

    @keeps_python
    def initialize(self, specs: Any) -> _State:
        state: _State = collections.OrderedDict()
        for name, first in self._layout.items():
            if isinstance(first, tuple):
                state[name] = _nest.map_leaves(functools.partial(_filled, value=first[0]), specs)
            elif name in self.settings:
                given = self.settings[name]
                state[name] = float(given) if _is_number(given) else given
            else:
                state[name] = first.item()
        return state

    @keeps_python
    @shows_users_line
    def next(self, state: _State, weights: Any, gradients: Any) -> tuple[_State, Any]:
        gradients = handle_indexed_slices_gradients(gradients)
        check_weights_gradients_match(weights, gradients)
        values, slopes = _nest.flatten(weights), _nest.flatten(gradients, like=weights)
        moving = [index for index, slope in enumerate(slopes) if slope is not None]

        def chosen(whole: Any) -> tuple[Any, ...]:
            leaves = _nest.flatten(whole, like=weights)
            return tuple(leaves[index] for index in moving)

        def merged(whole: Any, part: Any) -> Any:
            leaves = dict(enumerate(_nest.flatten(whole, like=weights)))
            leaves.update(zip(moving, part, strict=True))
            return _nest.pack(weights, leaves.values())

        slots = {name for name, first in self._layout.items() if isinstance(first, tuple)}
        flat = {
            name: chosen(state[name]) if name in slots else state[name] for name in self._layout
        }
        spec = StructType(
            [TensorType(dtype_of(values[at]), getattr(values[at], "shape", ())) for at in moving]
        )
        if spec not in self._steps:
            self._steps[spec] = _computation.wrap(self.native.step(spec._native))
        fresh, moved = call(self._steps[spec], (flat, chosen(weights), chosen(gradients)))
        for name in slots:
            fresh[name] = merged(state[name], fresh[name])
        return fresh, merged(weights, moved)

    @keeps_python
    def get_hparams(self, state: _State) -> _State:
        return collections.OrderedDict((n, state[n]) for n in self._layout if n in self.settings)

    @keeps_python
    def set_hparams(self, state: _State, hparams: Mapping[str, Any]) -> _State:
        known = self.get_hparams(state)
        for name in hparams:
            if name not in known:
                raise KeyError(f"'{name}' is none of the hyperparameters {list(known)}")
        return collections.OrderedDict({**state, **hparams})

    def __repr__(self) -> str:
        return f"<optimizer {self.kind} {self.settings | self.options}>"


@shows_users_line
def build_optimizer(kind: str, **parameters: Any) -> Optimizer[Any, Any, Any]:
    """The optimizer that an experiment file calls `kind`, with the same parameters and defaults."""
    return BuiltinOptimizer(kind, **parameters)


def build_sgdm(learning_rate: Any = 0.01, momentum: Any = None) -> Optimizer[Any, Any, Any]:
    """Gradient descent: `a = momentum * a + gradient`, and `weights -= learning_rate * a`."""
    momentum = 0.0 if momentum is None else momentum
    return BuiltinOptimizer("sgd", learning_rate=learning_rate, momentum=momentum)


def build_adam(
    learning_rate: Any, beta_1: Any = 0.9, beta_2: Any = 0.999, epsilon: Any = 1e-7
) -> Optimizer[Any, Any, Any]:
    """Adam (Kingma and Ba 2015), with its bias correction."""
    return BuiltinOptimizer(
        "adam",
        learning_rate=learning_rate,
        beta_1=beta_1,
        beta_2=beta_2,
        epsilon=epsilon,
    )


def build_adamw(
    learning_rate: Any,
    beta_1: Any = 0.9,
    beta_2: Any = 0.999,
    epsilon: Any = 1e-7,
    weight_decay: Any = 0.004,
) -> Optimizer[Any, Any, Any]:
    """Adam with decoupled weight decay (Loshchilov and Hutter 2019)."""
    return BuiltinOptimizer(
        "adamw",
        learning_rate=learning_rate,
        beta_1=beta_1,
        beta_2=beta_2,
        epsilon=epsilon,
        weight_decay=weight_decay,
    )


def build_yogi(
    learning_rate: Any,
    beta_1: Any = 0.9,
    beta_2: Any = 0.999,
    epsilon: Any = 1e-3,
    initial_preconditioner_value: float = 1e-6,
) -> Optimizer[Any, Any, Any]:
    """Yogi (Zaheer et al. 2018), with Adam's bias correction."""
    return BuiltinOptimizer(
        "yogi",
        learning_rate=learning_rate,
        beta_1=beta_1,
        beta_2=beta_2,
        epsilon=epsilon,
        initial_preconditioner_value=float(initial_preconditioner_value),
    )


def build_adagrad(
    learning_rate: Any, initial_preconditioner_value: float = 0.1, epsilon: Any = 1e-7
) -> Optimizer[Any, Any, Any]:
    """Divides the gradient by the root of the sum of its squares so far."""
    return BuiltinOptimizer(
        "adagrad",
        learning_rate=learning_rate,
        initial_preconditioner_value=float(initial_preconditioner_value),
        epsilon=epsilon,
    )


def build_rmsprop(
    learning_rate: Any, decay: Any = 0.9, epsilon: Any = 1e-7
) -> Optimizer[Any, Any, Any]:
    """Divides the gradient by the root of a moving mean of its squares."""
    return BuiltinOptimizer("rmsprop", learning_rate=learning_rate, decay=decay, epsilon=epsilon)
