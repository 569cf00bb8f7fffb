"""Converts the weights of PyTorch's modules in files of format version 1, and what goes with them.

Those are in the kernels' layouts. A named one says so in its name. Where only some weights are
trained, sent or local, their tensors are in a tuple without names, in the order of the weights.
"""

from __future__ import annotations

import collections
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from hansa import _core
from hansa.program import _nests

Key = tuple[str, ...]
# Each gives the leaf's value, from the structure's leaf at the same place.
Leaves = dict[Key, Callable[[Any], Any]]
# A tensor's shape in the file, and today.
_Shapes = tuple[tuple[int, ...], tuple[int, ...]]


class _Weight(NamedTuple):
    shapes: _Shapes
    # What its name had after PyTorch's own; empty if its layout was PyTorch's.
    suffix: str


def convert(saved: Leaves, wanted: Mapping[Key, Any], structure: Any) -> None:
    """`wanted` has the leaves of `structure`."""
    weights: dict[Key, _Weight] = {}
    for key in [key for key in saved.keys() - wanted.keys() if key and "@" in key[-1]]:
        stored = saved[key](None)
        found = _core.learning.from_first_naming(key[-1], stored)
        if found is not None and (own := (*key[:-1], found[0])) in wanted:
            shapes = np.shape(stored), np.shape(wanted[own])
            weights[own] = _Weight(shapes, key[-1].removeprefix(found[0]))
            saved[own] = _restoring(saved.pop(key), weights[own].suffix)
    if not weights:
        return
    models = _models(structure, (), weights)
    for place, keys in _tuples(saved, wanted).items():
        shapes_of_tuple = [(np.shape(saved[key](None)), np.shape(wanted[key])) for key in keys]
        choices = {x for model in models for x in _suffixes(shapes_of_tuple, model)}
        if len(choices) > 1:
            raise ValueError(
                f"the tensors at {'/'.join(place)} have the shapes of several weights, whose "
                "layouts differed in the Hansa that saved them; leave them out of the state there"
            )
        for key, suffix in zip(keys, choices.pop() if choices else (), strict=False):
            if suffix:
                saved[key] = _restoring(saved[key], suffix)


def _restoring(read: Callable[[Any], Any], suffix: str) -> Callable[[Any], Any]:
    def restored(like: Any) -> Any:
        found = _core.learning.from_first_naming(suffix, read(like))
        assert found is not None
        return np.reshape(found[1], np.shape(like))

    return restored


def _in_order(value: Any, place: Key, laid: Mapping[Key, _Weight]) -> list[_Weight]:
    elements = _nests.children(value)
    if elements is None:
        return [laid.get(place, _Weight((np.shape(value),) * 2, ""))]
    return [x for step, part in elements for x in _in_order(part, (*place, str(step)), laid)]


def _models(value: Any, place: Key, laid: Mapping[Key, _Weight]) -> list[list[_Weight]]:
    """The weights of each `ModelWeights` in the structure."""
    elements = _nests.children(value) or []
    if [step for step, _ in elements] == ["trainable", "non_trainable"]:
        return [_in_order(value, place, laid)]
    return [x for step, part in elements for x in _models(part, (*place, str(step)), laid)]


def _tuples(saved: Leaves, wanted: Mapping[Key, Any]) -> dict[Key, list[Key]]:
    """The places that have only arrays without names, with those in order."""
    steps = collections.defaultdict(set)
    for key in wanted:
        for depth, step in enumerate(key):
            steps[key[:depth]].add(step)
    found = {place: [(*place, str(at)) for at in range(len(own))] for place, own in steps.items()}
    return {
        place: keys
        for place, keys in found.items()
        if all(key in saved and hasattr(wanted.get(key), "shape") for key in keys)
    }


def _suffixes(shapes: Sequence[_Shapes], weights: Sequence[_Weight]) -> set[tuple[str, ...]]:
    """Those of the choices of weights, in order, that have the shapes; not all, if several."""
    # For each count of tensors, what they may be among the weights so far.
    ways: list[set[tuple[str, ...]]] = [{()}, *(set() for _ in shapes)]
    for weight in weights:
        for count in reversed(range(len(shapes))):
            if shapes[count] == weight.shapes and len(ways[count + 1]) < 2:
                ways[count + 1] |= {(*way, weight.suffix) for way in ways[count]}
    return ways[-1]
