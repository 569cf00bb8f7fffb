"""Processes for the algorithms that are defined by a round's function."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from hansa import _core
from hansa._errors import shows_users_line
from hansa.learning._options import ClientWeighting
from hansa.learning.optimizers import build_sgdm
from hansa.learning.templates._processes import (
    LearningProcess,
    learning_process_from_native,
    wrap_parts,
)
from hansa.learning.templates._training import Extras, Training

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Lowered(NamedTuple):
    """`check_uses` raises for an optimizer or a weighting that is not among the names given."""

    model: _core.learning.Model
    options: _core.learning.TrainingOptions
    population: int | None
    check_uses: Callable[[list[str]], None]


def lower_options(
    model_fn: Any,
    client_optimizer_fn: Any = None,
    server_optimizer_fn: Any = None,
    *,
    population: int | None = None,
    client_weighting: ClientWeighting | None = None,
    model_aggregator: Any = None,
    metrics_aggregator: Any = None,
    **extras: Unpack[Extras],
) -> Lowered:
    """The arguments of `build_baseline` that do not name the algorithm."""
    training = Training(
        model_fn,
        server_optimizer_fn,
        client_weighting,
        None,
        model_aggregator,
        metrics_aggregator,
        extras,
    )
    optimizer = build_sgdm() if client_optimizer_fn is None else client_optimizer_fn
    options = training.options(training.optimizer(optimizer))

    def check_uses(used: list[str]) -> None:
        for name, option, given in (
            ("client_optimizer_fn", "client_optimizer", client_optimizer_fn),
            ("server_optimizer_fn", "server_optimizer", server_optimizer_fn),
            ("client_weighting", "weighting", client_weighting),
        ):
            if given is not None and option not in used:
                raise ValueError(f"this algorithm has no use for {name}; leave it out")

    return Lowered(training.model.native, options, population, check_uses)


def build_definition(
    definition: _core.algorithm.Definition, model_fn: Any, *optimizers: Any, **options: Any
) -> LearningProcess:
    """It takes the arguments of `lower_options`."""
    lowered = lower_options(model_fn, *optimizers, **options)
    built = _core.algorithm.build(lowered.model, definition, lowered.options, lowered.population)
    lowered.check_uses(built.options_used())
    process = learning_process_from_native(built.parts())
    if built.own_weights is not None:
        process._own_weights = wrap_parts([built.own_weights])[0]
    return process


@shows_users_line
def build_baseline(
    name: str,
    model_fn: Any,
    *optimizers: Any,
    keys: Mapping[str, Any] | None = None,
    **options: Any,
) -> LearningProcess:
    """A process for a synchronous value of `train.algorithm`, such as "ditto".

    Args:
        name: The algorithm.
        model_fn: As in `build_weighted_fed_avg`.
        *optimizers: The clients' and then the server's, as there.
        keys: Its own keys of `[train]`, such as `{"proximal_strength": 0.1}`.
        **options: `population`, for an algorithm that needs the number of all clients; and
            `client_weighting`, `model_aggregator`, `metrics_aggregator` and the extras, as there.
    """
    definition = _core.algorithm.baseline(name, dict(keys or {}))
    return build_definition(definition, model_fn, *optimizers, **options)
