"""What the optimizers share, to take NumPy's values, traced arrays and TensorFlow's tensors."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from hansa import _context, _foreign
from hansa._types import StructType, TensorType
from hansa.arrays._array import Array, GraphContext, apply, indices
from hansa.learning import _nest
from hansa.learning.optimizers._base import (
    check_weights_gradients_match,
    dtype_of,
    handle_indexed_slices_gradients,
    shape_of,
)


def filled(like: Any, value: Any) -> Any:
    """A tensor with the shape and dtype of `like`, which may be a type or a spec."""
    shape = getattr(like, "shape", ())
    if isinstance(_context.stack.installed, GraphContext):
        # A constant would make the program as large as the model.
        return apply("Fill", indices(list(shape)), np.full((), value, dtype_of(like)))
    if _foreign.adapter_for(like) is None:
        return np.full(shape, value, dtype_of(like))
    import tensorflow as tf

    return tf.fill(list(shape), tf.constant(value, dtype_of(like)))


def as_hparam(value: Any) -> Any:
    """Hyperparameters are float32, whatever a trace has made of them."""
    return value.astype(np.float32) if isinstance(value, (Array, np.ndarray)) else value


class Moving:
    """The weights that have a gradient, as flat tuples of the type `spec`."""

    def __init__(self, weights: Any, gradients: Any) -> None:
        self._like = weights
        self.all_gradients = handle_indexed_slices_gradients(gradients)
        check_weights_gradients_match(weights, self.all_gradients)
        slopes = _nest.flatten(self.all_gradients, like=weights)
        self._places = [index for index, slope in enumerate(slopes) if slope is not None]
        self.weights, self.gradients = self.of(weights), self.among(slopes)
        self.spec = StructType([TensorType(dtype_of(x), shape_of(x)) for x in self.weights])

    def among(self, leaves: Any) -> tuple[Any, ...]:
        """Their share of a sequence with an item for each weight."""
        return tuple(leaves[index] for index in self._places)

    def of(self, whole: Any) -> tuple[Any, ...]:
        """Their share of a structure like the weights."""
        return self.among(_nest.flatten(whole, like=self._like))

    def put_among(self, leaves: Any, share: Iterable[Any]) -> tuple[Any, ...]:
        """The reverse of `among`."""
        return tuple(
            (dict(enumerate(leaves)) | dict(zip(self._places, share, strict=True))).values()
        )

    def put(self, whole: Any, share: Iterable[Any]) -> Any:
        """The reverse of `of`."""
        return _nest.pack(self._like, self.put_among(_nest.flatten(whole, like=self._like), share))
