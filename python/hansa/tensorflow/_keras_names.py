"""Keras numbers the layers and metrics that have no name: `auc`, `auc_1`, and so on."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from typing import Any


def _counters() -> list[tuple[Any, str]]:
    """The attributes in which each Keras that is loaded keeps its counts."""
    state = sys.modules.get("keras.src.backend.common.global_state")
    places = [
        (getattr(state, "GLOBAL_STATE_TRACKER", None), "object_name_uids"),
        (sys.modules.get("keras.src.backend"), "PER_GRAPH_OBJECT_NAME_UIDS"),
        (sys.modules.get("tf_keras.src.backend"), "PER_GRAPH_OBJECT_NAME_UIDS"),
    ]
    return [(owner, name) for owner, name in places if getattr(owner, name, None) is not None]


@contextlib.contextmanager
def fresh_keras_names() -> Iterator[None]:
    """Counts from the start for a while, as Keras 2 does in each new graph.

    So the models that one function makes all have the same names for their weights and metrics.
    """
    with contextlib.ExitStack() as stack:
        for owner, name in _counters():
            counts = getattr(owner, name)
            stack.callback(setattr, owner, name, counts)
            setattr(owner, name, counts.copy())
            getattr(owner, name).clear()
        yield
