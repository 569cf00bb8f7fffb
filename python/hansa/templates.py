"""Stateful processes: computations that belong together, with types that follow a pattern."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

from hansa import _computation, _core, _native_types, _traced
from hansa._computation import Computation, ConcreteComputation
from hansa._errors import (
    TemplateInitFnParamNotEmptyError,
    TemplateNextFnNumArgsError,
    TemplateNotMeasuredProcessOutputError,
    TemplatePlacementError,
    TemplateStateNotAssignableError,
    TemplateValueTypeError,
    shows_users_line,
)
from hansa._types import FunctionType, StructType, Type, struct_type, to_type

__all__ = [
    "AggregationProcess",
    "EstimationProcess",
    "IterativeProcess",
    "MeasuredProcess",
    "MeasuredProcessOutput",
    "TemplateInitFnParamNotEmptyError",
    "TemplateNextFnNumArgsError",
    "TemplateNotMeasuredProcessOutputError",
    "TemplatePlacementError",
    "TemplateStateNotAssignableError",
    "TemplateValueTypeError",
    "chain_measured_processes",
    "concatenate_measured_processes",
]

_Pair = tuple[_core.Expr, _core.Expr]


@_native_types.made_by_cpp
@dataclasses.dataclass(frozen=True)
class MeasuredProcessOutput:
    """What the `next` of a `MeasuredProcess` gives."""

    state: Any
    result: Any
    measurements: Any


class IterativeProcess:
    """A state, and the computation that advances it.

    Args:
        initialize_fn: `( -> S)`.
        next_fn: Takes `S` and gives `S`, each alone or as the first field of a struct.
        next_is_multi_arg: Whether `next_fn` takes more than the state. By default its type tells.
    """

    @shows_users_line
    def __init__(
        self,
        initialize_fn: Computation,
        next_fn: Computation,
        next_is_multi_arg: bool | None = None,
    ) -> None:
        self._initialize = _computation.checked(initialize_fn, "initialize_fn")
        self._next = _computation.checked(next_fn, "next_fn")
        parameter = self._next.type_signature.parameter
        if next_is_multi_arg and not isinstance(parameter, StructType):
            raise TemplateNextFnNumArgsError(f"next must take several arguments, not {parameter}")
        state = _core.templates.check_iterative(*self._native)
        assert parameter is not None
        takes_more = not parameter._native.equals(state)
        if next_is_multi_arg is not None and bool(next_is_multi_arg) != takes_more:
            place = "first argument" if next_is_multi_arg else "only argument"
            raise TemplateStateNotAssignableError(
                f"the state {state} must be the {place} of next, which takes {parameter}"
            )
        self._state_type = next(parameter.children()) if takes_more else parameter

    @property
    def initialize(self) -> ConcreteComputation:
        """Gives the first state."""
        return self._initialize

    @property
    def next(self) -> ConcreteComputation:
        """Advances the state by one step."""
        return self._next

    @property
    def state_type(self) -> Type:
        """The state's type, as `next` takes it."""
        return self._state_type

    @property
    def _native(self) -> _Pair:
        """The process, for a C++ function that takes one."""
        return self._initialize._tagged, self._next._tagged


class MeasuredProcess(IterativeProcess):
    """A process whose `next` gives a `MeasuredProcessOutput`."""

    @shows_users_line
    def __init__(
        self,
        initialize_fn: Computation,
        next_fn: Computation,
        next_is_multi_arg: bool | None = None,
    ) -> None:
        super().__init__(initialize_fn, next_fn, next_is_multi_arg)
        result = self.next.type_signature.result
        if not isinstance(result, StructType) or result.python_container is not (
            MeasuredProcessOutput
        ):
            raise TemplateNotMeasuredProcessOutputError(
                f"next must give a MeasuredProcessOutput, but gives {result!r}"
            )


class AggregationProcess(MeasuredProcess):
    """A measured process that takes the clients' values, and perhaps weights, to the server.

    `next` has the type `(<S@SERVER,{V}@CLIENTS[,{W}@CLIENTS]> ->
    <state=S@SERVER,result=V@SERVER,measurements=M@SERVER>)`.
    """

    @shows_users_line
    def __init__(self, initialize_fn: Computation, next_fn: Computation) -> None:
        super().__init__(initialize_fn, next_fn, next_is_multi_arg=True)
        _core.templates.check_aggregation(*self._native)

    @property
    def is_weighted(self) -> bool:
        """Whether `next` takes a weight."""
        parameter = self.next.type_signature.parameter
        return isinstance(parameter, StructType) and len(parameter) == 3


class EstimationProcess(IterativeProcess):
    """A process that tracks an estimate, which `report_fn` takes from the state."""

    @shows_users_line
    def __init__(
        self,
        initialize_fn: Computation,
        next_fn: Computation,
        report_fn: Computation,
        next_is_multi_arg: bool | None = None,
    ) -> None:
        super().__init__(initialize_fn, next_fn, next_is_multi_arg)
        self._report = _computation.checked(report_fn, "report_fn")
        _core.templates.check_estimation(*self._native_with_report)

    @property
    def report(self) -> ConcreteComputation:
        """Gives the estimate for a state."""
        return self._report

    @property
    def _native_with_report(self) -> tuple[_core.Expr, _core.Expr, _core.Expr]:
        """The process, for a C++ function that takes an `EstimationProcess`."""
        return *self._native, self._report._tagged

    @shows_users_line
    def map(self, map_fn: Computation) -> EstimationProcess:
        """The process that reports `map_fn` of this one's estimate."""
        function = _computation.checked(map_fn, "map_fn")
        report = _traced.federated_computation(
            lambda state: function(self.report(state)), self.state_type
        )
        return EstimationProcess(self.initialize, self.next, report)


def _compose(
    compose: Callable[[list[tuple[str, _Pair]]], _Pair],
    processes: Mapping[str, MeasuredProcess],
    side_by_side: bool,
) -> MeasuredProcess:
    if not isinstance(processes, Mapping):
        raise TypeError(f"expected a mapping of measured processes, got {type(processes).__name__}")
    for name, process in processes.items():
        if not isinstance(process, MeasuredProcess):
            raise TypeError(f"'{name}' must be a MeasuredProcess, got {type(process).__name__}")
    initialize, step = compose([(name, process._native) for name, process in processes.items()])
    nothing = StructType([])
    by_name = struct_type(((name, nothing) for name in processes), collections.OrderedDict)
    values = by_name if side_by_side else nothing
    output = to_type(MeasuredProcessOutput(by_name, values, by_name))
    return MeasuredProcess(
        _computation.wrap_built(initialize, FunctionType(None, by_name)),
        _computation.wrap_built(step, FunctionType(StructType([by_name, values]), output)),
    )


@shows_users_line
def chain_measured_processes(measured_processes: Mapping[str, MeasuredProcess]) -> MeasuredProcess:
    """Runs processes in turn, each on the result of the one before.

    The state and the measurements have a field for each process.
    """
    return _compose(_core.templates.chain, measured_processes, side_by_side=False)


@shows_users_line
def concatenate_measured_processes(
    measured_processes: Mapping[str, MeasuredProcess],
) -> MeasuredProcess:
    """Runs processes side by side, each on the field of its name.

    The state, the result and the measurements have a field for each process.
    """
    return _compose(_core.templates.concatenate, measured_processes, side_by_side=True)
