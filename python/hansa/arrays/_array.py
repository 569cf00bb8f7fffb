"""The stand-ins for tensors and sequences, and how nodes are added for them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

import numpy as np

from hansa import _constants, _context, _core, _errors, _numpy, _types
from hansa._types import SequenceType, TensorType
from hansa.arrays._bundles import Bundle, Rebinding

FUNCTIONS: dict[object, Callable[..., Any]] = {}
"""What stands in for each of NumPy's functions, and for indexing."""

_KINDS = {"b": 0, "u": 1, "i": 1, "f": 2, "c": 3}


class GraphContext(_context.SyncContext):
    """The context of a thread that traces into `graph`."""

    # For code that asks for the contents of an array.
    advice = (
        "choose with np.where, join with np.stack, and make a constant traced with "
        "hansa.arrays.asarray"
    )

    def __init__(self, graph: _core.GraphBuilder) -> None:
        self.graph = graph

    def admit(self, symbol: _core.Symbol) -> None:
        """Raises if the code that is being traced may not read this tensor of its graph."""


def _current_context() -> GraphContext:
    context = _context.stack.installed
    if not isinstance(context, GraphContext):
        raise TypeError("traced arrays and their functions work only inside a local_computation")
    return context


def current_graph() -> _core.GraphBuilder:
    return _current_context().graph


def own(symbol: _core.Symbol) -> _core.Symbol:
    if not symbol.graph.equals(current_graph()):
        raise ValueError("this array belongs to another computation; pass it as an argument")
    _current_context().admit(symbol)
    return symbol


def _method(function: object) -> Callable[..., Any]:
    def method(self: Array, *args: Any, **kwargs: Any) -> Any:
        return _dispatch(function, (self, *args), kwargs)

    return method


class Array(Rebinding, _types.TypedObject):
    """Stands for a tensor while a local computation is traced. It is immutable."""

    def __init__(self, symbol: _core.Symbol) -> None:
        self._symbol = symbol
        # Set if this is the size of another array's axis.
        self._size_of: tuple[Array, int] | None = None

    @property
    def type_signature(self) -> TensorType:
        return TensorType(self.dtype, self._symbol.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._symbol.dtype

    @property
    def _sizes(self) -> list[int | None]:
        sizes = self._symbol.shape
        if sizes is None:
            raise TypeError(f"this needs an array of known rank, got {self.type_signature}")
        return sizes

    @property
    def ndim(self) -> int:
        return len(self._sizes)

    @property
    def shape(self) -> tuple[Any, ...]:
        """An `int` for each size that is known, and a traced int32 for any other."""
        return tuple(self._size(axis) for axis in range(self.ndim))

    @property
    def size(self) -> Any:
        """The number of elements, traced unless it is known."""
        return math.prod(self.shape)

    def _size(self, axis: int) -> int | Array:
        known = self._sizes[axis]
        if known is not None:
            return known
        size = apply("Shape", self)[axis]
        size._size_of = self, axis
        return size

    @property
    def T(self) -> Array:  # noqa: N802
        return self.transpose()

    def astype(self, dtype: Any) -> Array:
        """The array with another dtype. Python's `int` and `float` mean 32 bits."""
        wanted = to_dtype(dtype)
        return self if wanted == self.dtype else apply("Cast", self, DstT=wanted)

    def reshape(self, *shape: Any) -> Array:
        result: Array = _dispatch(np.reshape, (self, shape[0] if len(shape) == 1 else shape), {})
        return result

    def transpose(self, *axes: Any) -> Array:
        order = axes[0] if len(axes) == 1 and not isinstance(axes[0], int) else axes or None
        result: Array = _dispatch(np.transpose, (self, order), {})
        return result

    def copy(self) -> Array:
        return self

    all = _method(np.all)
    any = _method(np.any)
    argmax = _method(np.argmax)
    argmin = _method(np.argmin)
    clip = _method(np.clip)
    cumsum = _method(np.cumsum)
    dot = _method(np.dot)
    flatten = ravel = _method(np.ravel)
    max = _method(np.max)
    mean = _method(np.mean)
    min = _method(np.min)
    prod = _method(np.prod)
    round = _method(np.round)
    squeeze = _method(np.squeeze)
    std = _method(np.std)
    sum = _method(np.sum)
    swapaxes = _method(np.swapaxes)
    var = _method(np.var)

    def __getitem__(self, key: Any) -> Array:
        result: Array = _dispatch(Array.__getitem__, (self, key), {})
        return result

    @_errors.shows_users_line
    def __setitem__(self, key: Any, value: Any) -> NoReturn:
        raise TypeError("a traced array cannot be changed; make a new one, as np.where does")

    @_errors.shows_users_line
    def __len__(self) -> int:
        size = self._sizes[0] if self.ndim else None
        if size is None:
            raise TypeError(f"{self.type_signature} has no known length; use .shape[0]")
        return size

    def __iter__(self) -> Iterator[Array]:
        return (self[index] for index in range(len(self)))

    @_errors.shows_users_line
    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        advice = getattr(_context.stack.installed, "advice", GraphContext.advice)
        raise TypeError(f"a traced {self.type_signature} has no contents yet; {advice}")

    __array__ = __bool__ = __float__ = __index__ = __int__ = _refuse

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, /, *inputs: Any, **kwargs: Any) -> Any:
        if any(isinstance(x, Bundle) for x in inputs):
            return NotImplemented
        if "out" in kwargs:
            raise TypeError("a traced result cannot be written into an array; use `a = a + b`")
        return _dispatch(ufunc if method == "__call__" else getattr(ufunc, method), inputs, kwargs)

    def __array_function__(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if any(issubclass(kind, Bundle) for kind in types):
            return NotImplemented
        return _dispatch(func, args, kwargs)

    @classmethod
    @_errors.shows_users_line
    def __torch_function__(cls, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError(
            "PyTorch's functions do not take traced arrays; use NumPy's, and those of hansa.arrays"
        )

    def __repr__(self) -> str:
        return f"<traced array {self.type_signature}>"


class TracedSequence(_types.TypedObject):
    """Stands for a sequence while a local computation is traced. `reduce` reads it."""

    def __init__(self, symbol: _core.Symbol, type_signature: SequenceType) -> None:
        self._symbol = symbol
        self._type = type_signature

    @property
    def type_signature(self) -> SequenceType:
        return self._type

    @_errors.shows_users_line
    def __iter__(self) -> NoReturn:
        raise TypeError("a traced sequence has no elements yet; read it with hansa.arrays.reduce")

    def __repr__(self) -> str:
        return f"<traced sequence {self._type}>"


@_errors.shows_users_line
def _dispatch(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if function not in FUNCTIONS:
        raise TypeError(f"NumPy's {function.__name__} does not take traced arrays")
    return FUNCTIONS[function](*args, **kwargs)


def to_dtype(dtype: Any) -> np.dtype[Any]:
    return _numpy.canonical(np.int32 if dtype is int else np.float32 if dtype is float else dtype)


def _holds_traced(value: object) -> bool:
    if isinstance(value, (list, tuple)):
        return any(map(_holds_traced, value))
    return isinstance(value, Array)


def traced(value: Any, dtype: np.dtype[Any] | None = None) -> Array:
    """`value` in the current graph. Python's numbers take `dtype` if it can hold them."""
    if isinstance(value, Array):
        return value
    if isinstance(value, _types.TypedObject):
        raise TypeError(f"expected an array, got a {value.type_signature} of another kind of trace")
    _constants.check_lists(value)
    if _holds_traced(value):
        return apply("Pack", *promote(*value))
    return Array(current_graph().constant(_constants.to_array(value, dtype)))


def _rank(dtype: np.dtype[Any]) -> int:
    return _KINDS.get(_numpy.kind_of(dtype), len(_KINDS))


def promote(*values: Any, at_least: str = "b") -> list[Array]:
    """Operands in one dtype: the widest among the traced ones of the highest kind.

    A constant never widens a traced array, and one of a higher kind counts as 32 bits wide.
    """
    arrays = [traced(x) if _holds_traced(x) else x for x in values]
    arrays = [x if isinstance(x, Array) else _constants.to_array(x, wide=True) for x in arrays]
    highest = max(_KINDS[at_least], *(_rank(x.dtype) for x in arrays))
    dtypes = {x.dtype for x in arrays if isinstance(x, Array) and _rank(x.dtype) == highest}
    if highest == len(_KINDS):
        return [traced(x) for x in arrays]
    dtype = np.result_type(*dtypes or [(np.bool_, np.int32, np.float32, np.complex64)[highest]])
    return [
        x.astype(dtype) if isinstance(x, Array) else traced(_constants.cast(x, dtype))
        for x in arrays
    ]


def add(op: str, *inputs: Any, **attrs: Any) -> list[Array]:
    symbols = [own(traced(value)._symbol) for value in inputs]
    return [Array(symbol) for symbol in _core.local.add(current_graph(), op, symbols, attrs)]


def apply(op: str, *inputs: Any, **attrs: Any) -> Array:
    return add(op, *inputs, **attrs)[0]


def indices(values: Any) -> Array:
    """An int32 vector of sizes or positions, of which some may be traced."""
    if isinstance(values, Array) and values.ndim == 1:
        return values.astype(np.int32)
    items = list(values) if isinstance(values, (list, tuple, range, np.ndarray)) else [values]
    vector = traced(items, np.dtype(np.int32))
    if vector.dtype.kind not in "iu":
        raise TypeError(f"expected integers, got {vector.type_signature}")
    return vector.astype(np.int32)


def axis_of(array: Array, axis: int) -> int:
    """`axis` counted from the front."""
    if not -array.ndim <= axis < array.ndim:
        raise ValueError(f"{array.type_signature} has no axis {axis}")
    return int(axis) % array.ndim


def only_if(condition: Any, value: Array, problem: str, *shown: Any) -> Array:
    """`value`, which can be had only if `condition` holds everywhere. The error shows `shown`."""
    symbols = [traced(part)._symbol for part in shown]
    return Array(_core.local.only_if(traced(condition)._symbol, value._symbol, problem, symbols))
