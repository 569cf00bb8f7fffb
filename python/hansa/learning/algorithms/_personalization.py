"""How much clients gain by adapting the server's model to their own data."""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections.abc import Callable, Mapping
from typing import Any

from hansa import _computation, _core, _native_types
from hansa._computation import ConcreteComputation
from hansa._errors import shows_users_line
from hansa._types import SequenceType, Type, to_type
from hansa.learning import _nest
from hansa.learning._roles import Roles, role_rule
from hansa.learning._tracing import tensor_specs, trace
from hansa.learning.models import ModelWeights, VariableModel, weights_type_from_model
from hansa.learning.models._lowered import lower_model
from hansa.learning.optimizers._lowered import lower_optimizer
from hansa.learning.optimizers._target import Target
from hansa.learning.templates._training import check_class

_BASELINE_BATCH = 50


@dataclasses.dataclass(frozen=True)
class FineTuning:
    """A ready-made strategy for `build_personalization_eval_computation`.

    It gives the model's metrics on the test data, after training on the other data. A further
    metric, `diverged`, is 1 where the tuned weights were not finite, so the server's were used.

    Attributes:
        optimizer: An `Optimizer`, or a function that makes a Keras optimizer.
        batch_size: The examples in a step.
        epochs: The passes over the training data, in its own order.
        roles: Maps patterns of the names of weights that are not to be tuned to "frozen".
    """

    optimizer: Any
    batch_size: int = 32
    epochs: int = 1
    roles: Roles = None


def _trace_with_model(
    model_fn: Any, make: Callable[[], Callable[..., Any]], types: list[Type]
) -> ConcreteComputation:
    """From weights and datasets to what the function from `make` gives for a model with those."""
    import tensorflow as tf

    def compute(weights: Any, *datasets: Any) -> Any:
        model, function = model_fn(), make()
        check_class(model, VariableModel, "for a strategy of your own, what model_fn makes")

        def with_weights() -> Any:
            _nest.map_leaves(lambda v, x: v.assign(x), ModelWeights.from_model(model), weights)
            return function(model, *datasets)

        return tf.function(with_weights)()

    return trace(compute, *types)


@shows_users_line
def build_personalization_eval_computation(
    model_fn: Any,
    personalize_fn_dict: Mapping[str, Callable[[], Callable[..., Any]] | FineTuning],
    baseline_evaluate_fn: Callable[[Any, Any], Any] | None = None,
    max_num_clients: int = 100,
) -> ConcreteComputation:
    """Compares the server's model with what each strategy makes of it, client by client.

    The computation takes the server's weights and, for each client, a mapping with `train_data`
    and `test_data`. Both are sequences of single examples. It gives `baseline_metrics` and then
    each strategy's metrics, by its name. Every metric is an array over one sample of the clients.

    Args:
        model_fn: Makes a `VariableModel`. If no function of yours needs one, it may be anything
            that `build_weighted_fed_avg` takes.
        personalize_fn_dict: For each name, a `FineTuning`, or a function that makes a strategy. A
            strategy takes a model, the training data and the test data, and gives metrics. Each
            has a model of its own, with the server's weights.
        baseline_evaluate_fn: Takes a model and the test data, and gives metrics. By default they
            are the model's own.
        max_num_clients: The most clients in the sample.
    """
    check_class(personalize_fn_dict, Mapping, "personalize_fn_dict")
    for name in personalize_fn_dict:
        check_class(name, str, "a strategy's name")
    if operator.index(max_num_clients) < 1:
        raise ValueError(f"max_num_clients must be at least 1, got {max_num_clients}")
    model = model_fn() if callable(model_fn) else model_fn
    weights = weights_type_from_model(model)
    batch = to_type(tensor_specs(model.input_spec)) if callable(model_fn) else None
    lowered = functools.cache(lambda: lower_model(model))
    batch = lowered().batch_type if batch is None else batch
    examples = SequenceType(_native_types.from_native(_core.learning.example_type(batch._native)))

    def traced(make: Any, datasets: int) -> _core.Expr:
        return _trace_with_model(model_fn, make, [weights, *[examples] * datasets])._native

    def lower(name: str, strategy: Any) -> _core.Expr:
        check_class(strategy, FineTuning, f"the strategy '{name}', unless it is a function,")
        rule = role_rule(lowered(), strategy.roles)
        return _core.learning.fine_tune(
            lowered().native,
            lower_optimizer(strategy.optimizer, target=Target(lowered(), rule)),
            operator.index(strategy.epochs),
            operator.index(strategy.batch_size),
            rule,
        )

    # Keras 2 cannot use an eager model once it has made one in a graph, as `traced` has it do.
    entries = personalize_fn_dict.items()
    ready = {name: lower(name, strategy) for name, strategy in entries if not callable(strategy)}
    if baseline_evaluate_fn is None:
        baseline = _core.learning.evaluate_untuned(lowered().native, _BASELINE_BATCH)
    else:
        baseline = traced(lambda: baseline_evaluate_fn, 1)
    strategies = [(name, ready[name] if name in ready else traced(fn, 2)) for name, fn in entries]
    native = _core.learning.personalization_eval(baseline, strategies, max_num_clients)
    return _computation.wrap_built(native)
