"""Buffers that a step changes, under the builders' defaults."""

import numpy as np
import pytest
import torch
from torch import nn

import hansa
from hansa.learning import algorithms, models, optimizers

SGD = optimizers.build_sgdm(0.1)


def batch(seed):
    x = 30 + 5 * torch.randn(8, 3, generator=torch.Generator().manual_seed(seed))
    return x, (x[:, 0] > 30).long()


def convert(*layers):
    return models.from_torch_module(nn.Sequential(*layers), batch(0), nn.CrossEntropyLoss())


def buffers_after(process, clients):
    state = process.next(process.initialize(), clients).state
    return process.get_model_weights(state).non_trainable


@pytest.mark.filterwarnings("error::UserWarning:hansa")
def test_batch_norm_and_its_counter_are_averaged():
    model = convert(nn.BatchNorm1d(3, momentum=1.0), nn.Linear(3, 2))
    clients = [[batch(0), batch(1)], [batch(2), batch(3)]]
    buffers = buffers_after(algorithms.build_weighted_fed_avg(model, SGD), clients)
    expected = (batch(1)[0].mean(0) + batch(3)[0].mean(0)) / 2
    np.testing.assert_allclose(buffers["0.running_mean"], expected, rtol=1e-5)
    assert buffers["0.num_batches_tracked"] == 2


def test_any_other_buffer_is_averaged():
    torch.manual_seed(0)
    layer = nn.utils.parametrizations.spectral_norm(nn.Linear(3, 2))
    process = algorithms.build_weighted_fed_avg(convert(layer), SGD)
    first = process.get_model_weights(process.initialize()).non_trainable
    last = buffers_after(process, [[batch(0), batch(1)]])
    assert first
    assert not any(np.array_equal(first[name], last[name]) for name in first)


def test_the_counter_of_frozen_statistics_does_not_stand_in_the_way_of_privacy():
    model = convert(nn.BatchNorm1d(3), nn.Linear(3, 2))
    private = hansa.learning.dp_aggregator(0.1, 10)
    with pytest.raises(ValueError, match="statistics"):
        algorithms.build_unweighted_fed_avg(model, SGD, model_aggregator=private)
    process = algorithms.build_unweighted_fed_avg(
        model, SGD, model_aggregator=private, roles={"*.running_*": "frozen"}
    )
    assert buffers_after(process, [[batch(0)]])["0.num_batches_tracked"] == 0
