"""Converts the weights of PyTorch's modules in files of format version 1, and what goes with them.

Those are in the kernels' layouts. A named one says so in its name. Where only some weights are
trained, sent or local, their tensors are in a tuple without names, in the order of the weights.
"""

from __future__ import annotations

import collections
import math
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from hansa import _core
from hansa.program import _nests

Key = tuple[str, ...]
# Each gives the leaf's value, from the structure's leaf at the same place.
Leaves = dict[Key, Callable[[Any], Any]]
# Those of a server's state, beside the model's weights.
_PARTS = "distributor", "client_work", "aggregator", "finalizer"
# A tensor's shape in the file, and today.
_Shapes = tuple[tuple[int, ...], tuple[int, ...]]


class _Weight(NamedTuple):
    shapes: _Shapes
    # What its name had after PyTorch's own; empty if its layout was PyTorch's.
    suffix: str


# The weights of each model, in order.
Models = list[list[_Weight]]

_REMEDY = (
    "give the manager layouts_from=(file, structure), of a state that the same Hansa saved with "
    "the model's weights"
)


def convert_named(saved: Leaves, wanted: Mapping[Key, Any], structure: Any) -> Models:
    """Converts the weights whose names tell their layout. `wanted` has `structure`'s leaves."""
    weights: dict[Key, _Weight] = {}
    for key in [key for key in saved.keys() - wanted.keys() if key and "@" in key[-1]]:

        def shape_of(name: str, place: Key = key[:-1]) -> tuple[int, ...] | None:
            return np.shape(wanted[(*place, name)]) if (*place, name) in wanted else None

        stored = saved[key](None)
        if (found := _core.learning.from_first_naming(key[-1], stored, shape_of)) is not None:
            own, suffix = (*key[:-1], found[0]), key[-1].removeprefix(found[0])
            weights[own] = _Weight((np.shape(stored), np.shape(wanted[own])), suffix)
            saved[own] = _restoring(saved.pop(key), suffix)
    return _models(structure, (), weights)


def convert(
    saved: Leaves, wanted: Mapping[Key, Any], structure: Any, given: Models | None
) -> list[str]:
    """Gives what to tell the user, who may have `given` the models that tuples go with, or none."""
    models = [*convert_named(saved, wanted, structure), *(given or [])]
    laid = {weight.shapes[0] for model in models for weight in model if weight.suffix}
    if models and not laid:
        return []
    tuples = {
        place: [(np.shape(saved[key](wanted[key])), np.shape(wanted[key])) for key in keys]
        for place, keys in _tuples(saved, wanted).items()
    }
    # Each of SCAFFOLD's clients has a tuple like this of the server's.
    controls = [own for place, own in tuples.items() if place[-2:] == ("client_work", "control")]
    doubtful = []
    for place, shapes in tuples.items():
        choices = {x for model in models for x in _suffixes(shapes, model)}
        is_own = _is_of_a_process(place, wanted)
        is_changed = any(old != new for old, new in shapes)
        if choices and (is_own or is_changed or shapes in controls or given):
            _convert_tuple(saved, place, choices)
        elif models:
            if any(old in laid for old, _ in shapes):
                doubtful.append(place)
        elif is_own or any(_may_be_laid(*pair) for pair in shapes):
            doubtful.append(place)
    _check_shapes(saved, wanted)
    if not doubtful or given == []:
        return []
    more = f" and {len(doubtful) - 1} more places" if len(doubtful) > 1 else ""
    tensors = f"the tensors at {_name(doubtful[0])}{more}"
    doubt = (
        "If they go with the weights of a PyTorch module, as clients' states do, they may be in an "
        f"earlier layout, such as transposed; then load them into arrays of today's shapes, and "
        f"{_REMEDY}"
    )
    if given is None and (laid or "torch" in sys.modules):
        raise ValueError(
            f"the file does not tell the layout of {tensors}. {doubt}. Otherwise give it "
            "layouts_from=()"
        )
    return [f"{tensors} stay as they were saved. {doubt}"]


def _name(place: Key) -> str:
    return "/".join(place) or "the top"


def _may_be_laid(stored: tuple[int, ...], wanted: tuple[int, ...]) -> bool:
    return len(stored) > 1 and (stored != wanted or len(set(stored)) < len(stored))


def _is_of_a_process(place: Key, wanted: Mapping[Key, Any]) -> bool:
    """Whether it is a client's local weights, or in a server's state."""
    if place[-1:] == ("weights",) and (*place[:-1], "trained") in wanted:
        return True
    starts = [place[:at] for at, step in enumerate(place) if step in _PARTS]
    return any(
        key[: len(start) + 1] == (*start, "global_model_weights")
        for start in starts
        for key in wanted
    )


def _convert_tuple(saved: Leaves, place: Key, choices: set[tuple[str, ...]]) -> None:
    if len(choices) > 1:
        raise ValueError(
            f"the tensors at {_name(place)} have the shapes of several weights, whose "
            "layouts differed in the Hansa that saved them; leave them out of the state there"
        )
    for at, suffix in enumerate(choices.pop()):
        if suffix:
            saved[(*place, str(at))] = _restoring(saved[(*place, str(at))], suffix)


def _check_shapes(saved: Leaves, wanted: Mapping[Key, Any]) -> None:
    for key in sorted(saved.keys() & wanted.keys()):
        if not (shape := getattr(wanted[key], "shape", ())):
            continue
        stored = np.shape(saved[key](wanted[key]))
        if len(stored) > 1 and stored != tuple(shape) and math.prod(stored) == math.prod(shape):
            raise ValueError(
                f"the tensor at {_name(key)} has the shape {stored} in the file, and "
                f"{tuple(shape)} in the structure. An earlier Hansa kept the weights of PyTorch "
                f"modules in other layouts; to convert clients' states, {_REMEDY}"
            )


def _restoring(read: Callable[[Any], Any], suffix: str) -> Callable[[Any], Any]:
    def restored(like: Any) -> Any:
        found = _core.learning.from_first_naming(suffix, read(like), lambda _: np.shape(like))
        assert found is not None
        return found[1]

    return restored


def _in_order(value: Any, place: Key, laid: Mapping[Key, _Weight]) -> list[_Weight]:
    elements = _nests.children(value)
    if elements is None:
        return [laid.get(place, _Weight((np.shape(value),) * 2, ""))]
    return [x for step, part in elements for x in _in_order(part, (*place, str(step)), laid)]


def _models(value: Any, place: Key, laid: Mapping[Key, _Weight]) -> Models:
    """Each `ModelWeights` in the structure, and each other container of named weights."""
    elements = _nests.children(value) or []
    steps = [str(step) for step, _ in elements]
    if steps == ["trainable", "non_trainable"] or any((*place, step) in laid for step in steps):
        return [_in_order(value, place, laid)]
    return [x for step, part in elements for x in _models(part, (*place, str(step)), laid)]


def _tuples(saved: Leaves, wanted: Mapping[Key, Any]) -> dict[Key, list[Key]]:
    """The places that have only leaves without names, with those in order."""
    steps = collections.defaultdict(set)
    for key in wanted:
        for depth, step in enumerate(key):
            steps[key[:depth]].add(step)
    found = {place: [(*place, str(at)) for at in range(len(own))] for place, own in steps.items()}
    return {
        place: keys
        for place, keys in found.items()
        if all(key in saved and key in wanted for key in keys)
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
