"""The optimizers of the C++ library, which also run eagerly and inside a user's own traces."""

from __future__ import annotations

import collections
import functools
import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

from hansa import _computation, _core
from hansa._computation import ConcreteComputation
from hansa._errors import shows_users_line
from hansa._types import StructType
from hansa.learning import _nest
from hansa.learning._tracing import call, keeps_python, run_now
from hansa.learning.optimizers._adjusted import adjusted
from hansa.learning.optimizers._base import LEARNING_RATE_KEY, Optimizer
from hansa.learning.optimizers._leaves import Moving, as_hparam, filled
from hansa.learning.optimizers._scheduling import ScheduledByRound
from hansa.learning.schedules import Schedule

# Valid for every setting. C++ is given it in place of a tensor, which goes into the state instead.
_STAND_IN = 0.5

_State = collections.OrderedDict[str, Any]


def _is_number(value: object) -> bool:
    return isinstance(value, numbers.Real)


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
        self._is_elementwise = self.native.is_elementwise
        for name, value in self.settings.items():
            if not _is_number(value) and name not in self._layout:
                raise TypeError(f"{name} is no part of the state, so it must be a plain number")
        self._steps: dict[StructType, ConcreteComputation] = {}

    @functools.cached_property
    def _layout(self) -> _State:
        """The state for one scalar weight. What is kept for each weight is in a tuple."""
        first = _computation.wrap(self.native.initial_state(StructType([np.float32])._native))
        state: _State = run_now(first)
        return state

    @keeps_python
    def initialize(self, specs: Any) -> _State:
        state: _State = collections.OrderedDict()
        for name, first in self._layout.items():
            if isinstance(first, tuple):
                state[name] = _nest.map_leaves(functools.partial(filled, value=first[0]), specs)
            elif name in self.settings:
                given = self.settings[name]
                state[name] = float(given) if _is_number(given) else as_hparam(given)
            else:
                state[name] = first.item()
        return state

    @keeps_python
    @shows_users_line
    def next(self, state: _State, weights: Any, gradients: Any) -> tuple[_State, Any]:
        moving = Moving(weights, gradients)
        slots = {name for name, first in self._layout.items() if isinstance(first, tuple)}
        flat = {x: moving.of(state[x]) if x in slots else state[x] for x in self._layout}
        if moving.spec not in self._steps:
            self._steps[moving.spec] = _computation.wrap(self.native.step(moving.spec._native))
        fresh, moved = call(self._steps[moving.spec], (flat, moving.weights, moving.gradients))
        for name in slots:
            fresh[name] = moving.put(state[name], fresh[name])
        return fresh, moving.put(weights, moved)

    @keeps_python
    def get_hparams(self, state: _State) -> _State:
        return collections.OrderedDict((n, state[n]) for n in self._layout if n in self.settings)

    @keeps_python
    def set_hparams(self, state: _State, hparams: Mapping[str, Any]) -> _State:
        known = self.get_hparams(state)
        for name in hparams:
            if name not in known:
                raise KeyError(f"'{name}' is none of the hyperparameters {list(known)}")
        return collections.OrderedDict({**state, **{n: as_hparam(x) for n, x in hparams.items()}})

    def __repr__(self) -> str:
        return f"<optimizer {self.kind} {self.settings | self.options}>"


def _take_schedule(defaults: Mapping[str, Any], parameters: dict[str, Any]) -> Schedule | None:
    """Leaves a plain rate in `parameters`."""
    rate = parameters.get(LEARNING_RATE_KEY, defaults[LEARNING_RATE_KEY])
    table = parameters.pop("schedule", None)
    if table is not None:
        if not isinstance(table, Mapping):
            raise TypeError(
                'schedule must be a table such as {"kind": "cosine", "rounds": 100}, got '
                f"{table!r}; give one of hansa.learning.schedules as the learning_rate"
            )
        return Schedule(learning_rate=rate, **{"kind": "constant", **table})
    if not isinstance(rate, Schedule):
        return None
    parameters[LEARNING_RATE_KEY] = rate.learning_rate
    return rate


@shows_users_line
def build_optimizer(kind: str, **parameters: Any) -> Optimizer[Any, Any, Any]:
    """The optimizer that an experiment file calls `kind`, with the same parameters and defaults.

    `learning_rate` may also be one of `hansa.learning.schedules`.
    """
    defaults = dict(_core.learning.optimizer_defaults(kind))
    schedule = _take_schedule(defaults, parameters)
    # C++ builds these into the step, so it can take only numbers.
    around = {
        x: parameters.pop(x, None) for x in ("weight_decay", "clip_norm") if defaults[x] is None
    }
    around = {name: amount for name, amount in around.items() if amount is not None}
    optimizer: Optimizer[Any, Any, Any]
    if all(map(_is_number, around.values())):
        optimizer = BuiltinOptimizer(kind, **parameters, **around)
    else:
        optimizer = BuiltinOptimizer(kind, **parameters)
        for name, amount in around.items():
            optimizer = adjusted(optimizer, name, amount)
    return optimizer if schedule is None else ScheduledByRound(optimizer, schedule)


def build_sgdm(
    learning_rate: Any = 0.01,
    momentum: Any = None,
    *,
    weight_decay: Any = None,
    clip_norm: Any = None,
) -> Optimizer[Any, Any, Any]:
    """Gradient descent: `a = momentum * a + gradient`, and `weights -= learning_rate * a`."""
    momentum = 0.0 if momentum is None else momentum
    return build_optimizer(
        "sgd",
        learning_rate=learning_rate,
        momentum=momentum,
        weight_decay=weight_decay,
        clip_norm=clip_norm,
    )


def build_adam(
    learning_rate: Any,
    beta_1: Any = 0.9,
    beta_2: Any = 0.999,
    epsilon: Any = 1e-7,
    *,
    weight_decay: Any = None,
    clip_norm: Any = None,
) -> Optimizer[Any, Any, Any]:
    """Adam (Kingma and Ba 2015), with its bias correction."""
    return build_optimizer(
        "adam",
        learning_rate=learning_rate,
        beta_1=beta_1,
        beta_2=beta_2,
        epsilon=epsilon,
        weight_decay=weight_decay,
        clip_norm=clip_norm,
    )


def build_adamw(
    learning_rate: Any,
    beta_1: Any = 0.9,
    beta_2: Any = 0.999,
    epsilon: Any = 1e-7,
    weight_decay: Any = 0.004,
    *,
    clip_norm: Any = None,
) -> Optimizer[Any, Any, Any]:
    """Adam with decoupled weight decay (Loshchilov and Hutter 2019)."""
    return build_optimizer(
        "adamw",
        learning_rate=learning_rate,
        beta_1=beta_1,
        beta_2=beta_2,
        epsilon=epsilon,
        weight_decay=weight_decay,
        clip_norm=clip_norm,
    )


def build_yogi(
    learning_rate: Any,
    beta_1: Any = 0.9,
    beta_2: Any = 0.999,
    epsilon: Any = 1e-3,
    initial_preconditioner_value: float = 1e-6,
    *,
    weight_decay: Any = None,
    clip_norm: Any = None,
) -> Optimizer[Any, Any, Any]:
    """Yogi (Zaheer et al. 2018), with Adam's bias correction."""
    return build_optimizer(
        "yogi",
        learning_rate=learning_rate,
        beta_1=beta_1,
        beta_2=beta_2,
        epsilon=epsilon,
        initial_preconditioner_value=float(initial_preconditioner_value),
        weight_decay=weight_decay,
        clip_norm=clip_norm,
    )


def build_adagrad(
    learning_rate: Any,
    initial_preconditioner_value: float = 0.1,
    epsilon: Any = 1e-7,
    *,
    weight_decay: Any = None,
    clip_norm: Any = None,
) -> Optimizer[Any, Any, Any]:
    """Divides the gradient by the root of the sum of its squares so far."""
    return build_optimizer(
        "adagrad",
        learning_rate=learning_rate,
        initial_preconditioner_value=float(initial_preconditioner_value),
        epsilon=epsilon,
        weight_decay=weight_decay,
        clip_norm=clip_norm,
    )


def build_rmsprop(
    learning_rate: Any,
    decay: Any = 0.9,
    epsilon: Any = 1e-7,
    *,
    weight_decay: Any = None,
    clip_norm: Any = None,
) -> Optimizer[Any, Any, Any]:
    """Divides the gradient by the root of a moving mean of its squares."""
    return build_optimizer(
        "rmsprop",
        learning_rate=learning_rate,
        decay=decay,
        epsilon=epsilon,
        weight_decay=weight_decay,
        clip_norm=clip_norm,
    )
