"""Reads the structure of a captured graph, for `forms`."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from hansa._torch import nodes
from hansa._torch.rules.registry import shape_of, widened
from hansa._torch.sizes import Shape

# A coefficient by the power of each variable.
Polynomial = dict[tuple[int, ...], float]

_DEPTH = 6


def is_tensor(operand: Any) -> bool:
    return isinstance(operand, torch.fx.Node) and isinstance(operand.meta.get("val"), torch.Tensor)


def shape(node: Any) -> Shape:
    return shape_of(node.meta["val"])


def dtype(node: Any) -> Any:
    """That in which Hansa computes it."""
    return widened(node.meta["val"].dtype)


def source(operand: Any) -> Any:
    """What it is a mere copy of, with its gradient, or else itself."""
    while is_tensor(operand):
        name = nodes.name_of(operand)
        if name not in ("_to_copy", "alias", "clone", "expand", "reshape", "slice", "view"):
            break
        before = operand.args[0]
        if (shape(before), dtype(before)) != (shape(operand), dtype(operand)):
            break
        operand = before
    return operand


def operands(node: Any, name: str) -> list[Any]:
    """Their sources, if it is that operator without options, and all have its dtype. Else none."""
    if not is_tensor(node) or nodes.name_of(node) != name or node.kwargs:
        return []
    found = list(map(source, node.args))
    return found if all(dtype(x) == dtype(node) for x in filter(is_tensor, found)) else []


def either_way(node: Any, name: str) -> Iterator[tuple[Any, Any]]:
    """The two operands of a sum or a product, in both orders."""
    pair = operands(node, name)
    return itertools.permutations(pair, 2) if len(pair) == 2 else iter(())


def _product(a: Polynomial, b: Polynomial) -> Polynomial:
    terms: Polynomial = collections.defaultdict(float)
    for (first, x), (second, y) in itertools.product(a.items(), b.items()):
        terms[tuple(map(sum, zip(first, second, strict=True)))] += x * y
    return dict(terms)


def polynomial(node: Any, variables: Sequence[Any], depth: int = _DEPTH) -> Polynomial:
    """It is empty unless a few sums, products and powers make it of those nodes and numbers."""
    if isinstance(node, (int, float)) or node in variables:
        return {tuple(int(node is x) for x in variables): 1.0 if is_tensor(node) else node}
    name = nodes.name_of(node)
    given = operands(node, name) if depth and name in ("add", "mul", "pow") else []
    if len(given) != 2:
        return {}
    if name == "pow":
        given = given[:1] * int(given[1]) if given[1] in (2, 3) else []
    parts = [polynomial(x, variables, depth - 1) for x in given]
    if not parts or not all(parts):
        return {}
    result, *rest = parts
    for part in rest:
        sums = {powers: result.get(powers, 0) + part.get(powers, 0) for powers in result | part}
        result = sums if name == "add" else _product(result, part)
    return result


def inputs_of_arithmetic(node: Any, depth: int = _DEPTH) -> Iterator[Any]:
    """The tensors that `polynomial` may meet below it."""
    name = nodes.name_of(node)
    if depth and name in ("add", "mul", "pow"):
        for operand in filter(is_tensor, operands(node, name)):
            yield operand
            yield from inputs_of_arithmetic(operand, depth - 1)
