"""Counts, checks and prunes the graphs of local computations."""

from __future__ import annotations

import collections
from collections.abc import Iterable

from hansa import _arguments, _core, _transformations
from hansa._blocks import serialized
from hansa._blocks.base import ComputationBuildingBlock, checked
from hansa._blocks.leaves import CompiledComputation
from hansa._blocks.serialized import SerializedComputation


class DisallowedOpInTensorFlowComputationError(ValueError):
    """A graph has ops that are not allowed. `ops` are all of those."""

    def __init__(self, ops: Iterable[str]) -> None:
        self.ops = frozenset(ops)
        super().__init__(self.ops)

    def __str__(self) -> str:
        return f"the graph has disallowed ops: {', '.join(sorted(self.ops))}"


def _compiled(comp: ComputationBuildingBlock) -> _core.Expr:
    if not isinstance(checked(comp), CompiledComputation):
        raise ValueError(
            "expected a CompiledComputation, such as a tensorflow.computation's building block;"
            f" got a {type(comp).__name__}"
        )
    return comp._native


def _compiled_under(comp: ComputationBuildingBlock) -> list[ComputationBuildingBlock]:
    return [x for x in _transformations.walk(comp) if isinstance(x, CompiledComputation)]


def count_tensorflow_ops_in(comp: ComputationBuildingBlock) -> int:
    """The nodes of a compiled computation's graph. Those of a function count once."""
    return _core.framework.count_ops(_compiled(comp))


def count_tensorflow_variables_in(comp: ComputationBuildingBlock) -> int:
    """The variables of a compiled computation's graph."""
    return _core.framework.count_variables(_compiled(comp))


def count_tensorflow_ops_under(comp: ComputationBuildingBlock) -> int:
    """The sum of `count_tensorflow_ops_in` over the compiled computations in any block."""
    return sum(map(count_tensorflow_ops_in, _compiled_under(comp)))


def count_tensorflow_variables_under(comp: ComputationBuildingBlock) -> int:
    """The sum of `count_tensorflow_variables_in` over the compiled computations in any block."""
    return sum(map(count_tensorflow_variables_in, _compiled_under(comp)))


def get_device_placement_in(comp: ComputationBuildingBlock) -> collections.Counter[str]:
    """The nodes of a compiled computation on each device, with "" for none."""
    return collections.Counter(_core.framework.count_devices(_compiled(comp)))


def prune_tensorflow_proto(proto: object) -> SerializedComputation:
    """A serialized local computation without the nodes and functions that it does not need."""
    return serialized.to_proto(_core.framework.prune(serialized.to_native(proto)))


def disable_grappler_for_partitioned_calls(proto: object) -> SerializedComputation:
    """A serialized local computation whose calls TensorFlow's graph optimizer leaves alone."""
    return serialized.to_proto(_core.framework.disable_grappler(serialized.to_native(proto)))


def _ops_in(proto: object) -> set[str]:
    return set(_core.framework.ops_in(serialized.to_native(proto)))


def check_allowed_ops(proto: object, allowed_op_names: Iterable[str]) -> None:
    """Raises a `DisallowedOpInTensorFlowComputationError` for any other op, in a function too."""
    if found := _ops_in(proto).difference(_arguments.names(allowed_op_names, "allowed_op_names")):
        raise DisallowedOpInTensorFlowComputationError(found)


def check_no_disallowed_ops(proto: object, disallowed_op_names: Iterable[str]) -> None:
    """Raises a `DisallowedOpInTensorFlowComputationError` for these ops, in a function too."""
    names = _arguments.names(disallowed_op_names, "disallowed_op_names")
    if found := _ops_in(proto).intersection(names):
        raise DisallowedOpInTensorFlowComputationError(found)
