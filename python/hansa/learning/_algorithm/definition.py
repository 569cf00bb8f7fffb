"""The decorator, and what it gives."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any, overload

from hansa import _core
from hansa._errors import shows_users_line
from hansa.learning._algorithm.arguments import Arguments
from hansa.learning._algorithm.eager.process import EagerProcess
from hansa.learning._algorithm.eager.session import Engine
from hansa.learning._algorithm.parties import Client, Server
from hansa.learning._algorithm.recording import define
from hansa.learning._algorithm.source import Source
from hansa.learning._algorithm.state import check_declared
from hansa.learning.algorithms._baselines import build_definition, lower_options
from hansa.learning.templates import LearningProcess


class Algorithm:
    """What `hansa.algorithm` gives, for `hansa.train`. Call it to set its keyword arguments."""

    def __init__(self, source: Source, given: Mapping[str, Any], eager: bool) -> None:
        Arguments(source.function, given)
        functools.update_wrapper(self, source.function, updated=())
        self._source = source
        self._given = given
        self.eager = eager

    @shows_users_line
    def __call__(self, *model: Any, eager: bool | None = None, **arguments: Any) -> Any:
        """The same algorithm with these arguments or, given a model, what `build` gives."""
        if len(model) > 1 or any(isinstance(x, (int, float)) for x in model):
            raise TypeError(f"give {self._source.name} its arguments by name, as in lr=0.1")
        is_eager = self.eager if eager is None else eager
        bound = Algorithm(self._source, {**self._given, **arguments}, is_eager)
        return bound.build(*model) if model else bound

    def _arguments(self, further: Mapping[str, Any]) -> Arguments:
        arguments = Arguments(self._source.function, {**self._given, **further})
        if arguments.missing:
            raise TypeError(f"{self._source.name} needs its argument {arguments.missing[0]!r}")
        return arguments

    def _define(self, further: Mapping[str, Any]) -> _core.algorithm.Definition:
        return define(self._source, self._arguments(further))

    @shows_users_line
    def build(
        self, model_fn: Any, *optimizers: Any, **options: Any
    ) -> LearningProcess | EagerProcess:
        """A process, to step by hand. It takes the arguments of `algorithms.build_baseline`.

        The float arguments are its hyperparameters. With `eager=True` it has none, and its `next`
        is no computation, but calls the function.
        """
        if self.eager:
            lowered = lower_options(model_fn, *optimizers, **options)
            engine = Engine(_core.eager.Steps(lowered.model, lowered.options), lowered.population)
            return EagerProcess(self._source, self._arguments({}), engine, lowered.check_uses)
        return build_definition(self._define({}), model_fn, *optimizers, **options)

    def __repr__(self) -> str:
        given = ", ".join(f"{name}={value!r}" for name, value in self._given.items())
        return f"<algorithm {self._source.name}({given})>"


@overload
def algorithm(function: Callable[..., None], /) -> Algorithm: ...
@overload
def algorithm(
    *,
    server: Mapping[str, Any] | None = None,
    client: Mapping[str, Any] | None = None,
    evaluate: str | Callable[..., Any] | None = None,
    eager: bool = False,
) -> Callable[[Callable[..., None]], Algorithm]: ...


@shows_users_line
def algorithm(
    function: Callable[..., None] | None = None,
    /,
    *,
    server: Mapping[str, Any] | None = None,
    client: Mapping[str, Any] | None = None,
    evaluate: str | Callable[..., Any] | None = None,
    eager: bool = False,
) -> Any:
    """Makes an algorithm of `function(model, server, cohort, ...)`, which is one round.

    Args:
        function: It gives `cohort.map` the work of a client, and assigns to `server`.
        server: Further state, by name. It starts as "zeros" like the weights, as the first
            "weights", as a value, or as what a function makes of the first weights.
        client: Likewise, for each client.
        evaluate: The weights that a client is measured with: the name of its state, or a function
            of `(client)`, `(server, client)` or `(model, server, client)`.
        eager: Whether to run the function in each round on NumPy's values, for `print` and `pdb`.
    """
    of_server = check_declared(server or {}, Server, "server")
    of_client = check_declared(client or {}, Client, "client")
    if evaluate is not None and not callable(evaluate) and evaluate not in of_client:
        raise ValueError(f"evaluate= is a function, or one of {list(of_client)}; got {evaluate!r}")

    @shows_users_line
    def decorate(one_round: Callable[..., None]) -> Algorithm:
        return Algorithm(Source(one_round, of_server, of_client, evaluate), {}, eager)

    return decorate if function is None else decorate(function)
