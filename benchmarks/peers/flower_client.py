"""A `NumPyClient` for a stack of dense layers, as a careful user of Flower would write it.

The examples are mapped from files, so that all processes share them. The config has the rest.
"""

import functools
import itertools
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from flwr.client import NumPyClient

from benchmarks.peers.job import Array


@functools.cache
def examples(folder: Path, name: str) -> Array:
    mapped: Array = np.load(folder / f"{name}.npy", mmap_mode="r")
    return mapped


@functools.cache
def network(sizes: tuple[int, ...]) -> Any:
    """One serves all the clients of a process."""
    layers = []
    for inputs, outputs in itertools.pairwise(sizes):
        layers += [torch.nn.Linear(inputs, outputs), torch.nn.ReLU()]
    return torch.nn.Sequential(*layers[:-1])


def loaded(parameters: list[Array]) -> Any:
    model = network((parameters[0].shape[1], *(len(bias) for bias in parameters[1::2])))
    pairs = zip(model.state_dict(), map(torch.tensor, parameters), strict=True)
    model.load_state_dict(dict(pairs))
    return model


def parameters_of(model: Any) -> list[Array]:
    return [tensor.numpy() for tensor in model.state_dict().values()]


def accuracy(parameters: list[Array], folder: Path) -> float:
    with torch.no_grad():
        logits = loaded(parameters)(torch.tensor(examples(folder, "test_x")) / 255)
    return float(np.mean(logits.argmax(1).numpy() == examples(folder, "test_y")))


class Client(NumPyClient):  # type: ignore[misc]
    def __init__(self, folder: Path, number: int) -> None:
        self.x = torch.tensor(examples(folder, "x")[number]) / 255
        self.y = torch.tensor(examples(folder, "y")[number]).long()

    def fit(self, parameters: list[Array], config: dict[str, Any]) -> tuple[Any, ...]:
        start = time.process_time()
        model = loaded(parameters)
        optimizer = torch.optim.SGD(model.parameters(), config["learning_rate"])
        for rows in torch.randperm(len(self.x)).split(config["batch_size"]):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(self.x[rows]), self.y[rows]).backward()
            optimizer.step()
        return parameters_of(model), len(self.x), {"seconds": time.process_time() - start}
