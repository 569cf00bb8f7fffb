"""PyTorch's usual models, written as people write them."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

Norm = Callable[[int], nn.Module]


def mlp() -> nn.Module:
    return nn.Sequential(
        nn.Flatten(),
        nn.Linear(784, 200),
        nn.ReLU(),
        nn.Linear(200, 200),
        nn.ReLU(),
        nn.Linear(200, 10),
    )


def cnn() -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(1, 32, 5, padding=2),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(32, 64, 5, padding=2),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(64 * 7 * 7, 512),
        nn.ReLU(),
        nn.Linear(512, 10),
    )


def group_norm(channels: int) -> nn.Module:
    return nn.GroupNorm(2, channels)


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, norm: Norm) -> None:
        super().__init__()
        stride = outputs // inputs
        self.main = nn.Sequential(
            nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False),
            norm(outputs),
            nn.ReLU(inplace=True),
            nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False),
            norm(outputs),
        )
        self.shortcut = nn.Sequential()
        if stride > 1:
            self.shortcut.extend([nn.Conv2d(inputs, outputs, 1, stride, bias=False), norm(outputs)])

    def forward(self, x: Tensor) -> Tensor:
        out = self.main(x)
        out += self.shortcut(x)
        return out.relu_()


def resnet18(norm: Norm, width: int = 64, small_stem: bool = False) -> nn.Module:
    """He et al. 2016. With `small_stem`, the form for CIFAR, whose first layer keeps the size."""
    window, stride = (3, 1) if small_stem else (7, 2)
    widths = [width * factor for factor in (1, 1, 1, 2, 2, 4, 4, 8, 8)]
    return nn.Sequential(
        nn.Conv2d(3, width, window, stride, window // 2, bias=False),
        norm(width),
        nn.ReLU(inplace=True),
        nn.Identity() if small_stem else nn.MaxPool2d(3, 2, 1),
        *(_Block(widths[at], widths[at + 1], norm) for at in range(8)),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(8 * width, 10),
    )


class CharacterLstm(nn.Module):
    """McMahan et al. 2017's model of Shakespeare."""

    def __init__(self, characters: int = 90, units: int = 256) -> None:
        super().__init__()
        self.embedding = nn.Embedding(characters, 8)
        self.lstm = nn.LSTM(8, units, num_layers=2, batch_first=True)
        self.head = nn.Linear(units, characters)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.lstm(self.embedding(x))[0])


class _Adapted(nn.Module):
    """A linear layer with a low-rank adapter (Hu et al. 2022)."""

    def __init__(self, width: int, rank: int) -> None:
        super().__init__()
        self.base = nn.Linear(width, width)
        self.lora_a = nn.Parameter(torch.randn(rank, width) / width**0.5)
        self.lora_b = nn.Parameter(torch.zeros(width, rank))

    def forward(self, x: Tensor) -> Tensor:
        return self.base(x) + (x @ self.lora_a.T @ self.lora_b.T) * 2


class _Decoder(nn.Module):
    def __init__(self, width: int, heads: int, rank: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm = nn.LayerNorm(width)
        self.query, self.value = _Adapted(width, rank), _Adapted(width, rank)
        self.key, self.out = nn.Linear(width, width), nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x: Tensor) -> Tensor:
        batch, steps, width = x.shape
        normal = self.norm(x)
        parts = (
            layer(normal).view(batch, steps, self.heads, -1).transpose(1, 2)
            for layer in (self.query, self.key, self.value)
        )
        mixed = functional.scaled_dot_product_attention(*parts, is_causal=True)
        x = x + self.out(mixed.transpose(1, 2).reshape(batch, steps, width))
        return x + self.mlp(x)


class LoraTransformer(nn.Module):
    """A language model whose head is tied to its embedding. Only the adapters are trained."""

    def __init__(
        self, tokens: int = 1000, steps: int = 64, width: int = 128, layers: int = 4
    ) -> None:
        super().__init__()
        self.embedding = nn.Embedding(tokens, width)
        nn.init.normal_(self.embedding.weight, std=0.1)
        self.positions = nn.Parameter(torch.randn(steps, width) / 10)
        self.layers = nn.Sequential(*(_Decoder(width, 4, 8) for _ in range(layers)))
        self.norm = nn.LayerNorm(width)
        self.head = nn.Linear(width, tokens, bias=False)
        self.head.weight = self.embedding.weight
        for name, parameter in self.named_parameters():
            parameter.requires_grad_("lora" in name)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.norm(self.layers(self.embedding(x) + self.positions)))


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """For one label per example, or one per step."""
    return functional.cross_entropy(logits.flatten(0, -2), labels.flatten())
