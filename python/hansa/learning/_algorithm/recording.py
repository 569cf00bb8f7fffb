"""Traces a round's function into a definition for C++."""

from __future__ import annotations

from typing import Any

from hansa import _context, _core, _wrapper
from hansa.arrays._tracing import TracingContext, from_symbols, generator_states, to_symbols
from hansa.learning._algorithm.arguments import Arguments
from hansa.learning._algorithm.source import Caller, Source
from hansa.learning._algorithm.values import Form

# C++ makes the hyperparameters of this field.
_ARGUMENTS = "arguments"


class _RoundContext(TracingContext):
    advice = (
        "choose with np.where, or run the algorithm with eager=True to look at values. A float "
        "argument is traced too, unlike a bool, an int or a value that the function closes over"
    )

    def __init__(self, server: _core.algorithm.Server) -> None:
        super().__init__(server.graph())
        self._server = server

    def admit(self, symbol: _core.Symbol) -> None:
        self._server.check_visible(symbol)


def define(source: Source, arguments: Arguments) -> _core.algorithm.Definition:
    """It can be built once."""
    caller = Caller(source, arguments, Form())

    def scalars(server: Any) -> Any:
        return from_symbols(server.get(_ARGUMENTS)) if arguments.scalars else {}

    @_wrapper.callback
    def one_round(network: Any, server: _core.algorithm.Server, cohort: Any) -> None:
        with _context.stack.install(_RoundContext(server)):
            if arguments.scalars:
                server.keep(_ARGUMENTS, to_symbols(arguments.scalars)[0])
            before = generator_states()
            caller.run(network, server, cohort, scalars(server))
            if generator_states() != before:
                raise ValueError(
                    f"{source.name} draws from `np.random` or `random`, which would give all "
                    "clients and rounds the same numbers, since it is traced once; use "
                    "hansa.arrays.random_normal or random_uniform"
                )

    @_wrapper.callback
    def evaluate(network: Any, server: _core.algorithm.Server, client: Any) -> Any:
        with _context.stack.install(_RoundContext(server)):
            return caller.own_weights(network, server, client, scalars(server))

    return _core.algorithm.define(source.name, one_round, evaluate if source.evaluate else None)
