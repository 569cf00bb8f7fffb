"""What the user wrote, and how it is called on either back end."""

from __future__ import annotations

import contextlib
import dataclasses
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from hansa import _context
from hansa.learning._algorithm.arguments import Arguments
from hansa.learning._algorithm.model import Model
from hansa.learning._algorithm.parties import Client, Cohort, Server
from hansa.learning._algorithm.state import first_value
from hansa.learning._algorithm.values import Form
from hansa.learning._algorithm.weights import native_of
from hansa.learning.optimizers._scheduling import in_round


@dataclasses.dataclass(frozen=True)
class Source:
    """The arguments of the decorator."""

    function: Callable[..., Any]
    server: Mapping[str, Any]
    client: Mapping[str, Any]
    evaluate: str | Callable[..., Any] | None

    @property
    def name(self) -> str:
        return getattr(self.function, "__name__", "the algorithm")


def _with_schedules(server: Server) -> contextlib.AbstractContextManager[None]:
    """Inside it, an optimizer's schedule follows `server.round`."""
    own = _context.stack.installed

    def rounds_done() -> Any:
        # Such a computation outlasts the round, and would keep this round's rate.
        if _context.stack.installed not in (own, getattr(own, "of_trace", own)):
            raise ValueError(
                "an optimizer's schedule cannot follow the rounds from inside a computation of its "
                "own; call the optimizer in the round's function, or pass in schedule(server.round)"
            )
        return server.round

    return in_round(rounds_done)


class Caller:
    """Its methods take the back end's objects, and put the user's classes around them."""

    def __init__(self, source: Source, arguments: Arguments, form: Form) -> None:
        self._source = source
        self._arguments = arguments
        self._form = form
        self._of_server: dict[str, Any] = {}
        self._of_client: dict[str, Any] = {}

    def begin(self, network: Any, native: Any, cohort: Any) -> tuple[Model, Server, Cohort]:
        """Starts the server's state."""
        model, server = (
            Model(network, native, self._form),
            Server(native, self._of_server, self._form),
        )
        first = server.weights
        for name, declared in self._source.server.items():
            server._keep(name, first_value(declared, first, lambda: first))
        return model, server, Cohort(cohort, model, server, self._source.client, self._of_client)

    def run(self, network: Any, native: Any, cohort: Any, scalars: Mapping[str, Any]) -> None:
        """One round. `scalars` stand for the float arguments."""
        model, server, clients = self.begin(network, native, cohort)
        keywords = self._arguments.of_round(scalars, lambda: server.round)
        with _with_schedules(server):
            returned = self._source.function(model, server, clients, **keywords)
        if returned is not None:
            raise TypeError(
                f"{self._source.name} returns a value; assign it to server.weights instead"
            )

    def own_weights(
        self,
        network: Any,
        native: Any,
        client: Any,
        scalars: Mapping[str, Any],
        begins: bool = False,
    ) -> Any:
        """Those that `client` is measured with. Unless it `begins`, a round has kept the states."""
        model, server = (
            Model(network, native, self._form),
            Server(native, self._of_server, self._form),
        )
        own, evaluate = Client(client, model, self._of_client), self._source.evaluate
        if begins:
            self.begin(network, native, None)
            own._begin(self._source.client, server)
        if not callable(evaluate):
            return native_of(getattr(own, str(evaluate)))
        names = list(inspect.signature(evaluate).parameters)
        arguments = self._arguments.of_round(scalars, lambda: server.round)
        keywords = {name: arguments[name] for name in names if name in arguments}
        parties = (model, server, own)[max(3 - len(names) + len(keywords), 0) :]
        with server._at_client(), _with_schedules(server):
            return native_of(evaluate(*parties, **keywords))
