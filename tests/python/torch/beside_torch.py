"""Trains a module on Hansa and in PyTorch, and compares."""

import copy

import pytest
import torch

from hansa.learning import algorithms, models, optimizers


def train(model, batches, rate):
    """The weights and the metrics after one client's pass."""
    process = algorithms.build_weighted_fed_avg(
        model, optimizers.build_sgdm(rate), average_statistics=True
    )
    state, metrics = process.next(process.initialize(), [batches])
    return process.get_model_weights(state), metrics["client_work"]["train"]


def forward(module, x):
    if isinstance(x, dict):
        return module(**x)
    return module(*x) if isinstance(x, tuple) else module(x)


def expected_metrics(module, batches, measures, optimizer=None):
    sums = dict.fromkeys(measures, 0.0)
    for x, y in batches:
        output = forward(module, copy.deepcopy(x))
        for name, measure in measures.items():
            sums[name] += measure(output, y).float().mean().item() * len(y)
        if optimizer:
            optimizer.zero_grad()
            measures["loss"](output, y).backward()
            optimizer.step()
    count = sum(len(y) for _, y in batches)
    return {name: total / count for name, total in sums.items()} | {"num_examples": count}


def differences(actual, expected, tolerance):
    """The tensors whose error is above that share of their largest element."""
    errors = {
        name: ((actual[name] - tensor).abs().max() / (tensor.abs().max() + 1e-3)).item()
        for name, tensor in expected.items()
    }
    return {name: error for name, error in errors.items() if not error <= tolerance}


def changes(module, start):
    first = start.state_dict()
    return {n: t - first[n] for n, t in module.state_dict().items() if t.is_floating_point()}


def check(module, batches, loss, metrics=None, rate=0.05, tolerance=1e-3):
    """Compares gradients, a pass of SGD with its metrics, and evaluation. Gives the model."""
    measures = {"loss": loss, **(metrics or {})}
    model = models.from_torch_module(module, batches[0], loss, metrics or {})

    # A high rate keeps the gradient's digits in the difference of the weights.
    for own_batches, own_rate in ((batches[:1], 1024), (batches, rate)):
        weights, measured = train(model, own_batches, own_rate)
        ours, theirs = copy.deepcopy(module), copy.deepcopy(module)
        weights.assign_weights_to(ours)
        optimizer = torch.optim.SGD(theirs.parameters(), own_rate)
        expected = expected_metrics(theirs, own_batches, measures, optimizer)
        assert dict(measured) == pytest.approx(expected, rel=1e-4, abs=1e-5)
        wanted = changes(theirs, module)
        assert any(change.any() for change in wanted.values())
        scale = max(own_rate, 1)
        actual, wanted = (
            {n: t / scale for n, t in x.items()} for x in (changes(ours, module), wanted)
        )
        errors = differences(actual, wanted, tolerance)
        assert not errors, errors

    evaluated = algorithms.build_evaluation(model)(weights, [batches])
    expected = expected_metrics(ours.eval(), batches, measures)
    assert dict(evaluated) == pytest.approx(expected, rel=1e-4, abs=1e-5)
    return model
