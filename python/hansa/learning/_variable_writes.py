"""Finds the variables that a traced function changes."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from typing import Any

_WRITES = re.compile("Assign|Scatter|Apply")
# Their first input chooses a branch, and the others are its arguments.
_BRANCHING = ("If", "StatelessIf", "Case", "StatelessCase")


def _callees(node: Any) -> list[str]:
    called = (fn for attr in node.attr.values() for fn in (attr.func, *attr.list.func))
    return [node.op, *(fn.name for fn in called)]


def written_inputs(graph_def: Any) -> set[str]:
    """The nodes whose resource is written to, in the graph or in a function that it calls."""
    library = {fn.signature.name: fn for fn in graph_def.library.function}

    @functools.cache
    def written_arguments(name: str) -> list[int]:
        written = written_among(library[name].node_def)
        return [at for at, x in enumerate(library[name].signature.input_arg) if x.name in written]

    def written_among(nodes: Sequence[Any]) -> set[str]:
        aliases = {node.name: node.input[0] for node in nodes if node.op == "Identity"}

        def origin(tensor: str) -> str:
            name = tensor.partition(":")[0]
            return origin(aliases[name]) if name in aliases else name

        written = set()
        for node in nodes:
            if _WRITES.search(node.op):
                written.add(origin(node.input[0]))
            arguments = node.input[1:] if node.op in _BRANCHING else node.input
            for name in filter(library.__contains__, _callees(node)):
                places = written_arguments(name)
                # A dataset's function has its arguments in other places, so any may be written.
                if places and "Dataset" in node.op:
                    places = list(range(len(arguments)))
                written.update(origin(arguments[at]) for at in places)
        return written

    return written_among(graph_def.node)
