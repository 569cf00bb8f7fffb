"""PyTorch's optimizers, by PyTorch's formulas, on Hansa's arrays."""

from __future__ import annotations

import collections
import dataclasses
import inspect
import numbers
import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from hansa._computation import ConcreteComputation
from hansa._errors import shows_users_line
from hansa._torch.versions import check_version
from hansa._types import StructType, TensorType
from hansa.learning import _nest
from hansa.learning._tracing import call, keeps_python, trace
from hansa.learning.optimizers._base import LEARNING_RATE_KEY, Optimizer
from hansa.learning.optimizers._leaves import Moving, as_hparam, filled

_Options = Mapping[str, Any]


@dataclasses.dataclass
class _Slice:
    """One tensor's share of a step. A rule replaces the weight and the slots."""

    weight: Any
    gradient: Any
    slots: dict[str, Any]
    # These two are float64, as Python's numbers are. The first step is number 1.
    rate: Any
    step: Any

    def narrowed(self, scalar: Any) -> Any:
        return scalar.astype(self.weight.dtype)

    def average(self, slot: str, decay: float, value: Any) -> Any:
        self.slots[slot] = self.slots[slot] * decay + value * (1 - decay)
        return self.slots[slot]


def _root(squares: Any) -> Any:
    """The floor gives it a derivative at zero, and is far too small to show beside an epsilon."""
    wide = np.float64 if squares.dtype == np.float64 else np.float32
    return np.sqrt(np.maximum(squares, float(np.finfo(wide).tiny)))


def _sgd(options: _Options, x: _Slice) -> None:
    direction = x.gradient
    if options["momentum"]:
        term = x.gradient
        if options["dampening"]:
            term = term * x.narrowed(1 - options["dampening"] * np.minimum(x.step - 1, 1))
        direction = x.slots["momentum"] = x.slots["momentum"] * options["momentum"] + term
        if options["nesterov"]:
            direction = x.gradient + direction * options["momentum"]
    x.weight -= x.narrowed(x.rate) * direction


def _adam(options: _Options, x: _Slice) -> None:
    first, second = map(float, options["betas"])
    mean = x.average("mean", first, x.gradient)
    square = x.average("square", second, np.square(x.gradient))
    if options["amsgrad"]:
        square = x.slots["largest"] = np.maximum(x.slots["largest"], square)
    scale = _root(square) / x.narrowed(np.sqrt(1 - second**x.step)) + options["eps"]
    x.weight -= x.narrowed(x.rate / (1 - first**x.step)) * (mean / scale)


def _rmsprop(options: _Options, x: _Slice) -> None:
    square = x.average("square", options["alpha"], np.square(x.gradient))
    if options["centered"]:
        square -= np.square(x.average("mean", options["alpha"], x.gradient))
    direction = x.gradient / (_root(square) + options["eps"])
    if options["momentum"]:
        direction = x.slots["momentum"] = x.slots["momentum"] * options["momentum"] + direction
    x.weight -= x.narrowed(x.rate) * direction


@dataclasses.dataclass(frozen=True)
class _Kind:
    rule: Callable[[_Options, _Slice], None]
    # The options that the rule applies.
    options: tuple[str, ...]
    # Each tensor that is kept for a weight, and the option that asks for it, if any must.
    slots: Mapping[str, str | None]


_ADAM = _Kind(
    _adam,
    ("betas", "eps", "amsgrad", "decoupled_weight_decay"),
    {"mean": None, "square": None, "largest": "amsgrad"},
)
_KINDS = {
    "SGD": _Kind(_sgd, ("momentum", "dampening", "nesterov"), {"momentum": "momentum"}),
    "Adam": _ADAM,
    "AdamW": _ADAM,
    "RMSprop": _Kind(
        _rmsprop,
        ("alpha", "eps", "momentum", "centered"),
        {"square": None, "mean": "centered", "momentum": "momentum"},
    ),
}
# The last two only choose among PyTorch's kernels for one formula.
_COMMON = "params", "lr", "weight_decay", "maximize", "foreach", "fused"


def _as_rate(rate: Any) -> Any:
    return np.float32(float(rate)) if isinstance(rate, numbers.Real) else as_hparam(rate)


class TorchOptimizer(Optimizer[Any, Any, Any]):
    """`options` are those of PyTorch's group of parameters. The rate is a hyperparameter."""

    _is_elementwise = True

    def __init__(self, name: str, options: _Options) -> None:
        self.settings = {**options, "class": name}
        self.settings[LEARNING_RATE_KEY] = self.settings.pop("lr")
        self._kind = _KINDS[name]
        self._slots = [x for x, asked in self._kind.slots.items() if not asked or options[asked]]
        self._steps: dict[StructType, ConcreteComputation] = {}

    def set_rate(self, rate: Any) -> None:
        if isinstance(rate, numbers.Real) and not 0 <= float(rate) < np.inf:
            raise ValueError(f"learning_rate must be at least 0, got {rate}")
        if not isinstance(rate, numbers.Real) and not hasattr(rate, "dtype"):
            raise TypeError(f"learning_rate must be a number or a tensor, got {rate!r}")
        self.settings[LEARNING_RATE_KEY] = rate

    @keeps_python
    def initialize(self, specs: Any) -> Any:
        leaves = _nest.flatten(specs)
        return collections.OrderedDict(
            learning_rate=_as_rate(self.settings[LEARNING_RATE_KEY]),
            step=np.int32(0),
            **{slot: tuple(filled(leaf, 0) for leaf in leaves) for slot in self._slots},
        )

    @keeps_python
    @shows_users_line
    def next(self, state: Any, weights: Any, gradients: Any) -> tuple[Any, Any]:
        moving = Moving(weights, gradients)
        if moving.spec not in self._steps:
            scalars = TensorType(np.float32), TensorType(np.int32)
            tensors = [moving.spec] * (2 + len(self._slots))
            self._steps[moving.spec] = trace(self._step, *scalars, *tensors, on_arrays=True)
        slots = [moving.among(state[slot]) for slot in self._slots]
        argument = state[LEARNING_RATE_KEY], state["step"], moving.weights, moving.gradients, *slots
        step, moved, *slots = call(self._steps[moving.spec], argument)
        fresh = {
            x: moving.put_among(state[x], new) for x, new in zip(self._slots, slots, strict=True)
        }
        return collections.OrderedDict({**state, "step": step, **fresh}), moving.put(weights, moved)

    def _step(self, rate: Any, done: Any, *tensors: Any) -> tuple[Any, ...]:
        """From the weights, the gradients and each slot to the step, the weights and each slot."""
        options, step = self.settings, done + 1
        scalars = rate.astype(np.float64), step.astype(np.float64)
        slices = []
        for weight, gradient, *kept in zip(*tensors, strict=True):
            slots = dict(zip(self._slots, kept, strict=True))
            x = _Slice(weight, -gradient if options["maximize"] else gradient, slots, *scalars)
            if options["weight_decay"] and options.get("decoupled_weight_decay"):
                x.weight *= x.narrowed(1 - x.rate * options["weight_decay"])
            elif options["weight_decay"]:
                x.gradient += x.weight * options["weight_decay"]
            self._kind.rule(options, x)
            slices.append(x)
        fresh = [tuple(x.slots[slot] for x in slices) for slot in self._slots]
        return step, tuple(x.weight for x in slices), *fresh

    def get_hparams(self, state: Any) -> Any:
        return collections.OrderedDict(learning_rate=state[LEARNING_RATE_KEY])

    def set_hparams(self, state: Any, hparams: Any) -> Any:
        rate = _as_rate(hparams[LEARNING_RATE_KEY])
        return collections.OrderedDict({**state, LEARNING_RATE_KEY: rate})


def _needs_an_argument(function: Any) -> bool:
    try:
        inspect.signature(function).bind()
    except TypeError:
        return True
    except ValueError:
        return False  # It has no signature.
    return False


def _described(made: Any, parameters: list[Any]) -> TorchOptimizer:
    import torch

    name = type(made).__name__
    if name not in _KINDS or type(made) is not getattr(torch.optim, name):
        raise ValueError(
            f"the optimizer {type(made).__module__}.{name} is not supported; use one of "
            f"torch.optim's {', '.join(_KINDS)}, or write a hansa.learning.optimizers.Optimizer"
        )
    group, *others = made.param_groups
    if others or sorted(map(id, group["params"])) != sorted(map(id, parameters)):
        raise ValueError(
            f"{name}: param_groups are not supported; give it the function's argument whole, and "
            "leave weights out with roles or requires_grad_(False)"
        )
    if made._optimizer_step_pre_hooks or made._optimizer_step_post_hooks:
        raise ValueError(f"{name}: hooks on its step are not supported")
    for option, value in group.items():
        if value and option not in (*_COMMON, *_KINDS[name].options):
            remedy = "; use schedule_learning_rate" if option == "initial_lr" else ""
            raise ValueError(f"{name}: the option {option}={value!r} is not supported{remedy}")
    options = {k: v.item() if torch.is_tensor(v) else v for k, v in group.items() if k != "params"}
    return TorchOptimizer(name, options)


def from_torch(optimizer: Any) -> Any:
    """A `TorchOptimizer` for a function from parameters to one of `torch.optim`.

    Anything that is not meant as such comes back as it is.
    """
    torch = sys.modules.get("torch")
    if torch is None:
        return optimizer
    if isinstance(optimizer, torch.optim.Optimizer):
        raise TypeError(
            "give a function that makes the optimizer, such as "
            f"lambda parameters: torch.optim.{type(optimizer).__name__}(parameters, lr=0.01)"
        )
    if not callable(optimizer) or not _needs_an_argument(optimizer):
        return optimizer
    # Of each rank, so that a choice by shape shows.
    parameters = [torch.nn.Parameter(torch.zeros([2] * rank)) for rank in range(5)]
    made = optimizer(list(parameters))
    if not isinstance(made, torch.optim.Optimizer):
        raise TypeError(
            f"a function of parameters must make one of torch.optim, got {type(made).__name__}"
        )
    check_version()
    return _described(made, parameters)


def checked(optimizer: Any) -> Optimizer[Any, Any, Any]:
    """`from_torch`, which refuses what is no optimizer."""
    optimizer = from_torch(optimizer)
    if not isinstance(optimizer, Optimizer):
        raise TypeError(f"expected an Optimizer, got {type(optimizer).__name__}")
    return optimizer


def of_rate(make: Callable[[Any], Any], rate: float) -> Any:
    """What a function of the rate makes. It may be a function of parameters instead."""
    try:
        made = make(rate)
    except TypeError as error:
        # This is how PyTorch's optimizers answer a number in place of parameters.
        if "torch" not in sys.modules or "'float' object is not iterable" not in str(error):
            raise
        optimizer = from_torch(make)
        optimizer.set_rate(rate)
        return optimizer
    return from_torch(made)
