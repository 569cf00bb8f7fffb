"""What the clients returned."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

from hansa import _containers
from hansa._errors import shows_users_line
from hansa.arrays._bundles import Bundle
from hansa.learning._algorithm.values import from_part, leaves_of, rebuilt


class Gathered(Bundle):
    """A result of each client, which can only be reduced. A tuple or a dictionary also unpacks.

    A client with no batch, or with a result that is not finite, is left out.
    """

    def __init__(self, results: Any) -> None:
        self._results = results

    def _reduce(self, reduce: Callable[[Any], Any]) -> Any:
        return rebuilt(self._results, (from_part(reduce(x)) for x in leaves_of(self._results)))

    @shows_users_line
    def sum(self) -> Any:
        """It is zero if no client counts."""
        return self._reduce(lambda results: results.sum())

    @shows_users_line
    def mean(self, weight: Gathered | None = None) -> Any:
        """`weight` is a number from each client, such as `cohort.examples`."""
        if weight is None:
            return self._reduce(lambda results: results.mean(None))
        if not isinstance(weight, Gathered) or _containers.elements_of(weight._results) is not None:
            raise TypeError(
                "a mean's weight is one number from each client: cohort.examples, or a result of "
                "cohort.map"
            )
        return self._reduce(lambda results: results.mean(weight._results))

    @shows_users_line
    def collect(self) -> Any:
        """With a first axis for the clients. The server then holds the whole cohort."""
        return self._reduce(lambda results: results.collect())

    def __iter__(self) -> Iterator[Gathered]:
        if not isinstance(self._results, (tuple, list)):
            self._refuse()
        return map(Gathered, self._results)

    def __getitem__(self, key: Any) -> Gathered:
        if _containers.elements_of(self._results) is None:
            self._refuse()
        return Gathered(self._results[key])

    @shows_users_line
    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError(
            "this is a value of each client, and reaches the server only reduced; take its sum(), "
            "mean() or collect() first, or compute with it inside the client's work"
        )

    __array__ = __array_function__ = __array_ufunc__ = __bool__ = __float__ = __len__ = _refuse
    dot = norm = _refuse

    def _held(self) -> list[Any]:
        self._refuse()

    def _with_held(self, arrays: Sequence[Any]) -> Bundle:
        self._refuse()

    def __repr__(self) -> str:
        return "<a value of each client>"
