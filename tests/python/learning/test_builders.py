"""The learning builders without TensorFlow, against NumPy."""

import collections
import subprocess
import sys

import numpy as np
import pytest

import hansa
from hansa._client_state import ClientStateStore
from hansa.learning import algorithms, layers, metrics, models, optimizers, templates

BATCH = collections.OrderedDict(x=(np.float32, [None, 3]), y=(np.float32, [None, 1]))
KERNEL = np.array([[0.5], [-0.25], [0.125]], np.float32)


def linear():
    return models.sequential_model([layers.dense(1, use_bias=False)], BATCH, "mean_squared_error")


def clients():
    random = np.random.default_rng(0)

    def batch(rows):
        return {
            "x": random.random((rows, 3), np.float32),
            "y": random.random((rows, 1), np.float32),
        }

    return [[batch(2), batch(3)], [batch(1)]]


def gradient(kernel, batch):
    return 2 * batch["x"].T @ (batch["x"] @ kernel - batch["y"]) / len(batch["y"])


def descend(batches, rate, pull=0.0, kernel=KERNEL):
    first = kernel
    for batch in batches:
        kernel = kernel - rate * (gradient(kernel, batch) + pull * (kernel - first))
    return kernel


def start(process):
    return process.set_model_weights(process.initialize(), models.ModelWeights([KERNEL], []))


def kernel_of(process, state):
    return process.get_model_weights(state).trainable["dense.kernel"]


def one_round(process):
    return kernel_of(process, process.next(start(process), clients()).state)


def mean(values, weights=(5, 1)):
    return np.average(values, axis=0, weights=weights)


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-6)


SGD = optimizers.build_sgdm(0.1)


@pytest.mark.parametrize(
    ("build", "arguments", "pull", "weights"),
    [
        (algorithms.build_weighted_fed_avg, [SGD], 0, (5, 1)),
        (algorithms.build_unweighted_fed_avg, [SGD], 0, (1, 1)),
        (algorithms.build_weighted_fed_prox, [2.0, SGD], 2, (5, 1)),
        (algorithms.build_unweighted_fed_prox, [2.0, SGD], 2, (1, 1)),
        (algorithms.build_weighted_mime_lite, [SGD], 0, (5, 1)),
        (algorithms.build_unweighted_mime_lite, [SGD], 0, (1, 1)),
        (
            algorithms.build_mime_lite_with_optimizer_schedule,
            [lambda _: 0.1, optimizers.build_sgdm(9.0)],
            0,
            (5, 1),
        ),
    ],
)
def test_a_round_matches_numpy(build, arguments, pull, weights):
    expected = mean([descend(batches, 0.1, pull) for batches in clients()], weights)
    assert_close(one_round(build(linear(), *arguments)), expected)


def test_fed_sgd_steps_along_the_mean_gradient():
    batches = [batch for client in clients() for batch in client]
    slope = mean([gradient(KERNEL, batch) for batch in batches], (2, 3, 1))
    assert_close(one_round(algorithms.build_fed_sgd(linear)), KERNEL - 0.1 * slope)


@pytest.mark.parametrize("factor", [1, 2])
def test_the_schedule_gives_each_round_its_rate(factor):
    process = algorithms.build_weighted_fed_avg_with_optimizer_schedule(
        linear(),
        lambda done: 0.1 / (1 + done.astype(np.float32)),
        lambda rate: optimizers.build_sgdm(rate * factor),
    )
    state, expected = start(process), KERNEL
    for rate in (0.1, 0.05):
        state, measured = process.next(state, clients())
        expected = mean([descend(batches, factor * rate, 0, expected) for batches in clients()])
        assert measured["client_work"]["client_learning_rate"] == pytest.approx(rate)
    assert_close(kernel_of(process, state), expected)


def test_hyperparameters_can_be_changed_between_rounds():
    process = algorithms.build_weighted_fed_avg(linear(), optimizers.build_sgdm(9.0))
    state = start(process)
    hparams = process.get_hparams(state)
    hparams["client_work"]["learning_rate"] = 0.1
    state = process.next(process.set_hparams(state, hparams), clients()).state
    assert isinstance(state, templates.LearningAlgorithmState)
    assert_close(kernel_of(process, state), mean([descend(b, 0.1) for b in clients()]))


class Halving(optimizers.Optimizer):
    """SGD whose rate halves on each step."""

    def initialize(self, specs):
        return {"rate": 0.1}

    def next(self, state, weights, gradients):
        moved = {name: weights[name] - state["rate"] * gradients[name] for name in weights}
        return {"rate": state["rate"] / 2}, moved


def test_an_optimizer_of_ones_own_is_traced():
    process = algorithms.build_weighted_fed_avg(linear(), Halving())
    (first, second), alone = clients()
    expected = mean([descend([second], 0.05, 0, descend([first], 0.1)), descend(alone, 0.1)])
    assert_close(one_round(process), expected)


def test_optimizers_run_eagerly_on_arrays():
    adam = optimizers.build_adam(0.1, epsilon=0.0)
    weights = {"b": np.float32([1, 2]), "a": np.float32(3)}
    state = adam.initialize(weights)
    state, moved = adam.next(state, weights, {"a": None, "b": np.float32([5, -7])})
    assert_close(moved["b"], [0.9, 2.1])
    assert moved["a"] == 3
    assert state["step"] == 1
    assert_close(state["accumulator"]["b"], [0.5, -0.7])
    assert list(adam.get_hparams(state)) == ["learning_rate", "beta_1", "beta_2", "epsilon"]
    assert adam.set_hparams(state, {"beta_1": 0.5})["beta_1"] == 0.5
    with pytest.raises(ValueError, match="gradient is float32"):
        adam.next(state, weights, {"a": None, "b": np.float32([1])})
    with pytest.raises(ValueError, match="learning_rate"):
        optimizers.build_sgdm(-1.0)


def test_a_scheduled_server_optimizer_counts_rounds():
    server = optimizers.schedule_learning_rate(SGD, lambda done: 1 - np.float32(1) * (done > 0))
    process = algorithms.build_weighted_fed_avg(linear(), SGD, server)
    first = process.next(start(process), clients()).state
    second = process.next(first, clients()).state
    assert second.finalizer["round_num"] == 2
    assert_close(kernel_of(process, second), mean([descend(b, 0.1) for b in clients()]))


def test_scaffold_keeps_each_clients_variate_by_id():
    process = algorithms.build_scaffold(linear(), 2, SGD)
    store = ClientStateStore(process.initial_client_state)
    store.run(process.next, start(process), clients(), ids=["ann", "bob"])
    (variate,) = hansa.structure.flatten(hansa.structure.from_container(store.get("bob"), True))
    assert_close(variate, gradient(KERNEL, clients()[1][0]))


def two_layers():
    stack = [layers.dense(2), layers.batch_norm(momentum=0.5), layers.dense(1)]
    return models.sequential_model(stack, BATCH, "mean_squared_error")


def changed_weights(process, state, after):
    before, after = (process.get_model_weights(x) for x in (state, after))
    pairs = zip(before, after, strict=True)
    return {name for old, new in pairs for name in old if np.any(old[name] != new[name])}


@pytest.mark.filterwarnings("error")
def test_statistics_are_averaged_unless_they_are_frozen():
    frozen = algorithms.build_weighted_fed_avg(two_layers(), SGD, average_statistics=False)
    averaged = algorithms.build_weighted_fed_avg(two_layers(), SGD)
    for process in (frozen, averaged):
        state = process.initialize()
        changed = changed_weights(process, state, process.next(state, clients()).state)
        assert any("moving_mean" in name for name in changed) == (process is averaged)


def test_a_role_may_name_a_layer_as_in_an_experiment():
    process = algorithms.build_weighted_fed_avg(two_layers(), SGD, roles={"dense": "frozen"})
    state = process.initialize()
    changed = changed_weights(process, state, process.next(state, clients()).state)
    dense = {name for name in changed if name.startswith("dense")}
    assert dense == {"dense_1.kernel", "dense_1.bias"}


def test_roles_and_per_client_metrics():
    roles = {"dense.*": "frozen", "dense_1.bias": "local"}
    process = algorithms.build_weighted_fed_avg(
        two_layers(), SGD, roles=roles, per_client_metrics=True
    )
    state, store = process.initialize(), ClientStateStore(process.initial_client_state)
    output = store.run(process.next, state, clients(), ids=["ann", "bob"])
    changed = changed_weights(process, state, output.state)
    assert {name for name in changed if name.startswith("dense")} == {"dense_1.kernel"}
    assert [client["metrics"]["examples"] for client in output.clients] == [5, 1]

    evaluate = algorithms.build_evaluation(two_layers(), roles=roles, per_client_metrics=True)
    weights = process.get_model_weights(output.state)
    own, other = (
        evaluate(weights, clients()[:1], [store.get(name)]).clients[0]["loss"]
        for name in ("ann", "nobody")
    )
    assert own != other


def test_evaluation_reports_this_round_and_all_rounds():
    process = algorithms.build_fed_eval(linear())
    state = process.next(start(process), clients()).state
    report = process.next(state, clients()[1:]).metrics["client_work"]["eval"]
    (batch,) = clients()[1]
    assert_close(report["current_round_metrics"]["loss"], (batch["x"] @ KERNEL - batch["y"]) ** 2)
    assert report["total_rounds_metrics"]["examples"] == 7
    assert_close(
        linear().predict(process.get_model_weights(state), batch["x"]), batch["x"] @ KERNEL
    )


def test_a_composed_process_is_fed_avg():
    model = linear()
    weights = model.weights_type
    process = templates.compose_learning_process(
        model.initial_weights,
        templates.build_broadcast_process(weights),
        templates.build_model_delta_client_work(model, SGD, hansa.learning.ClientWeighting.UNIFORM),
        hansa.aggregators.MeanFactory().create(weights.trainable, np.float32),
        templates.build_apply_optimizer_finalizer(optimizers.build_sgdm(1.0), weights),
    )
    assert_close(one_round(process), mean([descend(b, 0.1) for b in clients()], (1, 1)))


def test_metrics_can_be_sampled_or_summed_securely():
    def train_metrics(aggregator):
        process = algorithms.build_weighted_fed_avg(linear(), SGD, metrics_aggregator=aggregator)
        return process.next(start(process), clients()).metrics["client_work"]["train"]

    assert sorted(train_metrics(metrics.finalize_then_sample)["examples"]) == [1, 5]
    secure, plain = train_metrics(metrics.secure_sum_then_finalize), train_metrics(None)
    assert secure["loss"] == pytest.approx(plain["loss"], abs=1e-3)
    assert list(secure["secure_sum_measurements"]) == ["0.0/1048575.0/float64", "0/1048575/int64"]


@pytest.mark.parametrize("ranges", [None, {"loss": (0.0, 9.0)}])
def test_a_secure_sum_of_metrics_does_not_take_nan_for_zero(ranges):
    process = metrics.SecureSumFactory(ranges).create(collections.OrderedDict(loss=np.float32))
    with pytest.raises(Exception, match="total of a metric is NaN"):
        process.next(process.initialize(), [{"loss": 1.0}, {"loss": np.nan}])


def test_a_secure_sum_of_metrics_clips_to_the_given_ranges():
    spec = collections.OrderedDict(count=np.int32, loss=[np.float32, np.float32])
    process = metrics.SecureSumFactory({"count": (0, 3), "loss": [None, (0.0, 1.0)]}).create(spec)
    result = process.next(process.initialize(), [{"count": 5, "loss": [2.0, 2.0]}] * 2).result
    assert result["count"] == 6
    assert result["loss"] == pytest.approx([4, 2])


@pytest.mark.parametrize(
    ("error", "message", "arguments"),
    [
        (TypeError, "model_fn must be", {"model_fn": lambda: 3}),
        (TypeError, "must be an Optimizer", {"client_optimizer_fn": 0.1}),
        (TypeError, "client_weighting", {"client_weighting": "uniform"}),
        (TypeError, "model_aggregator", {"model_aggregator": hansa.aggregators.SumFactory()}),
        (TypeError, "unexpected keyword argument 'role'", {"role": {}}),
        (ValueError, "matches none of the weights", {"roles": {"conv*": "local"}}),
        (ValueError, "a role must be one of", {"roles": {"*": "mine"}}),
        (ValueError, "nothing to train", {"roles": {"*": "frozen"}}),
    ],
)
def test_bad_arguments_are_refused(error, message, arguments):
    with pytest.raises(error, match=message):
        algorithms.build_weighted_fed_avg(
            **{"model_fn": linear(), "client_optimizer_fn": SGD, **arguments}
        )


def test_every_layer_can_be_built():
    images = [
        layers.rescaling(0.5),
        layers.conv2d(4, (3, 1), padding="same", activation="relu"),
        layers.residual([layers.depthwise_conv2d(padding="same"), layers.group_norm(2)]),
        layers.max_pool2d(),
        layers.average_pool2d(2, 1),
        layers.global_average_pool2d(),
        layers.dropout(0.5),
        layers.reshape([2, 2]),
        layers.flatten(),
    ]
    text = [
        layers.embedding(5, 3),
        layers.lstm(2, return_sequences=True),
        layers.gru(4, return_sequences=True),
        layers.attention(2, 2),
        layers.layer_norm(),
        layers.activation("tanh"),
        layers.global_average_pool1d(),
    ]
    for stack, shape in ((images, (6, 6, 1)), (text, (3,))):
        spec = {"x": (np.float32, [None, *shape]), "y": (np.int32, [None])}
        model = models.sequential_model(stack, spec)
        assert model.predict(model.initial_weights(), np.ones((2, *shape), "f")).shape == (2, 4)
    with pytest.raises(ValueError, match="the activation must be one of"):
        layers.dense(1, "gelu")


def test_importing_needs_no_tensorflow():
    code = "import sys, hansa.learning; sys.exit('tensorflow' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True, cwd=hansa.__path__[0] + "/..")


def adaptive(weights, gradient, step, slots, square):
    """Adam's step, where `square` gives the next second moment."""
    first, second = 0.9 * slots[0] + 0.1 * gradient, square(slots[1], gradient**2)
    rate = 0.1 * np.sqrt(1 - 0.99**step) / (1 - 0.9**step)
    return weights - rate * first / (np.sqrt(second) + 1e-3), (first, second)


def adam_rule(w, g, step, slots):
    return adaptive(w, g, step, slots, lambda old, new: 0.99 * old + 0.01 * new)


def yogi_rule(w, g, step, slots):
    return adaptive(w, g, step, slots, lambda old, new: old - 0.01 * np.sign(old - new) * new)


def momentum_rule(w, g, _, slots):
    return w - 0.1 * (0.9 * slots[0] + g), (0.9 * slots[0] + g, 0)


def adagrad_rule(w, g, _, slots):
    return w - 0.1 * g / np.sqrt(slots[1] + g**2 + 1e-3), (0, slots[1] + g**2)


def rmsprop_rule(w, g, _, slots):
    square = 0.9 * slots[1] + 0.1 * g**2
    return w - 0.1 * g / (np.sqrt(square) + 1e-3), (0, square)


MOMENTS = {"beta_2": 0.99, "epsilon": 1e-3}


@pytest.mark.parametrize(
    ("optimizer", "rule", "second_moment"),
    [
        (SGD, lambda w, g, _, slots: (w - 0.1 * g, slots), 0),
        (optimizers.build_sgdm(0.1, 0.9), momentum_rule, 0),
        (optimizers.build_adam(0.1, **MOMENTS), adam_rule, 0),
        (
            optimizers.build_adamw(0.1, **MOMENTS, weight_decay=0.5),
            lambda w, *rest: adam_rule(w * (1 - 0.1 * 0.5), *rest),
            0,
        ),
        (optimizers.build_yogi(0.1, **MOMENTS, initial_preconditioner_value=0.3), yogi_rule, 0.3),
        (optimizers.build_adagrad(0.1, epsilon=1e-3), adagrad_rule, 0.1),
        (optimizers.build_rmsprop(0.1, epsilon=1e-3), rmsprop_rule, 0),
    ],
)
def test_three_steps_match_numpy_on_a_client_and_on_the_server(optimizer, rule, second_moment):
    batches = [batch for client in clients() for batch in client]
    expected, slots = KERNEL.astype(np.float64), (0, second_moment)
    for step, batch in enumerate(batches, start=1):
        expected, slots = rule(expected, gradient(expected, batch), step, slots)

    local = algorithms.build_weighted_fed_avg(linear(), optimizer)
    assert_close(kernel_of(local, local.next(start(local), [batches]).state), expected)
    central = algorithms.build_fed_sgd(linear(), optimizer)
    state = start(central)
    for batch in batches:
        state = central.next(state, [[batch]]).state
    assert_close(kernel_of(central, state), expected)


def test_mime_lite_with_momentum_matches_numpy():
    process = algorithms.build_weighted_mime_lite(linear(), optimizers.build_sgdm(0.1, 0.9))
    state, server, momentum = start(process), KERNEL, 0
    for _ in range(2):
        state, ends = process.next(state, clients()).state, []
        for batches in clients():
            ends.append(server)
            for batch in batches:
                ends[-1] = ends[-1] - 0.1 * (0.9 * momentum + gradient(ends[-1], batch))
        full = mean([gradient(server, batch) for own in clients() for batch in own], (2, 3, 1))
        server, momentum = mean(ends), 0.9 * momentum + full
    assert_close(kernel_of(process, state), server)


def test_scaffold_matches_the_papers_second_option():
    population = 5
    process = algorithms.build_scaffold(linear(), population, SGD)
    store = ClientStateStore(process.initial_client_state)
    state, server, control, own = start(process), KERNEL, 0, [0, 0]
    for _ in range(3):
        state = store.run(process.next, state, clients(), ids=["ann", "bob"]).state
        ends, changes = [], []
        for index, batches in enumerate(clients()):
            ends.append(server)
            for batch in batches:
                ends[-1] = ends[-1] - 0.1 * (gradient(ends[-1], batch) - own[index] + control)
            changes.append((server - ends[-1]) / (0.1 * len(batches)) - control)
            own[index] = own[index] + changes[-1]
        server, control = mean(ends), control + sum(changes) / population
    assert_close(kernel_of(process, state), server)
