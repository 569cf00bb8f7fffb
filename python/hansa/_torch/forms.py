"""Finds formulas in a captured graph that have a faster translation than their operators do.

Only the structure counts. The graph stays as it is, so a step inside a formula is still computed
for whatever else reads it.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch

from hansa._torch import nodes, sizes
from hansa._torch.patterns import (
    dtype,
    either_way,
    inputs_of_arithmetic,
    is_tensor,
    operands,
    polynomial,
    shape,
    source,
)
from hansa._torch.rules import attention, elementwise, normalization, products
from hansa._torch.rules.registry import Rule


class Form(NamedTuple):
    """Gives a node's value in place of its operator's rule. `arguments` has nodes for tensors."""

    rule: Rule
    arguments: tuple[Any, ...]

    @property
    def inputs(self) -> list[Any]:
        return [x for x in self.arguments if isinstance(x, torch.fx.Node)]


def _mean_square(node: Any, x: Any) -> Iterator[tuple[int, float]]:
    """The count of last axes and the epsilon, if it is the mean square of `x` plus a number."""
    for mean, epsilon in either_way(node, "add"):
        given = operands(mean, "mean")
        if not isinstance(epsilon, (int, float)) or epsilon < 0 or given[2:] != [True]:
            continue
        rank = len(shape(x))
        axes = sorted(axis % max(rank, 1) for axis in given[1] or range(rank))
        is_last = rank > 0 and axes == list(range(rank - len(axes), rank))
        if is_last and polynomial(given[0], [x], 1) == {(2,): 1}:
            yield len(axes), epsilon


def _normalized(node: Any) -> Iterator[tuple[Any, int, float]]:
    """The `x` of `x / sqrt(mean(x ** 2) + epsilon)`, and what `_mean_square` gives."""
    found = []
    for x, factor in either_way(node, "mul"):
        power = operands(factor, "pow")
        found.append((x, power[:1] if power[1:] == [-0.5] else operands(factor, "rsqrt")))
    if quotient := operands(node, "div"):
        found.append((quotient[0], operands(quotient[1], "sqrt")))
    for x, root in found:
        if root and is_tensor(x):
            yield from ((x, *rest) for rest in _mean_square(root[0], x))


def _rms_norm(node: Any) -> Iterator[Form]:
    for x, count, epsilon in _normalized(node):
        yield Form(normalization.rms_norm, (x, count, None, epsilon))
    for normal, weight in either_way(node, "mul"):
        for x, count, epsilon in _normalized(normal):
            if is_tensor(weight) and shape(weight) == shape(x)[-count:]:
                yield Form(normalization.rms_norm, (x, count, weight, epsilon))


def _is_half(node: Any, x: Any, which: int) -> bool:
    """Whether it is the first or the second half of the last axis of `x`."""
    *front, width = shape(x)
    if shape(node) != (*front, width // 2):
        return False
    if node.target is operator.getitem:
        split, index = node.args
        is_split = nodes.name_of(split) == "split_with_sizes" and source(split.args[0]) is x
        return is_split and index == which and list(split.args[1]) == [width // 2] * 2
    if nodes.name_of(node) != "slice" or source(node.args[0]) is not x:
        return False
    starts = [(None, 0, -width), (width // 2, -width // 2)][which]
    return nodes.argument(node, "step") == 1 and nodes.argument(node, "start") in starts


def _is_turned(node: Any, x: Any) -> bool:
    """Whether it is the second half of `x`, negated, and then the first."""
    if nodes.name_of(node) != "cat" or len(node.args[0]) != 2 or shape(node) != shape(x):
        return False
    negated, first = map(source, node.args[0])
    second = operands(negated, "neg")
    return bool(second) and _is_half(second[0], x, 1) and _is_half(first, x, 0)


def _rotary(node: Any) -> Iterator[Form]:
    full = shape(node)
    if len(full) != 4 or sizes.is_symbolic(full[-1]):
        return
    for straight, crossed in either_way(node, "add"):
        for x, cos in either_way(straight, "mul"):
            for turned, sin in either_way(crossed, "mul"):
                if not all(map(is_tensor, (x, cos, turned, sin))) or shape(x) != full:
                    continue
                if not _is_turned(turned, x) or shape(cos) != shape(sin):
                    continue
                angles = (1, 1, 1, *shape(cos))[-4:]
                for heads in (1, 2):
                    if angles[1:] == (*(1 if a == heads else full[a] for a in (1, 2)), full[3]):
                        yield Form(attention.rotate, (x, cos, sin, heads))


def _tanh_gelu(node: Any) -> Iterator[Form]:
    """Its constants must be right to the precision of the dtype."""
    slope, tolerance = math.sqrt(2 / math.pi), torch.finfo(dtype(node)).eps / 2
    wanted = {(1,): slope, (3,): slope * 0.044715}
    near = list(dict.fromkeys(inputs_of_arithmetic(node, 3)))
    for tanh, x in ((tanh, x) for tanh in near if operands(tanh, "tanh") for x in near):
        if polynomial(node, [x, tanh]) == {(1, 0): 0.5, (1, 1): 0.5}:
            inner = polynomial(source(tanh.args[0]), [x])
            if inner.keys() == wanted.keys() and all(
                math.isclose(inner[power], wanted[power], rel_tol=tolerance) for power in wanted
            ):
                yield Form(elementwise.gelu, (x, "tanh"))


def _unrepeated(node: Any) -> Any:
    """What has each head once, and an axis of 1 after the heads, if `node` repeats each."""
    node = source(node)
    if nodes.name_of(node) in ("view", "_unsafe_view", "reshape", "flatten"):
        spread = source(node.args[0])
        if nodes.name_of(spread) == "expand" and len(shape(spread)) >= 4:
            *front, heads, count, length, width = shape(spread)
            is_spread = shape(spread.args[0]) == (*front, heads, 1, length, width)
            if is_spread and shape(node) == (*front, heads * count, length, width):
                return spread.args[0]
    return None


def _attention(node: Any) -> Iterator[Form]:
    names = "query", "key", "value", "attn_mask", "dropout_p", "is_causal", "scale", "enable_gqa"
    query, key, value, mask, *options, is_grouped = (nodes.argument(node, x) for x in names)
    # Attention broadcasts its mask by itself.
    while mask is not None and nodes.name_of(mask := source(mask)) == "expand":
        mask = mask.args[0]
    keys, values = _unrepeated(key), _unrepeated(value)
    if keys is not None and values is not None:
        yield Form(attention.of_repeated_heads, (query, keys, values, mask, *options))
    yield Form(attention.attend, (query, key, value, mask, *options, is_grouped))


def _sliced_logits(loss: Any) -> Iterator[tuple[Any, Form]]:
    """A cross-entropy of some rows of a linear layer needs only those rows of its input."""
    terms = nodes.ancestors(loss)

    def is_alone(node: Any) -> bool:
        return sum(user in terms and not nodes.is_size(user) for user in node.users) == 1

    for term in (x for x in terms if nodes.name_of(x) == "cross_entropy_loss"):
        path = [term.args[0]]
        while nodes.rearranges(path[-1]) and is_alone(path[-1]):
            path.append(path[-1].args[0])
        layer = path.pop()
        if nodes.name_of(layer) != "linear" or not is_alone(layer):
            continue
        x, weight, bias = (nodes.argument(layer, name) for name in ("input", "weight", "bias"))
        cut = next((step for step in reversed(path) if source(step) is not layer), None)
        if cut is None or nodes.name_of(cut) != "slice" or shape(cut)[-1] != shape(layer)[-1]:
            continue
        if len(shape(weight)) == 2 and (bias is None or len(shape(bias)) == 1):
            bounds = (nodes.argument(cut, name) for name in ("dim", "start", "end", "step"))
            is_narrow = layer.meta["val"].dtype == torch.bfloat16
            yield cut, Form(products.linear_of_slice, (x, weight, bias, is_narrow, *bounds))


_FINDERS = {
    "add": [_rotary],
    "div": [_rms_norm],
    "mul": [_rms_norm, _tanh_gelu],
    "scaled_dot_product_attention": [_attention],
}


def find_forms(graph: Any, loss: Any) -> dict[Any, Form]:
    """By the node of each one's result."""
    forms = dict(_sliced_logits(loss))
    for node in graph.nodes:
        if is_tensor(node) and dtype(node) in (torch.float32, torch.float64):
            finders = _FINDERS.get(nodes.name_of(node), ())
            if form := next((form for find in finders for form in find(node)), None):
                forms[node] = form
    return forms
