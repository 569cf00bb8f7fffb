"""Weights and arrays that have their values. Inside `hansa.grad`, some are traced."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from hansa import _constants, _containers, _core
from hansa._types import StructType, TensorType, Type
from hansa.arrays import Array, grad
from hansa.arrays._bundles import Bundle, Rebinding
from hansa.arrays._values import ValuesContext
from hansa.learning._algorithm.values import Form, leaves_of
from hansa.learning._algorithm.weights import Weights, native_of


def narrowed(value: Any, dtype: np.dtype[Any] | None) -> Any:
    """NumPy goes to 64 bits where a trace does not, as in a float32 times an int32."""
    if isinstance(value, Array):
        return value
    array = _constants.to_array(value, dtype)
    if dtype is not None and array.dtype.kind == dtype.kind and array.dtype.itemsize == 8:
        return array.astype(dtype, copy=False)
    return array


def read_only(value: Any, kind: type[np.ndarray[Any, Any]] = np.ndarray) -> Any:
    """A view, or else the scalar or the traced array itself."""
    if not isinstance(value, np.ndarray):
        return value
    view = value.view(kind)
    view.flags.writeable = False
    return view if view.ndim else value[()]


class StateArray(Rebinding, np.ndarray):  # type: ignore[misc]
    """With it, `client.counts += 1` is an assignment, as in a trace."""

    def __array_wrap__(self, array: Any, *context: Any) -> Any:
        return np.asarray(array)[()]

    def __repr__(self) -> str:
        return repr(np.asarray(self))


def tensors_in(value: Any) -> list[Any]:
    """Those of its weights too."""
    return [
        x
        for part in leaves_of(value)
        for x in (part.values() if isinstance(part, Weights) else [part])
    ]


def is_finite(value: Any, before: Any = None) -> bool:
    """An element that is as it was `before` passes: a running minimum starts as an infinity."""
    now = tensors_in(value)
    old = [np.nan] * len(now) if before is None else tensors_in(before)
    return all(
        x is y or x.dtype.kind in "OSU" or (np.isfinite(x) | (x == y)).all()
        for x, y in zip(now, old, strict=True)
    )


class Statistics:
    """All of a model's tensors that are not trainable."""

    def __init__(self, context: ValuesContext, values: Sequence[Any]) -> None:
        self.values = list(values)
        context.holders.add(self)


class _Entry(NamedTuple):
    tensor: Any
    # What `hansa.grad` makes of a tensor has the same.
    origin: object
    # The reductions that it was computed from, as far as that went through whole weights.
    sources: frozenset[object] = frozenset()


class EagerWeights(Weights):
    """C++'s `index` has the same names, and so chooses among them and words the errors."""

    def __init__(
        self,
        index: _core.algorithm.Weights,
        types: Mapping[str, TensorType],
        entries: Mapping[str, _Entry],
        statistics: Statistics | None = None,
    ) -> None:
        self._index = index
        self._types = types
        self._entries = entries
        self._statistics = statistics

    def _like(self, index: _core.algorithm.Weights, entries: Mapping[str, _Entry]) -> EagerWeights:
        chosen = {name: entries[name] for name in index.names()}
        statistics = self._statistics if len(chosen) >= len(self._entries) else None
        return EagerWeights(index, self._types, chosen, statistics)

    def _with_statistics(self, statistics: Statistics | None) -> EagerWeights:
        return EagerWeights(self._index, self._types, self._entries, statistics)

    def keys(self) -> list[str]:
        return self._index.names()

    def values(self) -> list[Any]:
        return [entry.tensor for entry in self._entries.values()]

    def _held(self) -> list[Any]:
        return self.values()

    def _with_values(self, values: Sequence[Any]) -> EagerWeights:
        entries = {}
        for name, value in zip(self.keys(), values, strict=True):
            is_wide = self._types[name].dtype == np.float64
            tensor = narrowed(value, None)
            if tensor.dtype == np.float64 and not is_wide:
                tensor = narrowed(tensor, np.dtype(np.float32))
            old = self._entries.get(name)
            entries[name] = _Entry(read_only(tensor), object(), old.sources if old else frozenset())
        return EagerWeights(self._index, self._types, entries, self._statistics)

    def _with_held(self, arrays: Sequence[Any]) -> EagerWeights:
        return self._with_values(arrays)

    def _sources(self) -> frozenset[object]:
        return frozenset().union(*(entry.sources for entry in self._entries.values()))

    def _with_sources(self, more: frozenset[object]) -> EagerWeights:
        if not more:
            return self
        entries = {name: x._replace(sources=x.sources | more) for name, x in self._entries.items()}
        return EagerWeights(self._index, self._types, entries, self._statistics)

    def _made_of(self, others: Sequence[Weights]) -> EagerWeights:
        return self._with_sources(frozenset().union(*(native_of(x)._sources() for x in others)))

    def _as_same(self, arrays: Sequence[Any]) -> EagerWeights:
        pairs = zip(self._entries.items(), arrays, strict=True)
        entries = {name: old._replace(tensor=read_only(x)) for (name, old), x in pairs}
        return EagerWeights(self._index, self._types, entries, self._statistics)

    def _as_gradient(self, arrays: Sequence[Any]) -> EagerWeights:
        return self._with_values(arrays)._with_statistics(None)

    def _zeros(self) -> EagerWeights:
        return self._as_gradient([np.zeros(x.shape, x.dtype) for x in self.values()])

    def _is_held_as(self, other: Weights) -> bool:
        return self.keys() == other.keys()

    def _has_statistics(self) -> bool:
        return self._statistics is not None

    def _matching(self, pattern: str) -> EagerWeights:
        return self._like(self._index.matching(pattern), self._entries)

    def _only(self, names: Sequence[str]) -> EagerWeights:
        return self._like(self._index.named(names), self._entries)

    def _without(self, part: Weights) -> EagerWeights:
        return self._like(self._index.without(native_of(part)._index), self._entries)

    def _replaced(self, part: Weights) -> EagerWeights:
        other = native_of(part)
        return self._like(self._index.replace(other._index), {**self._entries, **other._entries})

    def _for_back_end(self) -> EagerWeights:
        return self

    def _same_tensors(self, other: EagerWeights) -> list[bool]:
        """For each name that both have."""
        theirs = other._entries
        return [
            x.origin is theirs[name].origin for name, x in self._entries.items() if name in theirs
        ]

    @contextlib.contextmanager
    def _standing_for(self, other: EagerWeights) -> Iterator[None]:
        own, self._entries = self._entries, other._entries
        try:
            yield
        finally:
            self._entries = own


class EagerForm(Form):
    """Values reach the back end as they are."""

    def leaf(self, value: Any, like: Any = None) -> Any:
        if isinstance(value, Bundle):
            return native_of(value)
        array = narrowed(value, getattr(like, "dtype", None))
        # The function may go on to change its own in place.
        return array if isinstance(array, Array) else array.copy()[()]

    def part(self, leaf: Any) -> Any:
        return leaf

    def fitted(self, value: Any, spec: Type | None) -> Any:
        elements = _containers.elements_of(value)
        if elements is None or not isinstance(spec, StructType):
            return narrowed(value, getattr(spec, "dtype", None))
        fields = _constants.with_expected(elements, spec)
        parts = [self.fitted(element, field) for _, element, field in fields]
        return _containers.build(None, [name for name, _, _ in fields], parts)

    def gradient(self, loss: Callable[[], Array], weights: Weights) -> Weights:
        def at(variables: EagerWeights) -> Array:
            # The user's loss may read the same weights from around it.
            with native_of(weights)._standing_for(variables):
                return loss()

        result: Weights = grad(at)(weights)
        return result
