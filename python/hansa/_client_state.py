"""State that stays with each client from round to round."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Iterable, Iterator
from typing import Any

from hansa import _computation, _constants, _core, _errors, _execution, _values
from hansa._types import StructType, Type

_FIELD = "client_state"


class ClientStateStore:
    """Keeps a state for each client id, in memory and beyond that in a temporary file.

    A client's state is read when its turn comes and stored as soon as it is made, so the memory
    of a round does not grow with its cohort. A forked child has a copy of the store, and neither
    process sees the other's changes.

    Args:
        initial_state: The state of a client that has none yet: numbers and arrays in any
            containers, or a computation that gives them. Every state has its dtypes and shapes.
        memory_bytes: States beyond this size go to the file.
        folder: Where the file is; by default, the system's temporary folder.
    """

    @_errors.shows_users_line
    def __init__(
        self,
        initial_state: Any,
        *,
        memory_bytes: int = 256 << 20,
        folder: str | os.PathLike[str] = "",
    ) -> None:
        if isinstance(initial_state, _computation.Computation):
            initial_state = initial_state()
        self._type = _constants.infer_type(initial_state)
        first = _values.to_native(initial_state, self._type)
        self._store = _core.client_state.Store(first, memory_bytes, os.fsencode(folder))
        self._writing = threading.Lock()

    @property
    def state_type(self) -> Type:
        """The type of one client's state."""
        return self._type

    @property
    def client_ids(self) -> list[str]:
        """The clients that have a state of their own, sorted."""
        return self._store.ids()

    @property
    def bytes_on_disk(self) -> int:
        """The size of the file, which is zero until the memory is full."""
        return self._store.bytes_on_disk()

    def get(self, client_id: str) -> Any:
        """A copy of the client's state, or of the initial one."""
        return _values.from_native(self._store.get(client_id), self._type)

    @_errors.shows_users_line
    def set(self, client_id: str, state: Any) -> None:
        """Replaces the client's state."""
        with self._alone():
            self._store.set(client_id, _values.to_native(state, self._type))

    @_errors.shows_users_line
    def run(
        self, computation: Any, /, *args: Any, ids: Iterable[str] | None = None, **kwargs: Any
    ) -> Any:
        """Calls a computation whose parameter and result each have a field `client_state`.

        The store supplies that argument and keeps that result, which comes back as an empty list.
        If the call fails, no state changes.

        Args:
            computation: Its `client_state` is placed at the clients.
            *args: The other arguments, in order.
            ids: The cohort. It may be left out if another argument knows its clients' ids.
            **kwargs: The other arguments, by name.
        """
        comp = _computation.checked(computation, "computation")
        parameter, result = comp.type_signature.parameter, comp.type_signature.result
        if not all(isinstance(t, StructType) and _FIELD in t._names for t in (parameter, result)):
            raise TypeError(
                f"the parameter and the result must each have a field '{_FIELD}', but the "
                f"computation is {comp.type_signature}"
            )
        assert isinstance(parameter, StructType)
        place = parameter._names.index(_FIELD)
        others = [name for name in parameter._names if name != _FIELD]
        arguments = _computation._bind(others, args, kwargs)
        if ids is None:
            ids = _values._find_ids([*arguments[:place], None, *arguments[place:]], parameter)
        if ids is None or isinstance(ids, str):
            raise TypeError("ids must list the cohort's clients, as in ids=['ann', 'bob']")
        arguments.insert(place, self._store.cohort(list(ids)))
        converter = _values.Converter(lend=not comp._gives_sequence)
        native = converter.convert(arguments, parameter, "argument")
        with self._alone():
            output = self._store.run(_execution.current_runtime(), comp._native, native)
        return _values.from_unpacked(output, result)

    @contextlib.contextmanager
    def _alone(self) -> Iterator[None]:
        if not self._writing.acquire(blocking=False):
            raise RuntimeError("the store cannot change while a round is using it")
        try:
            yield
        finally:
            self._writing.release()
