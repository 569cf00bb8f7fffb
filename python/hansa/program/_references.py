"""Results that may not be there yet, and the context that gives them."""

from __future__ import annotations

import abc
import asyncio
import inspect
from typing import Any, TypeAlias

from hansa import _computation, _containers, _context
from hansa._computation import ConcreteComputation
from hansa._placements import SERVER
from hansa._types import FederatedType, SequenceType, StructType, TensorType, Type, TypedObject
from hansa.program import _nests

MaterializableTypeSignature: TypeAlias = TensorType | SequenceType
# Arrays, scalars and sequences; those or references to them; and containers of either.
MaterializedValue: TypeAlias = Any
MaterializableValue: TypeAlias = Any
MaterializedStructure: TypeAlias = Any
MaterializableStructure: TypeAlias = Any


class MaterializableValueReference(TypedObject):
    """Stands for a tensor or a sequence at the server."""

    @abc.abstractmethod
    async def get_value(self) -> MaterializedValue:
        """Waits for the value."""


async def materialize_value(value: MaterializableStructure) -> MaterializedStructure:
    """`value` with what each of its references stands for."""
    references = {
        path: leaf
        for path, leaf in _nests.leaves(value)
        if isinstance(leaf, MaterializableValueReference)
    }
    if not references:
        return value
    values = await asyncio.gather(*(reference.get_value() for reference in references.values()))
    found = dict(zip(references, values, strict=True))
    return _nests.map_leaves(found.get, value)


def contains_only_server_placed_data(type_signature: Type) -> bool:
    """Whether the type has nothing but tensors and sequences, unplaced or at the server."""
    if isinstance(type_signature, FederatedType):
        return type_signature.placement is SERVER
    if isinstance(type_signature, StructType):
        return all(map(contains_only_server_placed_data, type_signature.children()))
    return isinstance(type_signature, (TensorType, SequenceType))


class FederatedContext(_context.SyncContext):
    """A context in which a call gives containers of `MaterializableValueReference`s."""


def check_in_federated_context() -> None:
    """Raises a `ValueError` unless the current context is a `FederatedContext`."""
    current = _context.stack.current
    if not isinstance(current, FederatedContext):
        raise ValueError(
            f"expected a FederatedContext as the current context, got {type(current).__name__}"
        )


class NativeValueReference(MaterializableValueReference):
    """The result of a task."""

    def __init__(
        self, task: asyncio.Task[Any], type_signature: MaterializableTypeSignature
    ) -> None:
        self._task = task
        self._type = type_signature

    @property
    def type_signature(self) -> MaterializableTypeSignature:
        return self._type

    async def get_value(self) -> MaterializedValue:
        return await self._task


async def _select(whole: asyncio.Task[Any], positions: tuple[int, ...]) -> Any:
    value = await whole
    for position in positions:
        value = (_nests.children(value) or [])[position][1]
    return value


def _refer(whole: asyncio.Task[Any], spec: Type, positions: tuple[int, ...] = ()) -> Any:
    if isinstance(spec, FederatedType):
        return _refer(whole, spec.member, positions)
    if isinstance(spec, StructType):
        parts = [_refer(whole, part, (*positions, at)) for at, part in enumerate(spec.children())]
        return _containers.build(spec.python_container, spec._names, parts)
    assert isinstance(spec, (TensorType, SequenceType))
    return NativeValueReference(asyncio.create_task(_select(whole, positions)), spec)


class NativeFederatedContext(FederatedContext):
    """Turns each call into a task of the running event loop, which `context` carries out."""

    def __init__(self, context: Any) -> None:
        if not callable(getattr(context, "invoke", None)):
            raise TypeError(f"expected an execution context, got {type(context).__name__}")
        self._context = context

    def invoke(self, comp: ConcreteComputation, arg: Any) -> Any:
        result = _computation.checked(comp, "comp").type_signature.result
        if not contains_only_server_placed_data(result):
            raise ValueError(
                f"a program can only get data at the server, and the result is {result}"
            )

        async def call() -> Any:
            value = self._context.invoke(comp, await materialize_value(arg))
            return await value if inspect.isawaitable(value) else value

        return _refer(asyncio.get_running_loop().create_task(call()), result)
