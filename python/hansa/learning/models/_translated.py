"""What the models that are translated from another framework share."""

from __future__ import annotations

from hansa import _core
from hansa._types import StructWithPythonType, Type


class TranslatedModel:
    """A C++ model, and the Python containers of its batches and weights."""

    def __init__(
        self, native: _core.learning.Model, input_spec: Type, weights_type: StructWithPythonType
    ) -> None:
        self._native = native
        self._input_spec = input_spec
        self._weights_type = weights_type

    @property
    def input_spec(self) -> Type:
        """The type of a batch."""
        return self._input_spec

    @property
    def weights_type(self) -> StructWithPythonType:
        """The type of its `ModelWeights`: the trainable parameters, and the rest that changes."""
        return self._weights_type
