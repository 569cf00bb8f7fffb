"""State that a module keeps in plain attributes, which the export would take for constants."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch.utils import _pytree


def _tensors(value: Any) -> list[Any]:
    return [leaf for leaf in _pytree.tree_leaves(value) if isinstance(leaf, torch.Tensor)]


class Attributes:
    """Those of some modules, as they were before a call."""

    def __init__(self, modules: Iterable[tuple[str, Any]]) -> None:
        # A recurrent layer keeps a list of its weights, which it renews.
        self._before = [
            (path, module, dict(vars(module)))
            for path, module in modules
            if not isinstance(module, torch.nn.RNNBase)
        ]
        self._read: set[int] = set()

    def note_reads(self, arguments: Any) -> None:
        """Of an operator. The old values stay alive, so no other tensor has the id of one."""
        self._read.update(map(id, _tensors(arguments)))

    def carried(self) -> Iterator[tuple[str, str]]:
        """The modules' paths, and the attributes whose new values the next call may depend on."""
        for path, module, before in self._before:
            for name, old in before.items():
                new = vars(module).get(name)
                if new is old:
                    continue
                numbers = isinstance(old, (int, float)) and isinstance(new, (int, float))
                if (
                    (numbers and new != old)
                    or (old is None and _tensors(new))
                    or not self._read.isdisjoint(map(id, _tensors(old)))
                ):
                    yield path, name
