"""The building blocks that bind, use and combine values."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from hansa import _core, _struct, _tags, _types
from hansa._blocks.base import (
    ComputationBuildingBlock,
    Kind,
    Lifter,
    Scope,
    Variable,
    checked,
    checked_name,
    name_of,
)
from hansa._types import FunctionType, StructType, Type

_Children = Sequence[ComputationBuildingBlock]
_make = _core.framework


class Reference(ComputationBuildingBlock, kind=Kind.REFERENCE):
    """The value of the nearest lambda's parameter, or block's local, of that name: `x`."""

    # If it came from C++: what it stands for unless the name is bound around it.
    _variable: Variable | None = None

    def __init__(self, name: str, type_spec: object, context: object = None) -> None:
        self._name = checked_name(name)
        self._type = _types.to_type(type_spec)
        self._context = context

    @property
    def name(self) -> str:
        return self._name

    @property
    def context(self) -> object:
        """Whatever its maker has noted. Hansa does not use it."""
        return self._context

    def _arguments(self) -> tuple[Any, ...]:
        return self._name, self._type

    @classmethod
    def _lift(cls, native: _core.Expr, like: Type | None, lifter: Lifter) -> Reference:
        (variable,) = _make.variables(native)
        reference = cls(name_of(variable), lifter.type_of(variable))
        reference._variable = variable
        return reference

    def _lower(self, scope: Scope) -> _core.Expr:
        declared = self._type._native
        if not scope.bound[self._name]:
            free = self._variable or Variable(self._name, declared)
            if self._variable is None:
                free = scope.free.setdefault((self._name, str(declared)), free)
            return _make.make_reference(free)
        variable = scope.bound[self._name][-1]
        if not declared.is_assignable_from(variable.type):
            raise TypeError(f"'{self._name}' is bound to {variable.type}, but used as {declared}")
        return _make.make_reference(variable)


class Selection(ComputationBuildingBlock, kind=Kind.SELECTION):
    """One element of a struct, by its name or by its index: `x.a`, `x[0]`."""

    def __init__(
        self, source: ComputationBuildingBlock, name: str | None = None, index: int | None = None
    ) -> None:
        struct = checked(source, "a selection's source").type_signature
        if not isinstance(struct, StructType):
            raise TypeError(f"only a struct has elements to select, got {struct}")
        if (name is None) == (index is None):
            raise ValueError("a selection takes either a name or an index")
        if name is not None:
            position = struct._indices.get(checked_name(name), -1)
        elif isinstance(index, int):
            position = index
        else:
            raise TypeError(f"an index must be an int, got {type(index).__name__}")
        if not 0 <= position < len(struct):
            raise ValueError(f"{struct} has no element {index if name is None else name!r}")
        self._source, self._name, self._index, self._position = source, name, index, position
        self._type = struct[position]

    @property
    def source(self) -> ComputationBuildingBlock:
        return self._source

    @property
    def name(self) -> str | None:
        return self._name

    @property
    def index(self) -> int | None:
        return self._index

    def as_index(self) -> int:
        """The element's position, also if it is selected by name."""
        return self._position

    def children(self) -> Iterator[ComputationBuildingBlock]:
        yield self._source

    def _arguments(self) -> tuple[Any, ...]:
        return self._source, self._name, self._index

    def _around(self, children: _Children) -> Selection:
        return Selection(children[0], self._name, self._index)

    @classmethod
    def _lift(cls, native: _core.Expr, like: Type | None, lifter: Lifter) -> Selection:
        (source,), index = _make.children(native), _make.index(native)
        if _make.selects_by_name(native):
            return cls(lifter.lift(source), source.type.fields[index][0])
        return cls(lifter.lift(source), index=index)

    def _lower(self, scope: Scope) -> _core.Expr:
        source = self._source._lower(scope)
        # A reference may declare names that its variable lacks.
        if self._name is not None and source.type.fields[self._position][0] == self._name:
            return _make.make_field(source, self._name)
        return _make.make_index(source, self._position)


class Struct(ComputationBuildingBlock, _struct.Struct[ComputationBuildingBlock], kind=Kind.STRUCT):
    """A struct of blocks, or of (name, block) pairs: `<a=x,y>`."""

    _type: StructType

    def __init__(self, elements: Iterable[Any], container_type: type | None = None) -> None:
        pairs: list[Any] = [x if isinstance(x, (tuple, list)) else (None, x) for x in elements]
        _struct.Struct.__init__(self, pairs)
        if "" in self._names:
            raise ValueError("an element's name cannot be empty; for no name, give None")
        fields = ((n, checked(x, "an element").type_signature) for n, x in self._elements())
        self._type = _types.struct_type(fields, container_type)

    @property
    def type_signature(self) -> StructType:
        return self._type

    def children(self) -> Iterator[ComputationBuildingBlock]:
        return iter(self._values)

    def _arguments(self) -> tuple[Any, ...]:
        return (self._elements(),)

    def _around(self, children: _Children) -> Struct:
        return Struct(zip(self._names, children, strict=True), self._type.python_container)

    @classmethod
    def _lift(cls, native: _core.Expr, like: Type | None, lifter: Lifter) -> Struct:
        names = (name or None for name, _ in native.type.fields)
        elements = zip(names, map(lifter.lift, _make.children(native)), strict=True)
        return cls(elements, _tags.container_of(native.type.tag))

    def _lower(self, scope: Scope) -> _core.Expr:
        fields = [(name or "", element._lower(scope)) for name, element in self._elements()]
        return _core.language.struct(fields, self._type._native.tag)


class Call(ComputationBuildingBlock, kind=Kind.CALL):
    """A function applied to an argument, or to none: `f(x)`."""

    def __init__(
        self, fn: ComputationBuildingBlock, arg: ComputationBuildingBlock | None = None
    ) -> None:
        signature = checked(fn, "the function").type_signature
        if not isinstance(signature, FunctionType):
            raise TypeError(f"only a function can be called, got {signature}")
        if (arg is None) != (signature.parameter is None):
            wanted = "an argument" if arg is None else "no argument"
            raise TypeError(f"a function of type {signature} takes {wanted}")
        if signature.parameter is not None:
            signature.parameter.check_assignable_from(checked(arg).type_signature)
        self._function, self._argument = fn, arg
        self._type = signature.result

    @property
    def function(self) -> ComputationBuildingBlock:
        return self._function

    @property
    def argument(self) -> ComputationBuildingBlock | None:
        return self._argument

    def children(self) -> Iterator[ComputationBuildingBlock]:
        yield self._function
        if self._argument is not None:
            yield self._argument

    def _arguments(self) -> tuple[Any, ...]:
        return tuple(self.children())

    def _around(self, children: _Children) -> Call:
        return Call(*children)

    @classmethod
    def _lift(cls, native: _core.Expr, like: Type | None, lifter: Lifter) -> Call:
        return cls(*map(lifter.lift, _make.children(native)))

    def _lower(self, scope: Scope) -> _core.Expr:
        argument = None if self._argument is None else self._argument._lower(scope)
        return _make.make_call(self._function._lower(scope), argument)


class Lambda(ComputationBuildingBlock, kind=Kind.LAMBDA):
    """A function of one parameter or, with `None` for its name and type, of none: `(x -> x)`."""

    _type: FunctionType

    def __init__(
        self, parameter_name: str | None, parameter_type: object, result: ComputationBuildingBlock
    ) -> None:
        self._name = checked_name(parameter_name) if parameter_name else None
        if (self._name is None) != (parameter_type is None):
            raise TypeError("a lambda's parameter has both a name and a type, or neither")
        self._result = checked(result, "a lambda's result")
        self._type = FunctionType(parameter_type, result.type_signature)

    @property
    def type_signature(self) -> FunctionType:
        return self._type

    @property
    def parameter_name(self) -> str | None:
        return self._name

    @property
    def parameter_type(self) -> Type | None:
        return self._type.parameter

    @property
    def result(self) -> ComputationBuildingBlock:
        return self._result

    def children(self) -> Iterator[ComputationBuildingBlock]:
        yield self._result

    def _arguments(self) -> tuple[Any, ...]:
        return self._name, self._type.parameter, self._result

    def _around(self, children: _Children) -> Lambda:
        return Lambda(self._name, self._type.parameter, children[0])

    @classmethod
    def _lift(cls, native: _core.Expr, like: Type | None, lifter: Lifter) -> Lambda:
        (body,) = _make.children(native)
        for parameter in _make.variables(native):
            given = like.parameter if isinstance(like, FunctionType) else None
            with lifter.binding(parameter, given) as spec:
                return cls(name_of(parameter), spec, lifter.lift(body))
        return cls(None, None, lifter.lift(body))

    def _lower(self, scope: Scope) -> _core.Expr:
        if self._name is None or self._type.parameter is None:
            return _make.make_lambda(None, self._result._lower(scope))
        with scope.binding(self._name, self._type.parameter._native) as parameter:
            return _make.make_lambda(parameter, self._result._lower(scope))


class Block(ComputationBuildingBlock, kind=Kind.BLOCK):
    """Locals, each of which may use those before it, and a result: `(let y=f(x) in y)`."""

    def __init__(
        self,
        local_symbols: Iterable[tuple[str, ComputationBuildingBlock]],
        result: ComputationBuildingBlock,
    ) -> None:
        self._locals = list(local_symbols)
        for local in self._locals:
            if not isinstance(local, tuple) or len(local) != 2:
                raise TypeError(f"a local is a (name, block) pair, got {local!r}")
            checked(local[1], f"the local '{checked_name(local[0])}'")
        self._result = checked(result, "a block's result")
        self._type = result.type_signature

    @property
    def locals(self) -> list[tuple[str, ComputationBuildingBlock]]:
        return list(self._locals)

    @property
    def result(self) -> ComputationBuildingBlock:
        return self._result

    def children(self) -> Iterator[ComputationBuildingBlock]:
        yield from (value for _, value in self._locals)
        yield self._result

    def _arguments(self) -> tuple[Any, ...]:
        return self._locals, self._result

    def _around(self, children: _Children) -> Block:
        names = (name for name, _ in self._locals)
        return Block(zip(names, children[:-1], strict=True), children[-1])

    @classmethod
    def _lift(cls, native: _core.Expr, like: Type | None, lifter: Lifter) -> Block:
        *values, result = _make.children(native)
        with contextlib.ExitStack() as bindings:
            lifted = []
            for variable, value in zip(_make.variables(native), values, strict=True):
                lifted.append((name_of(variable), lifter.lift(value)))
                bindings.enter_context(lifter.binding(variable, lifted[-1][1].type_signature))
            return cls(lifted, lifter.lift(result))

    def _lower(self, scope: Scope) -> _core.Expr:
        with contextlib.ExitStack() as bindings:
            lowered = []
            for name, block in self._locals:
                value = block._lower(scope)
                lowered.append((bindings.enter_context(scope.binding(name, value.type)), value))
            return _make.make_block(lowered, self._result._lower(scope))
