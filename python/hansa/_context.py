"""What it means to call a computation: to run it, or to add the call to a trace."""

from __future__ import annotations

import abc
import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hansa._computation import ConcreteComputation


class SyncContext(abc.ABC):
    """Carries out the calls of computations."""

    @abc.abstractmethod
    def invoke(self, comp: ConcreteComputation, arg: Any) -> Any:
        """Calls `comp`. `arg` holds all the arguments, and is `None` if there is no parameter."""


class _Installed(threading.local):
    context: SyncContext | None = None


class ContextStack:
    """The default context, which all threads share, and those that each thread has installed."""

    # Called when the default is first needed, unless one was set. `import hansa` supplies it.
    _make_default: Callable[[], SyncContext]

    def __init__(self) -> None:
        self._default: SyncContext | None = None
        self._installed = _Installed()

    @property
    def current(self) -> SyncContext:
        """The context that calls on this thread go to."""
        context = self._installed.context
        return self.default if context is None else context

    @property
    def installed(self) -> SyncContext | None:
        """The context that this thread has installed, if any."""
        return self._installed.context

    @property
    def default(self) -> SyncContext:
        """The context of a thread that has installed none."""
        if self._default is None:
            self._default = self._make_default()
        return self._default

    def set_default_context(self, ctx: SyncContext) -> None:
        """Replaces the default."""
        self._default = _checked(ctx)

    @contextlib.contextmanager
    def install(self, ctx: SyncContext) -> Iterator[SyncContext]:
        """Makes `ctx` this thread's current context, within a `with` block."""
        outer, self._installed.context = self._installed.context, _checked(ctx)
        try:
            yield ctx
        finally:
            self._installed.context = outer


def _checked(ctx: SyncContext) -> SyncContext:
    if not isinstance(ctx, SyncContext):
        raise TypeError(f"expected a context, got {type(ctx).__name__}")
    return ctx


stack = ContextStack()


def get_context_stack() -> ContextStack:
    """The one stack of contexts."""
    return stack


def set_default_context(ctx: SyncContext) -> None:
    """Sends the calls that are made outside any trace to `ctx`."""
    stack.set_default_context(ctx)
