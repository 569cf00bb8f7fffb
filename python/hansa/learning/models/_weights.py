"""A model's weights."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from hansa._native_types import made_by_cpp
from hansa._torch.assign import assign
from hansa._torch.datasets import is_module
from hansa._types import TensorType
from hansa.learning import _nest
from hansa.learning._keras_objects import is_keras, tf_variables
from hansa.learning.models._variable import VariableModel


@made_by_cpp
class ModelWeights(NamedTuple):
    """The weights that an optimizer changes, and the others."""

    trainable: Any
    non_trainable: Any

    @classmethod
    def from_model(cls, model: Any) -> ModelWeights:
        """The variables of a `VariableModel` or of a Keras model, without Keras's seeds."""
        if is_keras(model, "Model"):
            return cls(*map(tf_variables, (model.trainable_weights, model.non_trainable_weights)))
        if not isinstance(model, VariableModel):
            raise TypeError(
                f"expected a VariableModel or a Keras model, got {type(model).__name__}"
            )
        return cls(model.trainable_variables, model.non_trainable_variables)

    @classmethod
    def from_tff_result(cls, struct: Any) -> ModelWeights:
        """The weights in a struct with the same two fields."""
        return cls(list(struct.trainable), list(struct.non_trainable))

    def assign_weights_to(self, model: Any) -> None:
        """Sets the weights of a `VariableModel`, a Keras model or a `torch.nn.Module`."""
        if is_module(model):
            assign(model, self)
            return
        pairs: list[tuple[Any, Any]] = []
        for field, variables, values in zip(
            self._fields, self.from_model(model), self, strict=True
        ):
            variables, values = _nest.flatten(variables), _nest.flatten(values)
            wanted, given = ([tuple(np.shape(x)) for x in side] for side in (variables, values))
            if wanted != given:
                raise ValueError(
                    f"the model's {field} weights have the shapes {wanted}, not {given}"
                )
            pairs += zip(variables, values, strict=True)
        for variable, value in pairs:
            variable.assign(value)

    def convert_variables_to_arrays(self) -> ModelWeights:
        """The same weights as NumPy's arrays."""
        return ModelWeights(*(_nest.map_leaves(np.array, part) for part in self))


def type_of(weights: Any) -> Any:
    """The types of arrays, tensors or variables, in their containers."""

    def leaf_type(x: Any) -> TensorType:
        dtype = getattr(x.dtype, "as_numpy_dtype", x.dtype)
        return TensorType(np.dtype(dtype), x.shape)

    return _nest.map_leaves(leaf_type, weights)
