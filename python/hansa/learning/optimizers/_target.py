"""What an optimizer is told about its weights, besides their types."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, cast

from hansa import _core
from hansa._types import StructType
from hansa.learning import _nest
from hansa.learning._keras_objects import tf_variables

if TYPE_CHECKING:
    from hansa.learning.models._lowered_model import LoweredModel


@dataclasses.dataclass(frozen=True)
class Weight:
    """A trainable weight, and the variable that it came from, if any."""

    name: str
    variable: Any = None

    @property
    def key(self) -> str | None:
        """What Keras's optimizers know the variable by."""
        if self.variable is None:
            return None
        (variable,) = tf_variables([self.variable])
        key: str = variable._unique_id
        return key


@dataclasses.dataclass(frozen=True)
class Target:
    """The model's trainable weights to which `rule` gives one of `roles`."""

    model: LoweredModel | None = None
    rule: Callable[[str, bool], _core.learning.Role] | None = None
    roles: Sequence[str] = ("averaged", "local")
    # Whether the optimizer's state lasts from round to round.
    lasts: bool = False

    def weights(self) -> list[Weight] | None:
        """`None` if they have no names of their own."""
        model = self.model
        if model is None or self.rule is None or not (model.variables or model.on_arrays):
            return None
        return [
            weight
            for index, weight in enumerate(self._all())
            if self.rule(model.native.weight_names[index], True).name in self.roles
        ]

    def keys(self) -> set[str | None]:
        """Those of all the model's trainable weights, whatever their roles."""
        return {weight.key for weight in self._all()}

    def _all(self) -> list[Weight]:
        if self.model is None:
            return []
        count = len(_nest.flatten(cast(StructType, self.model.weights_type)["trainable"]))
        names = self.model.native.weight_names[:count]
        return list(map(Weight, names, self.model.variables or [None] * count))
