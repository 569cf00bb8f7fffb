"""Which of a model's weights are averaged, which stay with each client, and which never change."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TypeAlias

from hansa import _core
from hansa.learning.layers import _choose
from hansa.learning.models._lowered_model import LoweredModel

Roles: TypeAlias = Mapping[str, str] | None


def role_rule(
    model: LoweredModel, roles: Roles, average_statistics: bool = False
) -> Callable[[str, bool], _core.learning.Role]:
    """The first pattern that matches a weight's name gives its role.

    Any other weight is averaged if it is trainable, or with `average_statistics`.
    """
    if not isinstance(roles, Mapping | None):
        raise TypeError(f"roles must map patterns of names to roles, got {type(roles).__name__}")
    names = model.native.weight_names
    chosen: dict[str, _core.learning.Role] = {}
    for pattern, role in (roles or {}).items():
        matches = _core.learning.weights_matching(model.native, pattern)
        if not matches:
            raise ValueError(f"roles: '{pattern}' matches none of the weights {names}")
        for name in matches:
            chosen.setdefault(name, _choose(_core.learning.Role, "a role", role))

    def rule(name: str, trainable: bool) -> _core.learning.Role:
        averaged = trainable or average_statistics
        return chosen.get(name, _core.learning.Role["averaged" if averaged else "frozen"])

    return rule
