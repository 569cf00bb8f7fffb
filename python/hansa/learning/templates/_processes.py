"""A learning process, and the parts that it can be composed of."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from hansa import _computation, _core, _native_types
from hansa._computation import Computation, ConcreteComputation
from hansa._errors import TemplateNextFnNumArgsError, shows_users_line
from hansa._native_types import made_by_cpp
from hansa._traced import federated_computation, to_value
from hansa._types import StructType, member_of, with_containers
from hansa.templates import IterativeProcess, MeasuredProcess

_Parts = list[_core.Expr]


@made_by_cpp
class ClientResult(NamedTuple):
    """What a client sends to the aggregator."""

    update: Any
    update_weight: Any


@made_by_cpp
class ResultWithStatistics(NamedTuple):
    """A `ClientResult` with the change of the model's statistics, such as batch norm's."""

    update: Any
    update_weight: Any
    statistics: Any


@made_by_cpp
class LearningAlgorithmState(NamedTuple):
    """The state of a composed process: the weights, and the state of each part."""

    global_model_weights: Any
    distributor: Any
    client_work: Any
    aggregator: Any
    finalizer: Any


@made_by_cpp
class LearningProcessOutput(NamedTuple):
    """What a round gives."""

    state: Any
    metrics: Any


@made_by_cpp
class OutputWithClients(NamedTuple):
    """What a round gives with `per_client_metrics`."""

    state: Any
    metrics: Any
    clients: Any


@made_by_cpp
class OutputWithClientState(NamedTuple):
    """What a round gives if its clients keep a state."""

    state: Any
    metrics: Any
    client_state: Any


@made_by_cpp
class OutputWithClientsAndState(NamedTuple):
    """What a round gives with both."""

    state: Any
    metrics: Any
    client_state: Any
    clients: Any


_OUTPUTS = (
    LearningProcessOutput,
    OutputWithClients,
    OutputWithClientState,
    OutputWithClientsAndState,
)


def wrap_parts(parts: Sequence[_core.Expr]) -> list[ConcreteComputation]:
    """The computations that a builder of C++ gives, with a container for every struct."""
    types = (_native_types.from_builder(part.type) for part in parts)
    return [
        _computation.wrap(_compiled_if_local(part), with_containers(spec))
        for part, spec in zip(parts, types, strict=True)
    ]


def _compiled_if_local(part: _core.Expr) -> _core.Expr:
    """As in TFF, the accessors of a state can be called inside a TensorFlow computation."""
    parameter = part.type.parameter
    if parameter is None or not parameter.is_local or parameter.contains(_core.TypeKind.SEQUENCE):
        return part
    # One that only selects makes no call that the rest could be fused with.
    identity, call = _core.framework.create_identity(parameter), _core.language.call
    calling = _core.language.trace(parameter, "fn", lambda x: call(part, [call(identity, [x])]))
    inlined, _ = _core.framework.to_call_dominant(calling)
    return _core.framework.fuse_local_computations(inlined)[0]


class _HasHparams(IterativeProcess):
    _parts: _Parts

    def _check(
        self,
        complete: Callable[[_Parts], _Parts],
        others: Sequence[ConcreteComputation],
        get_hparams_fn: Computation | None,
        set_hparams_fn: Computation | None,
    ) -> None:
        """Has C++ check the types. It gives the default functions for the hyperparameters."""
        parts = [*self._native, *(other._tagged for other in others)]
        defaults = wrap_parts(complete(parts)[len(parts) :])
        self._get_hparams = _computation.checked(get_hparams_fn or defaults[0], "get_hparams_fn")
        if set_hparams_fn is None and get_hparams_fn is not None:
            hparams = self._get_hparams.type_signature.result
            set_hparams_fn = federated_computation(
                lambda state, hparams: state, member_of(self.state_type), hparams
            )
        self._set_hparams = _computation.checked(set_hparams_fn or defaults[1], "set_hparams_fn")
        self._parts = complete([*parts, self._get_hparams._tagged, self._set_hparams._tagged])

    @property
    def get_hparams(self) -> ConcreteComputation:
        """Gives the hyperparameters in a state, which is unplaced."""
        return self._get_hparams

    @property
    def set_hparams(self) -> ConcreteComputation:
        """Gives a state with other hyperparameters."""
        return self._set_hparams


class DistributionProcess(MeasuredProcess):
    """Takes the weights to the clients: `next(state, value@SERVER)` has a result at the clients."""

    @shows_users_line
    def __init__(self, initialize_fn: Computation, next_fn: Computation) -> None:
        super().__init__(initialize_fn, next_fn, next_is_multi_arg=True)
        self._parts = _core.learning.distribution_process(self._native)


class ClientWorkProcess(_HasHparams, MeasuredProcess):
    """`next(state, weights@CLIENTS, client_data)` has a `ClientResult` at the clients as result."""

    # From the weights before and after the server's step to those that its model allows.
    _constraining: _core.Expr | None = None

    @shows_users_line
    def __init__(
        self,
        initialize_fn: Computation,
        next_fn: Computation,
        *,
        get_hparams_fn: Computation | None = None,
        set_hparams_fn: Computation | None = None,
    ) -> None:
        super().__init__(initialize_fn, next_fn, next_is_multi_arg=True)
        parameter = self.next.type_signature.parameter
        if not isinstance(parameter, StructType) or len(parameter) != 3:
            raise TemplateNextFnNumArgsError(f"next must take 3 arguments, but takes {parameter}")
        self._check(_core.learning.client_work_process, [], get_hparams_fn, set_hparams_fn)


class FinalizerProcess(_HasHparams, MeasuredProcess):
    """`next(state, weights, update)`, all at the server, has the new weights as result."""

    @shows_users_line
    def __init__(
        self,
        initialize_fn: Computation,
        next_fn: Computation,
        *,
        get_hparams_fn: Computation | None = None,
        set_hparams_fn: Computation | None = None,
    ) -> None:
        super().__init__(initialize_fn, next_fn, next_is_multi_arg=True)
        self._check(_core.learning.finalizer_process, [], get_hparams_fn, set_hparams_fn)


def _first_client_state(given: Any, step: ConcreteComputation) -> ConcreteComputation:
    parameter, result = step.type_signature.parameter, step.type_signature.result
    assert isinstance(parameter, StructType)
    assert isinstance(result, StructType)
    if len(parameter) != 3:
        raise TypeError(
            "with initial_client_state, next must take (state, client_data, client_state), and "
            f"give an OutputWithClientState, but it is {step.type_signature}"
        )
    wanted = member_of(parameter[2])
    if isinstance(given, Computation):
        first = _computation.checked(given, "initial_client_state")
    else:
        first = federated_computation(lambda: to_value(given, wanted))
    for what, found in (
        ("initial_client_state", first.type_signature.result),
        ("the client_state that next gives", member_of(result["client_state"])),
    ):
        if not wanted.is_assignable_from(found):
            raise TypeError(f"next takes a client's state as {wanted}, but {what} is {found}")
    return first


class LearningProcess(_HasHparams):
    """A process whose `next(state, client_data)` runs a round and gives a `LearningProcessOutput`.

    The functions for the weights and for the hyperparameters work on the unplaced state.

    With `initial_client_state`, a value or a computation that gives one, `next` takes each client's
    state as a third argument, and gives an `OutputWithClientState`.
    """

    @shows_users_line
    def __init__(
        self,
        initialize_fn: Computation,
        next_fn: Computation,
        get_model_weights: Computation,
        set_model_weights: Computation,
        *,
        get_hparams_fn: Computation | None = None,
        set_hparams_fn: Computation | None = None,
        initial_client_state: Any = None,
    ) -> None:
        super().__init__(initialize_fn, next_fn)
        result = self.next.type_signature.result
        if not isinstance(result, StructType) or result.python_container not in _OUTPUTS:
            raise TypeError(f"next must give a LearningProcessOutput, but gives {result!r}")
        self._get_weights = _computation.checked(get_model_weights, "get_model_weights")
        self._set_weights = _computation.checked(set_model_weights, "set_model_weights")
        self._initial_client_state: ConcreteComputation | None = None
        self._own_weights: ConcreteComputation | None = None
        accessors = [self._get_weights, self._set_weights]
        self._check(_core.learning.learning_process, accessors, get_hparams_fn, set_hparams_fn)
        if initial_client_state is not None:
            self._initial_client_state = _first_client_state(initial_client_state, self.next)

    @property
    def get_model_weights(self) -> ConcreteComputation:
        """Gives the model's weights in a state."""
        return self._get_weights

    @property
    def set_model_weights(self) -> ConcreteComputation:
        """Gives a state with other weights."""
        return self._set_weights

    @property
    def initial_client_state(self) -> ConcreteComputation | None:
        """If clients keep a state, gives that of a client that has not taken part yet.

        `next` then also takes and gives `client_state`. A `hansa.simulation.ClientStateStore`
        keeps those by id.
        """
        return self._initial_client_state

    @property
    def get_client_weights(self) -> ConcreteComputation | None:
        """If clients have models of their own, gives them from the state and the clients'."""
        return self._own_weights


def learning_process_from_native(parts: Sequence[_core.Expr]) -> LearningProcess:
    """For the list of computations that a C++ builder gives."""
    first, step, get_weights, set_weights, get, put, *rest = wrap_parts(parts)
    process = LearningProcess(
        first, step, get_weights, set_weights, get_hparams_fn=get, set_hparams_fn=put
    )
    process._initial_client_state = rest[0] if rest else None
    return process
