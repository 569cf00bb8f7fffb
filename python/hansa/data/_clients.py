"""A population of clients whose examples the native readers hold."""

from __future__ import annotations

import collections
import functools
import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from hansa import _core, _execution, _types, _values

if TYPE_CHECKING:
    from hansa.tensorflow._client_data import ClientData

# Each is an array or, for several inputs or targets, a dictionary or a tuple of them.
Arrays = collections.OrderedDict[str, Any]


def structured(native: _core.Type, leaves: Iterator[Any] | None) -> Any:
    """`leaves`, or else the types of its tensors, in the structure of `native`."""
    if native.kind != _core.TypeKind.STRUCT:
        return _types.TensorType(native.dtype, native.shape) if leaves is None else next(leaves)
    parts = [(name, structured(field, leaves)) for name, field in native.fields]
    is_named = all(name for name, _ in parts)
    return collections.OrderedDict(parts) if is_named else tuple(part for _, part in parts)


def checked_seed(seed: int) -> int:
    if not 0 <= operator.index(seed) < 2**63:
        raise ValueError(f"the seed must be from 0 to 2**63 - 1, got {seed}")
    return operator.index(seed)


class Clients(Mapping[str, Arrays]):
    """A mapping from each client's id to its examples, as an array per column.

    A client is read when it is asked for, so a population on disk need not fit in memory.
    """

    def __init__(self, native: _core.data.Clients) -> None:
        self._native = native
        self._batch_type = _types.to_type(structured(native.batch_type(), None))

    @functools.cached_property
    def ids(self) -> tuple[str, ...]:
        """The clients' ids, in an order that is the same on every run."""
        return tuple(self._native.ids())

    @functools.cached_property
    def _indices(self) -> dict[str, int]:
        return {client_id: index for index, client_id in enumerate(self.ids)}

    @property
    def batch_type(self) -> _types.Type:
        """Such as `<x=float32[?,4],y=int32[?]>`."""
        return self._batch_type

    def __len__(self) -> int:
        return len(self.ids)

    def __iter__(self) -> Iterator[str]:
        return iter(self.ids)

    def __contains__(self, client_id: object) -> bool:
        return client_id in self._indices

    def __getitem__(self, client_id: str) -> Arrays:
        arrays = self._native.load(self._indices[client_id])
        return collections.OrderedDict(structured(self._native.batch_type(), iter(arrays)))

    def __repr__(self) -> str:
        return f"<{len(self)} clients of {self._batch_type}>"

    def cohort(
        self,
        ids: Iterable[str] | None = None,
        *,
        batch_size: int = 32,
        epochs: int = 1,
        steps: int | None = None,
        shuffle: bool = True,
        seed: int | None = None,
        crop: int = 0,
        flip: bool = False,
    ) -> Sequence[Iterable[Arrays]]:
        """The batches of some clients, as the argument for a parameter of type `{B*}@CLIENTS`.

        The runtime reads each client when its turn comes, on a worker thread and without the GIL.
        It is also a list of iterables of batches.

        Args:
            ids: The clients; by default, all.
            batch_size: Zero means all of a client's examples. An epoch's last batch may be short.
            epochs: Passes over each client's examples.
            steps: In place of `epochs`, exactly so many batches, all full.
            shuffle: Gives each epoch an order of its own. If false, examples keep theirs.
            seed: Fixes the shuffles, crops and flips, so give each round another. With `None`,
                every call that takes the cohort draws anew, from the execution context's seed.
            crop: Pads images by so many zeros, and crops them back at a random place.
            flip: Flips half of the images left to right.
        """
        if isinstance(ids, str):
            raise TypeError(f"expected a list of ids, got the one id {ids!r}")
        chosen = list(self.ids if ids is None else ids)
        for client_id in chosen:
            if client_id not in self:
                raise ValueError(f"there is no client {client_id!r}; `ids` lists them, as strings")
        indices = [self._indices[client_id] for client_id in chosen]
        key = None if seed is None else checked_seed(seed)
        native = self._native.cohort(indices, batch_size, epochs, key, steps, crop, flip, shuffle)
        own_key = _execution.next_key() if key is None else key
        spec = _types.SequenceType(self._batch_type)

        def load(position: int) -> _values.SequenceValue:
            return _values.SequenceValue(_core.data.member(native, position, own_key), spec)

        return _values.LazyClients(chosen, load, native)

    def to_client_data(self) -> ClientData:
        """These clients as `tf.data` datasets of single examples, for programs written for TFF."""
        from hansa.data._client_data import NativeClientData

        return NativeClientData(self)
