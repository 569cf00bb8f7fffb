"""Convolution, pooling and resizing in three dimensions."""

import pytest
import torch
from torch import nn
from torch.nn import functional as fn

from hansa.learning import models
from tests.python.torch.beside_torch import check
from tests.python.torch.test_lengths import assert_trains_alike
from tests.python.torch.test_operators import Then, compare, each


def as_volumes(function):
    return lambda x: function(torch.cat([x, x.flip(2), -x], 3).unflatten(3, (3, 5)))


def on_volumes(layer):
    return Then(lambda x, layer: as_volumes(layer)(x), layer)


def test_convolutions():
    layers = {
        "plain": nn.Conv3d(4, 3, 3, padding=1),
        "strided": nn.Conv3d(4, 2, (2, 1, 3), (2, 1, 2), (1, 0, 1), bias=False),
        "dilated": nn.Conv3d(4, 6, 2, dilation=(3, 1, 2), groups=2),
        "depthwise": nn.Conv3d(4, 4, (3, 2, 2), groups=4),
        "tiles": nn.ConvTranspose3d(4, 3, (2, 1, 3), (2, 1, 3)),
        "overlapping": nn.ConvTranspose3d(4, 2, 3, 2, 1, (1, 0, 1), groups=2),
        "gaps": nn.ConvTranspose3d(4, 2, 2, 2, output_padding=1),
    }
    compare({name: on_volumes(layer) for name, layer in layers.items()}, fixed=True)


@pytest.mark.parametrize("turned", [False, True])
def test_pooling_and_resizing(turned):
    cases = {
        "max": each(nn.MaxPool3d(2), nn.MaxPool3d(3, 2, 1, ceil_mode=True)),
        "dilated": nn.MaxPool3d(2, 1, 1, (3, 1, 2)),
        "average": each(
            nn.AvgPool3d(2),
            nn.AvgPool3d(3, 2, 1, ceil_mode=True),
            nn.AvgPool3d(3, 2, 1, count_include_pad=False),
        ),
        "adaptive": each(
            nn.AdaptiveAvgPool3d(1),
            nn.AdaptiveAvgPool3d((4, 1, 2)),
            nn.AdaptiveMaxPool3d((4, 2, 2)),
        ),
        "resized": each(nn.Upsample(scale_factor=2), nn.Upsample((4, 5, 7), mode="trilinear")),
    }
    compare({name: as_volumes(case) for name, case in cases.items()}, turned, fixed=True)


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.down = nn.Sequential(
            nn.Conv3d(1, 4, 3, padding=1, bias=False), nn.InstanceNorm3d(4), nn.ELU()
        )
        self.low = nn.Sequential(
            nn.MaxPool3d(2), nn.Conv3d(4, 6, 3, padding=1, bias=False), nn.BatchNorm3d(6)
        )
        self.up, self.head = nn.ConvTranspose3d(6, 4, 2, 2), nn.Conv3d(8, 3, 1)

    def forward(self, x):
        x = self.down(x)
        return self.head(torch.cat([x, self.up(self.low(x))], 1))


def scans(*shapes):
    return [(torch.randn(n, 1, *size), torch.randint(3, (n, *size))) for n, *size in shapes]


def test_a_u_net():
    check(UNet(), scans((3, 4, 6, 8), (1, 4, 6, 8)), fn.cross_entropy)


def test_a_u_net_on_scans_of_several_sizes():
    module, batches = UNet(), scans((2, 4, 6, 8), (1, 8, 4, 4), (3, 6, 10, 4))
    model = models.from_torch_module(module, batches[0], fn.cross_entropy, variable_axes=[2, 3, 4])
    assert_trains_alike(model, module, batches, lambda m, b: fn.cross_entropy(m(b[0]), b[1]))
