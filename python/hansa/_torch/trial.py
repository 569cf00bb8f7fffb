"""Runs a module on short random sequences, with and without padding, and does not change it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.nn import functional
from torch.utils import _pytree

from hansa._torch.examples import Example
from hansa._torch.modes import in_mode
from hansa._torch.own_loss import OwnLoss
from hansa._torch.rules.registry import widened
from hansa._torch.step import Tensors, call_module
from hansa._torch.tokens import Rule

PADDED = 3
"""The number of positions that a trial adds."""

_ROWS = 2
_TOLERANCE = 1e-4
_DROPOUTS = {getattr(functional, name) for name in dir(functional) if "dropout" in name}
# The tensors of the module and its loss under `None`, and those of each metric under its name.
_Results = dict[str | None, list[Any]]


def _wide(value: Any) -> Any:
    if isinstance(value, torch.dtype):
        return widened(value)
    return value.to(widened(value.dtype)) if torch.is_tensor(value) else value


class _Steady(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Leaves out the noise that would hide what padding does: dropout, and bfloat16's rounding.

    It widens one call's operands at a time, and so never holds a second copy of a large base.
    """

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if getattr(function, "__name__", "") == "__get__":
            return function(*args)
        args, kwargs = _pytree.tree_map(_wide, (args, dict(kwargs or {})))
        if function in _DROPOUTS:
            return args[0]
        if function is functional.multi_head_attention_forward:
            kwargs["training"] = False
        if function is functional.scaled_dot_product_attention:
            args = (*args[:4], 0.0, *args[5:]) if len(args) > 4 else args
            kwargs.pop("dropout_p", None)
        result = function(*args, **kwargs)
        return _wide(result) if torch.is_tensor(result) else result


def _agree(plain: Any, padded: Any, equal_nan: bool) -> bool:
    if plain.numel() == 0 or (plain.dim() > 0 and len(plain) != len(padded)):
        return True
    same = padded[tuple(slice(size) for size in plain.shape)]
    most = _TOLERANCE * plain.nan_to_num(0, 0, 0).abs().max().item()
    return bool(torch.allclose(plain, same, 0, most, equal_nan))


def _changed(plain: _Results, padded: _Results) -> list[str | None]:
    # A metric may have no value for a few random examples.
    return [
        name
        for name, own in plain.items()
        if not all(_agree(a, b, name is not None) for a, b in zip(own, padded[name], strict=True))
    ]


class Trial:
    """It draws from PyTorch's generator, and is for use without gradients."""

    def __init__(
        self, module: Any, loss: Callable[..., Any], metrics: Mapping[str, Any], example: Example
    ) -> None:
        self._module, self._loss, self._metrics = module, loss, metrics
        parts = module, loss, *metrics.values()
        self._parts = torch.nn.ModuleList(x for x in parts if isinstance(x, torch.nn.Module))
        self._leaves, self._tree = _pytree.tree_flatten(example.parts)
        # A weight that starts at zero would hide what comes before it.
        self._stirred = {
            name: 0.1 * torch.randn_like(weight)
            for name, weight in module.named_parameters()
            if weight.requires_grad and not weight.any()
        }

    def changes(self, rules: Sequence[Rule], length: int, training: bool) -> list[str | None]:
        """The metrics that the rules' padding changes, after `None` for the loss or the outputs.

        A step of training that is random in other ways than dropout shows nothing.
        """
        plain, padded = self._batches(rules, length)
        with in_mode(self._parts, training):
            expected = self._results(plain)
            if training and _changed(expected, self._results(plain)):
                return []
            return _changed(expected, self._results(padded))

    def _batches(self, rules: Sequence[Rule], length: int) -> tuple[list[Any], list[Any]]:
        plain = [leaf[torch.arange(_ROWS) % len(leaf)] for leaf in self._leaves]
        padded = list(plain)
        for index, rule in enumerate(rules):
            if rule.padding is None:
                continue
            real = torch.full((_ROWS, length), int(rule.padding != 1))
            if rule.count is not None:
                real = torch.randint(rule.count, real.shape)
                real = torch.where(real == rule.padding, (real + 1) % rule.count, real)
            plain[index] = real.to(plain[index].dtype)
            filled = functional.pad(real, (0, PADDED), value=rule.padding)
            padded[index] = filled.to(plain[index].dtype)
        return plain, padded

    def _stirred_module(self, *arguments: Any, **keywords: Any) -> Any:
        return torch.func.functional_call(self._module, self._stirred, arguments, keywords)

    def _results(self, leaves: Sequence[Any]) -> _Results:
        x, y, *weights = _pytree.tree_unflatten([_wide(x).clone() for x in leaves], self._tree)
        with _Steady():
            labels = self._loss.keywords(y) if isinstance(self._loss, OwnLoss) else {}
            output = call_module(self._stirred_module, x, labels)
            results: _Results = {
                None: [self._loss(output, y, *weights), *_pytree.tree_leaves(output)]
            }
            for name, metric in self._metrics.items():
                value = metric(output, y)
                is_raw = isinstance(value, Tensors)
                results[name] = value if is_raw else [torch.as_tensor(value).float().mean()]
        return {key: [x.float() for x in own if torch.is_tensor(x)] for key, own in results.items()}
