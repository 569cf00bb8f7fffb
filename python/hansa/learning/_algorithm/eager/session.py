"""All that is known of a round while its function runs."""

from __future__ import annotations

import collections
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from hansa import _computation, _containers, _core, _native_types
from hansa._computation import ConcreteComputation
from hansa._types import StructType, TensorType, Type
from hansa.arrays import Array
from hansa.arrays._values import ValuesContext
from hansa.learning._algorithm.eager.values import (
    EagerWeights,
    StateArray,
    Statistics,
    is_finite,
    read_only,
)
from hansa.learning._algorithm.values import leaves_of, rebuilt
from hansa.learning._tracing import run_now

# Whether a state has been through a round.
TRAINED = "trained"
FIRST_WEIGHTS = "first_weights"

Run = Callable[[ConcreteComputation, Any], Any]


def zeros_of(spec: Type, rows: int = 1) -> Any:
    """An unknown first size is `rows`, and any other is one."""
    if isinstance(spec, StructType):
        parts = [zeros_of(field, rows) for field in spec]
        return _containers.build(spec.python_container, spec._names, parts)
    assert isinstance(spec, TensorType)
    sizes = [(1 if axis else rows) if x is None else x for axis, x in enumerate(spec.shape or ())]
    return np.zeros(sizes, spec.dtype)


def rows_of(batch: Any) -> int:
    """The number of its examples."""
    rows: int = (*leaves_of(batch)[0].shape, 1)[0]
    return rows


class Engine:
    """The model and the options. Each of their computations is traced once."""

    def __init__(self, steps: _core.eager.Steps, population: int | None) -> None:
        self.steps = steps
        self.population = population
        self.model = steps.model()
        self.batch_type = _native_types.from_native(self.model.batch)
        self.weights_type = _native_types.from_builder(self.model.weights)
        tensors = leaves_of(zeros_of(self.weights_type))
        names = steps.all().names()
        pairs = zip(names, tensors, strict=False)
        self.types = {name: TensorType(x.dtype, x.shape) for name, x in pairs}
        known = dict(enumerate(self.model.weight_names[len(names) :]))
        # The names of the averaged ones, by their places among those that are not trainable.
        self.statistics = {at: known.get(at, str(len(names) + at)) for at in steps.statistics()}
        self.no_totals = run_now(_computation.wrap(steps.initial_totals()))
        self.finalize = _computation.wrap(self.model.finalize())
        self._made: dict[Any, Any] = {}

    def get(self, method: str, *arguments: Any) -> Any:
        """What that method of `steps` gives."""
        key = method, *(tuple(x) if isinstance(x, EagerWeights) else x for x in arguments)
        if key not in self._made:
            made = getattr(self.steps, method)(*(getattr(x, "_index", x) for x in arguments))
            exprs = [
                _computation.wrap(x) if isinstance(x, _core.Expr) else x for x in leaves_of(made)
            ]
            self._made[key] = rebuilt(made, exprs)
        return self._made[key]


class OpenStep:
    """A step of a fold."""

    def __init__(self, context: ValuesContext, batch: Any, totals: Any) -> None:
        self.batch = batch
        self.totals = totals
        self.is_counted = False
        self.examples: Any = np.int64(rows_of(batch))
        self.moved: list[tuple[Statistics, Sequence[Any]]] = []
        # The weights of each pass in training, and what the pass itself made of them, if anything.
        self.passes: list[tuple[EagerWeights, EagerWeights | None]] = []
        context.holders.add(self)

    def after(self, statistics: Statistics) -> list[Any]:
        """The step's first pass with them moves them."""
        return list(next((new for old, new in self.moved if old is statistics), statistics.values))


class Session:
    """`weights` is the model's, as the round finds them."""

    def __init__(self, engine: Engine, run: Run, weights: Any, rounds_done: Any) -> None:
        self.engine = engine
        self.context = ValuesContext(run)
        self.round = rounds_done
        tensors, count = leaves_of(weights), len(engine.types)
        self.first_statistics = tensors[count:]
        # Those of the server or, in a map, of the client.
        self.statistics = Statistics(self.context, self.first_statistics)
        empty = EagerWeights(engine.steps.all(), engine.types, {}, self.statistics)
        # All trainable tensors, as the server or the client was given them.
        self.given = empty._with_values(tensors[:count])
        self.weights = self.given._only(engine.steps.sent().names())._with_statistics(
            self.statistics
        )
        self.first_sent = self.weights
        self.steps: list[OpenStep] = []
        self.is_open = True
        self.is_at_client = False
        self.has_own_loss = False
        # The names of the options that it has asked for.
        self.uses: set[str] = set()
        self.reported: dict[str, Any] = {}

    def call(self, computation: ConcreteComputation, *arguments: Any) -> Any:
        return self.context.call(computation, arguments[0] if len(arguments) == 1 else arguments)

    def check_at_server(self, what: str) -> None:
        if not self.is_open:
            raise ValueError(f"{what} is used after its round")
        if self.is_at_client:
            raise ValueError(f"{what} is the server's; move it out of the client's work")

    def tensors_with(self, part: EagerWeights) -> list[Any]:
        """All trainable ones, with those that were given for what `part` lacks."""
        for name, tensor in part.items():
            wanted, got = self.engine.types[name], TensorType(tensor.dtype, tensor.shape)
            if got != wanted:
                raise TypeError(f'the model\'s "{name}" is {wanted}, but these weights have {got}')
        return self.given._replaced(part).values()

    def constrained(self, before: EagerWeights, after: EagerWeights) -> EagerWeights:
        """`after`, within the model's constraints."""
        constrain = self.engine.get("constrain", after, self.has_own_loss)
        if constrain is None:
            return after
        return after._with_values(self.call(constrain, before.values(), after.values()))


class Fields:
    """The further state of the server or of a client. Before any is `stored`, that is `None`."""

    def __init__(
        self, session: Session, stored: Mapping[str, Any] | None, is_clients: bool
    ) -> None:
        self._session = session
        self._stored = stored
        self._is_clients = is_clients
        self._starts: dict[str, Any] = {}
        self._values: dict[str, Any] = {}
        self._with_statistics: set[str] = set()
        session.context.holders.add(self)

    def _form(self, name: str, value: Any) -> Any:
        if not isinstance(value, EagerWeights):
            return value
        form = collections.OrderedDict(value.items())
        if name in self._with_statistics:
            own = (value._statistics or self._session.statistics).values
            form.update((key, own[at]) for at, key in self._session.engine.statistics.items())
        return form

    def keep(self, name: str, first: Any) -> None:
        if name in self._values:
            return
        is_model = isinstance(first, EagerWeights) and first._has_statistics()
        if is_model and (self._is_clients or name == FIRST_WEIGHTS):
            self._with_statistics.add(name)
        tensors = leaves_of(self._form(name, first))
        if self._stored is not None:
            tensors = chosen(self._stored[TRAINED], leaves_of(self._stored[name]), tensors)
        value = (
            first._with_values(tensors[: len(first)])
            if isinstance(first, EagerWeights)
            else tensors[0]
        )
        if name in self._with_statistics:
            own = Statistics(self._session.context, first._statistics.values)
            for at, tensor in zip(
                self._session.engine.statistics, tensors[len(first) :], strict=True
            ):
                own.values[at] = tensor
            value = value._with_statistics(own)
        self._starts[name], self._values[name] = self._form(name, value), value

    def get(self, name: str) -> Any:
        return read_only(self._values[name], StateArray)

    def set(self, name: str, value: Any) -> None:
        self._values[name] = value

    def values(self) -> list[Any]:
        return list(self._values.values())

    def to_store(self) -> collections.OrderedDict[str, Any]:
        """In the form in which it lasts."""
        return collections.OrderedDict(
            (name, self._form(name, x)) for name, x in self._values.items()
        )

    def is_sound(self) -> bool:
        """Whether all that has changed is finite."""
        return is_finite(self.to_store(), self._starts)


def chosen(flag: Any, if_true: list[Any], if_false: list[Any]) -> list[Any]:
    """`flag` may be traced."""
    if isinstance(flag, Array):
        return [np.where(flag, a, b) for a, b in zip(if_true, if_false, strict=True)]
    return if_true if flag else if_false
