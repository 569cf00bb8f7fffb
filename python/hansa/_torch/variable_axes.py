"""Chooses the axes of an example batch that the export leaves open, besides the first."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.utils import _pytree

from hansa._torch import nodes
from hansa._torch.examples import Example

# The position of a tensor among the batch's, and one of its axes.
Axis = tuple[int, int]


def _is_named(path: str, name: str) -> bool:
    """The key of a flat dict names its tensor, as does the path of a field that holds it."""
    return path.startswith((f"{name}.", f"{name}[")) or name in (path, path.partition(".")[2])


def _listed(given: Any, name: str) -> Sequence[int]:
    axes = [given] if isinstance(given, int) else given
    if not isinstance(axes, Sequence) or not all(isinstance(axis, int) for axis in axes):
        raise TypeError(f"variable_axes must give {name} a list of axes, got {given!r}")
    return axes


def is_read_by_columns(matrix: Any) -> bool:
    """Whether the graph only picks columns of that node, such as a user's id and an item's."""

    def picks(reader: Any) -> bool:
        name = nodes.name_of(reader)
        if name == "alias" or (name == "slice" and nodes.argument(reader, "dim") == 0):
            return is_read_by_columns(reader)
        return name == "select" and nodes.argument(reader, "dim") != 0

    readers = [reader for reader in matrix.users if not nodes.is_size(reader)]
    return bool(readers) and all(map(picks, readers))


@dataclasses.dataclass(frozen=True)
class VariableAxes:
    # The conversion fails if the module fixes one of these.
    asked: frozenset[Axis] = frozenset()
    # The module may fix these.
    tokens: frozenset[Axis] = frozenset()
    # The tensors for which the user has chosen.
    named: frozenset[int] = frozenset()

    @staticmethod
    def of(example: Example, module: Any, given: Any) -> VariableAxes:
        leaves, paths = _pytree.tree_leaves(example.parts), example.paths
        if given is None:
            given = {}
        elif not isinstance(given, Mapping):
            given = {example.names[0]: given}
        asked, named = set(), set()
        for name, axes in given.items():
            found = [index for index, path in enumerate(paths) if _is_named(path, str(name))]
            if not found:
                raise ValueError(f"variable_axes names {name!r}, but the batch has {paths}")
            named.update(found)
            for index, axis in ((i, axis) for i in found for axis in _listed(axes, name)):
                shape = list(leaves[index].shape)
                if not -len(shape) <= axis < len(shape) or shape[axis] < 2:
                    raise ValueError(
                        f"variable_axes names axis {axis} of {paths[index]}, which needs a length "
                        f"above 1 in input_spec, but its shape is {shape}"
                    )
                asked.add((index, axis % len(shape)))
        tables = torch.nn.Embedding, torch.nn.EmbeddingBag
        embeds = any(isinstance(part, tables) for part in module.modules())
        tokens = {
            (index, 1)
            for index, leaf in enumerate(leaves if embeds else [])
            if leaf.dtype in (torch.int32, torch.int64) and leaf.dim() == 2 and index not in named
        }
        return VariableAxes(frozenset(asked), frozenset(tokens), frozenset(named))

    def without_tokens(self) -> VariableAxes:
        return dataclasses.replace(self, tokens=frozenset())

    def open_in(self, leaves: Sequence[Any]) -> list[list[int]]:
        """For each tensor. Axes as long as a varying one may go with it, as a mask's do."""
        lengths = {leaves[index].shape[axis] for index, axis in self.asked | self.tokens if axis}
        leaders = self.named | {index for index, _ in self.tokens}
        return [
            [
                axis
                for axis, length in list(enumerate(leaf.shape))[1:]
                if (index, axis) in self.asked | self.tokens
                or (index not in leaders and length in lengths)
                if length > 1
            ]
            for index, leaf in enumerate(leaves)
        ]
