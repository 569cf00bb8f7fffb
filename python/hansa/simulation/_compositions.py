"""Lets a computation take what makes each client's dataset, such as its id, in its place."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from hansa import _computation, _containers, _intrinsics, _traced, _types
from hansa._computation import Computation, ConcreteComputation
from hansa._placements import CLIENTS
from hansa._struct import Struct
from hansa._types import FederatedType, SequenceType, StructType, Type
from hansa.templates import IterativeProcess

if TYPE_CHECKING:
    from hansa.learning.templates import LearningProcess

_Path = tuple[int, ...]


class SequenceTypeNotFoundError(TypeError):
    """A computation takes no clients' datasets."""


class SequenceTypeNotAssignableError(TypeError):
    """A computation takes clients' datasets, but of another type."""


class MultipleMatchingSequenceTypesError(TypeError):
    """A computation takes that type of dataset more than once."""


def _datasets_in(spec: Type | None, path: _Path = ()) -> Iterator[tuple[_Path, SequenceType]]:
    if isinstance(spec, StructType):
        for position, part in enumerate(spec.children()):
            yield from _datasets_in(part, (*path, position))
    elif (
        isinstance(spec, FederatedType)
        and isinstance(spec.member, SequenceType)
        and spec.placement is CLIENTS
    ):
        yield path, spec.member


def _find_dataset(parameter: Type | None, made: SequenceType) -> _Path:
    found = dict(_datasets_in(parameter))
    fitting = [path for path, spec in found.items() if spec.is_assignable_from(made)]
    if len(fitting) == 1:
        return fitting[0]
    if fitting:
        raise MultipleMatchingSequenceTypesError(f"{parameter} takes {made} in several places")
    kind = SequenceTypeNotAssignableError if found else SequenceTypeNotFoundError
    raise kind(f"expected a parameter that takes {_types.type_at_clients(made)}, got {parameter}")


def _with_type(whole: Any, path: _Path, part: Type) -> Type:
    if not path:
        return part
    fields = _containers.elements_of(whole) or []
    name, old = fields[path[0]]
    fields[path[0]] = name, _with_type(old, path[1:], part)
    return _types.struct_type(fields, whole.python_container)


def _with_datasets(whole: Any, path: _Path, make: ConcreteComputation) -> Any:
    if not path:
        return _intrinsics.federated_map(make, whole)
    parts = list(whole)
    parts[path[0]] = _with_datasets(parts[path[0]], path[1:], make)
    return Struct(zip(whole.type_signature._names, parts, strict=True))


def compose_dataset_computation_with_computation(
    dataset_computation: Computation, computation_body: Computation
) -> ConcreteComputation:
    """`computation_body`, with `{T}@CLIENTS` in place of its parameter's `{U*}@CLIENTS`.

    Args:
        dataset_computation: `(T -> U*)`. Each client runs it when its turn comes.
        computation_body: Takes `{U*}@CLIENTS` exactly once, alone or anywhere in a struct.
    """
    make = _computation.checked(dataset_computation, "dataset_computation")
    body = _computation.checked(computation_body, "computation_body")
    source, made = make.type_signature.parameter, make.type_signature.result
    if source is None or not isinstance(made, SequenceType):
        raise TypeError(f"dataset_computation must be (T -> U*), got {make.type_signature}")
    path = _find_dataset(body.type_signature.parameter, made)
    parameter = _with_type(body.type_signature.parameter, path, _types.type_at_clients(source))
    return _traced.trace(
        lambda whole: body(_with_datasets(whole, path, make)), parameter, "composed"
    )


def compose_dataset_computation_with_iterative_process(
    dataset_computation: Computation, process: IterativeProcess
) -> IterativeProcess:
    """`process`, with its `next` as `compose_dataset_computation_with_computation` makes it."""
    if not isinstance(process, IterativeProcess):
        raise TypeError(f"expected an IterativeProcess, got {type(process).__name__}")
    if any(_datasets_in(process.state_type)):
        raise TypeError(f"the state must hold no clients' datasets, got {process.state_type}")
    next_fn = compose_dataset_computation_with_computation(dataset_computation, process.next)
    return IterativeProcess(process.initialize, next_fn)


def compose_dataset_computation_with_learning_process(
    dataset_computation: Computation, process: LearningProcess
) -> LearningProcess:
    """The same for a learning process, which keeps its other computations."""
    from hansa.learning.templates import LearningProcess

    if not isinstance(process, LearningProcess):
        raise TypeError(f"expected a LearningProcess, got {type(process).__name__}")
    composed = LearningProcess(
        process.initialize,
        compose_dataset_computation_with_computation(dataset_computation, process.next),
        process.get_model_weights,
        process.set_model_weights,
        get_hparams_fn=process.get_hparams,
        set_hparams_fn=process.set_hparams,
    )
    composed._initial_client_state = process.initial_client_state
    return composed
