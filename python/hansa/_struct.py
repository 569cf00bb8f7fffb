"""The container of the federated language."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Iterator
from typing import Any, Generic, TypeVar, overload

_T = TypeVar("_T")


class Struct(Generic[_T]):
    """An immutable tuple in which any element may have a name.

    An element is reached by its position, or by its name as a key or an attribute.
    """

    def __init__(self, elements: Iterable[tuple[str | None, _T]]) -> None:
        """Takes (name, value) pairs, with `None` for no name."""
        pairs = list(elements)
        for pair in pairs:
            if not (
                isinstance(pair, (tuple, list))
                and len(pair) == 2
                and (pair[0] is None or isinstance(pair[0], str))
            ):
                raise TypeError(f"expected a pair of a name or None and a value, got {pair!r}")
        self._names = tuple(name for name, _ in pairs)
        self._values = tuple(value for _, value in pairs)
        self._indices: dict[str, int] = {}
        for index, name in enumerate(self._names):
            if name in {"_names", "_values", "_indices", "_asdict"}:
                raise ValueError(f"a struct keeps the name '{name}' for itself")
            if name is not None and self._indices.setdefault(name, index) != index:
                raise ValueError(f"a struct has two fields named '{name}'")

    @classmethod
    def named(cls, /, **kwargs: _T) -> Struct[_T]:
        """A struct in which every element has a name."""
        return cls(kwargs.items())

    @classmethod
    def unnamed(cls, /, *args: _T) -> Struct[_T]:
        """A struct in which no element has a name."""
        return cls((None, value) for value in args)

    def __len__(self) -> int:
        return len(self._values)

    def __iter__(self) -> Iterator[_T]:
        return iter(self._values)

    def __dir__(self) -> list[str]:
        return list(self._indices)

    @overload
    def __getitem__(self, key: int | str) -> _T: ...
    @overload
    def __getitem__(self, key: slice) -> tuple[_T, ...]: ...
    def __getitem__(self, key: int | str | slice) -> _T | tuple[_T, ...]:
        return self.__getattr__(key) if isinstance(key, str) else self._values[key]

    def __getattr__(self, name: str) -> _T:
        # Copying and unpickling ask before there are any fields.
        indices: dict[str, int] = vars(self).get("_indices", {})
        if name not in indices:
            raise AttributeError(f"the struct has no field '{name}'; its names are {list(indices)}")
        return self._values[indices[name]]

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Struct):
            return NotImplemented
        return self._names == other._names and self._values == other._values

    def __hash__(self) -> int:
        return hash((self._names, self._values))

    def __repr__(self) -> str:
        return f"Struct({self._elements()!r})"

    def __str__(self) -> str:
        parts = (f"{name}={value}" if name else str(value) for name, value in self._elements())
        return f"<{','.join(parts)}>"

    def _elements(self) -> list[tuple[str | None, _T]]:
        return list(zip(self._names, self._values, strict=True))

    def _asdict(self, recursive: bool = False) -> collections.OrderedDict[str, Any]:
        if None in self._names:
            raise ValueError(f"a dictionary needs a name for each element, got {self}")
        return collections.OrderedDict(
            (name, value._asdict(True) if recursive and isinstance(value, Struct) else value)
            for name, value in zip(self._indices, self._values, strict=True)
        )
