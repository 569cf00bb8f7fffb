"""The exceptions that have no built-in class, and the context that messages carry."""

from __future__ import annotations

import builtins
import functools
import linecache
import sys
from collections.abc import Callable
from types import FrameType
from typing import ParamSpec, TypeVar

_P = ParamSpec("_P")
_R = TypeVar("_R")
_E = TypeVar("_E", bound=BaseException)


class LimitError(ValueError):
    """Input is past one of Hansa's stated limits."""


class ExecutionError(RuntimeError):
    """A well-typed computation failed on the data that it was given."""


class InternalError(RuntimeError):
    """A bug in Hansa."""


class ComputationReturnedNoneError(ValueError):
    """A traced function has no result."""


class TemplateInitFnParamNotEmptyError(TypeError):
    """A process's `initialize` has a parameter."""


class TemplateStateNotAssignableError(TypeError):
    """The functions of a process disagree on the type of its state."""


class TemplateNextFnNumArgsError(TypeError):
    """A process's `next` has too few parameters, or too many."""


class TemplateNotMeasuredProcessOutputError(TypeError):
    """A measured process's `next` gives no `MeasuredProcessOutput`."""


class TemplatePlacementError(TypeError):
    """A value of a process is unplaced, or in the wrong place."""


class TemplateValueTypeError(TypeError):
    """A process's result does not have the type of its input."""


def create(name: str, message: str) -> Exception:
    """The exception for an error in C++."""
    kind: type[Exception] = globals().get(name) or getattr(builtins, name)
    return kind(message)


def describe(error: BaseException) -> bytes:
    """An exception's text, for C++."""
    return str(error).encode(errors="backslashreplace")


def _has_plain_message(error: BaseException) -> bool:
    plain = type(error).__str__ is BaseException.__str__
    return plain and len(error.args) == 1 and isinstance(error.args[0], str)


def add_context(error: _E, context: str) -> _E:
    """Puts `context`, such as "client 'a': ", before the message, or else in a note."""
    if _has_plain_message(error):
        error.args = (context + error.args[0],)
    elif context:
        notes = [*getattr(error, "__notes__", ()), "at " + context.removesuffix(": ")]
        setattr(error, "__notes__", notes)  # noqa: B010 (Python 3.10 has no add_note.)
    return error


def _is_users(frame: FrameType) -> bool:
    if "__autograph_generated_file" in frame.f_code.co_filename:
        return False  # TensorFlow's rewrite of the user's function, whose line it names itself.
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    libraries = {"hansa", "numpy", "tensorflow", "keras", "tf_keras", "jax"}
    libraries |= {"contextlib", "functools"}
    return package not in libraries


def users_line(error: BaseException | None = None) -> str | None:
    """The innermost line of the user's that led to `error`, or else to this call."""
    found = None
    entry = None if error is None else error.__traceback__
    while entry is not None:
        if _is_users(entry.tb_frame):
            found = entry.tb_frame.f_code.co_filename, entry.tb_lineno
        entry = entry.tb_next
    frame: FrameType | None = sys._getframe()
    while found is None and frame is not None:
        if _is_users(frame):
            found = frame.f_code.co_filename, frame.f_lineno
        frame = frame.f_back
    if found is None:
        return None
    source = linecache.getline(*found).strip()
    return f"{found[0]}:{found[1]}" + (f": {source}" if source else "")


def add_users_line(error: BaseException) -> None:
    """Ends the message with the user's own line, once."""
    if _has_plain_message(error) and not hasattr(error, "_users_line"):
        line = users_line(error)
        if line is not None:
            vars(error)["_users_line"] = line
            error.args = (f"{error.args[0]}\n  at {line}",)


def shows_users_line(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Decorates a public function, so that its type and value errors name the user's line."""

    @functools.wraps(function)
    def wrapper(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        try:
            return function(*args, **kwargs)
        except (TypeError, ValueError) as error:
            add_users_line(error)
            raise

    return wrapper
