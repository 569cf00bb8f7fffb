"""How `Model.fit` gives each of a model's outputs its share of a structure, such as the labels."""

from __future__ import annotations

import collections
from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from hansa.learning._keras_objects import is_keras_2
from hansa.learning._tracing import keeps_python


@keeps_python
def _keys(outputs: Mapping[str, Any], model: Any) -> list[str]:
    keeps_order = isinstance(outputs, collections.OrderedDict) and not is_keras_2(model)
    return list(outputs) if keeps_order else sorted(outputs)


@keeps_python
def named_outputs(model: Any, outputs: Any) -> list[tuple[str, Any]]:
    """In the order in which Keras gives them the losses of a list."""

    def flat(path: tuple[str, ...], part: Any) -> list[tuple[str, Any]]:
        if isinstance(part, Mapping):
            return [x for key in _keys(part, model) for x in flat((*path, key), part[key])]
        if isinstance(part, (list, tuple)):
            path = path or ("output",)
            return [x for at, inner in enumerate(part) for x in flat((*path, str(at + 1)), inner)]
        return [("_".join(path) or "output_1", part)]

    found = flat((), outputs)
    names = getattr(model, "output_names", None)
    if isinstance(outputs, Mapping) or not names or len(names) != len(found):
        return found
    return [(name, output) for name, (_, output) in zip(names, found, strict=True)]


def _mismatch(model: Any, outputs: Any, given: Any, what: str) -> ValueError:
    item = "array" if what in ("labels", "sample weights") else "value"
    return ValueError(
        f"the model has the outputs {[name for name, _ in named_outputs(model, outputs)]}, but the "
        f"{what} are {tf.nest.map_structure(lambda _: item, given)!r}; give one {item} for each "
        "output, under its name or, for a list of outputs, in their order"
    )


@keeps_python
def for_each_output(model: Any, outputs: Any, given: Any, what: str, *, repeat: bool) -> list[Any]:
    """The parts of `given`, in the order of `named_outputs`.

    With `repeat`, one serves several. A mapping by name may lack some, which get `None`.
    """
    names = [name for name, _ in named_outputs(model, outputs)]

    def match(output: Any, part: Any) -> list[Any]:
        count = len(named_outputs(None, output))
        if not tf.nest.is_nested(part) and (repeat or count == 1):
            return [part] * count
        if isinstance(output, Mapping):
            if isinstance(part, Mapping) and set(part) == set(output):
                return [x for key in _keys(output, model) for x in match(output[key], part[key])]
        elif isinstance(part, (list, tuple)):
            output = output if isinstance(output, (list, tuple)) else [output]
            if len(part) == len(output):
                return [x for pair in zip(output, part, strict=True) for x in match(*pair)]
        raise _mismatch(model, outputs, given, what)

    by_name = given._asdict() if hasattr(given, "_asdict") else given
    if isinstance(by_name, Mapping) and by_name and set(by_name) <= set(names):
        flat = [by_name.get(name) for name in names]
        if not any(map(tf.nest.is_nested, flat)):
            return flat
    return match(outputs, given)


@keeps_python
def labels_of_outputs(model: Any, outputs: Any, labels: Any, needed: Sequence[bool]) -> list[Any]:
    """Only outputs that are not `needed` may lack them. Keras 2 lets one array serve several."""
    each = for_each_output(model, outputs, labels, "labels", repeat=is_keras_2(model))
    if any(is_needed and own is None for is_needed, own in zip(needed, each, strict=True)):
        raise _mismatch(model, outputs, labels, "labels")
    return each
