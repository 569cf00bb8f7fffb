"""An experiment's model in PyTorch."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from benchmarks.peers.job import Array, Job, Table
from benchmarks.peers.torch_unet import UNet3d

EPSILON = 0.001


def loaded(module: nn.Module, values: list[Tensor]) -> nn.Module:
    tensors = [x for x in module.state_dict().values() if x.is_floating_point()]
    for tensor, value in zip(tensors, values, strict=True):
        tensor.copy_(value)
    return module


class Residual(nn.Module):  # type: ignore[misc]
    def __init__(self, layer: Table, weights: Iterator[Tensor]) -> None:
        super().__init__()
        self.main, self.shortcut = (
            nn.Sequential(*make_layers(layer.get(branch, []), weights))
            for branch in ("layers", "shortcut")
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.main(x).add_(self.shortcut(x))


class ChannelsFirst(nn.Module):  # type: ignore[misc]
    """Images come channels-last, and with `keeps_memory` they stay so in memory."""

    def __init__(self, keeps_memory: bool) -> None:
        super().__init__()
        self.keeps_memory = keeps_memory

    def forward(self, x: Tensor) -> Tensor:
        x = x.permute(0, 3, 1, 2)
        return x if self.keeps_memory else x.contiguous()


class Flatten(nn.Module):  # type: ignore[misc]
    """In Keras's order."""

    def forward(self, x: Tensor) -> Tensor:
        return x.permute(0, 2, 3, 1).flatten(1)


class Outputs(nn.Module):  # type: ignore[misc]
    def __init__(self, cells: nn.Module) -> None:
        super().__init__()
        self.cells = cells

    def forward(self, x: Tensor) -> Tensor:
        return self.cells(x)[0]


def padding_of(layer: Table, window: int) -> int:
    """With strides, "same" is then a pixel off Keras's, which would cost PyTorch a copy."""
    return window // 2 if layer.get("padding") == "same" else 0


def make_conv(layer: Table, weights: Iterator[Tensor]) -> nn.Module:
    kernel, size, has_bias = next(weights), layer["kernel_size"], layer.get("use_bias", True)
    inputs, is_depthwise = kernel.shape[2], layer["kind"] == "depthwise_conv2d"
    kernel = kernel.permute(2, 3, 0, 1) if is_depthwise else kernel.permute(3, 2, 0, 1)
    window = size, layer.get("strides", 1), padding_of(layer, size)
    conv = nn.Conv2d(inputs, len(kernel), *window, 1, inputs if is_depthwise else 1, has_bias)
    return loaded(conv, [kernel, next(weights)] if has_bias else [kernel])


def make_cells(layer: Table, kernel: Tensor, recurrent: Tensor, bias: Tensor) -> nn.Module:
    units = layer["units"]
    if layer["kind"] == "lstm":
        lstm = nn.LSTM(len(kernel), units, batch_first=True)
        # PyTorch has a second bias, which would double the first one's rate.
        lstm.bias_hh_l0.requires_grad_(False)
        return loaded(lstm, [kernel.T, recurrent.T, bias, 0 * bias])
    # Keras has the update gate first, and PyTorch the reset gate.
    order = torch.arange(3 * units).view(3, -1)[[1, 0, 2]].flatten()
    values = [part[order] for part in (kernel.T, recurrent.T, *bias)]
    return loaded(nn.GRU(len(kernel), units, batch_first=True), values)


def make_layer(layer: Table, weights: Iterator[Tensor]) -> nn.Module:
    match layer["kind"]:
        case "activation":
            return nn.ReLU(inplace=True)
        case "residual":
            return Residual(layer, weights)
        case "global_average_pool2d":
            return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())
        case "group_norm":
            values = [next(weights) for _ in range(2)]
            return loaded(nn.GroupNorm(layer["groups"], len(values[0]), EPSILON), values)
        case "batch_norm":
            values = [next(weights) for _ in range(4)]
            return loaded(nn.BatchNorm2d(len(values[0]), EPSILON, 1 - layer["momentum"]), values)
        case "flatten":
            return Flatten()
        case "dropout":
            return nn.Dropout(layer["rate"])
        case "max_pool2d":
            size = layer["pool_size"]
            return nn.MaxPool2d(size, layer.get("strides"), padding_of(layer, size))
        case "dense":
            kernel = next(weights)
            return loaded(nn.Linear(*kernel.shape), [kernel.T, next(weights)])
        case "conv2d" | "depthwise_conv2d":
            return make_conv(layer, weights)
        case "embedding":
            return nn.Embedding.from_pretrained(next(weights).clone(), freeze=False)
        case "lstm" | "gru":
            return Outputs(make_cells(layer, next(weights), next(weights), next(weights)))
    raise ValueError(f"this peer has no layer like {layer}")


def make_layers(layers: list[Table], weights: Iterator[Tensor]) -> list[nn.Module]:
    modules = []
    for layer in layers:
        modules.append(make_layer(layer, weights))
        if isinstance(modules[-1], nn.MaxPool2d) and isinstance(modules[-2], nn.ReLU):
            # The other order gives the same, and ReLU then has a quarter of the elements.
            modules[-2:] = modules[-1], nn.ReLU()
        elif "activation" in layer and layer["kind"] != "activation":
            modules.append(nn.ReLU(inplace=True))
    return modules


def make_network(job: Job, channels_last: bool = True) -> nn.Module:
    first = job.layers[0]
    if first["kind"] == "unet3d":
        torch.manual_seed(0)
        unet = UNet3d(first["widths"])
        return unet.to(memory_format=torch.channels_last_3d) if channels_last else unet
    modules = make_layers(job.layers, map(torch.from_numpy, job.weights))
    if first["kind"] == "flatten":
        modules[0] = nn.Flatten()
    elif first["kind"] == "conv2d":
        modules.insert(0, ChannelsFirst(channels_last))
    network = nn.Sequential(*modules)
    return network.to(memory_format=torch.channels_last) if channels_last else network


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """For one label per example, or one per position."""
    if labels.dim() > 1:
        logits, labels = logits.flatten(0, -2), labels.flatten()
    return nn.functional.cross_entropy(logits, labels)


def test_loss(network: nn.Module, job: Job) -> float:
    device = next(network.parameters()).device

    def mean_loss(x: Array, y: Array) -> Tensor:
        inputs, labels = (torch.from_numpy(array).to(device) for array in (x, y))
        return cross_entropy(network(inputs), labels.long())

    network.eval()
    with torch.no_grad():
        loss = job.test_loss(mean_loss)
    network.train()
    return loss
