"""An algorithm whose function is called in every round."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import numpy as np

from hansa import _context, _values
from hansa._computation import ConcreteComputation, checked
from hansa._errors import shows_users_line
from hansa._intrinsics import federated_broadcast, federated_map
from hansa._traced import federated_computation
from hansa._types import SequenceType, Type, member_of, type_at_clients
from hansa.arrays import asarray, local_computation
from hansa.learning._algorithm.arguments import Arguments
from hansa.learning._algorithm.eager.client import Client
from hansa.learning._algorithm.eager.cohort import Cohort
from hansa.learning._algorithm.eager.ending import Totals, next_state
from hansa.learning._algorithm.eager.network import Network
from hansa.learning._algorithm.eager.server import Server
from hansa.learning._algorithm.eager.session import TRAINED, Engine, Run, Session, chosen, zeros_of
from hansa.learning._algorithm.eager.values import EagerForm
from hansa.learning._algorithm.source import Caller, Source
from hansa.learning._algorithm.values import leaves_of, rebuilt
from hansa.learning._tracing import run_now
from hansa.learning.templates import _processes

_OUTPUTS = {frozenset(kind._fields): kind for kind in _processes._OUTPUTS}


def _constant(value: Any) -> ConcreteComputation:
    """Zeros take no room in it."""

    def leaf(x: Any) -> Any:
        return x if x.any() or not x.ndim else np.broadcast_to(asarray(x.dtype.type(0)), x.shape)

    return checked(local_computation(lambda: rebuilt(value, map(leaf, leaves_of(value)))))


def _checked(value: Any, spec: Type, what: str) -> Any:
    """A copy, in the containers of `spec`."""
    return _values.from_native(_values.Converter().convert(value, spec, what), spec)


class EagerProcess:
    """It is stepped as a `LearningProcess` is, but `next` is a plain method.

    `check_uses` is given the names of the options that the first round has asked for.
    """

    def __init__(
        self,
        source: Source,
        arguments: Arguments,
        engine: Engine,
        check_uses: Callable[[list[str]], None] = lambda names: None,
    ) -> None:
        self._source = source
        self._arguments = arguments
        self._engine = engine
        self._check_uses = check_uses
        of_server, of_client = self._first_states()
        self._parts = engine.steps.frame(_constant(of_server)._tagged)
        frame = _processes.learning_process_from_native(self._parts)
        self.state_type = frame.state_type
        self.initialize = frame.initialize
        self.get_model_weights = frame.get_model_weights
        self.set_model_weights = frame.set_model_weights
        self._first_of_client = of_client if source.client or source.evaluate else None
        self.initial_client_state = self._first_of_client and _constant(of_client)
        self.get_client_weights = self._own_weights() if source.evaluate else None

    def _caller(self) -> Caller:
        return Caller(self._source, self._arguments, EagerForm())

    def _first_states(self) -> tuple[Any, Any]:
        """Their types. What starts from the weights gets its value in its first round."""
        engine = self._engine
        session = Session(engine, run_now, zeros_of(engine.weights_type), np.int32(0))
        server, cohort = Server(session, None, ()), Cohort(session, [], None)
        with _context.stack.install(session.context), np.errstate(all="ignore"):
            self._caller().begin(Network(session), server, cohort)[2].map(lambda client: None)
        return (
            OrderedDict(server.to_store(), **{TRAINED: np.False_}, round=np.int32(0)),
            OrderedDict(cohort.workers[0].next_state or {}, **{TRAINED: np.False_}),
        )

    def _own_weights(self) -> ConcreteComputation:
        """Traced, since a checkpoint must give each client's model without Python."""

        def own(state: Any, kept: Any) -> Any:
            shared, of_server = state.global_model_weights, state.client_work
            session = Session(self._engine, run_now, shared, of_server["round"])
            server, client = Server(session, of_server, ()), Client(session, None, kept)
            with Cohort(session, [], None).at(client):
                weights = self._caller().own_weights(
                    Network(session), server, client, self._arguments.scalars, begins=True
                )
                statistics = (weights._statistics or session.statistics).values
                tensors = [*session.tensors_with(weights), *statistics]
            return rebuilt(shared, chosen(kept[TRAINED], tensors, leaves_of(shared)))

        kept = self._client_state_type()
        local = local_computation(own, member_of(self.state_type), kept)
        return checked(
            federated_computation(
                lambda state, kept: federated_map(local, (federated_broadcast(state), kept)),
                self.state_type,
                type_at_clients(kept),
            )
        )

    def _client_state_type(self) -> Type:
        return checked(self.initial_client_state).type_signature.result

    def _clients(self, session: Session, data: Any, states: Any) -> list[Client]:
        spec = SequenceType(self._engine.batch_type)
        native = _values.Converter().convert(data, type_at_clients(spec), "client_data")
        ids = native.client_ids or []
        if states is not None and len(states) != len(ids):
            raise ValueError(f"there are data for {len(ids)} clients, and states for {len(states)}")
        sequences: Any = native.unpack()
        clients = []
        for at, sequence in enumerate(sequences):
            batches = list(_values.SequenceValue(sequence, spec))
            clients.append(Client(session, batches, states[at] if states else None))
            clients[at].place = f"client {ids[at]!r}: "
        return clients

    def _round(self, run: Run, state: Any, data: Any, states: Any) -> tuple[dict[str, Any], Server]:
        if (states is None) != (self._first_of_client is None):
            third = "" if states is not None else ", client_state"
            raise TypeError(f"next takes (state, client_data{third})")
        state = _checked(state, member_of(self.state_type), "state")
        if states is not None:
            states = _checked(states, type_at_clients(self._client_state_type()), "client_state")
        session = Session(self._engine, run, state.global_model_weights, state.client_work["round"])
        clients = self._clients(session, data, states)
        server = Server(session, state.client_work, state.finalizer)
        cohort = Cohort(session, clients, self._first_of_client)
        with _context.stack.install(session.context):
            try:
                self._caller().run(Network(session), server, cohort, self._arguments.scalars)
            finally:
                session.is_open = False
            if not cohort.is_mapped:
                raise ValueError(
                    f"{self._source.name} gives its clients no work; map a function over the cohort"
                )
            if session.round == 0:
                self._check_uses(sorted(session.uses))
                if not session.has_own_loss:
                    self._engine.steps.check_learns()
            state, is_accepted = next_state(state, server, cohort)
            totals = Totals(session, cohort, clients)
            output = {"state": state, "metrics": totals.metrics(is_accepted)}
            if self._engine.steps.reports():
                output["clients"] = totals.reports()
        if states is not None:
            pairs = zip(clients, states, strict=True)
            output["client_state"] = [
                OrderedDict(x.next_state or ()) if x.counts else old for x, old in pairs
            ]
        return output, server

    @shows_users_line
    def next(self, state: Any, client_data: Any, client_state: Any = None) -> Any:
        """Runs a round, on this thread."""
        output = self._round(_context.stack.current.invoke, state, client_data, client_state)[0]
        return _OUTPUTS[frozenset(output)](**output)
