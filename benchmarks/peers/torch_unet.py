"""A small 3-D U-Net (Çiçek et al. 2016), as medical imaging trains them."""

import itertools

import torch
from torch import Tensor, nn


def block(inputs: int, outputs: int) -> nn.Module:
    layers = []
    for before in (inputs, outputs):
        conv = nn.Conv3d(before, outputs, 3, padding=1, bias=False)
        layers += [conv, nn.BatchNorm3d(outputs, momentum=0.9), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers)


class UNet3d(nn.Module):  # type: ignore[misc]
    def __init__(self, widths: list[int]) -> None:
        super().__init__()
        self.down = nn.ModuleList(itertools.starmap(block, itertools.pairwise([1, *widths])))
        rising = list(itertools.pairwise(reversed(widths)))
        self.up = nn.ModuleList(nn.ConvTranspose3d(wide, narrow, 2, 2) for wide, narrow in rising)
        self.join = nn.ModuleList(block(2 * narrow, narrow) for _, narrow in rising)
        self.head = nn.Conv3d(widths[0], 2, 1)

    def forward(self, x: Tensor) -> Tensor:
        """Gives two logits for each voxel, on the last axis."""
        levels: list[Tensor] = []
        for down in self.down:
            levels.append(down(nn.functional.max_pool3d(levels[-1], 2) if levels else x))
        x = levels.pop()
        for up, join in zip(self.up, self.join, strict=True):
            x = join(torch.cat([levels.pop(), up(x)], 1))
        return self.head(x).permute(0, 2, 3, 4, 1)
