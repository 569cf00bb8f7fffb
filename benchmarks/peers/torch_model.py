"""An experiment's model and optimizer in PyTorch."""

from collections.abc import Iterable, Iterator

import torch
from torch import Tensor, nn

from benchmarks.peers.job import Array, Job, Table


def loaded(module: nn.Module, values: Iterable[Tensor]) -> nn.Module:
    for parameter, value in zip(module.parameters(), values, strict=True):
        parameter.data.copy_(value)
    return module


def choose_device(job: Job) -> torch.device:
    """Also sets PyTorch to its fastest in full float32."""
    torch.set_num_threads(job.threads)
    torch.set_flush_denormal(True)
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    return torch.device("cpu" if job.gpu is None else f"cuda:{job.gpu}")


def wait_for(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)


class Residual(nn.Module):  # type: ignore[misc]
    def __init__(self, layer: Table, weights: Iterator[Tensor]) -> None:
        super().__init__()
        self.main, self.shortcut = (
            nn.Sequential(*(make_layer(one, weights) for one in layer.get(branch, [])))
            for branch in ("layers", "shortcut")
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.main(x) + self.shortcut(x)


def padding_of(layer: Table, window: int) -> int:
    """With strides, "same" is then a pixel off Keras's, which would cost PyTorch a copy."""
    return window // 2 if layer.get("padding") == "same" else 0


def make_layer(layer: Table, weights: Iterator[Tensor]) -> nn.Module:
    match layer["kind"]:
        case "activation":
            return nn.ReLU(inplace=True)
        case "residual":
            return Residual(layer, weights)
        case "global_average_pool2d":
            return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())
        case "group_norm":
            scale = next(weights)
            return loaded(nn.GroupNorm(layer["groups"], len(scale), 0.001), [scale, next(weights)])
        case "flatten":
            return nn.Flatten()
        case "dropout":
            return nn.Dropout(layer["rate"])
        case "max_pool2d":
            size = layer["pool_size"]
            return nn.MaxPool2d(size, layer.get("strides"), padding_of(layer, size))
        case "dense":
            kernel = next(weights)
            return loaded(nn.Linear(*kernel.shape), [kernel.T, next(weights)])
        case "conv2d":
            kernel = next(weights).permute(3, 2, 0, 1)
            size, has_bias = layer["kernel_size"], layer.get("use_bias", True)
            window = size, layer.get("strides", 1), padding_of(layer, size)
            conv = nn.Conv2d(kernel.shape[1], len(kernel), *window, bias=has_bias)
            return loaded(conv, [kernel, next(weights)] if has_bias else [kernel])
        case "embedding":
            return nn.Embedding.from_pretrained(next(weights).clone(), freeze=False)
        case "lstm":
            kernel, recurrent, bias = next(weights), next(weights), next(weights)
            lstm = nn.LSTM(len(kernel), layer["units"], batch_first=True)
            # PyTorch has a second bias, which would double the first one's rate.
            lstm.bias_hh_l0.requires_grad_(False)
            return loaded(lstm, [kernel.T, recurrent.T, bias, 0 * bias])
    raise ValueError(f"this peer has no layer like {layer}")


class Network(nn.Module):  # type: ignore[misc]
    """Images stay channels-last in memory, which is PyTorch's faster layout on a CPU."""

    def __init__(self, job: Job) -> None:
        super().__init__()
        weights = map(torch.from_numpy, job.weights)
        self.layers = nn.ModuleList(make_layer(layer, weights) for layer in job.layers)
        self.steps = [
            (layer["kind"], module, "activation" in layer and layer["kind"] != "activation")
            for layer, module in zip(job.layers, self.layers, strict=True)
        ]
        self.to(memory_format=torch.channels_last)

    def forward(self, x: Tensor) -> Tensor:
        channels_first = False
        for kind, module, has_relu in self.steps:
            if kind == "conv2d" and not channels_first:
                x, channels_first = x.permute(0, 3, 1, 2), True
            elif kind == "flatten" and channels_first:
                x = x.permute(0, 2, 3, 1)
            x = module(x)[0] if kind == "lstm" else module(x)
            if has_relu:
                x = x.relu_()
        return x

    def loss(self, x: Tensor, y: Tensor) -> Tensor:
        logits = self(x)
        if y.dim() > 1:
            logits, y = logits.flatten(0, 1), y.flatten()
        return nn.functional.cross_entropy(logits, y)

    def test_loss(self, job: Job) -> float:
        device = next(self.parameters()).device

        def mean_loss(x: Array, y: Array) -> float:
            inputs, labels = (torch.from_numpy(array).to(device) for array in (x, y))
            return float(self.loss(inputs, labels.long()))

        self.eval()
        with torch.no_grad():
            return job.test_loss(mean_loss)


def make_optimizer(table: Table, parameters: Iterable[Tensor]) -> torch.optim.Optimizer:
    trained = [parameter for parameter in parameters if parameter.requires_grad]
    if table["kind"] == "adam":
        return torch.optim.Adam(trained, table["learning_rate"], eps=1e-7, fused=True)
    return torch.optim.SGD(trained, table["learning_rate"], table.get("momentum", 0))
