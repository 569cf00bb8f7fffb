"""Computations: functions of the federated language."""

from __future__ import annotations

import abc
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from hansa import _blocks, _constants, _context, _core, _errors, _native_types, _types
from hansa._blocks import serialized
from hansa._struct import Struct
from hansa._types import FunctionType, StructType, Type


class Computation(_types.TypedObject):
    """A typed function. Calling it runs it or, inside another that is being traced, adds a call."""

    @property
    @abc.abstractmethod
    def type_signature(self) -> FunctionType:
        """The types of the parameter and the result."""

    @abc.abstractmethod
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Takes the parameter whole or, if it is a struct, field by field."""


def _bind(names: Sequence[str | None], args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
    rest = names[len(args) :]
    if len(args) > len(names) or set(rest) != set(kwargs) or len(rest) != len(kwargs):
        given = ", ".join([f"{len(args)} by position", *(f"'{name}'" for name in kwargs)])
        wanted = ", ".join(name or f"[{index}]" for index, name in enumerate(names))
        raise TypeError(f"expected the arguments ({wanted}), got {given}")
    return [*args, *(kwargs[name or ""] for name in rest)]


def pack_arguments(parameter: Type | None, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """A call's arguments as one value for `parameter`; `None` if there is no parameter."""
    if parameter is None:
        if args or kwargs:
            raise TypeError("the computation takes no argument")
        return None
    if len(args) == 1 and not kwargs:
        return args[0]
    if not isinstance(parameter, StructType):
        count = f"{len(args)} by position and {len(kwargs)} by name"
        raise TypeError(f"expected one argument of type {parameter}, by position; got {count}")
    return tuple(_bind(parameter._names, args, kwargs))


class ConcreteComputation(Computation):
    """A computation whose type is fixed."""

    def __init__(self, native: _core.Expr, type_signature: FunctionType) -> None:
        self._native = native
        self._type = type_signature
        self._gives_sequence = type_signature.result._native.contains(_core.TypeKind.SEQUENCE)

    @property
    def type_signature(self) -> FunctionType:
        return self._type

    @functools.cached_property
    def _tagged(self) -> _core.Expr:
        """`_native` for a builder of C++, with a tag for each container of the type.

        An expression lacks those that it was given later, as by `with_type` or by slicing.
        """
        known = _native_types.from_builder(self._native.type)
        if _types.with_containers(known) == _types.with_containers(self._type):
            return self._native
        make, parameter = _core.framework, self._type.parameter
        argument = None if parameter is None else make.Variable("arg", parameter._native)
        result = make.Variable("result", self._type.result._native)
        given = None if argument is None else make.make_reference(argument)
        call = make.make_call(self._native, given)
        body = make.make_block([(result, call)], make.make_reference(result))
        return make.make_lambda(argument, body)

    @classmethod
    def from_building_block(cls, building_block: Any) -> ConcreteComputation:
        """The computation for a building block that is a function."""
        if not isinstance(getattr(building_block, "_native", None), _core.Expr):
            raise TypeError(f"expected a building block, got {type(building_block).__name__}")
        return wrap(building_block._native, building_block.type_signature)

    @classmethod
    def get_proto(cls, value: Computation) -> serialized.SerializedComputation:
        """The computation as TFF 0.87 writes it. Python's containers are not kept."""
        native = checked(value)._native
        if captured := _core.language.free_names(native):
            raise ValueError(f"the computation uses {captured[0]}, a value of another computation")
        return serialized.to_proto(native)

    @classmethod
    def with_type(cls, value: ConcreteComputation, type_spec: Type) -> ConcreteComputation:
        """`value` with the Python containers of `type_spec`, which must be assignable from its."""
        type_spec.check_assignable_from(checked(value).type_signature)
        return wrap(value._native, type_spec)

    def to_building_block(self) -> Any:
        """The computation's expression, as one of `hansa.framework`'s building blocks."""
        return _blocks.from_native(self._native, self._type)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        try:
            argument = pack_arguments(self._type.parameter, args, kwargs)
            return _context.stack.current.invoke(self, argument)
        except (TypeError, ValueError) as error:
            _errors.add_users_line(error)
            raise

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, ConcreteComputation):
            return NotImplemented
        return self._native.id == other._native.id and self._type == other._type

    def __hash__(self) -> int:
        return self._native.id

    def __deepcopy__(self, memo: object) -> ConcreteComputation:
        return self

    def __repr__(self) -> str:
        return f"<computation {self._type}>"


class PolymorphicComputation:
    """A function that is traced anew for each type of argument that it meets."""

    def __init__(self, trace: Callable[[Type], ConcreteComputation], names: Sequence[str]) -> None:
        self._trace = trace
        self._names = names
        self._traced: dict[Type, ConcreteComputation] = {}

    def fn_for_argument_type(self, arg_type: Type) -> ConcreteComputation:
        """The computation for that type of parameter."""
        arg_type = _types.to_type(arg_type)
        if arg_type not in self._traced:
            self._traced[arg_type] = self._trace(arg_type)
        return self._traced[arg_type]

    @_errors.shows_users_line
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if len(args) == 1 and not kwargs:
            argument = args[0]
        else:
            values = _bind(self._names, args, kwargs)
            argument = values[0] if len(values) == 1 else Struct.unnamed(*values)
        return self.fn_for_argument_type(_constants.infer_type(argument))(argument)


def wrap(native: _core.Expr, like: Type | None = None) -> ConcreteComputation:
    """A computation from C++, with the containers that `_native_types.from_native` gives it."""
    signature = _native_types.from_native(native.type, like)
    if not isinstance(signature, FunctionType):
        raise TypeError(f"a computation is a function, got a value of type {signature}")
    return ConcreteComputation(native, signature)


def wrap_built(native: _core.Expr, like: Type | None = None) -> ConcreteComputation:
    """`wrap` for what a builder of C++ gives; see `_native_types.made_by_cpp`."""
    return wrap(native, _native_types.from_builder(native.type, like))


def checked(value: object, what: str = "the argument") -> ConcreteComputation:
    """`value`, or a `TypeError` that names `what` unless it is a computation with a type."""
    if isinstance(value, ConcreteComputation):
        return value
    if isinstance(value, PolymorphicComputation):
        raise TypeError(f"{what} must have a fixed type; give its decorator the parameter's type")
    raise TypeError(f"{what} must be a computation, got {type(value).__name__}")
