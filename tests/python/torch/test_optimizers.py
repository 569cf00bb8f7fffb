"""An optimizer of torch.optim takes the steps that it takes in PyTorch."""

import copy
import functools

import numpy as np
import pytest
import torch
from torch import nn, optim

import hansa
from hansa.learning import algorithms, models, optimizers, schedules
from hansa.learning.optimizers._lowered import lower_optimizer
from tests.python.torch.beside_torch import changes, differences, expected_metrics


def loss(output, y):
    """So small that it matters where epsilon is added."""
    return nn.functional.mse_loss(output, y) * 1e-6


@functools.cache
def setting():
    module = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 2))
    # The first is the largest, so that AMSGrad's maximum is not the latest value.
    batches = [(torch.randn(4, 3), torch.randn(4, 2) * scale) for scale in (9, 1, 1, 1, 1, 1)]
    return module, batches, models.from_torch_module(module, batches[0], loss)


def assert_same(process, cohorts, make, rates=None):
    """The rounds on Hansa, and one pass over their batches in PyTorch."""
    module = setting()[0]
    ours, theirs = copy.deepcopy(module), copy.deepcopy(module)
    state, optimizer = process.initialize(), make(theirs.parameters())
    for number, batches in enumerate(cohorts):
        state = process.next(state, [batches]).state
        if rates:
            optimizer.param_groups[0]["lr"] = rates(number)
        expected_metrics(theirs, batches, {"loss": loss}, optimizer)
    process.get_model_weights(state).assign_weights_to(ours)
    wanted = changes(theirs, module)
    assert all(change.abs().max() > 1e-3 for change in wanted.values())
    assert differences(changes(ours, module), wanted, 1e-4) == {}


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (optim.SGD, {"lr": 1e4}),
        (optim.SGD, {"lr": 1e4, "momentum": 0.9, "dampening": 0.3, "weight_decay": 1e-6}),
        (optim.SGD, {"lr": 1e4, "momentum": 0.9, "nesterov": True, "maximize": True}),
        (optim.Adam, {"foreach": True}),
        (optim.Adam, {"lr": 0.02, "betas": (0.8, 0.5), "amsgrad": True, "weight_decay": 1e-6}),
        (optim.Adam, {"lr": 0.02, "weight_decay": 0.5, "decoupled_weight_decay": True}),
        (optim.AdamW, {"lr": torch.tensor(0.05), "eps": 1e-6, "betas": (0.0, 0.9)}),
        (optim.AdamW, {"lr": 0.02, "weight_decay": 0.5, "maximize": True}),
        (optim.RMSprop, {}),
        (optim.RMSprop, {"alpha": 0.8, "centered": True, "momentum": 0.5, "weight_decay": 1e-6}),
    ],
)
def test_a_clients_steps(kind, options):
    _, batches, model = setting()
    make = functools.partial(kind, **options)
    assert_same(algorithms.build_weighted_fed_avg(model, make), [batches], make)


def adamw(parameters):
    return optim.AdamW(parameters, 0.02)


def falling(number):
    return 0.05 / (number + 1)


def test_the_servers_steps_with_and_without_a_schedule():
    _, batches, model = setting()
    cohorts = [[batch] for batch in batches]
    assert_same(algorithms.build_fed_sgd(model, adamw), cohorts, adamw)
    scheduled = optimizers.schedule_learning_rate(adamw, falling)
    assert_same(algorithms.build_fed_sgd(model, scheduled), cohorts, adamw, falling)


@pytest.mark.parametrize("make", [optim.SGD, lambda rate: lambda p: optim.SGD(p, rate)])
def test_a_schedule_of_the_clients_rate(make):
    def rate(number):
        return 2e4 / (number + 1)

    _, batches, model = setting()
    process = algorithms.build_weighted_fed_avg_with_optimizer_schedule(model, rate, make)
    assert_same(process, [batches[:3], batches[3:]], optim.SGD, rate)


class SGD(optim.SGD):
    pass


def scheduled(parameters):
    return optim.lr_scheduler.StepLR(optim.SGD(parameters), 1).optimizer


def hooked(parameters):
    optimizer = optim.SGD(parameters)
    optimizer.register_step_pre_hook(lambda *_: None)
    return optimizer


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (optim.Adagrad, ValueError, "Adagrad is not supported"),
        (SGD, ValueError, "test_optimizers.SGD is not supported"),
        (lambda p: optim.Adam(p, differentiable=True), ValueError, "differentiable=True"),
        (lambda p: optim.Adam([{"params": p, "clip": 1}]), ValueError, "clip=1"),
        (lambda p: optim.Adam([{"params": p[:1]}, {"params": p[1:]}]), ValueError, "param_groups"),
        (lambda p: optim.Adam(x for x in p if x.dim() > 1), ValueError, "param_groups"),
        (scheduled, ValueError, "use schedule_learning_rate"),
        (hooked, ValueError, "hooks"),
        (lambda p: p, TypeError, "must make one of torch.optim"),
        (optim.Adam([nn.Parameter()]), TypeError, "lambda parameters: torch.optim.Adam"),
    ],
)
def test_what_is_not_applied_is_refused(make, error, message):
    with pytest.raises(error, match=message):
        algorithms.build_weighted_fed_avg(setting()[2], make)


@pytest.mark.parametrize("kind", [optim.SGD, optim.Adam, optim.AdamW, optim.RMSprop])
def test_as_a_value_on_numpy_and_in_a_traced_loop(kind):
    make = functools.partial(kind, lr=0.05, weight_decay=0.1)
    first = {"b": np.float32([1, -2]), "a": np.float32([[3]])}
    targets = [np.float32(x) for x in (0, 4, -1)]
    theirs = {name: nn.Parameter(torch.tensor(value)) for name, value in first.items()}
    optimizer = make(theirs.values())
    for target in targets:
        for weight in theirs.values():
            weight.grad = weight.detach() - float(target)
        nn.utils.clip_grad_norm_(theirs.values(), 4)
        optimizer.step()

    def descend(weights, rate, targets, reduce):
        ours = optimizers.from_torch_optimizer(functools.partial(make, lr=9), learning_rate=rate)
        ours = optimizers.with_gradient_clipping(ours, 4)

        def step(carried, target):
            return ours.next(*carried, {name: x - target for name, x in carried[1].items()})

        return reduce(step, targets, (ours.initialize(weights), weights))[1]

    types = {"b": (np.float32, [2]), "a": (np.float32, [1, 1])}
    traced = hansa.local_computation(
        lambda w, rate, y: descend(w, rate, y, hansa.arrays.reduce),
        *(types, np.float32, hansa.SequenceType(np.float32)),
    )
    for ours in descend(first, 0.05, targets, functools.reduce), traced(first, 0.05, targets):
        for name, weight in theirs.items():
            np.testing.assert_allclose(ours[name], weight.detach(), rtol=1e-5)


def test_a_step_has_a_gradient_even_where_the_weights_have_none():
    def moved(gradient):
        optimizer = optimizers.from_torch_optimizer(lambda p: optim.Adam(p, 0.5, eps=1))
        weights = np.float32([1, 1])
        return optimizer.next(optimizer.initialize(weights), weights, gradient)[1].sum()

    # The first step is -rate * g / (|g| + eps).
    np.testing.assert_allclose(hansa.grad(moved)(np.float32([0, 1])), [-0.5, -0.125], rtol=1e-5)


def test_a_schedule_as_the_rate_follows_the_rounds():
    _, batches, model = setting()
    rate = schedules.exponential(2e4, 0.5)
    optimizer = optimizers.from_torch_optimizer(optim.SGD, rate)
    process = algorithms.build_weighted_fed_avg(model, optimizer)
    assert_same(process, [batches[:3], batches[3:]], optim.SGD, rate)
    assert lower_optimizer(optimizer).is_elementwise
