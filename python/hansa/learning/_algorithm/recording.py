"""Traces a round's function into a definition for C++."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from hansa import _context, _core, _wrapper
from hansa.arrays._tracing import TracingContext, from_symbols, to_symbols
from hansa.learning._algorithm.arguments import Arguments
from hansa.learning._algorithm.model import Model
from hansa.learning._algorithm.parties import Client, Cohort, Server
from hansa.learning._algorithm.state import first_value
from hansa.learning._algorithm.weights import native_of

# C++ makes the hyperparameters of this field.
_ARGUMENTS = "arguments"


@dataclasses.dataclass(frozen=True)
class Source:
    """What the user wrote."""

    function: Callable[..., Any]
    server: Mapping[str, Any]
    client: Mapping[str, Any]
    evaluate: str | Callable[..., Any] | None

    @property
    def name(self) -> str:
        return getattr(self.function, "__name__", "the algorithm")

    def run(self, model: Any, server: Any, cohort: Any, arguments: Mapping[str, Any]) -> None:
        """One round."""
        if self.function(model, server, cohort, **arguments) is not None:
            raise TypeError(f"{self.name} returns a value; assign it to server.weights instead")

    def own_weights(
        self, model: Any, server: Any, client: Any, arguments: Mapping[str, Any]
    ) -> Any:
        """Those that `client` is measured with."""
        if not callable(self.evaluate):
            return getattr(client, str(self.evaluate))
        names = list(inspect.signature(self.evaluate).parameters)
        keywords = {name: arguments[name] for name in names if name in arguments}
        parties = (model, server, client)[max(3 - len(names) + len(keywords), 0) :]
        return self.evaluate(*parties, **keywords)


class _RoundContext(TracingContext):
    advice = (
        "choose with np.where, or run the algorithm with eager=True to look at values. A float "
        "argument is traced too; a bool or an int is not"
    )

    def __init__(self, server: _core.algorithm.Server) -> None:
        super().__init__(server.graph())
        self._server = server

    def admit(self, symbol: _core.Symbol) -> None:
        self._server.check_visible(symbol)


def define(source: Source, arguments: Arguments) -> _core.algorithm.Definition:
    """It can be built once."""
    of_server: dict[str, Any] = {}
    of_client: dict[str, Any] = {}

    def keywords(server: Server) -> dict[str, Any]:
        scalars = from_symbols(server._native.get(_ARGUMENTS)) if arguments.scalars else {}  # type: ignore[arg-type]
        return arguments.of_round(scalars, lambda: server.round)

    @_wrapper.callback
    def one_round(network: Any, native: _core.algorithm.Server, cohort: Any) -> None:
        with _context.stack.install(_RoundContext(native)):
            model, server = Model(network, native), Server(native, of_server)
            if arguments.scalars:
                native.keep(_ARGUMENTS, to_symbols(arguments.scalars)[0])
            first = server.weights
            for name, declared in source.server.items():
                server._keep(name, first_value(declared, first, lambda: first))
            clients = Cohort(cohort, model, server, source.client, of_client)
            source.run(model, server, clients, keywords(server))

    @_wrapper.callback
    def evaluate(network: Any, native: _core.algorithm.Server, client: Any) -> Any:
        with _context.stack.install(_RoundContext(native)):
            model, server = Model(network, native), Server(native, of_server)
            with server._at_client():
                own = Client(client, model, of_client)
                return native_of(source.own_weights(model, server, own, keywords(server)))

    return _core.algorithm.define(source.name, one_round, evaluate if source.evaluate else None)
