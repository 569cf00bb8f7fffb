"""What is made of a model of one kind, or of any: its variables, and its weights' type."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from hansa._types import StructWithPythonType
from hansa.learning._keras_objects import is_keras
from hansa.learning.models._functional import FunctionalModel
from hansa.learning.models._sequential import SequentialModel
from hansa.learning.models._translated import TranslatedModel
from hansa.learning.models._variable import VariableModel
from hansa.learning.models._weights import ModelWeights, type_of


def model_from_functional(
    functional_model: FunctionalModel, metric_constructors: Sequence[Callable[[], Any]] = ()
) -> VariableModel:
    """Puts a functional model's weights in variables. Its metrics are `loss` and those given."""
    from hansa.learning.models._adapters import ModelFromFunctional

    return ModelFromFunctional(functional_model, [make() for make in metric_constructors])


def weights_type_from_model(model: Callable[[], VariableModel] | Any) -> StructWithPythonType:
    """The type of a model's `ModelWeights`. It takes a model, or a function that makes one."""
    model = model() if callable(model) and not is_keras(model, "Model") else model
    if isinstance(model, (SequentialModel, TranslatedModel)):
        return model.weights_type
    if isinstance(model, FunctionalModel):
        weights = ModelWeights(*(tuple(map(np.asarray, part)) for part in model.initial_weights))
    else:
        weights = ModelWeights.from_model(model)
    return StructWithPythonType(type_of(weights), ModelWeights)
