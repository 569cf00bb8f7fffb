"""Converts the states that Hansa's own processes had in files of format version 1.

Each rule knows one change by the leaves on both of its sides. Any other difference stays, and is
the loader's to refuse.
"""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterable, Mapping, Set
from typing import Any

import numpy as np

from hansa.program import _first_layouts
from hansa.program._first_layouts import Key, Leaves, Models

_ESTIMATE = {("0", name) for name in ("current_estimate", "target_quantile", "learning_rate")}
# Where an evaluation process has the totals of all its rounds.
_TOTALS = "client_work", "1"
_KERAS = "keras_variables"


def convert(
    saved: Leaves, wanted: Mapping[Key, Any], structure: Any, models: Models | None
) -> list[str]:
    """Changes `saved` towards `wanted`, the leaves of `structure`. Gives what to tell the user."""
    notes = _first_layouts.convert(saved, wanted, structure, models)
    _drop_zeroing(saved, wanted.keys())
    _drop_tuned_ranges(saved, wanted.keys())
    return [*notes, *_order_keras_variables(saved, wanted), *_convert_totals(saved, wanted.keys())]


def _places(keys: Iterable[Key], steps: Key) -> list[Key]:
    """The paths that go on with `steps`."""
    size = len(steps)
    return sorted(
        {key[:at] for key in keys for at in range(len(key)) if key[at : at + size] == steps}
    )


def _under(keys: Iterable[Key], place: Key) -> set[Key]:
    return {key[len(place) :] for key in keys if key[: len(place)] == place}


def _names(keys: Iterable[Key]) -> set[str]:
    return {name for key in keys for name in key[:1]}


def _always(value: Any) -> Callable[[Any], Any]:
    return lambda _: value


def _replace(saved: Leaves, place: Key, old: Iterable[Key], zeros: Iterable[Key] = ()) -> None:
    for key in old:
        del saved[(*place, *key)]
    for key in zeros:
        saved[(*place, *key)] = lambda like: np.zeros_like(like)[()]


def _drop_zeroing(saved: Leaves, wanted: Set[Key]) -> None:
    """By default, `dp_aggregator` was inside a zeroing step."""
    clip = "query_state", "l2_norm_clip"
    level = {("inner_agg", *clip), *(("zeroing_norm", *key) for key in _ESTIMATE)}
    for place in _places(wanted, clip):
        if _under(saved, place) == level:
            saved[(*place, *clip)] = saved[(*place, "inner_agg", *clip)]
            _replace(saved, place, level)


def _drop_tuned_ranges(saved: Leaves, wanted: Set[Key]) -> None:
    """By default, `metrics.SecureSumFactory` estimated the range of floats."""
    for dtype in ("float16", "float32", "float64"):
        group = f"None/default_estimation_process/{dtype}"
        for parent in _places(saved, (group,)):
            place = (*parent, group)
            if _under(saved, place) == _ESTIMATE and not _under(wanted, place):
                _replace(saved, place, _ESTIMATE)


def _order_keras_variables(saved: Leaves, wanted: Mapping[Key, Any]) -> list[str]:
    """A Keras optimizer's were in an order that changed with each process, and has no record."""

    def type_of(value: Any) -> tuple[Any, ...]:
        return np.asarray(value).dtype, np.shape(value)

    notes = []
    for place in _places(wanted, (_KERAS,)):
        slots = _under(wanted, (*place, _KERAS))
        if _under(saved, place) != slots:
            continue
        values = [saved[(*place, *slot)](None) for slot in slots]
        types = collections.Counter(type_of(wanted[(*place, _KERAS, *slot)]) for slot in slots)
        if collections.Counter(map(type_of, values)) != types:
            continue
        by_type = {type_of(value): value for value in values}
        is_clear = len(by_type) == len(values)
        _replace(saved, place, slots)
        for slot in slots:
            like = wanted[(*place, _KERAS, *slot)]
            saved[(*place, _KERAS, *slot)] = _always(by_type[type_of(like)] if is_clear else like)
        if not is_clear:
            notes.append(
                f"the Keras optimizer at {'/'.join(place)} starts anew, since an earlier Hansa "
                "saved its variables in no fixed order; the model's weights are kept"
            )
    return notes


def _convert_totals(saved: Leaves, wanted: Set[Key]) -> list[str]:
    notes = []
    for place in _places(saved, _TOTALS):
        totals = (*place, *_TOTALS)
        old, new = _under(saved, totals), _under(wanted, totals)
        if old == new or not _under(saved, (*place, "global_model_weights")):
            continue
        if {("loss",), ("num_examples",)} <= old and all(len(key) == 1 for key in old):
            restarted = _convert_torch_totals(saved, totals, old, new)
        elif {("loss", "0"), ("loss", "1"), ("num_batches", "0")} <= old & new:
            restarted = _convert_keras_totals(saved, totals, old, new)
        else:
            restarted = set()
        restarted |= _restart_masked_loss(saved, totals, new)
        if restarted:
            notes.append(
                f"{', '.join(sorted(restarted))} in total_rounds_metrics will count from this "
                "round on, since an earlier Hansa kept other totals"
            )
    return notes


def _convert_torch_totals(saved: Leaves, place: Key, old: Set[Key], new: Set[Key]) -> set[str]:
    """Each was a value times the examples. It gives the names of those that start anew."""
    if _names(old) != _names(new):
        return set()
    changed = _names(old - new)
    if any(_under(new, (name,)) != {("sum",), ("weight",)} for name in changed):
        # The parts of a formula cannot be had from its value, and all share the count of examples.
        _replace(saved, place, old, new)
        return _names(new)
    examples = np.float64(saved[(*place, "num_examples")](None))
    for name in changed:
        saved[(*place, name, "sum")] = saved.pop((*place, name))
        saved[(*place, name, "weight")] = _always(examples)
    return set()


def _restart_masked_loss(saved: Leaves, place: Key, new: Set[Key]) -> set[str]:
    """It was weighed by rows, and had no totals for the positions that count."""
    before, after = _under(saved, (*place, "loss")), _under(new, ("loss",))
    if not before == {("0",), ("1",)} < after:
        return set()
    _replace(saved, (*place, "loss"), before, after)
    return {"loss"}


def _convert_keras_totals(saved: Leaves, place: Key, old: Set[Key], new: Set[Key]) -> set[str]:
    """There were none for the model's own metrics, nor for each of several outputs."""
    added, gone = _names(new) - _names(old), _names(old) - _names(new)
    if not all(any(name.endswith(f"_{shared}") for name in added) for shared in gone):
        return set()
    _replace(
        saved,
        place,
        (key for key in old if key[0] in gone),
        (key for key in new if key[0] in added),
    )
    return added
