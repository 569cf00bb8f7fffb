"""The benchmark's workloads: each as a command for Hansa, and as a job for the peers."""

import json
import math
import subprocess
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file

from benchmarks.idx import read_idx, write_idx
from benchmarks.peers.job import Array, Table

NAMES = ["cohort", "mlp", "cnn", "cifar", "lstm"]
OWN_EXPERIMENTS = Path(__file__).with_name("experiments")
TEST_IMAGES = 1000
TEXT_CLIENTS = 100
SEQUENCES = 20
TENSORS = {
    "dense": ["kernel", "bias"],
    "conv2d": ["kernel", "bias"],
    "embedding": ["embeddings"],
    "lstm": ["kernel", "recurrent_kernel", "bias"],
}


@dataclass(frozen=True)
class Workload:
    # What follows `hansa train`.
    arguments: list[str]
    job: Path
    # Of a round: two for each multiplication in the forward and backward products.
    flops: float


def as_toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}={as_toml(item)}" for key, item in value.items()) + "}"
    return (
        "[" + ",".join(map(as_toml, value)) + "]" if isinstance(value, list) else json.dumps(value)
    )


def as_cifar(digits: Array) -> Array:
    """Digits at CIFAR's size, each in a colour of its own on a noisy ground."""
    random = np.random.default_rng(0)
    padded = np.pad(digits, [(0, 0), (2, 2), (2, 2), (0, 0)])
    coloured = padded * random.uniform(0.4, 0.85, (len(digits), 1, 1, 3)).astype(np.float32)
    images: Array = coloured.astype(np.uint8) + random.integers(0, 32, coloured.shape, np.uint8)
    return images


def write_images(mnist: Path, folder: Path, clients: int, cifar: bool) -> dict[str, Array]:
    arrays: list[Array] = []
    for split, count in (("train", 50 * clients if cifar else None), ("t10k", TEST_IMAGES)):
        images = read_idx(mnist, f"{split}-images")[:count, ..., None]
        images = as_cifar(images) if cifar else images
        labels = read_idx(mnist, f"{split}-labels")[:count]
        write_idx(folder / f"{split}-images-idx3-ubyte", images)
        write_idx(folder / f"{split}-labels-idx1-ubyte", labels)
        arrays += [images / np.float32(255), labels.astype(np.int32)]
    order = np.random.default_rng(0).permutation(len(arrays[0])).reshape(clients, -1)
    return {"x": arrays[0][order], "y": arrays[1][order], "test_x": arrays[2], "test_y": arrays[3]}


def write_text(plays: Path, folder: Path, length: int) -> dict[str, Array]:
    text, size = plays.read_text(encoding="utf-8"), SEQUENCES * length + 1
    pieces = [text[index * size :][:size] for index in range(TEXT_CLIENTS)]
    vocabulary = sorted(set("".join(pieces)))
    rest = "".join(letter for letter in text[TEXT_CLIENTS * size :] if letter in vocabulary)
    test = rest[: 100 * length + 1]
    for name, texts in (("train", pieces), ("test", [test])):
        (folder / name).mkdir(exist_ok=True)
        for index, piece in enumerate(texts):
            (folder / name / f"{name}{index}.txt").write_text(piece, encoding="utf-8")

    def encode(texts: list[str], first: int) -> Array:
        codes = np.array([list(map(vocabulary.index, piece)) for piece in texts], np.int32)
        return codes[:, first : codes.shape[1] - 1 + first].reshape(len(texts), -1, length)

    return {
        "x": encode(pieces, 0),
        "y": encode(pieces, 1),
        "test_x": encode([test], 0)[0],
        "test_y": encode([test], 1)[0],
    }


def in_layer_order(layers: list[Table], named: Mapping[str, Array]) -> list[Array]:
    weights = []
    for index, layer in enumerate(layers):
        earlier = sum(other["kind"] == layer["kind"] for other in layers[:index])
        name = f"{layer['kind']}_{earlier}" if earlier else layer["kind"]
        weights += [named[f"{name}.{tensor}"] for tensor in TENSORS.get(layer["kind"], [])]
    return weights


def flops_per_example(layers: list[Table], weights: list[Array], example: tuple[int, ...]) -> float:
    positions, total = list(example[:2]), 0.0
    left = iter(weights)
    for layer in layers:
        own = [next(left) for _ in TENSORS.get(layer["kind"], [])]
        if layer["kind"] == "flatten":
            positions = []
        elif layer["kind"] == "max_pool2d":
            positions = [side // layer["pool_size"] for side in positions]
        elif layer["kind"] == "conv2d" and layer.get("padding") != "same":
            positions = [side - layer["kernel_size"] + 1 for side in positions]
        # The first layer of an image model needs no gradient of its input.
        passes = 2 if total == 0 and len(example) > 1 else 3
        total += 2 * passes * math.prod(positions) * sum(kernel.size for kernel in own[:-1])
    return total


class Workloads:
    """Keeps their data in `folder`."""

    def __init__(self, hansa: str, shared_experiments: Path, folder: Path) -> None:
        self._hansa, self._shared, self._folder = hansa, shared_experiments, folder.resolve()

    def file(self, name: str) -> Path:
        own = OWN_EXPERIMENTS / f"{name}.toml"
        return own if own.exists() else self._shared / own.name

    def experiment(self, name: str) -> Table:
        return tomllib.loads(self.file(name).read_text(encoding="utf-8"))

    def _data(self, name: str) -> list[str]:
        folder, table = self._folder / name, self.experiment(name)["data"]
        is_text, source = table["format"] == "text", self._shared.parent / "data"
        if not (folder / "data.npz").exists():
            folder.mkdir(parents=True, exist_ok=True)
            arrays: dict[str, Any] = (
                write_text(source / "shakespeare.txt", folder, table["sequence_length"])
                if is_text
                else write_images(
                    source / "mnist", folder, table["partition"]["clients"], name == "cifar"
                )
            )
            np.savez(folder / "data.npz", **arrays)
        if is_text:
            return [f"data.path={folder / 'train'}", f"data.test_path={folder / 'test'}"]
        return [f"data.path={folder}"]

    def clients(self, name: str) -> tuple[Array, Array]:
        """The inputs and the labels, by client and example."""
        self._data(name)
        data = np.load(self._folder / name / "data.npz")
        return data["x"], data["y"]

    def make(self, name: str, experiment: Table) -> Workload:
        """`experiment` may differ from that of `name` in rounds, clients, layers and training."""
        rounds, layers = experiment["rounds"], experiment["model"]["layers"]
        overrides = [*self._data(name), f"rounds={rounds}", f"model.layers={as_toml(layers)}"]
        overrides += [f"train={as_toml(experiment['train'])}", f"evaluate.every={rounds}"]
        overrides += ["evaluate.per_client=never"]
        clients = experiment["data"].get("partition", {}).get("clients", TEXT_CLIENTS)
        if "partition" in experiment["data"]:
            overrides += [f"data.partition.clients={clients}"]
        arguments = [str(self.file(name)), *(f"--set={override}" for override in overrides)]

        # Evaluating changes nothing, so that run saves the first weights.
        folder = self._folder / name
        untrained = ["train.algorithm=fed_eval", "rounds=1", "train.clients_per_round=1"]
        command = [self._hansa, "train", *arguments, "--out", str(folder / "first")]
        command += [f"--set={override}" for override in [*untrained, "evaluate.every=0"]]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        weights = in_layer_order(layers, load_file(folder / "first" / "model.safetensors"))
        np.savez(folder / "weights.npz", *weights)

        job = {"rounds": rounds, "clients": clients, "layers": layers, "train": experiment["train"]}
        job |= {"data": str(folder / "data.npz"), "weights": str(folder / "weights.npz")}
        (folder / "job.json").write_text(json.dumps(job), encoding="utf-8")
        data = np.load(folder / "data.npz")
        examples_each = math.prod(data["y"].shape[:2]) // clients
        examples = examples_each * experiment["train"]["clients_per_round"]
        flops = examples * flops_per_example(layers, weights, data["test_x"].shape[1:])
        return Workload(arguments, folder / "job.json", flops)
