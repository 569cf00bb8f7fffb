"""Finds the functions that a `FunctionDef` calls."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from hansa import _arguments
from hansa.tensorflow._module import eager_context, function_pb2, op_def_registry, tf


def _named_in(attrs: Mapping[str, Any]) -> Iterator[str]:
    for attr in attrs.values():
        for function in [attr.func] if attr.HasField("func") else attr.list.func:
            if function.name:
                yield function.name
            yield from _named_in(function.attr)


def _callees(function: Any) -> Iterator[str]:
    for node in function.node_def:
        if op_def_registry.get(node.op) is None:
            yield node.op
        yield from _named_in(node.attr)


def _by_name(library: Any) -> dict[str, Any]:
    if isinstance(library, function_pb2.FunctionDefLibrary):
        library = library.function
    elif isinstance(library, Mapping):
        library = library.values()
    elif isinstance(library, (str, bytes)) or not isinstance(library, Iterable):
        raise TypeError(
            f"library must be a FunctionDefLibrary or FunctionDefs, got {type(library).__name__}"
        )
    functions = (_arguments.instance(x, function_pb2.FunctionDef, "a function") for x in library)
    return {function.signature.name: function for function in functions}


def library_for(fdef: Any, library: Any) -> Any:
    """The `FunctionDefLibrary` of all that `fdef` reaches.

    A function comes from `library`, else from TensorFlow's context, else from the default graph.
    """
    given = _by_name(() if library is None else library)

    @functools.cache
    def in_default_graph() -> dict[str, Any]:
        return _by_name(tf.compat.v1.get_default_graph().as_graph_def().library)

    def find(name: str) -> Any:
        if name in given:
            return given[name]
        if eager_context.context().has_function(name):
            return eager_context.context().get_function_def(name)
        return in_default_graph().get(name)

    found: dict[str, Any] = {}
    pending = list(_callees(fdef))
    while pending:
        name = pending.pop()
        if name in found:
            continue
        function = find(name)
        if function is not None:
            found[name] = function
            pending += _callees(function)
        elif op_def_registry.get(name) is None:
            raise ValueError(
                f"function '{fdef.signature.name}' needs '{name}', which is no op of TensorFlow's,"
                " and no function of its context; give the function in library="
            )
    return function_pb2.FunctionDefLibrary(function=found.values())
