"""Federated averaging as a careful PyTorch user would write it: the baseline of `make bench`.

It reads the same experiment file as Hansa, as far as the benchmarks use it. All data is float32 in
memory before the clock starts, one model and one optimizer serve every client, there is no
DataLoader, and unlike Hansa it computes no training metrics and looks for no NaN.
"""

import argparse
import gzip
import time
import tomllib
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

Table = dict[str, Any]


def read_idx(folder: Path, name: str) -> Tensor:
    path = folder / name
    content = (
        path.read_bytes()
        if path.exists()
        else gzip.decompress((folder / f"{name}.gz").read_bytes())
    )
    rank = content[3]
    shape = np.frombuffer(content, ">u4", count=rank, offset=4)
    return torch.tensor(np.frombuffer(content, np.uint8, offset=4 + 4 * rank).reshape(shape))


def read_split(folder: Path, split: str) -> tuple[Tensor, Tensor]:
    images = read_idx(folder, f"{split}-images-idx3-ubyte")
    return images.unsqueeze(1) / 255, read_idx(folder, f"{split}-labels-idx1-ubyte").long()


def make_layer(layer: Table, inputs: int) -> nn.Module:
    match layer["kind"]:
        case "flatten":
            return nn.Flatten()
        case "dense":
            return nn.Linear(inputs, layer["units"])
        case "conv2d":
            padding = layer.get("padding", "valid")
            return nn.Conv2d(inputs, layer["filters"], layer["kernel_size"], padding=padding)
        case "max_pool2d":
            return nn.MaxPool2d(layer["pool_size"])
    raise ValueError(f"the baseline has no layer like {layer}")


def make_model(layers: list[Table], batch: Tensor) -> nn.Module:
    model = nn.Sequential()
    for layer in layers:
        model.append(make_layer(layer, model(batch).shape[1]))
        if "activation" in layer:
            model.append({"relu": nn.ReLU(inplace=True)}[layer["activation"]])
    for weight in model.parameters():
        if weight.dim() > 1:
            nn.init.xavier_uniform_(weight)
        else:
            nn.init.zeros_(weight)
    # On a CPU, PyTorch's convolutions and pooling are faster in this layout than in its default.
    return model.to(memory_format=torch.channels_last)


def train_round(
    model: nn.Module,
    optimizer: torch.optim.Optimizer,
    examples: tuple[Tensor, Tensor],
    cohort: list[Tensor],
    settings: Table,
) -> None:
    images, labels = examples
    weights = [weight.detach() for weight in model.parameters()]
    server = [weight.clone() for weight in weights]
    mean = [torch.zeros_like(weight) for weight in weights]
    total = sum(len(rows) for rows in cohort)
    for rows in cohort:
        for weight, start in zip(weights, server, strict=True):
            weight.copy_(start)
        for _ in range(settings["local_epochs"]):
            order = rows[torch.randperm(len(rows))]
            for x, y in zip(
                images.index_select(0, order).split(settings["batch_size"]),
                labels.index_select(0, order).split(settings["batch_size"]),
                strict=True,
            ):
                optimizer.zero_grad()
                nn.functional.cross_entropy(model(x), y).backward()
                optimizer.step()
        for partial, weight in zip(mean, weights, strict=True):
            partial.add_(weight, alpha=len(rows) / total)
    for weight, start, target in zip(weights, server, mean, strict=True):
        weight.copy_(start.lerp(target, settings["server_optimizer"]["learning_rate"]))


def accuracy(model: nn.Module, images: Tensor, labels: Tensor) -> float:
    with torch.no_grad():
        guesses = torch.cat([model(batch).argmax(1) for batch in images.split(100)])
    return float((guesses == labels).float().mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment", type=Path)
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--out", type=Path, required=True, help="a folder for metrics.csv")
    options = parser.parse_args()
    experiment = tomllib.loads(options.experiment.read_text(encoding="utf-8"))
    settings, partition = experiment["train"], experiment["data"]["partition"]
    optimizers = [settings["client_optimizer"], settings["server_optimizer"]]
    if partition["kind"] != "iid" or any(o["kind"] != "sgd" or "momentum" in o for o in optimizers):
        parser.error("the baseline knows only the iid partition and plain SGD")

    torch.set_num_threads(options.threads)
    torch.manual_seed(experiment["seed"])
    folder = options.experiment.parent / experiment["data"]["path"]
    images, labels = read_split(folder, "train")
    clients = torch.randperm(len(labels)).tensor_split(partition["clients"])
    model = make_model(experiment["model"]["layers"], images[:1])
    optimizer = torch.optim.SGD(model.parameters(), lr=optimizers[0]["learning_rate"])

    rows = ["round,seconds,test_accuracy"]
    for number in range(1, experiment["rounds"] + 1):
        start = time.perf_counter()
        chosen = torch.randperm(len(clients))[: settings["clients_per_round"]].tolist()
        train_round(model, optimizer, (images, labels), [clients[i] for i in chosen], settings)
        seconds = time.perf_counter() - start
        is_last = number == experiment["rounds"]
        result = accuracy(model, *read_split(folder, "t10k")) if is_last else ""
        rows.append(f"{number},{seconds},{result}")
    (options.out / "metrics.csv").write_text("\n".join(rows) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
