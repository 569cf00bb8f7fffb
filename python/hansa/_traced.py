"""The values inside a federated computation, and the tracing of one."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from hansa import (
    _blocks,
    _computation,
    _constants,
    _containers,
    _context,
    _core,
    _errors,
    _native_types,
    _types,
    _values,
    _wrapper,
)
from hansa._computation import ConcreteComputation, PolymorphicComputation
from hansa._placements import PlacementLiteral
from hansa._types import FederatedType, FunctionType, SequenceType, StructType, TensorType, Type

_language = _core.language


class Value(_types.TypedObject):
    """Stands for a value while a federated computation is traced.

    It has a type and no contents. A struct, placed or not, can be indexed and iterated over, and
    has its fields as attributes. A function can be called.
    """

    _native: _core.Expr
    _type: Type

    def __init__(self, comp: Any) -> None:
        """Takes a building block."""
        if not isinstance(getattr(comp, "_native", None), _core.Expr):
            raise TypeError(f"expected a building block, got {type(comp).__name__}")
        self._native, self._type = comp._native, comp.type_signature

    @property
    def type_signature(self) -> Type:
        return self._type

    @property
    def comp(self) -> Any:
        """The value's expression, as one of `hansa.framework`'s building blocks."""
        return _blocks.from_native(self._native, self._type)

    def _struct(self, use: str) -> StructType:
        struct = _types.member_of(self._type)
        if not isinstance(struct, StructType):
            raise TypeError(f"only a struct, placed or not, {use}; this is {self._type}")
        return struct

    def __dir__(self) -> list[str]:
        struct = _types.member_of(self._type)
        return ["comp", "type_signature", *(dir(struct) if isinstance(struct, StructType) else ())]

    def __getattr__(self, name: str) -> Value:
        spec = vars(self).get("_type")
        struct = None if spec is None else _types.member_of(spec)
        if not isinstance(struct, StructType) or name not in struct._indices:
            raise AttributeError(f"a value of type {spec} has no field '{name}'")
        return wrap(_language.select_name(self._native, name), struct[name])

    @_errors.shows_users_line
    def __getitem__(self, key: int | str | slice) -> Value:
        struct = self._struct("can be indexed")
        if isinstance(key, str):
            return self.__getattr__(key)
        if isinstance(key, slice):
            step = 1 if key.step is None else key.step
            native = _language.slice(self._native, key.start, key.stop, step)
            return wrap(native, _types.struct_type(((None, x) for x in struct[key]), list))
        if not -len(struct) <= operator.index(key) < len(struct):
            raise IndexError(f"a value of type {self._type} has no element {key}")
        return wrap(_language.select_index(self._native, key), struct[key])

    @_errors.shows_users_line
    def __len__(self) -> int:
        return len(self._struct("has a length"))

    @_errors.shows_users_line
    def __iter__(self) -> Iterator[Value]:
        return (self[index] for index in range(len(self._struct("can be iterated over"))))

    @_errors.shows_users_line
    def __bool__(self) -> NoReturn:
        raise TypeError(
            "a traced value has no contents to be true or false; decide inside a local computation"
        )

    @_errors.shows_users_line
    def __call__(self, /, *args: Any, **kwargs: Any) -> Value:
        if not isinstance(self._type, FunctionType):
            raise TypeError(f"only a function can be called; this is {self._type}")
        return _call(self, _computation.pack_arguments(self._type.parameter, args, kwargs))

    @_errors.shows_users_line
    def __add__(self, other: Any) -> Value:
        addend = convert(other, self._type)
        return wrap(_language.plus(self._native, addend._native), self._type)

    def __str__(self) -> str:
        return str(self._native)

    def __repr__(self) -> str:
        return f"<value {self._native}: {self._type}>"


def wrap(native: _core.Expr, like: Type | None = None) -> Value:
    """An expression from C++, with the containers of `like`."""
    value = Value.__new__(Value)
    value._native, value._type = native, _native_types.from_native(native.type, like)
    return value


def _call(function: Value | ConcreteComputation, argument: Any) -> Value:
    signature = function.type_signature
    assert isinstance(signature, FunctionType)
    parameter = signature.parameter
    arguments = [] if parameter is None else [convert(argument, parameter)._native]
    return wrap(_language.call(function._native, arguments), signature.result)


def _is_constant(arg: object, depth: int) -> bool:
    if isinstance(arg, (list, tuple)):
        return all(_is_constant(element, _containers.deeper(depth)) for element in arg)
    return not isinstance(arg, _types.TypedObject)


def convert(arg: Any, expected: Type | None = None, depth: int = 0) -> Value:
    """`to_value` with no check: `expected` only gives dtypes to numbers and an order to fields."""
    if isinstance(arg, Value):
        return arg
    if isinstance(arg, _types.TypedObject) and isinstance(
        getattr(arg, "_native", None), _core.Expr
    ):
        return Value(arg)
    if isinstance(arg, PolymorphicComputation):
        if not isinstance(expected, FunctionType) or expected.parameter is None:
            raise TypeError("a polymorphic computation has no type here; give its decorator one")
        return Value(arg.fn_for_argument_type(expected.parameter))
    if isinstance(arg, PlacementLiteral):
        return wrap(_language.placement(arg._native))
    if callable(arg) and not isinstance(arg, _types.TypedObject):
        raise TypeError(
            f"expected a computation, got the Python function {getattr(arg, '__name__', arg)};"
            " decorate it with federated_computation, local_computation or tensorflow.computation"
        )
    expected = None if expected is None else _types.member_of(expected)
    if isinstance(expected, SequenceType) and _is_constant(arg, depth):
        sequence = _values.to_native(arg, expected)
        return wrap(_language.constant_sequence(sequence, expected.element._native), expected)
    elements = _containers.elements_of(arg)
    if elements is None or (isinstance(expected, TensorType) and _is_constant(arg, depth)):
        array = _constants.to_array(
            arg, expected.dtype if isinstance(expected, TensorType) else None
        )
        return wrap(_language.constant(_core.Value.tensor(array)))
    parts = [
        (name, convert(element, field, _containers.deeper(depth)))
        for name, element, field in _constants.with_expected(elements, expected)
    ]
    spec = _types.struct_type(((n, part._type) for n, part in parts), _containers.container_of(arg))
    fields = [(name or "", part._native) for name, part in parts]
    return wrap(_language.struct(fields, spec._native.tag), spec)


@_errors.shows_users_line
def to_value(
    arg: Any,
    type_spec: Any = None,
    *,
    parameter_type_hint: Any = None,
    zip_if_needed: bool = False,
) -> Value:
    """A traced value for a constant, a computation, a building block, or containers of these.

    Args:
        arg: What to convert.
        type_spec: A type that the value must be assignable to. Python's numbers take its dtypes.
        parameter_type_hint: The parameter's type, if `arg` is a polymorphic computation.
        zip_if_needed: Zips a struct of placed values if `type_spec` is one placed struct.
    """
    spec = None if type_spec is None else _types.to_type(type_spec)
    if isinstance(arg, PolymorphicComputation) and parameter_type_hint is not None:
        arg = arg.fn_for_argument_type(parameter_type_hint)
    value = convert(arg, spec)
    if spec is None or spec.is_assignable_from(value._type):
        return value
    if zip_if_needed and isinstance(spec, FederatedType) and isinstance(value._type, StructType):
        value = wrap(_language.federated_zip(value._native), value._type)
    spec.check_assignable_from(value._type)
    return value


class FederatedContext(_context.SyncContext):
    """Adds each call to the federated computation that this thread is tracing."""

    def invoke(self, comp: ConcreteComputation, arg: Any) -> Value:
        return _call(comp, arg)


def trace(body: Callable[[Any], Any], parameter: Type | None, name: str) -> ConcreteComputation:
    """The `_wrapper.Tracer` of federated computations."""
    results: list[Type] = []

    @_wrapper.callback
    def native_body(whole: _core.Expr) -> _core.Expr:
        with _context.stack.install(FederatedContext()):
            result = convert(body(None if parameter is None else wrap(whole, parameter)))
        results.append(result._type)
        return result._native

    native = _language.trace(None if parameter is None else parameter._native, name, native_body)
    if _context.stack.installed is None and (free := _language.free_names(native)):
        raise ValueError(f"{name} uses {free[0]} of another computation; pass it as an argument")
    return _computation.wrap(native, FunctionType(parameter, results[0]))


def federated_computation(*args: Any) -> Any:
    """Traces a Python function into a computation of the federated language.

    Use it as `@federated_computation(*types)` or `federated_computation(fn, *types)`. The function
    is called once, on `Value`s, and combines them with the `federated_*` operators and with other
    computations. Without types, a function with parameters is traced for each type that it meets.
    """
    return _wrapper.decorate(trace, args)
