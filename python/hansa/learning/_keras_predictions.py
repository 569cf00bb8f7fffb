"""What a Keras model's file predicts. The last op of an output tells what its loss takes it for."""

from __future__ import annotations

import math
from typing import Any

import tensorflow as tf

from hansa.learning._keras_losses import Losses, WholeLoss
from hansa.learning._keras_objects import name_of
from hansa.learning._tracing import keeps_python

_SPARSE = "sparse_categorical_crossentropy"
_OF_CLASSES = (_SPARSE, "categorical_crossentropy", "categorical_focal_crossentropy")
_BINARY = ("binary_crossentropy", "binary_focal_crossentropy")


@keeps_python
def _described(loss: Any, output: Any, is_alone: bool) -> Any:
    function, options = getattr(loss, "fn", None), getattr(loss, "_fn_kwargs", {})
    if getattr(function, "__module__", "").partition(".")[0] not in ("keras", "tf_keras"):
        return output
    name, from_logits = name_of(function), options.get("from_logits", False)
    if name == _SPARSE and is_alone:
        return output if from_logits else tf.math.log(output)
    # Keras sees through a last softmax or sigmoid, whatever `from_logits` says.
    are_logits = from_logits and not hasattr(output, "_keras_logits")
    if name in _BINARY:
        low, high = (-math.inf, math.inf) if are_logits else (0, 1)
        low, high = (tf.constant(bound, tf.float32) for bound in (low, high))
        return tf.raw_ops.ClipByValue(
            t=tf.cast(output, tf.float32), clip_value_min=low, clip_value_max=high
        )
    if name in _OF_CLASSES and options.get("axis", -1) in (-1, output.shape.rank - 1):
        return tf.nn.softmax(output if are_logits else tf.math.log(output))
    return output


@keeps_python
def described(losses: Losses | WholeLoss, outputs: Any) -> Any:
    """`outputs`, as docs/model-files.md says that `hansa predict` reads them."""
    if isinstance(losses, WholeLoss):
        return outputs
    each = losses.beside(outputs)
    made = {id(output): _described(loss, output, len(each) == 1) for output, loss in each}
    return tf.nest.map_structure(lambda output: made[id(output)], outputs)
