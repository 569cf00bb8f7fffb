"""Applies the rules to a captured graph."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence, Set
from typing import Any

import torch

from hansa._torch import rules, sizes
from hansa._torch.capture import Captured
from hansa._torch.forms import Form
from hansa._torch.nodes import SYMBOLIC, claims_about_sizes
from hansa._torch.problems import Problems, place_of
from hansa._torch.rules.checks import checked
from hansa._torch.rules.registry import Call, dtype_of, shape_of
from hansa._torch.sizes import UnsupportedError
from hansa._torch.values import Value, full

# Stands for a result that could not be translated, and of which not even the shape is known.
_LOST = object()
_ASSERTIONS = torch.ops.aten._assert_async.default, torch.ops.aten._assert_async.msg


def _inputs(node: Any, form: Form | None) -> list[Any]:
    return node.all_input_nodes if form is None else form.inputs


def _needed(captured: Captured, outputs: Sequence[Any], known: Set[Any] = frozenset()) -> set[Any]:
    """Those nodes and all that they read, but for the `known` ones and what those read."""
    found = set(outputs) - known
    pending = list(found)
    while pending:
        node = pending.pop()
        if not isinstance(node.meta.get("val"), SYMBOLIC) or _sizes_from_data(node):
            inputs = _inputs(node, captured.forms.get(node))
            fresh = {x for x in inputs if x not in found and x not in known}
            found |= fresh
            pending += fresh
    return found


def _sizes_from_data(node: Any) -> list[Any]:
    results = node.meta.get("val")
    each = results if isinstance(results, (list, tuple)) else [results]
    numbers = (n for x in each for n in (x.shape if isinstance(x, torch.Tensor) else [x]))
    found = (n.node.expr for n in numbers if isinstance(n, SYMBOLIC))
    return list(filter(sizes.depends_on_data, found))


def _has_unknown_size(node: Any) -> bool:
    """Of the sizes that depend on the data, only that of a selection by a mask is known."""
    return not all(map(sizes.is_bound, _sizes_from_data(node)))


def _arguments(
    node: Any, form: Form | None, values: Mapping[Any, Any]
) -> tuple[list[Any], dict[str, Any]]:
    """As the operator's schema lists them, with the defaults filled in."""
    if form is not None:
        return list(torch.fx.map_arg(form.arguments, values.__getitem__)), {}
    given = list(torch.fx.map_arg(node.args, values.__getitem__))
    named = dict(torch.fx.map_arg(node.kwargs, values.__getitem__))
    for parameter in node.target._schema.arguments[len(given) :]:
        if not parameter.kwarg_only:
            given.append(named.pop(parameter.name, parameter.default_value))
    return given, named


def _apply_rule(node: Any, form: Form | None, values: Mapping[Any, Any]) -> Any:
    """Raises an `UnsupportedError`."""
    has_lost_input = any(values[source] is _LOST for source in _inputs(node, form))
    if node.target is operator.getitem:
        if has_lost_input:
            return _stand_in(node)
        results, index = values[node.args[0]], node.args[1]
        if index >= len(results):
            raise UnsupportedError(f"result {index} of {node.args[0].target} is not supported")
        return results[index]
    if _has_unknown_size(node) and node.target is not torch.ops.aten.index.Tensor:
        if has_lost_input:
            return _LOST
        raise UnsupportedError(
            f"{node.target} gives a size that depends on the data; keep the shape, and mask with "
            "torch.where"
        )
    rule = rules.find(node.target) if form is None else form.rule
    if rule is None:
        if has_lost_input and not isinstance(node.target, torch._ops.OperatorBase):
            return _LOST
        raise UnsupportedError(f"the operator {node.target} is not supported")
    if has_lost_input:
        return _stand_in(node)
    given, named = _arguments(node, form, values)
    try:
        call = Call(node)
        result = rule(call, *given, **named)
    except (UnsupportedError, TypeError, ValueError) as error:
        raise UnsupportedError(f"{node.target}: {error}") from error
    first = result if isinstance(result, Value) else result[0]
    if (first.dtype, sizes.known(first.shape)) != (call.dtype, sizes.known(call.shape)):
        raise UnsupportedError(f"{node.target} is not supported with these shapes and dtypes")
    return result


def _stand_in(node: Any) -> Any:
    """Zeros in place of a result, so that what follows it is checked too."""

    def zeros(result: Any) -> Any:
        if isinstance(result, (list, tuple)):
            return list(map(zeros, result))
        if not isinstance(result, torch.Tensor):
            raise UnsupportedError
        return full(shape_of(result), 0, dtype_of(result.dtype))

    try:
        return _LOST if _has_unknown_size(node) else zeros(node.meta.get("val"))
    except UnsupportedError:
        return _LOST


def _try_rule(node: Any, form: Form | None, values: Mapping[Any, Any]) -> Any:
    if any(values[source] is _LOST for source in _inputs(node, form)):
        return _LOST
    try:
        return _apply_rule(node, form, values)
    except UnsupportedError:
        return _LOST


def _assertions(captured: Captured, count: int) -> list[Any]:
    """The nodes of those that read no more than the first `count` tensors of the batch."""
    inputs = captured.graph.find_nodes(op="placeholder")
    absent = [node for node in inputs if node.name not in captured.tensors][count:]
    nodes = (node for node in captured.graph.nodes if node.target in _ASSERTIONS)
    return [node for node in nodes if _needed(captured, [node]).isdisjoint(absent)]


def translate(
    captured: Captured,
    weights: Mapping[str, Value],
    batch: Sequence[Any],
    wanted: Sequence[tuple[str, Any]],
    problems: Problems,
    optional: dict[Any, Value | None] | None = None,
) -> list[Value]:
    """The values of the `wanted` nodes. With problems they mean nothing.

    Each node comes with the path to blame where the graph names no module. `batch` has the traced
    arrays that `Lengths.bound_to` gave, of which the last may be left out if nothing wanted reads
    them. Each node that is a key of `optional` gets its value there, if it has a translation.
    """
    assertions = _assertions(captured, len(batch))
    owners: dict[Any, str] = {}
    for label, node in (*wanted, *(("module", x.args[0]) for x in assertions)):
        owners.update(dict.fromkeys(_needed(captured, [node], owners.keys()), label))
    spare = _needed(captured, list(optional or ()), owners.keys())
    arrays = iter(batch)
    values: dict[Any, Any] = {}
    for node in captured.graph.nodes:
        result, form = node.meta.get("val"), captured.forms.get(node)
        if node.op == "placeholder" and node.name not in captured.tensors:
            array = next(arrays, None)
            values[node] = _LOST if array is None else Value.of(array, shape_of(result))
        elif node not in owners and node not in spare:
            continue
        elif node.op == "placeholder":
            values[node] = weights.get(captured.tensors[node.name][0], _LOST)
        elif node.op == "get_attr":
            values[node] = _LOST
        elif isinstance(result, SYMBOLIC) and not _has_unknown_size(node):
            values[node] = sizes.plain(result)
        elif node in spare:
            values[node] = _try_rule(node, form, values)
        else:
            try:
                values[node] = _apply_rule(node, form, values)
            except UnsupportedError as error:
                problems.add(*place_of(node, owners[node]), str(error))
                values[node] = _stand_in(node)
    if optional:
        optional.update({node: values[node] for node in optional if values[node] is not _LOST})
    results = [values[node] for _, node in wanted]
    for node in () if problems else assertions:
        holds = values[node.args[0]].dense(()).astype(bool)
        results[0] = checked(results[0], node, holds, *node.args[1:] or ["a condition is false"])
    for node, claim in () if problems else claims_about_sizes(captured.graph).items():
        # `Lengths` checks those that no selection has a part in.
        if sizes.depends_on_data(claim) and sizes.is_bound(claim):
            message = "a mask selects a number of elements that PyTorch refuses here"
            results[0] = checked(results[0], node, sizes.traced(claim), message)
    return results
