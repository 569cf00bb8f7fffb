"""Hansa's gradient of a step's gradients, against PyTorch's."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

from hansa.learning import _nest, models
from tests.python.steps import Step


class Recurrent(nn.Module):
    def __init__(self, kind):
        super().__init__()
        self.cell, self.head = kind(5, 3, batch_first=True), nn.Linear(3, 2)

    def forward(self, x):
        return self.head(self.cell(x[:, 0])[0][:, -1])


def convolutional():
    layers = nn.Conv2d(2, 3, 2, bias=False), nn.BatchNorm2d(3), nn.ReLU(), nn.MaxPool2d(2)
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(12, 2))


def dense():
    return nn.Sequential(
        nn.Flatten(), nn.Linear(50, 3), nn.GELU(), nn.LayerNorm(3), nn.Linear(3, 2)
    )


def binary(output, y):
    return functional.binary_cross_entropy(output[:, 0].sigmoid(), y.float())


def with_logits(output, y):
    return functional.binary_cross_entropy_with_logits(output[:, 0], y.float())


@pytest.mark.parametrize(
    ("make", "loss"),
    [
        (convolutional, functional.cross_entropy),
        (dense, binary),
        (lambda: Recurrent(nn.LSTM), with_logits),
        (lambda: Recurrent(nn.GRU), functional.cross_entropy),
    ],
)
def test_the_gradient_of_the_squared_norm_of_the_gradients(make, loss):
    torch.manual_seed(0)
    net, x, y = make(), torch.randn(4, 2, 5, 5), torch.tensor([0, 1, 1, 0])
    step = Step(models.from_torch_module(net, (x, y), loss), (x.numpy(), y.numpy()))
    found = step.gradients(
        lambda result: sum((one * one).sum() for one in _nest.flatten(result["gradients"]))
    )
    weights = list(net.parameters())
    first = torch.autograd.grad(loss(net(x), y), weights, create_graph=True)
    second = torch.autograd.grad(sum((one * one).sum() for one in first), weights)
    for mine, other in zip(found, second, strict=True):
        np.testing.assert_allclose(mine, other, rtol=2e-3, atol=2e-5)
