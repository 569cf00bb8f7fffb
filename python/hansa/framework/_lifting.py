"""From an expression of C++ to building blocks."""

from __future__ import annotations

import collections

from hansa import _core, _native_types
from hansa._types import FunctionType, Type
from hansa.framework import _blocks, _leaves
from hansa.framework._block import ComputationBuildingBlock, Variable

_parts = _core.framework
_Kind = _parts.Kind
_LEAVES: dict[_core.framework.Kind, type[_leaves.Leaf]] = {
    _Kind.COMPILED: _leaves.CompiledComputation,
    _Kind.DATA: _leaves.Data,
    _Kind.INTRINSIC: _leaves.Intrinsic,
    _Kind.LITERAL: _leaves.Literal,
    _Kind.PLACEMENT: _leaves.Placement,
}


class _HiddenVariableError(Exception):
    """A variable is used where another has its name."""


def _name(variable: Variable) -> str:
    return variable.name or "_"


class _Lifter:
    def __init__(self) -> None:
        self._bound: dict[str, list[int]] = collections.defaultdict(list)
        self._types: dict[int, Type] = {}

    def _type_of(self, variable: Variable, like: Type | None = None) -> Type:
        if variable.id not in self._types:
            self._types[variable.id] = _native_types.from_native(variable.type, like)
        return self._types[variable.id]

    def _bind(self, variable: Variable, like: Type | None) -> Type:
        self._bound[_name(variable)].append(variable.id)
        return self._type_of(variable, like)

    def lift(self, native: _core.Expr, like: Type | None = None) -> ComputationBuildingBlock:
        kind = _parts.kind(native)
        if kind in _LEAVES:
            leaf = object.__new__(_LEAVES[kind])
            _leaves.Leaf.__init__(leaf, native, like)
            return leaf
        if kind == _Kind.REFERENCE:
            return self._reference(_parts.variables(native)[0])
        if kind == _Kind.LAMBDA:
            return self._lambda(native, like)
        if kind == _Kind.BLOCK:
            return self._block(native)
        children = list(map(self.lift, _parts.children(native)))
        if kind == _Kind.CALL:
            return _blocks.Call(*children)
        if kind == _Kind.STRUCT:
            names = (name or None for name, _ in native.type.fields)
            return _blocks.Struct(zip(names, children, strict=True))
        index = _parts.index(native)
        if _parts.selects_by_name(native):
            return _blocks.Selection(children[0], _parts.children(native)[0].type.fields[index][0])
        return _blocks.Selection(children[0], index=index)

    def _reference(self, variable: Variable) -> _blocks.Reference:
        if self._bound[_name(variable)][-1:] not in ([], [variable.id]):
            raise _HiddenVariableError
        reference = _blocks.Reference(_name(variable), self._type_of(variable))
        reference._variable = variable
        return reference

    def _lambda(self, native: _core.Expr, like: Type | None) -> _blocks.Lambda:
        (body,) = _parts.children(native)
        for parameter in _parts.variables(native):
            spec = self._bind(parameter, like.parameter if isinstance(like, FunctionType) else None)
            result = self.lift(body)
            self._bound[_name(parameter)].pop()
            return _blocks.Lambda(_name(parameter), spec, result)
        return _blocks.Lambda(None, None, self.lift(body))

    def _block(self, native: _core.Expr) -> _blocks.Block:
        *values, result = _parts.children(native)
        lifted = []
        for variable, value in zip(_parts.variables(native), values, strict=True):
            lifted.append((_name(variable), self.lift(value)))
            self._bind(variable, lifted[-1][1].type_signature)
        block = _blocks.Block(lifted, self.lift(result))
        for name, _ in lifted:
            self._bound[name].pop()
        return block


def from_native(native: _core.Expr, like: Type | None = None) -> ComputationBuildingBlock:
    """The block for an expression. Its type has the containers of `like`."""
    try:
        block = _Lifter().lift(native, like)
    except _HiddenVariableError:
        native, _ = _parts.uniquify_reference_names(native)
        block = _Lifter().lift(native, like)
    block._native = native
    block._type = _native_types.from_native(native.type, block._type if like is None else like)
    return block
