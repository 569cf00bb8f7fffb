"""Where a program's results go."""

from __future__ import annotations

import abc
import asyncio
import collections
import datetime
import logging
import time
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Generic, TypeAlias, TypeVar

from hansa import _containers
from hansa.program import _nests
from hansa.program._references import materialize_value

ReleasableValue: TypeAlias = Any
ReleasableStructure = TypeVar("ReleasableStructure")
Key = TypeVar("Key")


class ReleasedValueNotFoundError(Exception):
    """Nothing was released under that key."""

    def __init__(self, key: object) -> None:
        super().__init__(f"no value was released with the key {key!r}")


class NotFilterableError(Exception):
    """A filter drops some fields of a class that needs them all."""


class ReleaseManager(abc.ABC, Generic[ReleasableStructure, Key]):
    """Takes values out of a program."""

    @abc.abstractmethod
    async def release(self, value: ReleasableStructure, key: Key) -> None:
        """Releases `value`, which may hold references, under a key such as the round's number."""


class MemoryReleaseManager(ReleaseManager[Any, Hashable]):
    """Keeps the values."""

    def __init__(self) -> None:
        self._values: collections.OrderedDict[Hashable, Any] = collections.OrderedDict()

    async def release(self, value: Any, key: Hashable) -> None:
        self._values[key] = await materialize_value(value)

    def remove_all(self) -> None:
        """Forgets them."""
        self._values.clear()

    def values(self) -> collections.OrderedDict[Hashable, Any]:
        """A new dictionary of them, by key."""
        return self._values.copy()


class LoggingReleaseManager(ReleaseManager[Any, Any]):
    """Logs the values at the level INFO, with the logger "hansa.program"."""

    async def release(self, value: Any, key: Any = None) -> None:
        under = "" if key is None else f" for {key}"
        logging.getLogger("hansa.program").info(
            "Released%s: %s", under, await materialize_value(value)
        )


def _checked(manager: ReleaseManager[Any, Any]) -> ReleaseManager[Any, Any]:
    if not isinstance(manager, ReleaseManager):
        raise TypeError(f"expected a ReleaseManager, got {type(manager).__name__}")
    return manager


class GroupingReleaseManager(ReleaseManager[ReleasableStructure, Key]):
    """Passes each value to all of several managers."""

    def __init__(
        self, release_managers: Sequence[ReleaseManager[ReleasableStructure, Key]]
    ) -> None:
        self._managers = [_checked(manager) for manager in release_managers]
        if not self._managers:
            raise ValueError("release_managers is empty")

    async def release(self, value: ReleasableStructure, key: Key) -> None:
        await asyncio.gather(*(manager.release(value, key=key) for manager in self._managers))


class FilteringReleaseManager(ReleaseManager[ReleasableStructure, Key]):
    """Passes on the leaves whose path, such as `("train", "loss")`, `filter_fn` accepts.

    A container that is left empty is dropped, and so is a whole value.
    """

    def __init__(
        self,
        release_manager: ReleaseManager[ReleasableStructure, Key],
        filter_fn: Callable[[tuple[str | int, ...]], bool],
    ) -> None:
        self._manager = _checked(release_manager)
        self._accepts = filter_fn

    def _filter(self, value: Any, path: _nests.Path) -> list[Any]:
        """What is left of `value`, or nothing."""
        elements = _nests.children(value)
        if elements is None:
            return [value] if self._accepts(path) else []
        _containers.deeper(len(path))
        kept = [
            (step, rest) for step, item in elements for rest in self._filter(item, (*path, step))
        ]
        if not kept:
            return []
        if len(kept) < len(elements) and _containers.field_names(type(value)) is not None:
            dropped = [step for step, _ in elements if step not in dict(kept)]
            raise NotFilterableError(f"a {type(value).__name__} cannot do without {dropped}")
        return [_nests.rebuild(value, kept)]

    async def release(self, value: ReleasableStructure, key: Key) -> None:
        for rest in self._filter(value, ()):
            await self._manager.release(rest, key=key)


class PeriodicReleaseManager(ReleaseManager[ReleasableStructure, Key]):
    """Passes on every `periodicity`-th value, or the first that comes after so long a time."""

    def __init__(
        self,
        release_manager: ReleaseManager[ReleasableStructure, Key],
        periodicity: int | datetime.timedelta,
    ) -> None:
        self._manager = _checked(release_manager)
        self._calls = 0
        self._period: float
        self._clock: Callable[[], float]
        if isinstance(periodicity, datetime.timedelta):
            self._period, self._clock = periodicity.total_seconds(), time.monotonic
        else:
            self._period = _nests.checked_int(periodicity, "periodicity")
            self._clock = lambda: self._calls
        if self._period <= 0:
            raise ValueError(f"periodicity must be positive, got {periodicity}")
        self._last = self._clock()

    async def release(self, value: ReleasableStructure, key: Key) -> None:
        self._calls += 1
        if self._clock() - self._last >= self._period:
            self._last = self._clock()
            await self._manager.release(value, key=key)


class DelayedReleaseManager(ReleaseManager[ReleasableStructure, Key]):
    """Passes on the `delay`-th value, and all that follow it."""

    def __init__(
        self, release_manager: ReleaseManager[ReleasableStructure, Key], delay: int
    ) -> None:
        self._manager = _checked(release_manager)
        self._to_skip = _nests.checked_int(delay, "delay") - 1
        if self._to_skip < 0:
            raise ValueError(f"delay must be positive, got {delay}")

    async def release(self, value: ReleasableStructure, key: Key) -> None:
        if self._to_skip > 0:
            self._to_skip -= 1
        else:
            await self._manager.release(value, key=key)
