"""A model as the C++ algorithms take it."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

from hansa import _core
from hansa._types import Type
from hansa.learning.models._functional import FunctionalModel
from hansa.learning.models._sequential import SequentialModel
from hansa.learning.models._translated import TranslatedModel
from hansa.learning.models._variable import VariableModel


@dataclasses.dataclass(frozen=True)
class LoweredModel:
    """A C++ model, and the Python containers of its values."""

    native: _core.learning.Model
    source: VariableModel | FunctionalModel | SequentialModel | TranslatedModel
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
    def on_arrays(self) -> bool:
        """Whether the functions that come with it are written for Hansa's arrays."""
        return isinstance(self.source, (SequentialModel, TranslatedModel))

    def report(self, totals: Any) -> Any:
        """The unfinalized metrics in the totals, or in their type."""
        return totals["report"] if self.keeps_state else totals
