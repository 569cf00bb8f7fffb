"""The containers in which a round's function holds weights and arrays."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from hansa import _containers, _core
from hansa.arrays._array import Array, own, traced
from hansa.arrays._bundles import Bundle
from hansa.learning._algorithm.weights import RecordedWeights, Weights, native_of

Part = _core.Symbols | _core.algorithm.Weights


class Batch(tuple[Any, ...]):
    """`x, y = batch`, `batch.x` or `batch["x"]`."""

    _names: Sequence[str | None] = ()

    def __getattr__(self, name: str) -> Any:
        if name not in self._names:
            raise AttributeError(f"a batch has {list(self._names)}, and no {name!r}")
        return self[name]

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str) and key not in self._names:
            raise KeyError(f"a batch has {list(self._names)}, and no {key!r}")
        return super().__getitem__(self._names.index(key) if isinstance(key, str) else key)


def as_batch(container: Any) -> Batch:
    elements = _containers.elements_of(container) or []
    batch = Batch(value for _, value in elements)
    batch._names = [name or usual for (name, _), usual in zip(elements, "xyw", strict=False)]
    return batch


def describe(value: Any) -> str:
    """Its structure, dtypes and shapes."""
    if isinstance(value, Weights):
        return f"weights({', '.join(f'{name}={describe(x)}' for name, x in value.items())})"
    elements = _containers.elements_of(value)
    if elements is not None:
        return "(" + ", ".join(f"{n}=" * bool(n) + describe(x) for n, x in elements) + ")"
    if not hasattr(value, "dtype"):
        return type(value).__name__
    sizes = value._sizes if isinstance(value, Array) else value.shape
    return f"{value.dtype}[{','.join('?' if size is None else str(size) for size in sizes)}]"


def leaves_of(value: Any, depth: int = 0) -> list[Any]:
    """The weights, arrays and numbers in it. `None` has none."""
    elements = _containers.elements_of(value)
    if elements is None:
        return [] if value is None else [value]
    return [leaf for _, x in elements for leaf in leaves_of(x, _containers.deeper(depth))]


def rebuilt(like: Any, leaves: Iterable[Any]) -> Any:
    """The containers of `like`, around other leaves."""

    def take(model: Any, rest: Iterator[Any]) -> Any:
        elements = _containers.elements_of(model)
        if elements is None:
            return None if model is None else next(rest)
        parts = [take(x, rest) for _, x in elements]
        if isinstance(model, Batch):
            return as_batch(dict(zip(model._names, parts, strict=True)))
        return _containers.build(type(model), [name for name, _ in elements], parts)

    return take(like, iter(leaves))


def _has_type_of(old: Any, new: Any) -> bool:
    if isinstance(old, Weights):
        same_dtypes = isinstance(new, Weights) and old._is_held_as(new)
        return same_dtypes and all(map(_has_type_of, old._held(), new._held()))
    if isinstance(old, Array):
        return isinstance(new, Array) and old.type_signature.is_assignable_from(new.type_signature)
    return describe(old) == describe(new)


def as_traced(leaf: Any, like: Any = None) -> Any:
    """Weights or an array. A number takes the dtype of `like`."""
    if isinstance(leaf, Bundle):
        native_of(leaf)
        return leaf
    return traced(leaf, getattr(like, "dtype", None))


def conformed(value: Any, like: Any, what: str, as_leaf: Any = as_traced) -> list[Any]:
    """The leaves of `value` in the order of `like`, whose structure and types it must have."""

    def take(new: Any, old: Any, path: str) -> list[Any]:
        given, wanted = _containers.elements_of(new), _containers.elements_of(old)
        if given is not None and wanted is not None and len(given) == len(wanted):
            given = _containers.in_order(given, [name for name, _ in wanted])
            if all(a is None or a == b for (a, _), (b, _) in zip(given, wanted, strict=True)):
                return [
                    leaf
                    for index, ((_, a), (name, b)) in enumerate(zip(given, wanted, strict=True))
                    for leaf in take(a, b, path + _containers.path_step(name, index))
                ]
        if new is None and old is None:
            return []
        if given is None and wanted is None and new is not None and old is not None:
            new = as_leaf(new, old)
            if _has_type_of(old, new):
                return [new]
        raise TypeError(
            f"{what}{path} was {describe(old)}, and would become {describe(new)}. A state keeps "
            "its structure, dtypes and shapes; start it with those that it is to have, as in 0.0 "
            "for a float or np.zeros(10, np.float32)"
        )

    return take(value, like, "")


def to_part(leaf: Any) -> Part:
    """For C++."""
    leaf = as_traced(leaf)
    return native_of(leaf) if isinstance(leaf, Weights) else _core.Symbols(own(leaf._symbol))


def from_part(part: Part) -> Any:
    """The way back."""
    return Array(part.leaves()[0]) if isinstance(part, _core.Symbols) else RecordedWeights(part)
