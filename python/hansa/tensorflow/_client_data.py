"""The interface of a federated data set, and what can be derived from any."""

from __future__ import annotations

import abc
import contextlib
import itertools
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from hansa import _computation, _core, _ranks, _types, _values
from hansa import tensorflow as _tensorflow
from hansa.tensorflow._module import tf

# From an id, which may be a tensor, to a `tf.data.Dataset`.
DatasetFn = Callable[[Any], Any]
Seed = int | Sequence[int] | None


def _shuffled(ids: Iterable[str], seed: Seed) -> list[str]:
    """The order that TFF gives for the seed."""
    words = () if seed is None else seed if isinstance(seed, Sequence) else [seed]
    if not all(isinstance(word, (int, np.integer)) and 0 <= word < 2**32 for word in words):
        raise TypeError(f"expected None, or one or more integers below 2**32 as seed, got {seed!r}")
    order = list(ids)
    np.random.RandomState(seed).shuffle(order)
    return order


def check_function(function: object, name: str) -> None:
    if isinstance(function, _computation.Computation) or not callable(function):
        raise TypeError(
            f"{name} must be a plain function or a tf.function, got {type(function).__name__}"
        )


def element_spec_of(dataset: Any, name: str) -> Any:
    if not isinstance(dataset, tf.data.Dataset):
        raise TypeError(f"{name} must return a tf.data.Dataset, got {type(dataset).__name__}")
    return dataset.element_spec


class ClientData(abc.ABC):
    """Clients' ids, and a way to get each client's examples as a `tf.data.Dataset`.

    A subclass defines `client_ids`, `serializable_dataset_fn` and `element_type_structure`.
    """

    # It is weak, since the computation may refer back to this object from C++.
    _last_computation: weakref.ref[_computation.ConcreteComputation] | None = None
    _traced_computation: _computation.ConcreteComputation | None = None
    _can_be_traced = True

    @property
    @abc.abstractmethod
    def client_ids(self) -> list[str]:
        """Every client's id."""

    @property
    @abc.abstractmethod
    def serializable_dataset_fn(self) -> DatasetFn:
        """From an id to a dataset. It also works on a string tensor, inside a `tf.function`."""

    @property
    @abc.abstractmethod
    def element_type_structure(self) -> Any:
        """The `element_spec` that all the clients' datasets share."""

    def create_tf_dataset_for_client(self, client_id: str) -> Any:
        """One client's dataset. Raises a `ValueError` for an unknown id."""
        self._check_id(client_id)
        return self.serializable_dataset_fn(client_id)

    def _check_id(self, client_id: str) -> None:
        if client_id not in self.client_ids:
            raise ValueError(f"there is no client {client_id!r}; `client_ids` lists them")

    @property
    def dataset_computation(self) -> _computation.ConcreteComputation:
        """A computation of type `(str -> T*)`, from an id to that client's dataset.

        A graph may not read files or call Python. If `serializable_dataset_fn` does, the
        computation calls `create_tf_dataset_for_client` instead, and so cannot be serialized.
        """
        if self._traced_computation is None and self._can_be_traced:
            make = self.serializable_dataset_fn
            with contextlib.suppress(TypeError, ValueError, RuntimeError):
                traced = _tensorflow.computation(lambda client_id: make(client_id), np.str_)
                _core.data.load_natively(traced._native)
                self._traced_computation = traced
            self._can_be_traced = False
        last = None if self._last_computation is None else self._last_computation()
        known = self._traced_computation or last
        if known is not None:
            return known
        sequence = _types.SequenceType(self.element_type_structure)

        def load(client_id: str) -> _core.Value:
            dataset = self.create_tf_dataset_for_client(client_id)
            return _values.Converter().convert(dataset, sequence)

        computation = _computation.wrap(
            _core.data.loading_computation(load, sequence.element._native),
            _types.FunctionType(np.str_, sequence),
        )
        self._last_computation = weakref.ref(computation)
        return computation

    def datasets(self, limit_count: int | None = None, seed: Seed = None) -> Iterator[Any]:
        """The datasets of all the clients, or of `limit_count`, in an order that `seed` sets."""
        most = None if limit_count is None else max(limit_count, 0)
        ids = itertools.islice(_shuffled(self.client_ids, seed), most)
        return (self.create_tf_dataset_for_client(client_id) for client_id in ids)

    def create_tf_dataset_from_all_clients(self, seed: Seed = None) -> Any:
        """All the examples, client after client, in an order of clients that `seed` sets."""
        ids = tf.constant(_shuffled(self.client_ids, seed), tf.string)
        return tf.data.Dataset.from_tensor_slices(ids).flat_map(self.serializable_dataset_fn)

    def preprocess(self, preprocess_fn: Callable[[Any], Any]) -> ClientData:
        """The same clients, with `preprocess_fn` applied to each one's dataset."""
        check_function(preprocess_fn, "preprocess_fn")
        return Derived(
            self.client_ids,
            lambda client_id: preprocess_fn(self.serializable_dataset_fn(client_id)),
            lambda client_id: preprocess_fn(self.create_tf_dataset_for_client(client_id)),
            "preprocess_fn",
        )

    @classmethod
    def from_clients_and_tf_fn(
        cls, client_ids: Iterable[str], serializable_dataset_fn: DatasetFn
    ) -> ClientData:
        """Clients whose datasets a function makes from their ids."""
        check_function(serializable_dataset_fn, "serializable_dataset_fn")
        return Derived(client_ids, serializable_dataset_fn)

    @classmethod
    def train_test_client_split(
        cls, client_data: ClientData, num_test_clients: int, seed: Seed = None
    ) -> tuple[ClientData, ClientData]:
        """Two populations with no client in common. Each client of the second has examples."""
        order = _shuffled(client_data.client_ids, seed)
        if seed is None:
            order = _ranks.broadcast(order)
        if not 0 < num_test_clients < len(order):
            raise ValueError(
                f"num_test_clients must be from 1 to {len(order) - 1}, got {num_test_clients}"
            )
        load = client_data.create_tf_dataset_for_client
        test: list[str] = []
        empty: list[str] = []
        while order and len(test) < num_test_clients:
            candidate = order.pop()
            (test if list(load(candidate).take(1)) else empty).append(candidate)
        if len(test) < num_test_clients:
            raise ValueError(f"only {len(test)} clients have examples, not {num_test_clients}")
        make = client_data.serializable_dataset_fn
        return Derived(order + empty, make, load), Derived(test, make, load)


class Derived(ClientData):
    """Clients given by functions: one for a graph and, if it is quicker, another for Python."""

    def __init__(
        self,
        client_ids: Iterable[str],
        in_graph: DatasetFn,
        in_python: DatasetFn | None = None,
        name: str = "serializable_dataset_fn",
    ) -> None:
        if isinstance(client_ids, str):
            raise TypeError(f"expected a list of ids, got the one id {client_ids!r}")
        self._ids = list(client_ids)
        if not self._ids:
            raise ValueError("there must be at least one client")
        self._known = frozenset(self._ids)
        self._in_graph = in_graph
        self._in_python = in_python or in_graph
        self._element_spec = element_spec_of(self._in_python(self._ids[0]), name)

    @property
    def client_ids(self) -> list[str]:
        return self._ids

    @property
    def serializable_dataset_fn(self) -> DatasetFn:
        return self._in_graph

    @property
    def element_type_structure(self) -> Any:
        return self._element_spec

    def create_tf_dataset_for_client(self, client_id: str) -> Any:
        if client_id not in self._known:
            self._check_id(client_id)
        return self._in_python(client_id)
