"""From any kind of model to the one that the C++ algorithms take."""

from __future__ import annotations

from typing import Any

from hansa import _computation
from hansa._torch.datasets import is_module
from hansa.learning._keras_objects import is_keras
from hansa.learning.models._functional import FunctionalModel
from hansa.learning.models._lowered_model import LoweredModel
from hansa.learning.models._sequential import SequentialModel
from hansa.learning.models._translated import TranslatedModel
from hansa.learning.models._variable import VariableModel
from hansa.tensorflow._keras_names import fresh_keras_names


def lower_model(model_fn: Any, training: bool = True) -> LoweredModel:
    """Takes a model without variables, or a function that makes any model.

    `training` says in which mode it is sure to run. The other is traced if it is needed.
    """
    model = model_fn
    if callable(model_fn) and not is_keras(model_fn, "Model") and not is_module(model_fn):
        with fresh_keras_names():
            model = model_fn()
    if is_module(model):
        raise TypeError("convert a torch.nn.Module with hansa.learning.models.from_torch_module")
    if is_keras(model, "Model"):
        raise TypeError(
            "a Keras model needs its loss and its batch; give a function that makes the model and "
            "returns hansa.learning.models.from_keras_model(model, loss, input_spec)"
        )
    if isinstance(model, (SequentialModel, TranslatedModel)):
        finalize = _computation.wrap(model._native.finalize())
        totals, metrics = finalize.type_signature.parameter, finalize.type_signature.result
        assert totals is not None
        types = model.weights_type, model.input_spec, totals, metrics
        return LoweredModel(model._native, model, *types, finalize)
    if not isinstance(model, (FunctionalModel, VariableModel)):
        raise TypeError(
            "model_fn must be a FunctionalModel, a SequentialModel, a TorchModel, a JaxModel, or a "
            "function that makes a VariableModel as from_keras_model does; got "
            f"{type(model).__name__}"
        )
    from hansa.learning.models import _steps

    if isinstance(model, FunctionalModel):
        return _steps.lower_functional_model(model)
    return _steps.lower_variable_model(model, training)
