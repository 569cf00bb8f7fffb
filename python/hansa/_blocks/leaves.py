"""The building blocks that have no other inside them, and use no variable."""

from __future__ import annotations

import importlib
from typing import Any

import numpy as np

from hansa import _constants, _core, _native_types, _placements, _types
from hansa._blocks import serialized
from hansa._blocks.base import ComputationBuildingBlock, Kind, Lifter, Scope, checked_name
from hansa._blocks.intrinsic_defs import IntrinsicDef
from hansa._placements import PlacementLiteral
from hansa._types import TensorType, Type

_make = _core.framework


class Leaf(ComputationBuildingBlock):
    """Such a block means the same everywhere, so it keeps its expression."""

    def __init__(self, native: _core.Expr, like: Type | None = None) -> None:
        self._native = native
        self._type = _native_types.from_native(native.type, like)

    @classmethod
    def _lift(cls, native: _core.Expr, like: Type | None, lifter: Lifter) -> Leaf:
        leaf = object.__new__(cls)
        Leaf.__init__(leaf, native, like)
        return leaf

    def _lower(self, scope: Scope) -> _core.Expr:
        return self._native


class Intrinsic(Leaf, kind=Kind.INTRINSIC):
    """A built-in function, such as `federated_sum`, at one instance of its generic type."""

    def __init__(self, uri: str, type_signature: object) -> None:
        spec = _types.to_type(type_signature)
        super().__init__(_make.make_intrinsic(checked_name(uri), spec._native), spec)

    @property
    def uri(self) -> str:
        return _make.intrinsic_uri(self._native)

    def intrinsic_def(self) -> IntrinsicDef:
        """Its name and its generic type."""
        return IntrinsicDef(self.uri)

    def _arguments(self) -> tuple[Any, ...]:
        return self.uri, self._type


class CompiledComputation(Leaf, kind=Kind.COMPILED):
    """A local computation, whose inside is a tensor graph: `comp#name`.

    Args:
        proto: The serialized computation.
        name: For printing. By default it is a hash of the graph.
        type_signature: The computation's type, to give it Python's containers.
    """

    def __init__(
        self, proto: object, name: str | None = None, type_signature: Type | None = None
    ) -> None:
        native = serialized.to_native(proto)
        if _make.kind(native) != _make.Kind.COMPILED:
            raise TypeError(f"expected a serialized local computation, got {native}")
        if name is not None:
            native = _make.renamed(native, checked_name(name))
        like = None if type_signature is None else _types.to_type(type_signature)
        super().__init__(native, like)
        if like is not None:
            like.check_equivalent_to(self._type)

    @property
    def name(self) -> str:
        return _make.name(self._native)

    def _arguments(self) -> tuple[Any, ...]:
        return self.name, self.proto


class Literal(Leaf, kind=Kind.LITERAL):
    """A tensor's value."""

    def __init__(self, value: object, type_signature: TensorType) -> None:
        if not isinstance(type_signature, TensorType):
            raise TypeError(f"a literal's type is a TensorType, got {type_signature!r}")
        array = _constants.to_array(value, type_signature.dtype)
        given = _constants.type_of_array(array)
        if not type_signature.is_assignable_from(given):
            raise ValueError(f"expected a value of type {type_signature}, got one of {given}")
        super().__init__(_make.make_literal(array))

    @property
    def value(self) -> Any:
        return _make.literal(self._native)[()]

    def _arguments(self) -> tuple[Any, ...]:
        return np.asarray(self.value, object).tolist(), self._type


class Data(Leaf, kind=Kind.DATA):
    """A value from outside, which Hansa carries but cannot run.

    `content` is a protobuf `Any` or, as in TFF's older releases, a URI.
    """

    def __init__(self, content: Any, type_spec: object) -> None:
        spec = _types.to_type(type_spec)
        if isinstance(content, str):
            if not content:
                raise ValueError("the URI of data cannot be empty")
            native = _make.make_data(content, spec._native, b"")
        elif hasattr(content, "type_url"):
            native = _make.make_data("", spec._native, content.SerializeToString())
        else:
            raise TypeError(f"expected an Any or a URI, got {type(content).__name__}")
        super().__init__(native, spec)

    @property
    def uri(self) -> str:
        return _make.data(self._native)[0]

    @property
    def content(self) -> Any:
        message = importlib.import_module("google.protobuf.any_pb2").Any
        return message.FromString(_make.data(self._native)[1])

    def _arguments(self) -> tuple[Any, ...]:
        return self.uri or self.content, self._type


class Placement(Leaf, kind=Kind.PLACEMENT):
    """`SERVER` or `CLIENTS`, as a value."""

    def __init__(self, literal: PlacementLiteral) -> None:
        super().__init__(_core.language.placement(_placements.checked(literal)._native))

    @property
    def uri(self) -> str:
        return _placements.from_native(_make.placement(self._native)).uri

    def _arguments(self) -> tuple[Any, ...]:
        return (self.uri,)
