"""Where a program's client data comes from."""

from __future__ import annotations

import abc
import json
import random
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from hansa import _constants, _core, _native_types, _sampling, _values
from hansa._types import FederatedType, SequenceType, type_at_clients
from hansa.program import _nests

_T = TypeVar("_T")


class FederatedDataSourceIterator(abc.ABC):
    """Draws the cohort of each round. It can be saved as part of a program's state."""

    @classmethod
    @abc.abstractmethod
    def from_bytes(cls, buffer: bytes) -> FederatedDataSourceIterator:
        """The inverse of `to_bytes`."""

    @abc.abstractmethod
    def to_bytes(self) -> bytes:
        """All that the iterator needs to go on."""

    @property
    @abc.abstractmethod
    def federated_type(self) -> FederatedType:
        """The type of what `select` gives."""

    @abc.abstractmethod
    def select(self, k: int | None = None) -> object:
        """The data of `k` clients."""


class FederatedDataSource(abc.ABC):
    """A population of clients."""

    @property
    @abc.abstractmethod
    def federated_type(self) -> FederatedType:
        """The type of its cohorts."""

    @abc.abstractmethod
    def iterator(self) -> FederatedDataSourceIterator:
        """A new iterator."""


def _population(items: Sequence[_T], what: str) -> list[_T]:
    if len(items) == 0:
        raise ValueError(f"{what} is empty")
    return list(items)


def _ids(client_ids: Sequence[str]) -> list[str]:
    if isinstance(client_ids, str) or not all(isinstance(item, str) for item in client_ids):
        raise TypeError("client_ids must be a sequence of strings")
    return _population(client_ids, "client_ids")


def _sample(items: list[_T], k: int | None) -> list[_T]:
    if k is None or not 0 <= _nests.checked_int(k, "k") <= len(items):
        raise ValueError(f"k must be from 0 to the number of clients, {len(items)}; got {k}")
    return [items[at] for at in _sampling.draw(len(items), k, random.getrandbits(64))]


class ClientIdDataSourceIterator(FederatedDataSourceIterator):
    """Draws ids without replacement, as `random.seed` sets."""

    def __init__(self, client_ids: Sequence[str]) -> None:
        self._ids = _ids(client_ids)

    @classmethod
    def from_bytes(cls, buffer: bytes) -> ClientIdDataSourceIterator:
        return cls(json.loads(buffer))

    def to_bytes(self) -> bytes:
        return json.dumps(self._ids).encode()

    @property
    def federated_type(self) -> FederatedType:
        return type_at_clients(np.str_)

    def select(self, k: int | None = None) -> list[str]:
        return _sample(self._ids, k)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ClientIdDataSourceIterator) and self._ids == other._ids

    def __hash__(self) -> int:
        return hash(tuple(self._ids))


class ClientIdDataSource(FederatedDataSource):
    """Clients as their ids, for a computation that loads their data itself."""

    def __init__(self, client_ids: Sequence[str]) -> None:
        self._ids = _ids(client_ids)

    @property
    def federated_type(self) -> FederatedType:
        return type_at_clients(np.str_)

    def iterator(self) -> ClientIdDataSourceIterator:
        return ClientIdDataSourceIterator(self._ids)


class DatasetDataSourceIterator(FederatedDataSourceIterator):
    """Draws datasets without replacement, as `random.seed` sets. Its bytes hold their elements."""

    def __init__(self, datasets: Sequence[Any], federated_type: FederatedType) -> None:
        self._datasets = _population(datasets, "datasets")
        self._type = federated_type

    @classmethod
    def from_bytes(cls, buffer: bytes) -> DatasetDataSourceIterator:
        value, native_type = _core.program.deserialize_value(buffer)
        spec = _native_types.from_native(native_type)
        if not isinstance(spec, FederatedType):
            raise TypeError(f"expected the bytes of clients' datasets, got a value of type {spec}")
        return cls(_values.from_native(value, spec), spec)

    def to_bytes(self) -> bytes:
        value = _values.to_native(self._datasets, self._type)
        return _core.program.serialize_value(value, self._type._native)

    @property
    def federated_type(self) -> FederatedType:
        return self._type

    def select(self, k: int | None = None) -> list[Any]:
        return _sample(self._datasets, k)


class DatasetDataSource(FederatedDataSource):
    """Clients as their datasets, which must be of one type."""

    def __init__(self, datasets: Sequence[Any]) -> None:
        self._datasets = _population(datasets, "datasets")
        first, *others = map(_constants.infer_type, self._datasets)
        if not isinstance(first, SequenceType):
            raise TypeError(f"expected datasets, got a value of type {first}")
        for position, other in enumerate(others, start=1):
            if other != first:
                raise ValueError(f"dataset {position} has the type {other}, and the first {first}")
        self._type = type_at_clients(first)

    @property
    def federated_type(self) -> FederatedType:
        return self._type

    def iterator(self) -> DatasetDataSourceIterator:
        return DatasetDataSourceIterator(self._datasets, self._type)
