"""What differs between Keras 3 and Keras 2, which may both be loaded."""

from __future__ import annotations

import collections
import contextlib
import functools
import inspect
import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from unittest import mock

_STEP_METHODS = ("train_step", "test_step", "compute_loss", "compute_metrics")


def libraries() -> list[Any]:
    """Those that the program has imported."""
    return [sys.modules[name] for name in ("keras", "tf_keras") if name in sys.modules]


def is_keras(value: object, class_path: str) -> bool:
    """Whether it is an instance of a class, such as "metrics.Metric", of either Keras."""
    return any(isinstance(value, operator.attrgetter(class_path)(lib)) for lib in libraries())


def library_of(value: object) -> Any:
    """The Keras from one of whose classes it descends, or `None`."""
    packages = {kind.__module__.partition(".")[0] for kind in type(value).__mro__}
    return next((lib for lib in libraries() if lib.__name__ in packages), None)


def is_keras_2(value: object) -> bool:
    """Whether it is a model, a loss, a metric or an optimizer of Keras 2."""
    library = library_of(value)
    return library is not None and not hasattr(library, "StatelessScope")


def is_stock(value: object) -> bool:
    """Whether its class is one of Keras's own, as that of a wrapped function is."""
    return type(value).__module__.partition(".")[0] in ("keras", "tf_keras")


def name_of(function: Any) -> str:
    """Of a loss or a metric, in any form."""
    if isinstance(function, str):
        return function
    name = getattr(function, "name", None) or getattr(function, "__name__", None)
    return str(name or type(function).__name__).strip("<>")


def accepts(function: Callable[..., Any], *arguments: Any, **named: Any) -> bool:
    """Whether its signature takes these."""
    try:
        inspect.signature(function).bind(*arguments, **named)
    except TypeError:
        return False
    return True


def own_methods(model: Any, names: Sequence[str] = _STEP_METHODS) -> list[str]:
    """Those of `names` that the model does not have as `keras.Model` has them."""
    base, kind = library_of(model).Model, type(model)
    return [x for x in names if x in vars(model) or getattr(kind, x) is not getattr(base, x)]


def check_stock_steps(model: Any, what: str, remedy: str) -> None:
    """Raises a `ValueError` if the model has a step of its own, which `what` would not run."""
    if methods := own_methods(model):
        raise ValueError(
            f"{type(model).__name__} has its own {' and '.join(methods)}, which {what} cannot "
            f"run; use {remedy}"
        )


def layer_metrics(model: Any) -> list[Any]:
    """The metrics that the model and its layers keep and update themselves."""
    found = (metric for layer in model._flatten_layers() for metric in layer._metrics)
    return list({id(metric): metric for metric in found}.values())


def generator_states(model: Any) -> list[Any]:
    """The states of Keras 2's random generators, which are not among a model's variables."""
    holders = (getattr(layer, "_random_generator", None) for layer in model._flatten_layers())
    generators = (getattr(holder, "_generator", None) for holder in holders)
    return [generator.state for generator in generators if generator is not None]


def check_trainable(model: Any) -> None:
    """Raises a `ValueError` for a precision that only Keras's own loop can train in."""
    for layer in model._flatten_layers():
        policy = layer.dtype_policy.name
        if policy == "mixed_float16" or policy.startswith("float8"):
            raise ValueError(
                f"'{layer.name}' has the policy {policy}, whose scales only Keras's own loop "
                "adapts; train in float32 or mixed_bfloat16"
            )


def mask_of(output: Any) -> Any:
    """Which of an output's steps count, or `None` if all do."""
    return getattr(output, "_keras_mask", None)


def as_keras_2_compares(labels: Any, output: Any) -> Any:
    """The labels with the rank and the dtype in which Keras 2 hands them to losses and metrics."""
    import tensorflow as tf

    if (labels.shape.rank, output.shape.rank) == (1, 2):
        labels = tf.expand_dims(labels, -1)
    kinds = [(x.dtype.is_floating, x.dtype.is_integer) for x in (labels, output)]
    return tf.cast(labels, output.dtype) if kinds[0] == kinds[1] and any(kinds[0]) else labels


def _broadcasts(shape: Any, wanted: Any) -> Any:
    import tensorflow as tf

    return tf.reduce_all(tf.equal(shape, 1) | tf.equal(shape, wanted))


def _with_rank_of(mask: Any, other: Any) -> Any:
    return mask[(..., *[None] * (other.shape.rank - mask.shape.rank))]


def _weight_argument(metric: Any, labels: Any, outputs: Any, weight: Any) -> dict[str, Any]:
    import tensorflow as tf

    mask = mask_of(outputs)
    if weight is not None:
        weight = tf.cast(weight, metric.dtype)
        weight = weight if mask is None else _with_rank_of(weight, mask)
    if mask is None or (is_keras(metric, "metrics.MeanMetricWrapper") and not is_keras_2(metric)):
        return {} if weight is None else {"sample_weight": weight}
    if not accepts(type(metric).update_state, metric, None, None, sample_weight=None):
        raise ValueError(
            f"the model masks its outputs, and the metric '{metric.name}' would count the masked "
            "steps; give its update_state a sample_weight"
        )
    mask = tf.cast(mask, metric.dtype)
    if weight is not None:
        mask = _with_rank_of(mask, weight) * weight
    if any(kind.__module__.endswith(".confusion_metrics") for kind in type(metric).__mro__):
        mask = _with_rank_of(mask, outputs)
    elif getattr(metric, "sparse_y_true", False):
        # An IoU wants a weight for each label.
        mask = tf.broadcast_to(_with_rank_of(mask, labels), tf.shape(labels))
    return {"sample_weight": mask}


def update_metric(metric: Any, labels: Any, outputs: Any, weight: Any = None) -> None:
    """Counts a batch in. Only Keras 3's means find an output's mask; the others must be told."""
    import tensorflow as tf

    if (
        tf.nest.is_nested(outputs)
        and is_stock(metric)
        and type(metric).__name__ != "MeanMetricWrapper"
    ):
        raise ValueError(
            f"the metric '{metric.name}' is for one output, but is given a structure of them; use "
            "from_keras_model, or a metric that picks its output"
        )
    if is_keras_2(metric) and tf.is_tensor(labels) and tf.is_tensor(outputs):
        labels = as_keras_2_compares(labels, outputs)
    weighted = _weight_argument(metric, labels, outputs, weight)
    # TensorFlow's own check of the mask's shape takes a set op, which the native engine lacks.
    checks = sys.modules["tensorflow.python.ops.weights_broadcast_ops"]
    with mock.patch.object(checks, "_has_valid_dims", _broadcasts):
        metric.update_state(labels, outputs, **weighted)


def _is_keras_3_variable(variable: Any) -> bool:
    return hasattr(variable, "path")


def tf_variables(variables: Sequence[Any]) -> list[Any]:
    """The `tf.Variable` behind each of Keras's variables."""
    return [v.value if _is_keras_3_variable(v) else v for v in variables]


def trained_variables(variables: Sequence[Any]) -> list[Any]:
    """`tf_variables`, with the constraints that Keras 3 otherwise keeps to its own wrappers."""
    for variable in filter(_is_keras_3_variable, variables):
        variable.value._constraint = variable.constraint
    return tf_variables(variables)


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

        pairs = list(zip(variables, values, strict=True))
        with keras.StatelessScope(pairs, collect_losses=True) as scope:
            yield lambda: [scope.get_current_value(variable) for variable in variables]
        return

    # Keras 2 has no such scope, so the attributes that hold the variables are swapped for a while.
    holders = collections.defaultdict(list)
    originals = []
    latest: dict[int, Any] = {}
    wanted = {id(variable) for variable in variables}
    penalized = []
    for module in _modules_in(owner):
        if vars(module).get("_callable_losses"):
            penalized.append(vars(module))
            originals.append((vars(module), "_callable_losses", module._callable_losses))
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

    def rebound(held: Any) -> Any:
        """A regularizer has its variable as an argument of nested partial functions."""
        if isinstance(held, functools.partial):
            return functools.partial(held.func, *map(rebound, held.args), **held.keywords)
        return latest.get(id(held), held)

    try:
        for variable, value in zip(variables, values, strict=True):
            assign(id(variable), value)
        for attributes in penalized:
            attributes["_callable_losses"] = list(map(rebound, attributes["_callable_losses"]))
        yield lambda: [latest[id(variable)] for variable in variables]
    finally:
        for attributes, name, held in originals:
            attributes[name] = held
