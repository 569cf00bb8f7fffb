"""Tries a Keras model, its losses and its metrics on the shapes of a batch, before any round.

TensorFlow finds no fault in an axis of unknown size, so the batch is given a size. Nothing runs.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from hansa.learning._keras_losses import Losses, OutputLoss, WholeLoss
from hansa.learning._keras_objects import is_stock, mask_of, name_of, update_metric
from hansa.learning._tracing import keeps_python

# No other axis is likely to have this size.
_SIZE = 1009
_ELEMENTWISE = {
    *("Add", "AddV2", "Sub", "Mul", "MulNoNan", "RealDiv", "DivNoNan", "Pow", "SquaredDifference"),
    *("Maximum", "Minimum", "Xlogy", "Xlog1py", "Xdivy", "SelectV2", "LogicalAnd", "LogicalOr"),
    *("Equal", "NotEqual", "Less", "LessEqual", "Greater", "GreaterEqual"),
}


class Comparison(NamedTuple):
    """A loss or a metric, which `run` computes from the other fields."""

    what: str
    run: Callable[[], Any]
    labels: Any
    outputs: Any
    weights: Any = None
    output_name: str | None = None


def _shapes(nest: Any) -> str:
    def one(leaf: Any) -> str:
        shape = getattr(leaf, "shape", None)
        if shape is None or tf.TensorShape(shape).rank is None:
            return "unknown"
        return f"[{','.join('?' if size in (None, _SIZE) else str(size) for size in shape)}]"

    return str(tf.nest.map_structure(one, nest)).replace("'", "")


def _cause(error: Exception) -> str:
    """The innermost message, without the frames and the graph's node that surround it."""
    text = re.sub(r"\x1b\[\d+m", "", str(error))
    lines = (line.strip() for line in re.split(r"\b\w*Error: ", text)[-1].splitlines())
    first = next((x for x in lines if x and not x.startswith("Exception encountered")), "")
    cause = re.split(r" for '\{\{node| for '\S+' \(op", first)[0].replace(str(_SIZE), "?")
    return cause or type(error).__name__


def _attempt(function: Callable[[], Any]) -> Any:
    """Calls it as a `tf.function` would, whose caller AutoGraph has left alone."""
    autograph = tf.__internal__.autograph
    return autograph.tf_convert(function, autograph.control_status_ctx())()


def _made_from(nest: Any, ops: Sequence[Any]) -> set[Any]:
    """The operations that give the tensors in `nest`, and those of `ops` that read their values."""
    found = {leaf.op for leaf in tf.nest.flatten(nest) if isinstance(leaf, tf.Tensor)}
    for op in ops:
        if op.type not in ("Shape", "Size", "Rank") and any(x.op in found for x in op.inputs):
            found.add(op)
    return found


def _crossed(compared: Comparison, ops: Sequence[Any], size: int | None) -> tuple[Any, Any] | None:
    """Two operands with a row for each example, whose ranks pair each example with all the others.

    A loss over pairs of examples does that too, but to labels alone, or to outputs alone.
    """

    def has_rows(tensor: Any) -> bool:
        sizes = list(tensor.shape) if tensor.shape.rank else [0]
        return size not in (None, 1) and sizes[0] == size and size not in sizes[1:]

    from_outputs = _made_from(compared.outputs, ops)
    from_labels = _made_from((compared.labels, compared.weights), ops) - from_outputs
    for op in (op for op in ops if op.type in _ELEMENTWISE):
        operands = list(filter(has_rows, op.inputs))
        for one in (x for x in operands if x.op in from_labels):
            for other in (x for x in operands if x.op in from_outputs):
                if one.shape.rank != other.shape.rank:
                    return one, other
    return None


def _given(compared: Comparison) -> str:
    name = f" '{compared.output_name}'" if compared.output_name else ""
    weights = compared.weights
    return (
        f"y of shape {_shapes(compared.labels)}"
        + ("" if weights is None else f", with sample weights of shape {_shapes(weights)},")
        + f" and the model's output{name} of shape {_shapes(compared.outputs)}"
    )


def _broadcast_of(compared: Comparison, ops: Sequence[Any], size: int | None) -> str | None:
    crossed = _crossed(compared, ops, size)
    if crossed is None:
        return None
    return (
        f"{compared.what} is given {_given(compared)}, and broadcasts {_shapes(crossed[0])} "
        f"against {_shapes(crossed[1])}, which pairs each example with every other; give the two "
        "one shape"
    )


def _problem_of(compared: Comparison, size: int | None) -> str | None:
    graph = tf.compat.v1.get_default_graph()
    earlier = len(graph.get_operations())
    try:
        _attempt(compared.run)
    except (TypeError, ValueError, tf.errors.OpError) as error:
        return f"{compared.what} cannot take {_given(compared)}: {_cause(error)}"
    return _broadcast_of(compared, graph.get_operations()[earlier:], size)


def _of_one_loss(part: OutputLoss) -> Iterator[Comparison]:
    what = f"the loss '{part.loss.name}'"
    given = part.labels, part.output, part.weight, part.name
    yield Comparison(what, lambda: part.value(), *given)
    ranks = part.labels.shape.rank, part.output.shape.rank
    if is_stock(part.loss) and ranks == (1, 2) and part.output.shape[1] not in (None, 1):
        # Keras 2 makes a column of such labels, and would compare it with each of the outputs.
        yield Comparison(what, lambda: part.loss(part.labels, part.output), *given)


def of_losses(
    losses: Losses | WholeLoss, labels: Any, outputs: Any, weights: Any
) -> Iterator[Comparison]:
    """One or two for each loss."""
    if isinstance(losses, Losses):
        for part in losses.of_outputs(labels, outputs, weights):
            yield from _of_one_loss(part)
    elif all(mask_of(output) is None for output in tf.nest.flatten(outputs)):
        what = f"the loss '{name_of(losses.given[0])}'"
        yield Comparison(what, lambda: losses(labels, outputs, weights), labels, outputs, weights)


def of_metric(name: str, metric: Any, *given: Any) -> Comparison:
    """`given` has the labels, the outputs and any sample weights."""
    return Comparison(f"the metric '{name}'", lambda: update_metric(metric, *given), *given)


def check_shapes(
    model: Any,
    batch: tuple[Any, Any, Any],
    comparisons: Callable[[Any, Any, Any], Iterable[Comparison]],
    step: Callable[[Any, Any, Any], Any] | None = None,
) -> None:
    """Raises a `ValueError` that names the first part which does not fit a batch.

    Args:
        model: A Keras model that has its weights.
        batch: The specs of the features, the labels, and the sample weights or `None`.
        comparisons: It takes the labels, what the model has given, and the sample weights.
        step: It takes a batch and gives a `StepOutput`, in place of a call of the model.
    """
    specs = [spec for spec in tf.nest.flatten(batch) if spec is not None]
    if not all(isinstance(spec, tf.TensorSpec) and spec.shape.rank for spec in specs):
        return
    declared = next((spec.shape[0] for spec in specs if spec.shape[0] is not None), None)

    def attempt(size: int | None) -> tuple[str | None, str | None]:
        """The problem of the model, and that of a loss or a metric."""
        problems: list[str | None] = [None, None]

        @keeps_python
        def probe(x: Any, y: Any, w: Any) -> None:
            graph = tf.compat.v1.get_default_graph()
            try:
                made = _attempt(lambda: step(x, y, w) if step else model(x, training=False))
            except (TypeError, ValueError, tf.errors.OpError) as error:
                problems[0] = model_problem(model, (x, y, w), error, step is not None)
                return
            if step and made.compared:
                whole = Comparison(
                    f"the step that {type(model).__name__} defines", tuple, y, made.compared[1], w
                )
                if problem := _broadcast_of(whole, graph.get_operations(), size):
                    problems[1] = problem
                    return
            try:
                found = (_problem_of(compared, size) for compared in comparisons(y, made, w))
                problems[1] = next(filter(None, found), None)
            except ValueError as error:
                problems[1] = str(error)

        def sized(spec: Any) -> Any:
            if spec is None or spec.shape[0] is not None:
                return spec
            return tf.TensorSpec([size, *spec.shape[1:]], spec.dtype)

        tf.function(probe).get_concrete_function(*tf.nest.map_structure(sized, batch))
        return problems[0], problems[1]

    of_model, of_others = attempt(declared or _SIZE)
    if of_model and declared is None and step is None:
        # Some models, such as a stateful RNN, have a size of batch of their own.
        of_model, of_others = attempt(None)
    if of_model or of_others:
        raise ValueError(of_model or of_others)


def model_problem(model: Any, batch: Sequence[Any], error: Exception, is_step: bool) -> str:
    """The message for an `error` in a call of the model, or in its own step."""
    x, y, weights = batch
    if is_step:
        more = "" if weights is None else f" with sample weights of shape {_shapes(weights)}"
        return (
            f"the step that {type(model).__name__} defines cannot take x of shape {_shapes(x)} and "
            f"y of shape {_shapes(y)}{more}: {_cause(error)}"
        )
    inputs = getattr(model, "inputs", None) or []
    wanted = f", whose input has the shape {_shapes(inputs[0] if len(inputs) == 1 else inputs)},"
    return (
        f"the model{wanted if inputs else ''} cannot take x of shape {_shapes(x)}: {_cause(error)}"
    )


def traced_outputs(model: Any, batch: tuple[Any, Any, Any]) -> Any:
    """Symbolic outputs for the batch's specs. A model that has no weights yet makes them."""
    try:
        call = tf.function(lambda x: model(x, training=False))
        return call.get_concrete_function(batch[0]).structured_outputs
    except ValueError as error:
        raise ValueError(model_problem(model, batch, error, False)) from error


def check_is_read(weights: Any, reader: str) -> None:
    """Raises a `ValueError` if nothing in the graph so far takes the sample weights."""
    tensors = [x for x in tf.nest.flatten(weights) if tf.is_symbolic_tensor(x)]
    if tensors and not any(tensor.consumers() for tensor in tensors):
        raise ValueError(
            f"the batch has sample weights, but {reader} does not use them; apply them there, or "
            "leave them out of the batch"
        )
