"""A model's trainable tensors as one value."""

from __future__ import annotations

import abc
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from hansa import _containers, _core
from hansa._errors import shows_users_line
from hansa.arrays._array import Array, own, traced
from hansa.arrays._bundles import Bundle, map_bundles

# Besides the ufuncs, these treat each element alike.
_ELEMENTWISE = (np.where, np.clip, np.round, np.zeros_like, np.ones_like, np.full_like, np.copy)


class OtherTensorsError(ValueError):
    """Only one of two weights has the tensors `odd`."""

    odd: Sequence[str]


class Weights(Bundle):
    """Trainable tensors, or anything of their shapes, under the names of the model's framework.

    It has arithmetic, and NumPy's functions take it tensor by tensor. `w["fc.weight"]` is a tensor,
    and `w["head.*"]` or `w["head"]` is the part that a pattern or a layer's name stands for.
    """

    @abc.abstractmethod
    def keys(self) -> list[str]:
        """The tensors' names."""

    @abc.abstractmethod
    def values(self) -> list[Any]:
        """The tensors, in the model's own layouts."""

    @abc.abstractmethod
    def _with_values(self, values: Sequence[Any]) -> Weights: ...

    @abc.abstractmethod
    def _is_held_as(self, other: Weights) -> bool: ...

    @abc.abstractmethod
    def _matching(self, pattern: str) -> Weights: ...

    @abc.abstractmethod
    def _without(self, part: Weights) -> Weights: ...

    @abc.abstractmethod
    def _replaced(self, part: Weights) -> Weights: ...

    @abc.abstractmethod
    def _with_held(self, arrays: Sequence[Any]) -> Weights: ...

    @abc.abstractmethod
    def _only(self, names: Sequence[str]) -> Weights: ...

    @abc.abstractmethod
    def _has_statistics(self) -> bool:
        """Whether it is a model's, and so goes with statistics such as batch norm's."""

    @abc.abstractmethod
    def _for_back_end(self) -> Any: ...

    def items(self) -> list[tuple[str, Any]]:
        """Pairs of a name and a tensor."""
        return list(zip(self.keys(), self.values(), strict=True))

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def __len__(self) -> int:
        return len(self.keys())

    def __contains__(self, name: object) -> bool:
        return name in self.keys()

    @shows_users_line
    def __getitem__(self, key: str) -> Any:
        if not isinstance(key, str):
            raise TypeError(f"weights are indexed by a name or a pattern, not by {key!r}")
        return self._only([key]).values()[0] if key in self else self._matching(key)

    @shows_users_line
    def __setitem__(self, key: str, value: Any) -> NoReturn:
        raise TypeError("weights cannot be changed in place; write `w = w.replace({key: value})`")

    @shows_users_line
    def __bool__(self) -> NoReturn:
        raise TypeError("weights are neither true nor false; choose with np.where")

    @shows_users_line
    def without(self, part: Part) -> Weights:
        """The tensors that no pattern matches, or that other weights do not have."""
        return self._without(self._part(part))

    def _part(self, part: Part) -> Weights:
        if not isinstance(part, (str, list, tuple)):
            return part
        patterns = [part] if isinstance(part, str) else part
        return self._only([name for pattern in patterns for name in self._matching(pattern)])

    def copy(self) -> Weights:
        """Weights never change, so it is themselves."""
        return self

    clone = __copy__ = copy

    def __deepcopy__(self, memo: Any) -> Weights:
        return self

    @shows_users_line
    def replace(self, part: Weights | Mapping[str, Any]) -> Weights:
        """With other tensors in the place of some: a part of the weights, or values by pattern."""
        if isinstance(part, Weights):
            return self._replaced(part)
        result = self
        for key, value in part.items():
            old = self._only([key]) if key in self else self._matching(key)
            # A tensor keeps its dtype, and a number stands for all its elements.
            result = result._replaced(value if isinstance(value, Weights) else old._zeros() + value)
        return result

    def _made_of(self, others: Sequence[Weights]) -> Weights:
        """The same, as the base of a result that is computed from `others` too."""
        return self

    def _zeros(self) -> Weights:
        return self._with_held([np.zeros_like(x) for x in self._held()])

    @shows_users_line
    def sum(self) -> Any:
        """Of all elements of all tensors."""
        first, *rest = (np.sum(x) for x in self._held())
        return sum(rest, first)

    @shows_users_line
    def dot(self, other: Weights) -> Any:
        """The inner product, over all tensors."""
        return (self * other).sum()

    def norm(self) -> Any:
        """The L2 norm of all tensors together. Its gradient at zero is zero."""
        squares = self.dot(self)
        is_zero = squares == 0
        return np.where(is_zero, squares, np.sqrt(np.where(is_zero, squares + 1, squares)))[()]

    @shows_users_line
    def map(self, function: Callable[..., Any], *others: Weights) -> Weights:
        """Calls `function` on each tensor, and on those of the same name in `others`."""
        return _leaf_by_leaf(function, (self, *others), {}, is_elementwise=False)

    @shows_users_line
    def __array_ufunc__(self, ufunc: np.ufunc, method: str, /, *inputs: Any, **kwargs: Any) -> Any:
        if "out" in kwargs:
            raise TypeError("weights cannot be written into an array; use `a = a + b`")
        is_elementwise = method == "__call__" and ufunc.signature is None
        return _leaf_by_leaf(getattr(ufunc, method), inputs, kwargs, is_elementwise)

    @shows_users_line
    def __array_function__(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return _leaf_by_leaf(func, args, kwargs, func in _ELEMENTWISE)

    def _through_optimizer(self, optimizer: Any, *state_and_gradients: Any) -> Any:
        """An optimizer's `initialize` or `next`. It sees dictionaries; its slots are weights."""
        names, is_held = self.keys(), optimizer._is_elementwise
        inputs: list[Weights] = []

        def as_dict(weights: Any) -> dict[str, Any]:
            _check_same_names([self, weights])
            inputs.append(weights)
            return dict(zip(names, weights._held() if is_held else weights.values(), strict=True))

        def as_weights(value: Any) -> Any:
            elements = _containers.elements_of(value)
            if elements is None:
                return value
            found = dict(elements)
            if set(found) == set(names):
                arrays = [found[name] for name in names]
                if [np.shape(x) for x in arrays] == [np.shape(x) for x in given.values()]:
                    base = self._made_of(inputs)
                    return base._with_held(arrays) if is_held else base._with_values(arrays)
            parts = [as_weights(element) for _, element in elements]
            return _containers.build(type(value), [name for name, _ in elements], parts)

        given = as_dict(self)
        if not state_and_gradients:
            return as_weights(optimizer.initialize(given))
        state, gradients = map_bundles(as_dict, state_and_gradients)
        return as_weights(tuple(optimizer.next(state, given, gradients)))

    def __repr__(self) -> str:
        return "Weights({" + ", ".join(f"{name!r}: {x!r}" for name, x in self.items()) + "})"


Part = Weights | str | list[str] | tuple[str, ...]


def _check_same_names(all_weights: Sequence[Weights]) -> None:
    first = all_weights[0].keys()
    for other in all_weights[1:]:
        if other.keys() != first:
            odd = sorted(set(first) ^ set(other.keys()))
            error = OtherTensorsError(
                f"only one of these two weights has {', '.join(odd)}; choose the same tensors of "
                "both, as in `w[pattern]`, and put a part back with `w.replace(part)`"
            )
            error.odd = odd
            raise error


def _leaf_by_leaf(
    function: Callable[..., Any], args: Sequence[Any], kwargs: Any, is_elementwise: bool
) -> Weights:
    found: list[Any] = []
    map_bundles(found.append, (args, kwargs))
    for bundle in found:
        if not isinstance(bundle, Weights):
            bundle._held()  # It tells what it is, and what to do with it.
    _check_same_names(found)
    first: Weights = found[0]
    is_held = is_elementwise and all(
        first._is_held_as(x) if isinstance(x, Weights) else np.ndim(x) == 0
        for x in (*args, *kwargs.values())
    )
    tensors = {id(x): x._held() if is_held else x.values() for x in found}

    def call(index: int) -> Any:
        own_args, own_kwargs = map_bundles(lambda x: tensors[id(x)][index], (args, kwargs))
        return function(*own_args, **own_kwargs)

    results = [call(index) for index in range(len(first))]
    # A result goes on with the statistics of the weights that it is a change of.
    base: Weights = next((x for x in found if x._has_statistics()), first)._made_of(found)
    return base._with_held(results) if is_held else base._with_values(results)


def _symbols(arrays: Sequence[Any]) -> list[_core.Symbol]:
    return [own(traced(array)._symbol) for array in arrays]


class RecordedWeights(Weights):
    """Those of a round that is being traced."""

    def __init__(self, native: _core.algorithm.Weights) -> None:
        self._native = native

    def keys(self) -> list[str]:
        return self._native.names()

    def values(self) -> list[Any]:
        _symbols(self._held())
        return [Array(symbol) for symbol in self._native.tensors()]

    def _held(self) -> list[Any]:
        return [Array(symbol) for symbol in self._native.held()]

    def _with_values(self, values: Sequence[Any]) -> Weights:
        return RecordedWeights(self._native.with_tensors(_symbols(values)))

    def _with_held(self, arrays: Sequence[Any]) -> Weights:
        return RecordedWeights(self._native.with_held(_symbols(arrays)))

    def _is_held_as(self, other: Weights) -> bool:
        return self._native.is_held_as(native_of(other))

    def _has_statistics(self) -> bool:
        return self._native.has_statistics()

    def _matching(self, pattern: str) -> Weights:
        return RecordedWeights(self._native.matching(pattern))

    def _only(self, names: Sequence[str]) -> Weights:
        return RecordedWeights(self._native.named(names))

    def _without(self, part: Weights) -> Weights:
        return RecordedWeights(self._native.without(native_of(part)))

    def _replaced(self, part: Weights) -> Weights:
        return RecordedWeights(self._native.replace(native_of(part)))

    def _zeros(self) -> Weights:
        return RecordedWeights(self._native.zeros())

    def _as_gradient(self, arrays: Sequence[Any]) -> Weights:
        return self._zeros()._with_held(arrays)

    def _for_back_end(self) -> _core.algorithm.Weights:
        _symbols(self._held())
        return self._native


def native_of(weights: Any) -> Any:
    """What their back end takes. Raises a `TypeError` for anything but weights."""
    if isinstance(weights, Weights):
        return weights._for_back_end()
    if isinstance(weights, Bundle):
        weights._held()  # It tells what it is, and what to do with it.
    raise TypeError(f"expected weights, such as server.weights, got {type(weights).__name__}")
