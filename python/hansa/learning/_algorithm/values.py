"""The containers in which a round's function holds weights and arrays."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from hansa import _containers, _core
from hansa._types import Type
from hansa.arrays._array import Array, own, traced
from hansa.arrays._bundles import Bundle
from hansa.arrays._tracing import from_symbols, to_symbols
from hansa.learning._algorithm.weights import RecordedWeights, Weights, native_of

_STATES_RULE = (
    "A state keeps its structure, dtypes and shapes; start it with those that it is to have, as in "
    "0.0 for a float or np.zeros(10, np.float32)"
)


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
    if isinstance(old, Array) and isinstance(new, Array):
        return old.type_signature.is_assignable_from(new.type_signature)
    return describe(old) == describe(new)


class Form:
    """How values reach the back end. This is the traced one's, which is `_core.algorithm`."""

    def leaf(self, value: Any, like: Any = None) -> Any:
        """Weights or an array. A number takes the dtype of `like`."""
        if isinstance(value, Bundle):
            native_of(value)
            return value
        return traced(value, getattr(like, "dtype", None))

    def part(self, leaf: Any) -> Any:
        """For what `leaf` gave."""
        return native_of(leaf) if isinstance(leaf, Weights) else _core.Symbols(own(leaf._symbol))

    def fitted(self, value: Any, spec: Type) -> Any:
        """For a batch, or a field of one."""
        return to_symbols(value, spec)[0]

    def gradient(self, loss: Callable[[], Array], weights: Weights) -> Weights:
        """Of what `loss` makes of `weights`."""
        return RecordedWeights(_core.algorithm.gradient(loss()._symbol, native_of(weights)))

    def whole(self, value: Any) -> Any:
        """The same containers, around what `leaf` gives."""
        return rebuilt(value, map(self.leaf, leaves_of(value)))


def conformed(value: Any, like: Any, what: str, form: Form, rule: str = _STATES_RULE) -> list[Any]:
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
            new = form.leaf(new, old)
            if _has_type_of(old, new):
                return [new]
        raise TypeError(
            f"{what}{path} was {describe(old)}, and would become {describe(new)}. {rule}"
        )

    return take(value, like, "")


def from_part(part: Any) -> Any:
    """What either back end gave, for the user."""
    if isinstance(part, _core.Symbol):
        return Array(part)
    if isinstance(part, _core.Symbols):
        return from_symbols(part)
    return RecordedWeights(part) if isinstance(part, _core.algorithm.Weights) else part
