"""Optimizers and schedules in a user's own loops, on NumPy's values and on traced arrays."""

import functools
import inspect
import pathlib
import re

import numpy as np
import pytest

import hansa
from hansa import _core
from hansa.learning import algorithms, layers, models, optimizers, schedules
from hansa.learning.optimizers._lowered import lower_optimizer

VECTOR = np.float32([3, -4])
TYPE = hansa.TensorType(np.float32, [2])
TARGETS = [np.float32(x) for x in (0, 2, -1)]
# Each puts a vector in its containers, and takes it out.
CONTAINERS = {
    "array": (lambda x: x, lambda x: x),
    "list": (lambda x: [x], lambda x: x[0]),
    "nested": (
        lambda x: {"z": {"w": x[:1]}, "a": (x[1:],)},
        lambda x: np.concatenate([x["z"]["w"], x["a"][0]]),
    ),
}


def descend(optimizer, vector, targets, reduce, container="array"):
    wrap, unwrap = CONTAINERS[container]

    def step(carried, target):
        return optimizer.next(*carried, wrap(unwrap(carried[1]) - target))

    weights = wrap(vector)
    return unwrap(reduce(step, targets, (optimizer.initialize(weights), weights))[1])


@pytest.mark.parametrize("container", CONTAINERS)
def test_momentum_with_decay_and_clipping_whose_numbers_are_traced(container):
    wanted, velocity = VECTOR, 0
    for target in TARGETS:
        gradient = wanted - target
        velocity = 0.9 * velocity + gradient * min(1, 4 / np.linalg.norm(gradient)) + 0.5 * wanted
        wanted = wanted - 0.1 * velocity

    def train(vector, numbers, targets, reduce=hansa.arrays.reduce):
        rate, momentum, decay, norm = numbers
        optimizer = optimizers.build_sgdm(rate, momentum, weight_decay=decay, clip_norm=norm)
        return descend(optimizer, vector, targets, reduce, container)

    types = TYPE, (np.float64, np.float32, np.float32, np.int32), hansa.SequenceType(np.float32)
    traced = hansa.local_computation(lambda w, numbers, y: train(w, numbers, y), *types)
    for function in traced, functools.partial(train, reduce=functools.reduce):
        np.testing.assert_allclose(function(VECTOR, (0.1, 0.9, 0.5, 4), TARGETS), wanted, rtol=1e-5)


@pytest.mark.parametrize("kind", ["sgd", "adam", "adamw", "yogi", "adagrad", "rmsprop"])
def test_a_traced_loop_takes_the_same_steps_and_has_their_gradient(kind):
    def loss(vector, rate, targets=TARGETS, reduce=functools.reduce):
        optimizer = optimizers.build_optimizer(kind, learning_rate=rate, clip_norm=4)
        return np.sum(descend(optimizer, vector, targets, reduce) ** 2)

    @hansa.local_computation(TYPE, np.float32, hansa.SequenceType(np.float32))
    def traced(vector, rate, targets):
        return loss(vector, rate, targets, hansa.arrays.reduce)

    assert traced(VECTOR, 0.1, TARGETS) == pytest.approx(loss(VECTOR, 0.1), rel=1e-6)
    wide, nudge = VECTOR.astype(np.float64), np.array([2**-10, 0])
    by_weights, by_rate = hansa.grad(loss, (0, 1))(wide, np.float32(0.125))
    slope = (loss(wide + nudge, 0.125) - loss(wide - nudge, 0.125)) * 2**9
    assert by_weights[0] == pytest.approx(slope, rel=1e-4)
    slope = (loss(wide, 0.125 + 2**-10) - loss(wide, 0.125 - 2**-10)) * 2**9
    assert by_rate == pytest.approx(slope, rel=1e-4)
    # The first gradient of this weight is zero, where a root has no derivative.
    assert np.isfinite(hansa.grad(loss)(np.float32([0, 1]), np.float32(0.1))).all()


@pytest.mark.parametrize(
    ("schedule", "rates"),
    [
        (schedules.constant(2, warmup_rounds=4), [0.5, 1, 1.5, 2, 2]),
        (schedules.exponential(2, 0.5, every=2), [2, 2, 1, 1, 0.5]),
        (schedules.cosine(2, rounds=3, final_fraction=0.2), [2, 1.6, 0.8, 0.4, 0.4]),
        (schedules.inverse_sqrt(2), 2 / np.sqrt([1, 2, 3, 4, 5])),
    ],
    ids=repr,
)
def test_a_schedule_takes_a_round_that_is_plain_or_traced(schedule, rates):
    traced = hansa.local_computation(lambda done: (schedule(done), schedule(1)), np.int64)
    assert [schedule(done) for done in range(5)] == pytest.approx(rates)
    assert [traced(done) for done in range(5)] == [(schedule(n), schedule(1)) for n in range(5)]
    parameters = list(inspect.signature(getattr(schedules, schedule.kind)).parameters.values())
    defaults = [(x.name, None if x.default is x.empty else x.default) for x in parameters[1:]]
    assert defaults == _core.learning.schedule_defaults(schedule.kind)

    @hansa.local_computation(hansa.SequenceType(np.float32))
    def total(steps):
        optimizer = optimizers.build_sgdm(schedule)
        first = optimizer.initialize(np.float32(0)), np.float32(0)
        return hansa.arrays.reduce(lambda both, g: optimizer.next(*both, g), steps, first)[1]

    assert total([-1.0] * 5) == pytest.approx(sum(rates))


def test_a_schedule_is_applied_or_refused():
    batch = {"x": (np.float32, [None, 1]), "y": (np.int32, [None])}
    model = models.sequential_model([layers.dense(2)], batch)
    rate = schedules.cosine(0.1, 5)
    scheduled = optimizers.with_weight_decay(optimizers.build_sgdm(rate), 0.1)
    process = algorithms.build_weighted_fed_avg(model, scheduled)
    state, data = process.initialize(), [[{"x": [[1.0]], "y": [0]}] * 2]
    for done in range(2):
        state, metrics = process.next(state, data)
        assert metrics["client_work"]["client_learning_rate"] == rate(done)
    with pytest.raises(ValueError, match="already has a schedule"):
        algorithms.build_weighted_fed_avg_with_optimizer_schedule(model, rate, lambda _: scheduled)
    with pytest.raises(ValueError, match="same rate in every round"):
        algorithms.build_fed_recon_eval(
            model, reconstruction_optimizer_fn=scheduled, roles={"*bias": "local"}
        )
    with pytest.raises(ValueError, match="rounds"):
        schedules.cosine(0.1, 0)
    with pytest.raises(ValueError, match="whole numbers from 0"):
        rate(-1)
    with pytest.raises(ValueError, match="norm must be above 0"):
        optimizers.with_gradient_clipping(scheduled, 0)


class Halving(optimizers.Optimizer):
    def initialize(self, specs):
        return ()

    def next(self, state, weights, gradients):
        return state, weights / 2


def test_only_known_rules_are_elementwise_through_every_wrapper():
    traced_rate = optimizers.build_adam(np.array(0.1, np.float32))
    for inner, wanted in (optimizers.build_sgdm(), True), (traced_rate, True), (Halving(), False):
        scheduled = optimizers.schedule_learning_rate(inner, lambda _: 0.1)
        for optimizer in inner, scheduled, optimizers.with_gradient_clipping(inner, 1):
            lowered = lower_optimizer(optimizer)
            assert optimizer._is_elementwise == lowered.is_elementwise == wanted
            assert lowered.without_hparams().is_elementwise == wanted
    assert lower_optimizer(optimizers.build_sgdm(schedules.constant(1), clip_norm=1)).is_elementwise


@pytest.mark.parametrize(
    "optimizer",
    [Halving(), optimizers.build_adam(0.1), optimizers.build_sgdm(schedules.constant(1))],
)
def test_weights_may_take_themselves_through_any_optimizer(optimizer):
    class Weights:
        def _through_optimizer(self, *arguments):
            return arguments

    assert optimizer.initialize(Weights()) == (optimizer,)
    assert optimizer.next("s", Weights(), "g") == (optimizer, "s", "g")
    assert optimizer.next(gradients="g", weights=Weights(), state="s") == (optimizer, "s", "g")


def test_the_manuals_program():
    page = (pathlib.Path(__file__).parents[3] / "docs" / "python-learning.md").read_text("utf-8")
    programs = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    (program,) = [text for text in programs if "schedules.cosine" in text]
    exec(program, {})
