"""What must not get past a private, secure or robust aggregator, and what a builder averages."""

import collections

import numpy as np
import pytest

import hansa
from hansa import aggregators, learning
from hansa.learning import algorithms, layers, models, optimizers, templates

BATCH = collections.OrderedDict(x=(np.float32, [None, 2]), y=(np.int32, [None]))
SGD = optimizers.build_sgdm(0.1)
UNIFORM = learning.ClientWeighting.UNIFORM
Private = aggregators.DifferentiallyPrivateFactory
weighted = aggregators.as_weighted_aggregator


def linear():
    return models.sequential_model([layers.dense(2)], BATCH)


def normed():
    return models.sequential_model([layers.batch_norm(momentum=0.0), layers.dense(2)], BATCH)


def client(centre):
    batch = {"x": np.float32([[centre - 1] * 2, [centre + 1] * 2]), "y": np.int32([0, 1])}
    return [batch, batch]


class Wrapper(aggregators.UnweightedAggregationFactory):
    """Traces a process of its own around the inner one."""

    def __init__(self, inner, leak=None):
        self.inner, self.leak = inner, leak

    def create(self, value_type):
        inner = self.inner.create(value_type)

        def step(state, value):
            output = inner.next(state, value)
            result = output.result if self.leak is None else self.leak(output.result, value)
            return hansa.templates.MeasuredProcessOutput(output.state, result, output.measurements)

        types = inner.state_type, hansa.type_at_clients(value_type)
        return hansa.templates.AggregationProcess(
            inner.initialize, hansa.federated_computation(step, *types)
        )


def private():
    return Wrapper(Private.gaussian_fixed(1.0, 10, 1.0))


def estimate():
    return aggregators.PrivateQuantileEstimationProcess.no_noise(1.0, 0.5, 0.2)


def fed_avg(aggregator, model=linear, **extras):
    return algorithms.build_unweighted_fed_avg(model(), SGD, model_aggregator=aggregator, **extras)


def composed(model, factory):
    work = templates.build_model_delta_client_work(model, SGD, UNIFORM)
    first = algorithms.build_fed_sgd(model)
    weights = first.get_model_weights(first.initialize())
    return templates.compose_learning_process(
        hansa.federated_computation(lambda: hansa.to_value(weights, model.weights_type)),
        templates.build_broadcast_process(model.weights_type),
        work,
        factory.create(model.weights_type["trainable"], np.float32),
        templates.build_apply_optimizer_finalizer(SGD, model.weights_type),
    )


REFUSED = {
    "statistics": lambda: fed_avg(private(), normed),
    "statistics, such": lambda: composed(normed(), weighted(private())),
    "weighting by examples": lambda: algorithms.build_weighted_fed_avg(
        linear(), SGD, model_aggregator=weighted(private())
    ),
    "weights would bypass": lambda: algorithms.build_fed_sgd(
        linear(), model_aggregator=aggregators.MeanFactory(private())
    ),
    "result.* would bypass": lambda: fed_avg(aggregators.UnweightedMeanFactory(private())),
    "result.* exact": lambda: fed_avg(Wrapper(private(), lambda r, x: r + hansa.federated_sum(x))),
    "only a sum inside": lambda: fed_avg(
        Private.tree_aggregation(
            1.0,
            10,
            1.0,
            record_aggregation_factory=aggregators.as_unweighted_aggregator(
                aggregators.MedianFactory()
            ),
        )
    ),
    "state.clipping_norm": lambda: fed_avg(aggregators.clipping_factory(estimate(), private())),
    "state.zeroing_norm": lambda: fed_avg(aggregators.zeroing_factory(estimate(), private())),
    "average_client_norm": lambda: fed_avg(learning.add_debug_measurements(private())),
    "rotation": lambda: fed_avg(aggregators.HadamardTransformFactory(private())),
    "fed_buff": lambda: algorithms.build_fed_buff(
        linear(), SGD, model_aggregator=weighted(private())
    ),
    "scaffold": lambda: algorithms.build_scaffold(
        linear(), 9, SGD, client_weighting=UNIFORM, model_aggregator=weighted(private())
    ),
    "mime_lite.*gradients would": lambda: algorithms.build_unweighted_mime_lite(
        linear(), SGD, model_aggregator=private(), full_gradient_aggregator=private()
    ),
    "mime_lite.*updates would": lambda: algorithms.build_unweighted_mime_lite(
        linear(), SGD, full_gradient_aggregator=private()
    ),
    "kmeans": lambda: algorithms.build_fed_kmeans(2, [2], sum_aggregator=private()),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_way_past_the_noise_is_refused(cause):
    with pytest.raises(ValueError, match=cause):
        REFUSED[cause]()


def test_a_process_written_by_hand_keeps_nothing_exact_beside_noise():
    mean = private().create(hansa.TensorType(np.float32))
    state_type = hansa.to_type((np.float32, np.float32))

    def step(state, data):
        noisy = mean.next(mean.initialize(), data).result
        state = hansa.federated_zip((noisy, hansa.federated_sum(data)))
        return templates.LearningProcessOutput(state, noisy)

    with pytest.raises(ValueError, match=r"state\[1\] would bypass"):
        templates.LearningProcess(
            hansa.federated_computation(lambda: hansa.federated_value((0.0, 0.0), hansa.SERVER)),
            hansa.federated_computation(
                step, hansa.type_at_server(state_type), hansa.type_at_clients(np.float32)
            ),
            hansa.federated_computation(lambda state: state[0], state_type),
            hansa.federated_computation(lambda state, x: (x, state[1]), state_type, np.float32),
        )


ACCEPTED = {
    "frozen statistics": lambda: fed_avg(private(), normed, average_statistics=False),
    "tree": lambda: fed_avg(Wrapper(Private.tree_aggregation(1.0, 10, 1.0))),
    "zeroing": lambda: fed_avg(learning.dp_aggregator(0.5, 10, zeroing=True)),
    "fixed bounds": lambda: fed_avg(
        aggregators.zeroing_factory(9.0, aggregators.clipping_factory(1.0, private()))
    ),
    "fed_sgd": lambda: algorithms.build_fed_sgd(linear(), model_aggregator=weighted(private())),
    "composed": lambda: composed(linear(), weighted(private())),
}


@pytest.mark.parametrize("name", ACCEPTED)
def test_what_the_noise_covers_trains_and_measures_no_count(name):
    process = ACCEPTED[name]()
    output = process.next(process.initialize(), [client(0)])
    assert output.metrics["finalizer"]["update_non_finite"] == 0
    assert "count" not in str(output.metrics["aggregator"])


def test_dp_aggregator_learns_a_threshold_only_if_asked_and_then_with_noise():
    scalar = hansa.TensorType(np.float32)
    assert "zeroing" not in str(learning.dp_aggregator(6.0, 100).create(scalar).state_type)

    process = learning.dp_aggregator(6.0, 100, zeroing=True).create(
        hansa.TensorType(np.float32, [20])
    )
    state = process.initialize()
    outputs = [process.next(state, []) for _ in range(1000)]
    steps = [np.log(x.state["zeroing_norm"][0].current_estimate) for x in outputs]
    votes = 2 * 100 * np.std(steps) / np.log(10)
    values = 100 * np.std([x.result for x in outputs]) / 0.1
    assert votes == pytest.approx(7.5 * 10**0.5, rel=0.12)
    # With the clip's count, whose multiplier is 10, they spend what one of 6 would.
    assert (votes**-2 + values**-2 + 10**-2) ** -0.5 == pytest.approx(6, rel=0.02)


BUILDERS = {
    "weighted": lambda **k: algorithms.build_weighted_fed_avg(normed(), SGD, **k),
    "unweighted": lambda **k: algorithms.build_unweighted_fed_avg(normed(), SGD, **k),
    "fed_prox": lambda **k: algorithms.build_weighted_fed_prox(normed(), 0.1, SGD, **k),
    "fed_sgd": lambda **k: algorithms.build_fed_sgd(normed(), **k),
    "mime_lite": lambda **k: algorithms.build_weighted_mime_lite(normed(), SGD, **k),
    "scaffold": lambda **k: algorithms.build_scaffold(normed(), 3, SGD, **k),
    "fed_recon": lambda **k: algorithms.build_fed_recon(normed(), roles={"*bias": "local"}, **k),
    "composed": lambda: composed(normed(), aggregators.MeanFactory()),
}


def one_round(process, clients):
    states = process.initial_client_state and [[process.initial_client_state()] * len(clients)]
    return process.next(process.initialize(), clients, *(states or []))


@pytest.mark.parametrize("name", BUILDERS)
def test_a_builder_averages_statistics_and_leaves_out_a_rejected_client(name):
    process = BUILDERS[name]()
    output = one_round(process, [client(10), client(np.nan), client(30)])
    statistics = process.get_model_weights(output.state).non_trainable
    np.testing.assert_allclose(statistics["batch_norm.moving_mean"], 20)
    train = output.metrics["client_work"]["train"]
    assert np.isfinite(train["loss"])
    assert train["examples"] == (4 if name == "fed_recon" else 8)


def test_a_rejected_client_does_not_shrink_an_unweighted_mean():
    process = fed_avg(None)
    state = process.initialize()
    alone, beside = (
        process.get_model_weights(process.next(state, clients).state).trainable["dense.kernel"]
        for clients in ([client(1)], [client(1), client(np.nan)])
    )
    np.testing.assert_array_equal(alone, beside)


@pytest.mark.parametrize("name", ["weighted", "mime_lite", "scaffold", "fed_recon"])
def test_nothing_takes_a_plain_sum_beside_a_secure_aggregator(name):
    key = "model_aggregator_factory" if name == "fed_recon" else "model_aggregator"
    process = BUILDERS[name](
        **{key: learning.secure_aggregator()},
        metrics_aggregator=learning.metrics.secure_sum_then_finalize,
    )
    hansa.test.assert_not_contains_unsecure_aggregation(process.next)
    weights = process.get_model_weights(one_round(process, [client(1e4), client(1.5e4)]).state)
    np.testing.assert_allclose(weights.non_trainable["batch_norm.moving_mean"], 1.25e4)


@pytest.mark.parametrize(
    "secure_sum",
    [
        lambda x: hansa.federated_secure_sum(x, 2**30),
        lambda x: hansa.federated_secure_sum_bitwidth(x, 31),
    ],
)
def test_a_secure_intrinsic_refuses_to_wrap(secure_sum):
    total = hansa.federated_computation(secure_sum, hansa.type_at_clients(np.int32))
    assert total([2**30, 2**30 - 1]) == 2**31 - 1
    with pytest.raises(hansa.ExecutionError, match="would wrap in int32"):
        total([2**30] * 5)


def test_no_clients_own_metrics_go_with_a_private_aggregator():
    noise = Private.gaussian_fixed(1.0, 2, 1.0)
    for factory in (noise, Wrapper(noise)):
        with pytest.raises(ValueError, match="per_client_metrics"):
            algorithms.build_unweighted_fed_avg(
                linear(), SGD, model_aggregator=factory, per_client_metrics=True
            )
    with pytest.raises(ValueError, match="per_client_metrics"):
        algorithms.build_fed_sgd(
            linear(), model_aggregator=weighted(noise), per_client_metrics=True
        )


def test_a_sample_of_metrics_has_no_rejected_client():
    def two(finalizers):
        return learning.metrics.finalize_then_sample(finalizers, sample_size=2)

    process = algorithms.build_weighted_fed_avg(linear(), SGD, metrics_aggregator=two)
    for good in range(3):
        cohort = [client(np.nan)] * 9 + [client(0)] * good
        report = process.next(process.initialize(), cohort).metrics
        assert list(report["client_work"]["train"]["examples"]) == [4] * good
