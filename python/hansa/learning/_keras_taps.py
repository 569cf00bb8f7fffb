"""What the layers of a Keras model give, as an algorithm's own loss reads it."""

from __future__ import annotations

import collections
import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import tensorflow as tf

from hansa.learning._keras_objects import is_keras, libraries
from hansa.learning._tracing import keeps_python


@contextlib.contextmanager
def tapping() -> Iterator[collections.OrderedDict[str, Any]]:
    """When it ends, it has the first tensor of each layer's last call, in the order of their ends.

    A name that several layers have follows those of the layers around it, as in "block/dense".
    Layers that run inside a loop, a branch or another `tf.function` are left out.
    """
    graph = tf.compat.v1.get_default_graph()
    running: list[Any] = []
    ended: dict[int, tuple[list[str], Any]] = {}

    def watched(call: Callable[..., Any]) -> Callable[..., Any]:
        @keeps_python
        @functools.wraps(call)
        def run(layer: Any, *arguments: Any, **keywords: Any) -> Any:
            running.append(layer)
            # The outermost model is in no name.
            path = [x.name for x in running[is_keras(running[0], "Model") :]]
            try:
                output = call(layer, *arguments, **keywords)
            finally:
                running.pop()
            first: Any = next(
                (x for x in tf.nest.flatten(output) if isinstance(x, tf.Tensor)), None
            )
            # A recurrent layer tries its cell once outside of its loop.
            is_cell = any(is_keras(outer, "layers.RNN") for outer in running)
            if path and not is_cell and tf.is_symbolic_tensor(first) and first.graph is graph:
                ended.pop(id(layer), None)
                ended[id(layer)] = path, first
            return output

        return run

    taps: collections.OrderedDict[str, Any] = collections.OrderedDict()
    with contextlib.ExitStack() as patches:
        for kind in {library.layers.Layer for library in libraries()}:
            patches.enter_context(mock.patch.object(kind, "__call__", watched(kind.__call__)))
        yield taps
    counts = collections.Counter(path[-1] for path, _ in ended.values())
    for path, tensor in ended.values():
        taps[path[-1] if counts[path[-1]] == 1 else "/".join(path)] = tensor
