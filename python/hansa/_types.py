"""The types of the federated language. Each holds its C++ twin, with tags for containers."""

from __future__ import annotations

import abc
import collections
import enum
import operator
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from hansa import _containers, _core, _foreign, _numpy, _placements, _tags
from hansa._placements import PlacementLiteral
from hansa._struct import Struct

ArrayShape = tuple[int | None, ...] | None


class TypeRelation(enum.Enum):
    """What was asked of two types."""

    EQUIVALENT = "equivalent"
    IDENTICAL = "identical"
    ASSIGNABLE = "assignable"


def type_mismatch_error_message(
    first: Type, second: Type, relation: TypeRelation, second_is_expected: bool = False
) -> str:
    """Says that `first` does not stand in that relation to `second`."""
    show = repr if str(first) == str(second) else str
    other = "the expected type" if second_is_expected else "type"
    return f"type `{show(first)}` is not {relation.value} to {other} `{show(second)}`"


class TypeNotAssignableError(TypeError):
    """A value of `source_type` cannot be used where `target_type` is expected."""

    def __init__(self, source_type: Type, target_type: Type) -> None:
        message = type_mismatch_error_message(source_type, target_type, TypeRelation.ASSIGNABLE)
        try:
            target_type._native.check_assignable_from(source_type._native)
        except TypeError as error:
            if str(error).startswith("at "):
                message += f": {str(error).partition(' (the whole')[0]}"
        super().__init__(message)
        self.source_type = source_type
        self.target_type = target_type


class TypesNotEquivalentError(TypeError):
    """One of two types is not assignable to the other."""

    def __init__(self, first_type: Type, second_type: Type) -> None:
        relation = TypeRelation.EQUIVALENT
        super().__init__(type_mismatch_error_message(first_type, second_type, relation))
        self.first_type = first_type
        self.second_type = second_type


class TypesNotIdenticalError(TypeError):
    """Two types differ, if only in their Python containers."""

    def __init__(self, first_type: Type, second_type: Type) -> None:
        relation = TypeRelation.IDENTICAL
        super().__init__(type_mismatch_error_message(first_type, second_type, relation))
        self.first_type = first_type
        self.second_type = second_type


class UnexpectedTypeError(TypeError):
    """A type is not of the expected class."""

    def __init__(self, expected: type[Type], actual: Type) -> None:
        super().__init__(f"expected a {expected.__name__}, got {actual}")
        self.expected = expected
        self.actual = actual


class Type(abc.ABC):
    """The base of all types. A type is immutable, and `str` gives its compact form."""

    _native: _core.Type

    @abc.abstractmethod
    def _arguments(self) -> tuple[Any, ...]:
        """What the constructor needs to make an equal type."""

    def children(self) -> Iterator[Type]:
        """The types directly inside this one."""
        return (part for part in self._arguments() if isinstance(part, Type))

    def compact_representation(self) -> str:
        """The type on one line, such as `{<x=float32[?,2]>*}@CLIENTS`."""
        return str(self._native)

    def formatted_representation(self) -> str:
        """The type with a line for each field of a struct."""
        return self._native.formatted()

    def is_assignable_from(self, source_type: Type) -> bool:
        """Whether a value of `source_type` may be used where this type is expected."""
        return self._native.is_assignable_from(to_type(source_type)._native)

    def is_equivalent_to(self, other: Type) -> bool:
        """Whether each is assignable from the other."""
        return self.is_assignable_from(other) and to_type(other).is_assignable_from(self)

    def is_identical_to(self, other: Type) -> bool:
        """Whether the two are equal, in their Python containers too."""
        return self == other

    def check_assignable_from(self, source_type: Type) -> None:
        """Raises a `TypeNotAssignableError` unless `is_assignable_from`."""
        if not self.is_assignable_from(source_type):
            raise TypeNotAssignableError(to_type(source_type), self)

    def check_equivalent_to(self, other: Type) -> None:
        """Raises a `TypesNotEquivalentError` unless `is_equivalent_to`."""
        if not self.is_equivalent_to(other):
            raise TypesNotEquivalentError(self, other)

    def check_identical_to(self, other: Type) -> None:
        """Raises a `TypesNotIdenticalError` unless `is_identical_to`."""
        if not self.is_identical_to(other):
            raise TypesNotIdenticalError(self, other)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Type):
            return NotImplemented
        return self is other or (
            type(self) is type(other) and self._arguments() == other._arguments()
        )

    def __hash__(self) -> int:
        return hash(str(self._native))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._arguments()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self._arguments()))})"

    def __str__(self) -> str:
        return str(self._native)


class TypedObject(abc.ABC):
    """Anything that has a type."""

    @property
    @abc.abstractmethod
    def type_signature(self) -> Type:
        """The object's type."""


def _to_dtype(dtype: object) -> np.dtype[Any] | None:
    if isinstance(dtype, np.dtype) or (isinstance(dtype, type) and issubclass(dtype, np.generic)):
        if np.dtype(dtype).kind == "O":
            raise TypeError("a tensor type cannot hold objects; for strings, use np.str_")
        return _numpy.canonical(dtype)
    if type(dtype).__name__ == "DType" and _foreign.adapter_for(dtype):
        spec = to_type(dtype)
        return spec.dtype if isinstance(spec, TensorType) else None
    return None


def _to_shape(shape: Any) -> ArrayShape:
    if shape is None or getattr(shape, "rank", 0) is None:
        return None
    sizes = tuple(None if size is None else operator.index(size) for size in shape)
    if any(size is not None and not 0 <= size < 2**63 for size in sizes):
        raise ValueError(f"each size of a shape is None or at least 0, got {sizes}")
    return sizes


class TensorType(Type):
    """An array's dtype and shape. `None` stands for an unknown size, or for an unknown rank."""

    def __init__(self, dtype: Any, shape: Iterable[int | None] | None = ()) -> None:
        found = _to_dtype(dtype)
        if found is None:
            raise TypeError(f"expected a dtype such as np.float32, got {dtype!r}")
        self._dtype = found
        self._shape = _to_shape(shape)
        self._native = _core.Type.make_tensor(found, self._shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    @property
    def shape(self) -> ArrayShape:
        return self._shape

    def _arguments(self) -> tuple[Any, ...]:
        return self._dtype, self._shape

    def __repr__(self) -> str:
        name = {"bool": "bool_", "str": "str_"}.get(self._dtype.name, self._dtype.name)
        return f"TensorType(np.{name}{'' if self._shape == () else f', {self._shape}'})"


def _is_field(item: Any) -> bool:
    """Whether it is a (name, type) pair."""
    return type(item) in (tuple, list) and len(item) == 2 and isinstance(item[0], str | None)


def _fields_of(spec: Any) -> _containers.Elements:
    if _is_field(spec) and isinstance(spec[0], str):
        return [(spec[0], spec[1])]
    elements = _containers.elements_of(spec) or [(None, item) for item in _items_of(spec)]
    return [
        (item[0], item[1]) if name is None and _is_field(item) else (name, item)
        for name, item in elements
    ]


def _items_of(spec: Any) -> Iterable[Any]:
    return () if _containers.elements_of(spec) is not None else spec


class StructType(Type, Struct[Type]):
    """A tuple of types, each with an optional name.

    `elements` is a mapping or another container, or an iterable of types and (name, type) pairs.
    """

    def __init__(self, elements: Any, *, convert: bool = True) -> None:
        fields = _fields_of(elements) if convert else elements
        Struct.__init__(self, ((name or None, to_type(spec)) for name, spec in fields))
        self._native = _core.Type.make_struct(
            [(name or "", field._native) for name, field in self._elements()],
            _tags.tag_of(self.python_container),
        )

    @property
    def python_container(self) -> type | None:
        """The class in which values of this type are returned, if it is known."""
        return None

    def children(self) -> Iterator[Type]:
        return iter(self._values)

    def _arguments(self) -> tuple[Any, ...]:
        return (self._elements(),)

    def __repr__(self) -> str:
        fields = [(name, field) if name else field for name, field in self._elements()]
        return f"StructType({fields!r})"


class StructWithPythonType(StructType):
    """A struct type that remembers the Python class of its values."""

    def __init__(self, elements: Any, container_type: type) -> None:
        if not isinstance(container_type, type):
            raise TypeError(f"expected a container's class, got {container_type!r}")
        self._container = container_type
        super().__init__(elements)

    @property
    def python_container(self) -> type:
        return self._container

    def _arguments(self) -> tuple[Any, ...]:
        return self._elements(), self._container

    def __repr__(self) -> str:
        return f"{super().__repr__()} as {self._container.__name__}"


def struct_type(fields: Iterable[tuple[str | None, Type]], container: type | None) -> StructType:
    """A struct type, with its container if there is one."""
    pairs = list(fields)
    return StructType(pairs) if container is None else StructWithPythonType(pairs, container)


def _check_data(inner: Type, role: str) -> Type:
    kinds = _core.TypeKind
    if any(map(inner._native.contains, (kinds.FEDERATED, kinds.FUNCTION, kinds.PLACEMENT))):
        raise ValueError(f"{role} can hold only tensors, structs and sequences, got {inner}")
    return inner


def _without_lists(spec: Type) -> Type:
    """A dataset of TensorFlow's has tuples where it was given lists."""
    if not isinstance(spec, StructType):
        return spec
    container = tuple if spec.python_container is list else spec.python_container
    return struct_type(((name, _without_lists(x)) for name, x in spec._elements()), container)


class SequenceType(Type):
    """Any number of elements of one type, such as the batches of a dataset."""

    def __init__(self, element: Any) -> None:
        self._element = _without_lists(_check_data(to_type(element), "a sequence"))
        self._native = _core.Type.make_sequence(self._element._native)

    @property
    def element(self) -> Type:
        return self._element

    def _arguments(self) -> tuple[Any, ...]:
        return (self._element,)


class FunctionType(Type):
    """A function of one parameter or, if `parameter` is `None`, of none."""

    def __init__(self, parameter: Any, result: Any) -> None:
        self._parameter = None if parameter is None else to_type(parameter)
        self._result = to_type(result)
        self._native = _core.Type.make_function(
            None if self._parameter is None else self._parameter._native, self._result._native
        )

    @property
    def parameter(self) -> Type | None:
        return self._parameter

    @property
    def result(self) -> Type:
        return self._result

    def _arguments(self) -> tuple[Any, ...]:
        return self._parameter, self._result


class FederatedType(Type):
    """A value at the server, or at each client. `all_equal` defaults to true at the server only."""

    def __init__(
        self, member: Any, placement: PlacementLiteral, all_equal: bool | None = None
    ) -> None:
        self._member = _check_data(to_type(member), "a federated value")
        self._placement = _placements.checked(placement)
        self._all_equal = placement.default_all_equal if all_equal is None else bool(all_equal)
        self._native = _core.Type.make_federated(
            self._member._native, placement._native, self._all_equal
        )

    @property
    def member(self) -> Type:
        return self._member

    @property
    def placement(self) -> PlacementLiteral:
        return self._placement

    @property
    def all_equal(self) -> bool:
        return self._all_equal

    def _arguments(self) -> tuple[Any, ...]:
        return self._member, self._placement, self._all_equal


class PlacementType(Type):
    """The type of `SERVER` and `CLIENTS`."""

    def __init__(self) -> None:
        self._native = _core.Type.make_placement()

    def _arguments(self) -> tuple[Any, ...]:
        return ()


class AbstractType(Type):
    """A type variable."""

    def __init__(self, label: str) -> None:
        self._native = _core.Type.make_abstract(label)

    @property
    def label(self) -> str:
        return self._native.label

    def _arguments(self) -> tuple[Any, ...]:
        return (self.label,)


def _is_shape(shape: object) -> bool:
    if isinstance(shape, (list, tuple)):
        return all(size is None or isinstance(size, (int, np.integer)) for size in shape)
    return shape is None or type(shape).__name__ == "TensorShape"


def _to_type(obj: Any, depth: int) -> Type:
    if isinstance(obj, Type):
        return obj
    if isinstance(obj, np.dtype) or (isinstance(obj, type) and issubclass(obj, np.generic)):
        return TensorType(obj)
    if type(obj) is tuple and len(obj) == 2 and _is_shape(obj[1]) and _to_dtype(obj[0]) is not None:
        return TensorType(*obj)
    if _containers.elements_of(obj) is not None:
        fields = [(n, _to_type(x, _containers.deeper(depth))) for n, x in _fields_of(obj)]
        # A list of (name, type) pairs only spells the fields; it is not the values' container.
        spelled = type(obj) in (list, tuple) and any(name for name, _ in fields)
        return struct_type(fields, None if spelled else _containers.container_of(obj))
    adapter = _foreign.adapter_for(obj)
    if adapter is None:
        shown = obj.__name__ if isinstance(obj, type) else f"a value of class {type(obj).__name__}"
        raise TypeError(
            "expected a type: a dtype such as np.int32, a (dtype, shape) pair, a container of types"
            f" or a hansa.Type; got {shown}"
        )
    return adapter.to_type(obj)


def to_type(obj: object) -> Type:
    """The type that `obj` spells.

    That may be a type, a dtype, a (dtype, shape) tuple, one of TensorFlow's specs, or any nesting
    of these in lists, tuples, mappings, dataclasses and attrs objects.
    """
    return _to_type(obj, 0)


def type_at_clients(type_spec: object, all_equal: bool = False) -> FederatedType:
    """`{T}@CLIENTS`, or `T@CLIENTS` if all equal."""
    return FederatedType(type_spec, _placements.CLIENTS, all_equal)


def type_at_server(type_spec: object) -> FederatedType:
    """`T@SERVER`."""
    return FederatedType(type_spec, _placements.SERVER)


def member_of(spec: Type) -> Type:
    """A federated type's member; any other type as it is."""
    return spec.member if isinstance(spec, FederatedType) else spec


def with_containers(spec: Type) -> Type:
    """Gives each struct that has no container a tuple or, with names, an `OrderedDict`."""
    if isinstance(spec, FunctionType):
        parameter = None if spec.parameter is None else with_containers(spec.parameter)
        return FunctionType(parameter, with_containers(spec.result))
    if isinstance(spec, FederatedType):
        return FederatedType(with_containers(spec.member), spec.placement, spec.all_equal)
    if not isinstance(spec, StructType):
        return spec
    default: type | None = tuple
    if any(spec._names):
        default = collections.OrderedDict if all(spec._names) else None
    fields = ((name, with_containers(field)) for name, field in spec._elements())
    return struct_type(fields, spec.python_container or default)
