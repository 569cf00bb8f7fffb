"""Finds the ranges of a batch's ids and labels, and how long its sequences may be."""

from __future__ import annotations

import bisect
import collections
import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch

from hansa._torch import nodes, sizes
from hansa._torch.capture import Captured

# No batch is this long, and it is a multiple of any stride that a module may ask for.
_ENDLESS = 2**24 * 3**3 * 5**2 * 7


@dataclasses.dataclass
class Rule:
    """Of one tensor, as `data/token_rules.h` has it."""

    count: int | None = None
    ignored: int | None = None
    longest: int | None = None
    padding: int | None = None
    group: int | None = None


def _inputs(captured: Captured) -> list[Any]:
    return list(captured.graph.find_nodes(op="placeholder"))[-len(captured.lengths.shapes) :]


def _lookups(captured: Captured) -> Iterator[tuple[Any, Rule]]:
    """Each node of ids or of classes, with their range and what stands for none."""
    counted = nodes.ancestors(captured.results[0])
    for node in filter(counted.__contains__, captured.graph.nodes):
        name = nodes.name_of(node)
        if name != "embedding" and name not in nodes.LABEL_LOSSES:
            continue
        shape, given = node.args[0].meta["val"].shape, node.args[1]
        count = sizes.plain(shape[0 if name == "embedding" else min(len(shape) - 1, 1)])
        if sizes.is_symbolic(count) or given.meta["val"].is_floating_point():
            continue
        if name == "embedding":
            row = nodes.argument(node, "padding_idx")
            yield given, Rule(count, padding=row if row >= 0 else None)
        else:
            ignored = nodes.argument(node, "ignore_index")
            yield given, Rule(count, ignored, padding=ignored)


def _source(node: Any) -> Any:
    """The node whose elements it has, perhaps shifted by a position."""
    while nodes.rearranges(node) or nodes.name_of(node) == "constant_pad_nd":
        whole = node.args[0]
        # A column of its own, such as a user's id beside an item's, has a range of its own.
        is_part = nodes.name_of(node) in ("select", "slice")
        if is_part and nodes.symbols_of(node) < nodes.symbols_of(whole):
            break
        if is_part and len(nodes.symbols_of(whole)) < 2:
            counts = (sizes.plain(each.meta["val"].numel()) for each in (node, whole))
            if len(set(counts)) > 1:
                break
        node = whole
    return node


def holds(captured: Captured, lengths: Mapping[Any, int]) -> bool:
    """Whether the graph is right where those symbols have those values."""
    own = (each for each in captured.lengths.conditions if each.free_symbols <= lengths.keys())
    return all(bool(each.subs(lengths)) for each in own)


def groups_of(captured: Captured) -> list[set[Any]]:
    """The symbols of lengths, in sets that stand for one length."""
    hints = captured.lengths.hints
    # A loss has a label for each position of its scores.
    losses = (node for node in captured.graph.nodes if nodes.name_of(node) in nodes.LABEL_LOSSES)
    tied = [set().union(*map(nodes.symbols_of, node.args[:2])) & hints.keys() for node in losses]
    for condition in captured.lengths.conditions:
        same = {symbol: hints[symbol] for symbol in condition.free_symbols}
        if any(not condition.subs(same | {symbol: same[symbol] + 1}) for symbol in same):
            tied.append(set(same))
    groups = [{symbol} for symbol in hints]
    for symbols in tied:
        if len({hints[symbol] for symbol in symbols}) == 1:
            joined = set().union(*(group for group in groups if group & symbols))
            groups = [group for group in groups if not group & symbols] + [joined]
    return groups


def _branches_at(captured: Captured, group: set[Any]) -> int | None:
    """The greatest length for which the graph's conditions hold, as a slice of a table has one."""

    def fails(length: int) -> bool:
        return not holds(captured, dict.fromkeys(group, length))

    if not (fails(_ENDLESS) and fails(_ENDLESS + 1)):
        return None
    first = captured.lengths.hints[next(iter(group))]
    return bisect.bisect_left(range(_ENDLESS), True, first, key=fails) - 1


def _last_position(captured: Captured, ids: Any, rules: Sequence[Rule], length: int) -> int:
    """The greatest of `ids`, for one sequence that has no padding."""
    values = {captured.lengths.rows: 1, **dict.fromkeys(captured.lengths.hints, length)}
    inputs = dict(zip(_inputs(captured), rules, strict=False))

    @functools.cache
    def value_of(node: Any) -> Any:
        if nodes.is_size(node):
            return sizes.plain(node.meta["val"].node.expr.subs(values))
        if node in inputs:
            like = node.meta["val"]
            shape = [sizes.plain(n) for n in like.shape]
            shape = [int(n.subs(values)) if sizes.is_symbolic(n) else n for n in shape]
            return torch.full(shape, 0 if inputs[node].padding == 1 else 1, dtype=like.dtype)
        if node.op == "placeholder":
            return captured.tensors[node.name][1]
        arguments, keywords = torch.fx.node.map_arg((node.args, node.kwargs), value_of)
        return node.target(*arguments, **keywords)

    return int(value_of(ids).max())


def _table_ends_at(captured: Captured, ids: Any, rows: int, rules: Sequence[Rule]) -> int | None:
    """The length that reaches the last of a table's rows, if `ids` count positions."""
    tensors = (node.meta.get("val") for node in nodes.ancestors(ids))
    open_axes = sum(sizes.is_symbolic(sizes.plain(n)) for n in ids.meta["val"].shape[-2:])
    is_square = open_axes == 2 and captured.lengths.rows not in nodes.symbols_of(ids)
    if is_square or any(torch.is_tensor(x) and x.is_floating_point() for x in tensors):
        return None
    last = functools.partial(_last_position, captured, ids, rules)
    try:
        longest = rows + 1 - last(2)
        return longest if last(longest) < rows <= last(longest + 1) else None
    except (IndexError, RuntimeError):
        # They are cut from a tensor that has ended, and so the graph has a condition.
        return None


def _configs(module: Any) -> list[Any]:
    return [part.config for part in module.modules() if hasattr(part, "config")]


def _setting(config: Any, name: str) -> int | None:
    value = getattr(config, name, None)
    return value if isinstance(value, int) else None


def find_rules(module: Any, captured: Captured, count: int) -> list[Rule]:
    """For the batch's first `count` tensors. A `padding` is only what the module suggests."""
    inputs, configs = _inputs(captured)[:count], _configs(module)
    rules, others = [Rule() for _ in inputs], []
    for ids, found in _lookups(captured):
        source = _source(ids)
        if source not in inputs:
            others += [(ids, found.count)] if found.ignored is None and found.count else []
        elif not source.meta["val"].is_floating_point():
            known = rules[inputs.index(source)]
            # Labels may also feed a decoder's embedding, once the ignored ones are replaced.
            if known.count is None or (found.count or 0) < known.count:
                rules[inputs.index(source)] = found
    for rule in rules:
        # A classifier on a decoder finds the last token by this id.
        for config in configs:
            pad, size = _setting(config, "pad_token_id"), _setting(config, "vocab_size")
            if rule.ignored is None and size == rule.count and pad in range(size or 0):
                rule.padding = pad

    groups = groups_of(captured)
    limits: dict[int, list[int | None]] = collections.defaultdict(list)
    for index, group in enumerate(groups):
        limits[index] += [_setting(config, "max_position_embeddings") for config in configs]
        limits[index].append(_branches_at(captured, group))
        for ids, rows in others:
            if nodes.symbols_of(ids) & group:
                limits[index].append(_table_ends_at(captured, ids, rows, rules))
    numbers: dict[int, int] = {}
    for rule, shape in zip(rules, captured.lengths.shapes, strict=False):
        for index, group in enumerate(groups):
            if len(shape) == 2 and shape[1] in group:
                rule.group = numbers.setdefault(index, len(numbers))
                rule.longest = min((n for n in limits[index] if n and n > 0), default=None)
    return rules
