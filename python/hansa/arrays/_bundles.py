"""Several arrays as one value, which NumPy's functions and `grad` take."""

from __future__ import annotations

import abc
from collections.abc import Callable, Sequence
from typing import Any

from numpy.lib.mixins import NDArrayOperatorsMixin

from hansa import _containers


class Rebinding(NDArrayOperatorsMixin):
    """`x += y` rebinds the name, as it does for a number."""

    def __iadd__(self, other: Any) -> Any:
        return self + other

    def __isub__(self, other: Any) -> Any:
        return self - other

    def __imul__(self, other: Any) -> Any:
        return self * other

    def __itruediv__(self, other: Any) -> Any:
        return self / other

    def __ifloordiv__(self, other: Any) -> Any:
        return self // other

    def __imod__(self, other: Any) -> Any:
        return self % other

    def __ipow__(self, other: Any) -> Any:
        return self**other

    def __iand__(self, other: Any) -> Any:
        return self & other

    def __ior__(self, other: Any) -> Any:
        return self | other

    def __ixor__(self, other: Any) -> Any:
        return self ^ other


class Bundle(Rebinding, abc.ABC):
    """It handles any operation that it has with an array."""

    @abc.abstractmethod
    def _held(self) -> list[Any]:
        """Its arrays, with their elements in any order."""

    @abc.abstractmethod
    def _with_held(self, arrays: Sequence[Any]) -> Bundle:
        """The same around others like them."""

    def _as_same(self, arrays: Sequence[Any]) -> Bundle:
        """Around copies of its own."""
        return self._with_held(arrays)

    def _as_gradient(self, arrays: Sequence[Any]) -> Bundle:
        return self._with_held(arrays)


def map_bundles(function: Callable[[Any], Any], value: Any, depth: int = 0) -> Any:
    """`value`, with what `function` gives in the place of each bundle in its containers."""
    if isinstance(value, Bundle):
        return function(value)
    elements = _containers.elements_of(value)
    if elements is None:
        return value
    parts = [map_bundles(function, x, _containers.deeper(depth)) for _, x in elements]
    if all(new is old for new, (_, old) in zip(parts, elements, strict=True)):
        return value
    return _containers.build(type(value), [name for name, _ in elements], parts)


def unbundled(value: Any) -> Any:
    """With a tuple of arrays in the place of each bundle."""
    return map_bundles(lambda bundle: tuple(bundle._held()), value)


def rebundled(like: Any, plain: Any, is_gradient: bool = False) -> Any:
    """The way back, for a value such as `unbundled(like)`."""
    if isinstance(like, Bundle):
        return like._as_gradient(plain) if is_gradient else like._as_same(plain)
    wanted, given = _containers.elements_of(like), _containers.elements_of(plain)
    if wanted is None or given is None:
        return plain
    parts = [rebundled(a, b, is_gradient) for (_, a), (_, b) in zip(wanted, given, strict=True)]
    return _containers.build(type(plain), [name for name, _ in given], parts)
