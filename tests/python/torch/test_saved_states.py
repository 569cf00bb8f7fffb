"""The processes of converted modules go on from states of format version 1."""

import numpy as np
import pytest
from torch import nn

import hansa
from hansa.learning import algorithms, models, optimizers
from tests.python.saved_states import CLIENTS, load, resume, this_round_and_all

CROSS_ENTROPY = nn.CrossEntropyLoss()


class WithSpare(nn.Module):
    def __init__(self):
        super().__init__()
        self.spare, self.used = nn.Linear(2, 2), nn.Linear(3, 2)

    def forward(self, x):
        return self.used(x)


def percent(output, y):
    return 100 * (output.argmax(1) == y).float().mean()


def model(loss=CROSS_ENTROPY):
    return models.from_torch_module(WithSpare(), CLIENTS[0][0], loss, [percent])


def decaying():
    return optimizers.build_adamw(0.1, weight_decay=0.5)


def torch_adamw():
    return algorithms.build_weighted_fed_avg(model(), decaying(), decaying())


def torch_mime_lite():
    return algorithms.build_weighted_mime_lite(model(), decaying())


def torch_private():
    noisy = hansa.learning.dp_aggregator(0.1, 3)
    return algorithms.build_unweighted_fed_avg(model(), decaying(), model_aggregator=noisy)


def torch_cross_entropy():
    return algorithms.build_fed_eval(model())


def torch_two_means():
    return algorithms.build_fed_eval(model(lambda x, _: x.abs().mean() + x.square().mean() / 2))


def torch_sum():
    return algorithms.build_fed_eval(model(nn.CrossEntropyLoss(reduction="sum")))


def torch_formula():
    return algorithms.build_fed_eval(model(lambda x, y: CROSS_ENTROPY(x, y) + x.square().mean()))


def moved(before, after):
    """The layers whose weights differ."""
    old, new = (state.global_model_weights.trainable for state in (before, after))
    return {name.partition(".")[0] for name in old if not np.array_equal(old[name], new[name])}


@pytest.mark.parametrize("make", [torch_adamw, torch_mime_lite, torch_private])
def test_a_parameter_with_no_gradient_keeps_its_slots_and_stays(make):
    state, output = resume(make)
    assert moved(state, output.state) == {"used"}


def test_it_stays_under_a_schedule_and_the_hyperparameters_are_still_there():
    scheduled = algorithms.build_weighted_fed_avg_with_optimizer_schedule(
        model(), lambda _: np.float32(0.1), optimizers.build_adamw
    )
    state = scheduled.initialize()
    assert moved(state, scheduled.next(state, CLIENTS).state) == {"used"}

    process = torch_adamw()
    state = load("torch_adamw", process.initialize())
    hparams = process.get_hparams(state)
    hparams["finalizer"]["learning_rate"] = 0.0
    assert moved(state, process.next(process.set_hparams(state, hparams), CLIENTS).state) == set()


@pytest.mark.filterwarnings("error:.*total_rounds_metrics")
@pytest.mark.parametrize("make", [torch_cross_entropy, torch_two_means])
def test_the_totals_of_all_rounds_go_on(make):
    few = this_round_and_all(resume(make, CLIENTS[:1])[1])
    saved, _ = this_round_and_all(resume(make)[1])
    assert [metrics["num_examples"] for metrics in few] == [4, 16]
    for name in ("loss", "percent"):
        assert few[1][name] == pytest.approx((3 * saved[name] + few[0][name]) / 4, rel=1e-5)


@pytest.mark.parametrize("make", [torch_sum, torch_formula])
def test_totals_that_meant_something_else_start_anew_with_a_warning(make):
    with pytest.warns(UserWarning, match="loss, num_examples, percent in total_rounds_metrics"):
        _, output = resume(make)
    now, overall = this_round_and_all(output)
    assert overall == now


def test_totals_of_other_metrics_are_refused():
    bare = models.from_torch_module(WithSpare(), CLIENTS[0][0], CROSS_ENTROPY)
    with pytest.raises(TypeError, match="does not fit the structure"):
        load("torch_cross_entropy", algorithms.build_fed_eval(bare).initialize())
