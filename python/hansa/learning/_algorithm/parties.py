"""The server, a client and the cohort, as a round's function sees them."""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NoReturn

from hansa import _wrapper
from hansa._errors import add_context, shows_users_line
from hansa.learning._algorithm.gathered import Gathered
from hansa.learning._algorithm.model import Model
from hansa.learning._algorithm.state import Stateful, first_value
from hansa.learning._algorithm.values import (
    Form,
    as_batch,
    conformed,
    describe,
    from_part,
    leaves_of,
    rebuilt,
)
from hansa.learning._algorithm.weights import OtherTensorsError, Part, Weights, native_of
from hansa.learning.optimizers import Optimizer, from_torch_optimizer

_RESULTS_RULE = "Every client must return the same structure, dtypes and shapes"


def _weights(native: Any) -> Weights:
    weights: Weights = from_part(native)
    return weights


@contextlib.contextmanager
def _explaining(local: set[str]) -> Iterator[None]:
    """Around a client's work, in which the weights also have the tensors `local`."""
    try:
        yield
    except OtherTensorsError as error:
        if local.issuperset(error.odd):
            add_context(
                error,
                "local tensors need client.train with the run's optimizer, and a client's work "
                "that reads no state of the server's that is like the weights, since that lacks "
                "them; do without train.local, or without that state. Here ",
            )
        raise


class Server(Stateful):
    """It has the weights, and each field of the algorithm's `server=` as an attribute."""

    _what = "server"

    def __init__(self, native: Any, firsts: dict[str, Any], form: Form) -> None:
        self._native = native
        self._form = form
        self._firsts = firsts
        self._is_at_client = False

    @property
    def weights(self) -> Weights:
        """The trainable weights that are not frozen."""
        return _weights(self._native.weights)

    @weights.setter
    def weights(self, value: Weights) -> None:
        self._native.weights = native_of(
            *conformed(value, self.weights, "server.weights", self._form)
        )

    @property
    def round(self) -> Any:
        """The number of rounds done, from 0."""
        return from_part(self._native.round())

    @shows_users_line
    def step(self, update: Weights) -> None:
        """A step of the run's server optimizer, with `update` as its gradient."""
        self._check_may_write("step()")
        self._native.step(native_of(update))

    @shows_users_line
    def report(self, **metrics: Any) -> None:
        """Adds numbers to the round's metrics. `drift=x` becomes the column `train_drift`."""
        self._check_may_write("report()")
        for name, value in metrics.items():
            number = self._form.whole(value)
            if getattr(number, "shape", None) != ():
                raise TypeError(
                    f"the metric {name!r} must be one number, but is {describe(number)}"
                )
            self._native.report(name, self._form.part(number))

    def _first_weights(self) -> Weights:
        return _weights(self._native.first_weights())

    def _check_may_write(self, name: str) -> None:
        if self._is_at_client:
            raise TypeError(
                f"server.{name} cannot change inside a client's work, which only reads the server; "
                "return the value, and give the server its sum() or mean()"
            )

    @contextlib.contextmanager
    def _at_client(self) -> Iterator[None]:
        self._is_at_client = True
        try:
            yield
        finally:
            self._is_at_client = False


class Client(Stateful):
    """It has the round's batches, and each field of the algorithm's `client=` as an attribute."""

    _what = "client"

    def __init__(self, native: Any, model: Model, firsts: dict[str, Any]) -> None:
        self._native = native
        self._model = model
        self._form = model._form
        self._firsts = firsts
        self._open_steps = 0

    def _begin(self, declared: Mapping[str, Any], server: Server) -> None:
        for name, first in declared.items():
            self._keep(name, first_value(first, server.weights, server._first_weights))

    @property
    def steps(self) -> Any:
        """The number of the round's batches, as a float32."""
        return from_part(self._native.steps())

    @property
    def examples(self) -> Any:
        """The number of examples in them, as a float32."""
        return from_part(self._native.examples())

    def _in_step(self, function: Callable[..., Any], state: Any, batch: Any) -> Any:
        self._open_steps += 1
        try:
            return function(state, as_batch(from_part(batch)))
        finally:
            self._open_steps -= 1

    @shows_users_line
    def fold(self, state: Any, step: Callable[[Any, Any], Any], *, epochs: int = 1) -> Any:
        """Calls `step(state, batch)` on the round's batches in order, and gives the last state.

        The state is any structure of weights, arrays and numbers.
        """
        form, epochs = self._form, operator.index(epochs)
        first = form.whole(state)

        @_wrapper.callback
        def one_step(parts: list[Any], batch: Any) -> list[Any]:
            now = rebuilt(first, map(from_part, parts))
            fresh = self._in_step(step, now, batch)
            return list(map(form.part, conformed(fresh, now, "the fold's state", form)))

        parts = self._native.fold(list(map(form.part, leaves_of(first))), one_step, epochs)
        return rebuilt(first, map(from_part, parts))

    @shows_users_line
    def train(
        self,
        weights: Weights,
        optimizer: Any = None,
        *,
        grad: Callable[[Weights, Any], Weights] | None = None,
        only: Part | None = None,
        epochs: int = 1,
    ) -> Weights:
        """The usual fold: a step of an optimizer, which starts afresh, on each batch.

        Args:
            weights: Where it starts.
            optimizer: One of Hansa's, or a function from parameters to one of `torch.optim`. By
                default, the run's client optimizer.
            grad: From the weights and a batch to the gradient. By default, `model.grad`.
            only: A pattern, a list of them, or a part of the weights. The rest stays as it is.
            epochs: Passes over the round's batches.
        """
        part = None if only is None else weights._part(only)
        epochs = operator.index(epochs)
        if optimizer is not None:
            return self._descend(weights, optimizer, grad or self._model.grad, part, epochs)

        @_wrapper.callback
        def gradient(now: Any, batch: Any) -> Any:
            assert grad is not None
            return native_of(self._in_step(grad, _weights(now), batch))

        chosen = None if part is None else native_of(part)
        own = None if grad is None else gradient
        return _weights(self._native.train(native_of(weights), own, chosen, epochs))

    def _descend(
        self, start: Weights, optimizer: Any, grad: Any, part: Weights | None, epochs: int
    ) -> Weights:
        rule = optimizer if isinstance(optimizer, Optimizer) else from_torch_optimizer(optimizer)
        names = start.keys() if part is None else part.keys()

        def step(state: Any, batch: Any) -> Any:
            slots, w = state
            slots, moved = rule.next(slots, w._only(names), grad(w, batch)._only(names))
            return slots, w.replace(moved)

        first = rule.initialize(start._only(names)), start
        last: Weights = self.fold(first, step, epochs=epochs)[1]
        return last

    @shows_users_line
    def loss(self, weights: Weights) -> Any:
        """The mean loss over the round's examples, not in training."""
        return from_part(self._native.loss(native_of(weights)))

    @shows_users_line
    def grad(self, weights: Weights) -> Weights:
        """The mean gradient over the round's examples."""
        return _weights(self._native.gradient(native_of(weights)))

    @shows_users_line
    def __iter__(self) -> NoReturn:
        raise TypeError("a client's batches are no list; step through them with client.fold")

    def _check_may_write(self, name: str) -> None:
        if self._open_steps:
            raise TypeError(
                f"client.{name} cannot change inside a step; carry the value in the fold's state, "
                "and assign it afterwards"
            )


class Cohort:
    """The round's clients."""

    def __init__(
        self,
        native: Any,
        model: Model,
        server: Server,
        declared: Mapping[str, Any],
        firsts: dict[str, Any],
    ) -> None:
        self._native = native
        self._model = model
        self._server = server
        self._declared = declared
        self._firsts = firsts

    @shows_users_line
    def __iter__(self) -> NoReturn:
        raise TypeError("the cohort is no list; give cohort.map a function of one client")

    @shows_users_line
    def map(self, work: Callable[[Client], Any]) -> Any:
        """Runs `work(client)` at each client, and gives what they return, to be reduced."""
        form = self._model._form
        first: list[Any] = []
        sent = set(self._server.weights)

        @_wrapper.callback
        def at_client(native: Any) -> list[Any]:
            client = Client(native, self._model, self._firsts)
            client._begin(self._declared, self._server)
            with self._server._at_client(), _explaining(set(self._server.weights) - sent):
                returned = work(client)
            if first:
                leaves = conformed(returned, first[0], "the result", form, _RESULTS_RULE)
            else:
                first.append(form.whole(returned))
                leaves = leaves_of(first[0])
            return list(map(form.part, leaves))

        results = self._native.map(at_client)
        return Gathered(rebuilt(first[0], results))

    @property
    @shows_users_line
    def examples(self) -> Gathered:
        """Each client's number of examples, as a weight for a mean."""
        return Gathered(self._native.examples())

    @property
    @shows_users_line
    def weights(self) -> Gathered:
        """Those, or one for each client, as the run's `train.weighting` says."""
        return Gathered(self._native.weights())

    @property
    @shows_users_line
    def size(self) -> Any:
        """The number of clients that count in this round, as a float32."""
        return from_part(self._native.size())

    @property
    @shows_users_line
    def population(self) -> int:
        """The number of all training clients."""
        return int(self._native.population())
