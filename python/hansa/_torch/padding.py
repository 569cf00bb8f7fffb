"""Finds the values that pad a module's sequences, by trying whether they change its results."""

from __future__ import annotations

import dataclasses
import itertools
import json
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch.utils import _pytree

from hansa._torch import sizes, tokens
from hansa._torch.capture import Captured
from hansa._torch.examples import Example
from hansa._torch.modes import in_mode
from hansa._torch.own_loss import OwnLoss
from hansa._torch.rules.registry import dtype_of
from hansa._torch.tokens import Rule

_ROWS, _PADDED = 2, 3
_USUAL_IGNORED = -100
_REMEDY = (
    "give the batch a mask that the module applies, such as attention_mask, and the loss an "
    "ignore_index, or give examples of one length"
)


class _Trial:
    """Runs a module on short random sequences, without changing it."""

    def __init__(self, module: Any, loss: Callable[..., Any], example: Example) -> None:
        self._module, self._loss = module, loss
        self._leaves, self._tree = _pytree.tree_flatten(example.parts)
        # A weight that starts at zero would hide what comes before it.
        self._stirred = {
            name: 0.1 * torch.randn_like(weight)
            for name, weight in module.named_parameters()
            if weight.requires_grad and not weight.any()
        }
        kinds = {weight.dtype for weight in module.parameters()}
        self._tolerance = 0.1 if kinds & {torch.bfloat16, torch.float16} else 1e-4

    def _results(self, leaves: Sequence[Any]) -> list[Any]:
        x, y, *weights = _pytree.tree_unflatten(leaves, self._tree)
        keywords = dict(self._loss.keywords(y)) if isinstance(self._loss, OwnLoss) else {}
        if isinstance(x, Mapping):
            keywords.update(x)
            x = ()
        arguments = tuple(x) if isinstance(x, (list, tuple)) else (x,)
        output = torch.func.functional_call(self._module, self._stirred, arguments, keywords)
        results = [self._loss(output, y, *weights), *_pytree.tree_leaves(output)]
        return [result.float() for result in results if torch.is_tensor(result)]

    def _agree(self, plain: Any, padded: Any) -> bool:
        if plain.numel() == 0 or (plain.dim() > 0 and len(plain) != len(padded)):
            return True
        same = padded[tuple(slice(size) for size in plain.shape)]
        return bool((plain - same).abs().max() <= self._tolerance * plain.abs().max())

    def is_harmless(self, rules: Sequence[Rule], length: int) -> bool:
        """Whether the loss and the outputs stay the same when the rules' padding is added."""
        plain = [leaf[torch.arange(_ROWS) % len(leaf)] for leaf in self._leaves]
        padded = [leaf.clone() for leaf in plain]
        for index, rule in enumerate(rules):
            if rule.padding is None:
                continue
            real = torch.full((_ROWS, length), int(rule.padding != 1))
            if rule.count is not None:
                real = torch.randint(rule.count, real.shape)
                real = torch.where(real == rule.padding, (real + 1) % rule.count, real)
            plain[index] = real.to(plain[index].dtype)
            filled = torch.nn.functional.pad(real, (0, _PADDED), value=rule.padding)
            padded[index] = filled.to(plain[index].dtype)
        return all(map(self._agree, self._results(plain), self._results(padded)))


def _candidates(rules: Sequence[Rule], example: Example) -> Iterator[list[Rule]]:
    """A mask may mark the tokens or the padding, and a loss of one's own may leave out a label."""
    leaves = _pytree.tree_leaves(example.parts)
    features = len(_pytree.tree_leaves(example.parts[0]))
    seen = []
    for label, mask in itertools.product((0, _USUAL_IGNORED), (0, 1)):
        made = []
        for index, (rule, leaf) in enumerate(zip(rules, leaves, strict=False)):
            is_label = index >= features and leaf.dtype in (torch.int32, torch.int64)
            guess = 0 if rule.count is not None else label if is_label else mask
            padding = guess if rule.padding is None else rule.padding
            made.append(dataclasses.replace(rule, padding=None if rule.group is None else padding))
        if made not in seen:
            seen.append(made)
            yield made


def _trial_length(captured: Captured, rules: Sequence[Rule]) -> int | None:
    hints = captured.lengths.hints
    longest = min((rule.longest for rule in rules if rule.longest), default=2**31)
    for padded in sorted({min(n, longest) for n in (8, *hints.values())}):
        lengths = padded - _PADDED, padded
        if all(n > 1 and tokens.holds(captured, dict.fromkeys(hints, n)) for n in lengths):
            return lengths[0]
    return None


def _padded(
    module: Any, loss: Any, example: Example, graphs: Mapping[bool, Captured], rules: list[Rule]
) -> list[Rule] | str:
    """The rules with their padding, or why there can be none."""
    lengths = graphs[False].lengths
    for path, shape, rule in zip(lengths.paths, lengths.shapes, rules, strict=False):
        if rule.group is None and any(map(sizes.is_symbolic, shape[1:])):
            return f"only matrices of one length for each example are padded, and {path} is none"
    if any(graph.updates for graph in graphs.values()):
        return "padding would enter the module's buffers, as it would a batch norm's statistics"
    if (length := _trial_length(graphs[False], rules)) is None:
        return "the module takes only some lengths; give examples of one length"
    parts = [part for part in (module, loss) if isinstance(part, torch.nn.Module)]
    with (
        in_mode(torch.nn.ModuleList(parts), False),
        torch.no_grad(),
        torch.random.fork_rng(devices=[]),
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore")
        torch.default_generator.manual_seed(0)
        trial, failures = _Trial(module, loss, example), []
        candidates = list(_candidates(rules, example))
        for candidate in candidates:
            try:
                if trial.is_harmless(candidate, length):
                    return candidate
            except Exception as error:  # The module is the user's, and a guess may be no input.
                failures.append(f"{type(error).__name__}: {error}")
    if len(failures) == len(candidates):
        return f"the module fails on a padded batch, with {failures[0]}"
    return f"the model would attend to padding, or learn from it; {_REMEDY}"


def token_rules(module: Any, loss: Any, example: Example, graphs: Mapping[bool, Captured]) -> str:
    """The JSON of `data/token_rules.h`. It lists no tensors for a module that takes no tokens."""
    leaves = _pytree.tree_leaves(example.parts[:2])
    rules = tokens.find_rules(module, graphs[False], len(leaves))
    # Training may assume more of the lengths than evaluation does.
    if graphs[True].lengths != graphs[False].lengths:
        for rule, other in zip(
            rules, tokens.find_rules(module, graphs[True], len(leaves)), strict=True
        ):
            rule.longest = min(filter(None, (rule.longest, other.longest)), default=None)
    has_ids = any(rule.count for rule in rules[: graphs[False].lengths.features])
    has_sequences = any(rule.group is not None for rule in rules)
    if not has_ids and not has_sequences:
        return json.dumps({"tensors": []})
    found = _padded(module, loss, example, graphs, rules) if has_sequences else ""
    hindrance = found if isinstance(found, str) else ""
    if isinstance(found, str):
        found = [dataclasses.replace(rule, padding=None) for rule in rules]
    tensors = [
        {key: value for key, value in vars(rule).items() if value is not None}
        | {"dtype": str(dtype_of(leaf.dtype))}
        for rule, leaf in zip(found, leaves, strict=True)
    ]
    return json.dumps({"tensors": tensors, "hindrance": hindrance})
