"""Finds the values that pad a module's sequences, by trying whether they change its results."""

from __future__ import annotations

import dataclasses
import functools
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
from hansa._torch.rules.registry import dtype_of
from hansa._torch.tokens import Rule
from hansa._torch.trial import PADDED, Trial

_USUAL_IGNORED = -100
_REMEDY = (
    "give the batch a mask that the module applies, such as attention_mask, and the loss an "
    "ignore_index, or give examples of one length"
)
_METRIC_REMEDY = (
    "have it leave out the labels that the loss ignores, or give examples of one length"
)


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
        lengths = padded - PADDED, padded
        if all(n > 1 and tokens.holds(captured, dict.fromkeys(hints, n)) for n in lengths):
            return lengths[0]
    return None


def _padded(
    make_trial: Callable[[], Trial],
    example: Example,
    graphs: Mapping[bool, Captured],
    rules: list[Rule],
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
    trains_alike = graphs[True] is graphs[False] or graphs[False].is_derived
    modes = [False] if trains_alike else [False, True]
    with torch.no_grad(), torch.random.fork_rng(devices=[]), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.default_generator.manual_seed(0)
        trial, failures = make_trial(), []
        hindrance = f"the model would attend to padding, or learn from it; {_REMEDY}"
        candidates = list(_candidates(rules, example))
        for candidate in candidates:
            try:
                changed = [x for mode in modes for x in trial.changes(candidate, length, mode)]
            except Exception as error:  # The module is the user's, and a guess may be no input.
                failures.append(f"{type(error).__name__}: {error}")
                continue
            if not changed:
                return candidate
            if None not in changed:
                hindrance = f"the metric '{changed[0]}' would count padding; {_METRIC_REMEDY}"
    if len(failures) == len(candidates):
        return f"the module fails on a padded batch, with {failures[0]}"
    return hindrance


def token_rules(
    module: Any,
    loss: Any,
    metrics: Mapping[str, Any],
    example: Example,
    graphs: Mapping[bool, Captured],
) -> str:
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
    make_trial = functools.partial(Trial, module, loss, metrics, example)
    found = _padded(make_trial, example, graphs, rules) if has_sequences else ""
    hindrance = found if isinstance(found, str) else ""
    if isinstance(found, str):
        found = [dataclasses.replace(rule, padding=None) for rule in rules]
    tensors = [
        {key: value for key, value in vars(rule).items() if value is not None}
        | {"dtype": str(dtype_of(leaf.dtype))}
        for rule, leaf in zip(found, leaves, strict=True)
    ]
    return json.dumps({"tensors": tensors, "hindrance": hindrance})
