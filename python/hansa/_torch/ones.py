"""Keeps an export from ruling out a length of 1 merely because something asks whether it is 1."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from unittest import mock

import torch
from torch.fx.experimental.sym_node import SymNode

# These ask only to choose between a view and a copy.
_INDIFFERENT = {"contiguous", "flatten", "linear", "matmul", "reshape", "unflatten", "view"}
_INDIFFERENT |= {"scaled_dot_product_attention"}
_COMPARISONS = "__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__"
_MOST_LENGTHS = 2


@functools.lru_cache(maxsize=256)
def _asked_to_be_one(relation: Any) -> Any:
    """Its only symbol, if it has one value where that is 1, and the other wherever it is more."""
    if not relation.is_Relational or len(relation.free_symbols) != 1:
        return None
    (symbol,) = relation.free_symbols
    line = (relation.lhs - relation.rhs).as_poly(symbol)
    if line is None or line.degree() != 1:
        return None
    at_one, at_two, at_three = (relation.subs(symbol, length) for length in (1, 2, 3))
    return symbol if at_one != at_two == at_three else None


class Ones:
    """Of one export, whose inputs are `leaves`.

    Such a question is answered with no, and the export notes nothing until `settle`.
    """

    def __init__(self, leaves: Sequence[Any]) -> None:
        self._rows = leaves[0].shape[0]
        self._lengths = [n for x in leaves for n in x.shape[1:] if isinstance(n, torch.SymInt)]
        # Nodes of the questions: the step's own, and those of functions that are indifferent.
        self._own: list[Any] = []
        self._indifferent: list[Any] = []
        self._ones: Sequence[Any] | None = None
        self.function: str | None = None
        """The name of PyTorch's that runs now."""

    @contextlib.contextmanager
    def answering(self, ones: Sequence[Any] | None = None) -> Iterator[None]:
        """In a replay, `ones` has the symbols of the lengths that are taken to be 1."""
        self._ones = ones
        guard = SymNode.guard_bool

        def choose(question: Any) -> Any:
            """It is done before PyTorch's method runs, which looks at the stack for its caller."""
            if not self._put_off(question):
                return guard.__get__(question)
            return lambda *_: bool(question.hint)

        with contextlib.ExitStack() as stack:
            stack.enter_context(mock.patch.object(SymNode, "guard_bool", property(choose)))
            for name in _COMPARISONS if ones else ():
                compare = self._at_one(getattr(torch.SymInt, name), ones or ())
                stack.enter_context(mock.patch.object(torch.SymInt, name, compare))
            yield

    def choices(self) -> list[Sequence[Any]] | None:
        """Each set of lengths for which the step may go another way. `None` if they are many."""
        asked = dict.fromkeys(filter(None, map(self._subject, self._own)))
        if len(asked) > _MOST_LENGTHS:
            return None
        return [x for n in range(len(asked)) for x in itertools.combinations(asked, n + 1)]

    def settle(self, goes_same_way: bool, changes_in_place: bool) -> None:
        """Tells the export what the answers have assumed, where it may matter."""
        for question in (*self._own, *self._indifferent):
            subject = self._subject(question) if goes_same_way and not changes_in_place else None
            own = (length > 0 for length in self._lengths if length.node.expr == subject)
            bool(next(own, torch.SymBool(question)))

    def _subject(self, question: Any) -> Any:
        """The symbol of the length of which it asks that, or `None`."""
        symbol = _asked_to_be_one(question.expr)
        is_length = any(symbol == length.node.expr for length in self._lengths)
        return symbol if is_length and symbol != self._rows.node.expr else None

    def _put_off(self, question: Any) -> bool:
        if self.function not in (None, *_INDIFFERENT) or self._subject(question) is None:
            return False
        if self._ones is not None:
            is_known = any(question.expr == asked.expr for asked in self._own)
            return is_known and self._subject(question) not in self._ones
        (self._own if self.function is None else self._indifferent).append(question)
        return True

    def _at_one(self, compare: Callable[..., Any], ones: Sequence[Any]) -> Callable[..., Any]:
        """A plain bool, as PyTorch's functions want of one that comes of `length > 1 and x`."""

        def at_one(a: Any, b: Any) -> Any:
            result = compare(a, b)
            if isinstance(result, torch.SymBool) and (symbol := self._subject(result.node)) in ones:
                return bool(result.node.expr.subs(symbol, 1))
            return result

        return at_one
