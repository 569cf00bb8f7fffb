"""NumPy's functions on traced arrays. Each has the name and the parameters of NumPy's."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from hansa import _core
from hansa.arrays import _indexing
from hansa.arrays._array import FUNCTIONS, Array, apply, axis_of, indices, promote, to_dtype, traced

_F = TypeVar("_F", bound=Callable[..., Any])

FUNCTIONS[Array.__getitem__] = _indexing.get_item
FUNCTIONS[np.take] = _indexing.take


def _stands_for(*functions: object) -> Callable[[_F], _F]:
    def register(ours: _F) -> _F:
        FUNCTIONS.update(dict.fromkeys(functions, ours))
        return ours

    return register


def _elementwise(op: str, at_least: str, if_bool: str | None, *operands: Any) -> Array:
    arrays = promote(*operands, at_least=at_least)
    return apply(if_bool if if_bool and arrays[0].dtype == np.bool_ else op, *arrays)


# By the lowest kind of dtype that they work in; after a slash comes the op for booleans.
_UFUNCS = {
    "b": "add=AddV2/LogicalOr multiply=Mul/LogicalAnd maximum=Maximum/LogicalOr equal=Equal"
    " minimum=Minimum/LogicalAnd not_equal=NotEqual bitwise_and=BitwiseAnd/LogicalAnd"
    " bitwise_or=BitwiseOr/LogicalOr bitwise_xor=BitwiseXor/NotEqual invert=Invert/LogicalNot"
    " positive=Identity",
    "i": "subtract=Sub negative=Neg absolute=Abs sign=Sign square=Square floor_divide=FloorDiv"
    " remainder=FloorMod less=Less less_equal=LessEqual greater=Greater"
    " greater_equal=GreaterEqual left_shift=LeftShift right_shift=RightShift",
    "f": "divide=RealDiv reciprocal=Reciprocal sqrt=Sqrt exp=Exp expm1=Expm1 log=Log log1p=Log1p"
    " sin=Sin cos=Cos tan=Tan arcsin=Asin arccos=Acos arctan=Atan arctan2=Atan2 sinh=Sinh"
    " cosh=Cosh tanh=Tanh arcsinh=Asinh arccosh=Acosh arctanh=Atanh floor=Floor ceil=Ceil"
    " rint=Rint isnan=IsNan isinf=IsInf isfinite=IsFinite",
}


def _register_ufuncs() -> None:
    for kind, entries in _UFUNCS.items():
        for entry in entries.split():
            name, _, ops = entry.partition("=")
            op, _, if_bool = ops.partition("/")
            FUNCTIONS[getattr(np, name)] = functools.partial(_elementwise, op, kind, if_bool)


def _truth(x: Any) -> Array:
    return traced(x).astype(np.bool_)


def _like(a: Any, fill_value: Any, dtype: Any = None) -> Array:
    array = traced(a)
    value = traced(fill_value, array.dtype if dtype is None else to_dtype(dtype))
    value = value.astype(array.dtype if dtype is None else dtype)
    return _refined(apply("BroadcastTo", value, apply("Shape", array)), array._sizes)


_register_ufuncs()
FUNCTIONS.update(
    {
        np.logical_and: lambda a, b: _truth(a) & _truth(b),
        np.logical_or: lambda a, b: _truth(a) | _truth(b),
        np.logical_xor: lambda a, b: _truth(a) ^ _truth(b),
        np.logical_not: lambda a: ~_truth(a),
        np.log2: lambda a: np.log(a) / math.log(2),
        np.log10: lambda a: np.log(a) / math.log(10),
        np.where: lambda condition, x, y: apply("SelectV2", _truth(condition), *promote(x, y)),
        np.shape: lambda a: a.shape,
        np.ndim: lambda a: a.ndim,
        np.size: lambda a: a.size,
        np.copy: lambda a: a,
        np.ravel: lambda a: a.reshape(-1),
        np.full_like: _like,
        np.zeros_like: lambda a, dtype=None: _like(a, 0, dtype),
        np.ones_like: lambda a, dtype=None: _like(a, 1, dtype),
        np.outer: lambda a, b: traced(a).ravel()[:, None] * traced(b).ravel(),
        np.stack: lambda arrays, axis=0: apply("Pack", *promote(*arrays), axis=axis),
        np.concatenate: lambda arrays, axis=0: apply("ConcatV2", *promote(*arrays), axis),
    }
)


@_stands_for(np.power)
def _power(a: Any, b: Any) -> Array:
    if type(b) is int and b == 2:
        return _elementwise("Square", "i", None, a)
    return _elementwise("Pow", "i", None, a, b)


@_stands_for(np.round, np.around)
def _round(a: Array, decimals: int = 0) -> Any:
    if a.dtype.kind in "iu" and decimals >= 0:
        return a
    return (np.rint(a * 10.0**decimals) / 10.0**decimals).astype(a.dtype)


@_stands_for(np.logaddexp)
def _logaddexp(a: Any, b: Any) -> Any:
    x, y = promote(a, b, at_least="f")
    larger = x > y
    return np.where(larger, x, y) + apply("Softplus", np.where(larger, y - x, x - y))


@_stands_for(np.clip)
def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    for bound in (a_min, min):
        a = a if bound is None else np.maximum(a, bound)
    for bound in (a_max, max):
        a = a if bound is None else np.minimum(a, bound)
    return a


def _axes(array: Array, axis: Any) -> list[int]:
    if axis is None:
        return list(range(array.ndim))
    return [axis_of(array, one) for one in (axis if isinstance(axis, Sequence) else [axis])]


def _reduction(op: str, at_least: str) -> Callable[..., Array]:
    def reduce(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Array:
        (array,) = promote(a, at_least=at_least)
        if dtype is not None:
            array = array.astype(dtype)
        elif op in ("Sum", "Prod") and array.dtype.kind in "iu" and array.dtype.itemsize < 4:
            array = array.astype(np.int32)
        array = _truth(array) if op in ("All", "Any") else array
        return apply(op, array, indices(_axes(array, axis)), keep_dims=bool(keepdims))

    return reduce


_stands_for(np.sum)(_reduction("Sum", "i"))
_stands_for(np.prod)(_reduction("Prod", "i"))
_stands_for(np.mean)(_reduction("Mean", "f"))
_stands_for(np.max, np.amax)(_reduction("Max", "i"))
_stands_for(np.min, np.amin)(_reduction("Min", "i"))
_stands_for(np.all)(_reduction("All", "b"))
_stands_for(np.any)(_reduction("Any", "b"))


@_stands_for(np.var)
def _var(a: Array, axis: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Any:
    count = math.prod(a._size(one) for one in _axes(a, axis))
    squares = (a - a.mean(axis, keepdims=True)) ** 2
    return squares.sum(axis, keepdims=keepdims) / (count - ddof)


@_stands_for(np.std)
def _std(a: Array, axis: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Any:
    return np.sqrt(_var(a, axis, ddof=ddof, keepdims=keepdims))


@_stands_for(np.linalg.norm)
def _norm(x: Array, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    if ord is None or (ord == 2 and len(_axes(x, axis)) == 1):
        return np.sqrt((x**2).sum(axis, keepdims=keepdims))
    if ord not in (1, math.inf) or len(_axes(x, axis)) != 1:
        raise ValueError(f"ord must be None or, along one axis, 1, 2 or inf; got {ord}")
    return (abs(x).sum if ord == 1 else abs(x).max)(axis, keepdims=keepdims)


def _along(op: str, **attrs: Any) -> Callable[..., Array]:
    def along(a: Any, axis: int | None = None) -> Array:
        (array,) = promote(a.ravel() if axis is None else a, at_least="i")
        return apply(op, array, axis_of(array, axis or 0), **attrs)

    return along


_stands_for(np.argmax)(_along("ArgMax", output_type=np.dtype(np.int32)))
_stands_for(np.argmin)(_along("ArgMin", output_type=np.dtype(np.int32)))
_stands_for(np.cumsum)(_along("Cumsum"))
_stands_for(np.cumprod)(_along("Cumprod"))


def _refined(array: Array, sizes: Sequence[int | None]) -> Array:
    _core.local.refine_shape(array._symbol, sizes)
    return array


def _listed(shape: Any) -> list[Any]:
    return list(shape) if isinstance(shape, (list, tuple, np.ndarray)) else [shape]


def _known(sizes: Sequence[Any]) -> list[int | None]:
    return [None if isinstance(size, Array) or size < 0 else int(size) for size in sizes]


def with_shape(array: Array, shape: Any) -> Array:
    """`array`, which an op made to have that shape."""
    return _refined(array, _known(_listed(shape)))


@_stands_for(np.reshape)
def _reshape(a: Array, shape: Any) -> Array:
    sizes = _listed(shape)
    result = with_shape(apply("Reshape", a, indices(sizes)), sizes)
    # In `x.reshape(x.shape[0], -1)`, the unknown size cancels out.
    sources = [size._size_of for size in sizes if isinstance(size, Array)]
    kept = sorted(source[1] for source in sources if source and source[0] is a)
    if not sources or len(kept) != len(sources):
        return result
    given = math.prod(size for size in _known(sizes) if size is not None)
    if given and kept == [axis for axis, size in enumerate(a._sizes) if size is None]:
        rest = math.prod(size for size in a._sizes if size is not None) // given
        return with_shape(result, [x if isinstance(x, Array) or x >= 0 else rest for x in sizes])
    return result


@_stands_for(np.broadcast_to)
def _broadcast_to(array: Array, shape: Any) -> Array:
    return with_shape(apply("BroadcastTo", array, indices(shape)), shape)


@_stands_for(np.transpose)
def _transpose(a: Array, axes: Any = None) -> Array:
    order = list(range(a.ndim))[::-1] if axes is None else _axes(a, axes)
    return apply("Transpose", a, indices(order))


@_stands_for(np.swapaxes)
def _swapaxes(a: Array, axis1: int, axis2: int) -> Array:
    order = list(range(a.ndim))
    first, second = _axes(a, (axis1, axis2))
    order[first], order[second] = second, first
    return _transpose(a, order)


@_stands_for(np.expand_dims)
def _expand_dims(a: Array, axis: int) -> Array:
    return apply("ExpandDims", a, int(axis))


@_stands_for(np.squeeze)
def _squeeze(a: Array, axis: Any = None) -> Array:
    return apply("Squeeze", a, squeeze_dims=[] if axis is None else _axes(a, axis))


@_stands_for(np.flip)
def _flip(m: Array, axis: Any = None) -> Array:
    return apply("ReverseV2", m, indices(_axes(m, axis)))


@_stands_for(np.tile)
def _tile(a: Array, reps: Any) -> Array:
    counts = _listed(reps)
    a = a[(None,) * (len(counts) - a.ndim)]
    return apply("Tile", a, indices([1] * (a.ndim - len(counts)) + counts))


@_stands_for(np.pad)
def _pad(array: Array, pad_width: Any, *, constant_values: Any = 0) -> Array:
    widths = np.broadcast_to(pad_width, (array.ndim, 2)).astype(np.int32)
    return apply("PadV2", array, widths, traced(constant_values, array.dtype))


@_stands_for(np.matmul)
def _matmul(a: Any, b: Any) -> Array:
    x, y = promote(a, b, at_least="i")
    left, right = x[None] if x.ndim == 1 else x, y[:, None] if y.ndim == 1 else y
    product = apply("MatMul" if left.ndim == right.ndim == 2 else "BatchMatMulV2", left, right)
    added = [axis for axis, operand in ((-2, x), (-1, y)) if operand.ndim == 1]
    return _squeeze(product, added) if added else product


@_stands_for(np.dot)
def _dot(a: Any, b: Any) -> Any:
    x, y = promote(a, b, at_least="i")
    if y.ndim > 2 and x.ndim > 1:
        raise ValueError("np.dot takes a vector or a matrix second; use `@` or np.einsum")
    return x * y if 0 in (x.ndim, y.ndim) else _matmul(x, y)


@_stands_for(np.einsum)
def _einsum(subscripts: str, *operands: Any) -> Array:
    equation = subscripts.replace(" ", "")
    if "->" not in equation:
        once = sorted(x for x in equation if x.isalpha() and equation.count(x) == 1)
        equation += "->" + ("..." if "..." in equation else "") + "".join(once)
    return apply("Einsum", *promote(*operands, at_least="i"), equation=equation)


@_stands_for(np.sort)
def _sort(a: Array, axis: int | None = -1) -> Any:
    last = a.ravel() if axis is None else _swapaxes(a, axis, -1)
    ordered = _flip(_refined(apply("TopKV2", last, last.shape[-1]), last._sizes), -1)
    return ordered if axis is None else _swapaxes(ordered, axis, -1)


@_stands_for(np.median)
def _median(a: Array, axis: int | None = None) -> Any:
    ordered, along = _sort(promote(a, at_least="f")[0], axis), axis or 0
    count = ordered.shape[along]
    return (np.take(ordered, (count - 1) // 2, along) + np.take(ordered, count // 2, along)) / 2
