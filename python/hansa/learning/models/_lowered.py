"""A model as the C++ algorithms take it."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

from hansa import _computation, _core, _native_types
from hansa._torch.datasets import is_module
from hansa._types import Type
from hansa.learning._keras_objects import is_keras
from hansa.learning.models._functional import FunctionalModel
from hansa.learning.models._sequential import SequentialModel
from hansa.learning.models._torch import TorchModel
from hansa.learning.models._variable import VariableModel
from hansa.tensorflow._keras_names import fresh_keras_names


@dataclasses.dataclass(frozen=True)
class LoweredModel:
    """A C++ model, and the Python containers of its values."""

    native: _core.learning.Model
    source: VariableModel | FunctionalModel | SequentialModel | TorchModel
    weights_type: Type
    batch_type: Type
    totals_type: Type
    metrics_type: Type
    # What a metrics aggregator takes: a function of the report, or a mapping of functions.
    finalizers: Any
    # If so, the totals are `<report,kept>`, and else they are the report itself.
    keeps_state: bool = False
    # The variable that each trainable weight came from, if they came from any.
    variables: Sequence[Any] = ()

    @property
    def hints(self) -> list[_native_types.Hint]:
        """For the types of what C++ makes of the model."""
        return [self.weights_type, self.batch_type, self.metrics_type, self.totals_type]

    @property
    def on_arrays(self) -> bool:
        """Whether the functions that come with it are written for Hansa's arrays."""
        return isinstance(self.source, (SequentialModel, TorchModel))

    def report(self, totals: Any) -> Any:
        """The unfinalized metrics in the totals, or in their type."""
        return totals["report"] if self.keeps_state else totals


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
    if isinstance(model, (SequentialModel, TorchModel)):
        finalize = _computation.wrap(model._native.finalize())
        totals, metrics = finalize.type_signature.parameter, finalize.type_signature.result
        assert totals is not None
        types = model.weights_type, model.input_spec, totals, metrics
        return LoweredModel(model._native, model, *types, finalize)
    if not isinstance(model, (FunctionalModel, VariableModel)):
        raise TypeError(
            "model_fn must be a FunctionalModel, a SequentialModel, a TorchModel, or a function "
            f"that makes a VariableModel as from_keras_model does; got {type(model).__name__}"
        )
    from hansa.learning.models import _steps

    if isinstance(model, FunctionalModel):
        return _steps.lower_functional_model(model)
    return _steps.lower_variable_model(model, training)
