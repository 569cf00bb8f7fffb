"""What the building blocks have in common.

A building block binds variables by name, as TFF's does, and C++ binds them by identity. So blocks
are a tree of their own, which is lowered to an expression when C++ has work to do on it.
"""

from __future__ import annotations

import abc
import collections
import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

from hansa import _core, _native_types, _types
from hansa._blocks import serialized
from hansa._blocks.serialized import SerializedComputation
from hansa._types import Type

Kind = _core.framework.Kind
Variable = _core.framework.Variable
_B = TypeVar("_B", bound="ComputationBuildingBlock")


class Scope:
    """The variables that names stand for, while a tree is lowered."""

    def __init__(self) -> None:
        self.bound: dict[str, list[Variable]] = collections.defaultdict(list)
        self.free: dict[tuple[str, str], Variable] = {}

    @contextlib.contextmanager
    def binding(self, name: str, spec: _core.Type) -> Iterator[Variable]:
        self.bound[name].append(Variable(name, spec))
        yield self.bound[name][-1]
        self.bound[name].pop()


class _HiddenVariableError(Exception):
    """A variable is used where another has its name."""


def name_of(variable: Variable) -> str:
    return variable.name or "_"


class Lifter:
    """The names and the types of variables, while an expression of C++ becomes a tree."""

    def __init__(self) -> None:
        self._bound: dict[str, list[int]] = collections.defaultdict(list)
        self._types: dict[int, Type] = {}

    def lift(self, native: _core.Expr, like: Type | None = None) -> ComputationBuildingBlock:
        return _CLASSES[_core.framework.kind(native)]._lift(native, like, self)

    def type_of(self, variable: Variable, like: Type | None = None) -> Type:
        """The type of a variable that its name reaches."""
        if self._bound[name_of(variable)][-1:] not in ([], [variable.id]):
            raise _HiddenVariableError
        if variable.id not in self._types:
            self._types[variable.id] = _native_types.from_native(variable.type, like)
        return self._types[variable.id]

    @contextlib.contextmanager
    def binding(self, variable: Variable, like: Type | None) -> Iterator[Type]:
        self._bound[name_of(variable)].append(variable.id)
        yield self.type_of(variable, like)
        self._bound[name_of(variable)].pop()


_CLASSES: dict[Kind, type[ComputationBuildingBlock]] = {}


class ComputationBuildingBlock(_types.TypedObject):
    """An expression of the federated language. It is immutable, and its types are checked."""

    _type: Type

    def __init_subclass__(cls, kind: Kind | None = None, **options: Any) -> None:
        super().__init_subclass__(**options)
        if kind is not None:
            _CLASSES[kind] = cls

    @property
    def type_signature(self) -> Type:
        return self._type

    @classmethod
    def from_proto(cls: type[_B], computation_proto: object) -> _B:
        """The block for a serialized computation, or for a serialized part of one."""
        block = from_native(serialized.to_native(computation_proto))
        if not isinstance(block, cls):
            raise ValueError(f"expected a serialized {cls.__name__}, got a {type(block).__name__}")
        return block

    @property
    def proto(self) -> SerializedComputation:
        """The block, serialized."""
        return serialized.to_proto(self._native)

    def children(self) -> Iterator[ComputationBuildingBlock]:
        """The blocks directly inside this one, in printed order."""
        return iter(())

    def compact_representation(self) -> str:
        """The expression on one line, such as `(x -> federated_sum(x))`."""
        return str(self._native)

    def formatted_representation(self) -> str:
        """The expression with a line for each local and for each element of a struct."""
        return self._native.formatted()

    @functools.cached_property
    def _native(self) -> _core.Expr:
        return self._lower(Scope())

    @classmethod
    @abc.abstractmethod
    def _lift(
        cls, native: _core.Expr, like: Type | None, lifter: Lifter
    ) -> ComputationBuildingBlock:
        """The block for an expression of this class's kind."""

    @abc.abstractmethod
    def _lower(self, scope: Scope) -> _core.Expr: ...

    @abc.abstractmethod
    def _arguments(self) -> tuple[Any, ...]:
        """What tells the block from others of its class and type."""

    def _around(self, children: Sequence[ComputationBuildingBlock]) -> ComputationBuildingBlock:
        """This block with other children."""
        return self

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, ComputationBuildingBlock):
            return NotImplemented
        return self is other or (
            type(self) is type(other)
            and self._type._native.equals(other._type._native)
            and self._arguments() == other._arguments()
        )

    def __hash__(self) -> int:
        return hash((type(self), self._type, *self.children()))

    def __str__(self) -> str:
        return self.compact_representation()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self._arguments()))})"


class UnexpectedBlockError(TypeError):
    """A building block is not of the expected class."""

    def __init__(
        self, expected: type[ComputationBuildingBlock], actual: ComputationBuildingBlock
    ) -> None:
        super().__init__(f"expected a {expected.__name__}, got {actual}")
        self.expected = expected
        self.actual = actual


def checked(block: object, what: str = "the argument") -> ComputationBuildingBlock:
    """`block`, or a `TypeError` that names `what`."""
    if isinstance(block, ComputationBuildingBlock):
        return block
    remedy = "; use a value's .comp or a computation's .to_building_block()"
    raise TypeError(
        f"{what} must be a building block, got {type(block).__name__}"
        + (remedy if isinstance(block, _types.TypedObject) else "")
    )


def checked_name(name: object) -> str:
    if not isinstance(name, str):
        raise TypeError(f"a name must be a string, got {type(name).__name__}")
    return name


def from_native(native: _core.Expr, like: Type | None = None) -> ComputationBuildingBlock:
    """The block for an expression. Its type has the containers of `like`."""
    try:
        block = Lifter().lift(native, like)
    except _HiddenVariableError:
        native, _ = _core.framework.uniquify_reference_names(native)
        block = Lifter().lift(native, like)
    block._native = native
    block._type = _native_types.from_native(native.type, block._type if like is None else like)
    return block
