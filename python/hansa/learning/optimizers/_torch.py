"""PyTorch's optimizers, by PyTorch's formulas, on Hansa's arrays."""

from __future__ import annotations

import collections
import dataclasses
import inspect
import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from hansa._torch.versions import check_version
from hansa.arrays._array import apply, indices, traced
from hansa.learning import _nest
from hansa.learning.optimizers._base import LEARNING_RATE_KEY, Optimizer, dtype_of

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
    scale = np.sqrt(square) / x.narrowed(np.sqrt(1 - second**x.step)) + options["eps"]
    x.weight -= x.narrowed(x.rate / (1 - first**x.step)) * (mean / scale)


def _rmsprop(options: _Options, x: _Slice) -> None:
    square = x.average("square", options["alpha"], np.square(x.gradient))
    if options["centered"]:
        square -= np.square(x.average("mean", options["alpha"], x.gradient))
    direction = x.gradient / (np.sqrt(square) + options["eps"])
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


class TorchOptimizer(Optimizer[Any, Any, Any]):
    """`options` are those of PyTorch's group of parameters. The rate is a hyperparameter."""

    def __init__(self, name: str, options: _Options) -> None:
        self.settings = {**options, "class": name}
        self.settings[LEARNING_RATE_KEY] = self.settings.pop("lr")
        self._kind = _KINDS[name]
        self._slots = [x for x, asked in self._kind.slots.items() if not asked or options[asked]]

    def initialize(self, specs: Any) -> Any:
        def zeros(spec: Any) -> Any:
            return apply("Fill", indices(list(spec.shape)), np.zeros((), dtype_of(spec)))

        return collections.OrderedDict(
            learning_rate=np.float32(self.settings[LEARNING_RATE_KEY]),
            step=np.int32(0),
            **{slot: tuple(map(zeros, _nest.flatten(specs))) for slot in self._slots},
        )

    def next(self, state: Any, weights: Any, gradients: Any) -> tuple[Any, Any]:
        options, step = self.settings, state["step"] + 1
        scalars = [traced(x).astype(np.float64) for x in (state[LEARNING_RATE_KEY], step)]
        pairs = zip(_nest.flatten(weights), _nest.flatten(gradients, like=weights), strict=True)
        slices = []
        for index, (weight, gradient) in enumerate(pairs):
            slots = {slot: state[slot][index] for slot in self._slots}
            x = _Slice(weight, -gradient if options["maximize"] else gradient, slots, *scalars)
            if options["weight_decay"] and options.get("decoupled_weight_decay"):
                x.weight *= x.narrowed(1 - x.rate * options["weight_decay"])
            elif options["weight_decay"]:
                x.gradient += x.weight * options["weight_decay"]
            self._kind.rule(options, x)
            slices.append(x)
        fresh = {slot: tuple(x.slots[slot] for x in slices) for slot in self._slots}
        moved = _nest.pack(weights, (x.weight for x in slices))
        return collections.OrderedDict({**state, "step": step, **fresh}), moved

    def get_hparams(self, state: Any) -> Any:
        return collections.OrderedDict(learning_rate=state[LEARNING_RATE_KEY])

    def set_hparams(self, state: Any, hparams: Any) -> Any:
        rate = traced(hparams[LEARNING_RATE_KEY]).astype(np.float32)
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


def of_rate(make: Callable[[Any], Any], rate: float) -> Any:
    """What a function of the rate makes. It may be a function of parameters instead."""
    try:
        made = make(rate)
    except TypeError as error:
        # This is how PyTorch's optimizers answer a number in place of parameters.
        if "torch" not in sys.modules or "'float' object is not iterable" not in str(error):
            raise
        optimizer = from_torch(make)
        optimizer.settings[LEARNING_RATE_KEY] = rate
        return optimizer
    return from_torch(made)
