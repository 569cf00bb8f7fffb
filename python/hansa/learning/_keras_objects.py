"""What differs between Keras 3 and Keras 2, which may both be loaded."""

from __future__ import annotations

import collections
import contextlib
import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any


def is_keras(value: object, class_path: str) -> bool:
    """Whether it is an instance of a class, such as "metrics.Metric", of either Keras."""
    libraries = (sys.modules[name] for name in ("keras", "tf_keras") if name in sys.modules)
    return any(isinstance(value, operator.attrgetter(class_path)(lib)) for lib in libraries)


def _is_keras_3_variable(variable: Any) -> bool:
    return hasattr(variable, "path")


def tf_variables(variables: Sequence[Any]) -> list[Any]:
    """The `tf.Variable` behind each of Keras's variables."""
    return [v.value if _is_keras_3_variable(v) else v for v in variables]


def variable_name(variable: Any) -> str:
    """Such as "dense/kernel"."""
    name: str = variable.path if _is_keras_3_variable(variable) else variable.name
    return name.removesuffix(":0")


def _modules_in(owner: Any) -> list[Any]:
    """`tf.Module.submodules` fails on the caches of Keras 2's recurrent layers."""
    import tensorflow as tf

    found = {}
    pending = [owner]
    while pending:
        value = pending.pop()
        if isinstance(value, tf.Module) and id(value) not in found:
            found[id(value)] = value
            pending += vars(value).values()
        elif isinstance(value, (list, tuple, dict)):
            pending += value.values() if isinstance(value, dict) else value
    return list(found.values())


@contextlib.contextmanager
def stateless(
    owner: Any, variables: Sequence[Any], values: Sequence[Any]
) -> Iterator[Callable[[], list[Any]]]:
    """Makes a layer or a metric use tensors in place of its variables, which stay as they are.

    Yields a function that gives the tensors' latest values.
    """
    import tensorflow as tf

    values = [tf.convert_to_tensor(x, v.dtype) for v, x in zip(variables, values, strict=True)]
    if not isinstance(owner, tf.Module):
        import keras

        with keras.StatelessScope(list(zip(variables, values, strict=True))) as scope:
            yield lambda: [scope.get_current_value(variable) for variable in variables]
        return

    # Keras 2 has no such scope, so the attributes that hold the variables are swapped for a while.
    holders = collections.defaultdict(list)
    originals = []
    latest: dict[int, Any] = {}
    wanted = {id(variable) for variable in variables}
    for module in _modules_in(owner):
        for name, held in vars(module).items():
            inside = wanted.intersection(map(id, held if isinstance(held, list) else [held]))
            if inside and not name.endswith("trainable_weights"):
                originals.append((vars(module), name, held))
                for key in inside:
                    holders[key].append(originals[-1])

    def assign(key: int, value: Any) -> Any:
        tensor = latest[key] = tf.identity(value)
        tensor.read_value = lambda: latest[key]
        tensor.assign = lambda x: assign(key, tf.convert_to_tensor(x, tensor.dtype))
        tensor.assign_add = lambda x: assign(key, latest[key] + x)
        tensor.assign_sub = lambda x: assign(key, latest[key] - x)
        for attributes, name, held in holders[key]:
            is_list = isinstance(held, list)
            attributes[name] = [latest.get(id(x), x) for x in held] if is_list else tensor
        return tensor

    try:
        for variable, value in zip(variables, values, strict=True):
            assign(id(variable), value)
        yield lambda: [latest[id(variable)] for variable in variables]
    finally:
        for attributes, name, held in originals:
            attributes[name] = held
