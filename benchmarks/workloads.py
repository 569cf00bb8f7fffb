"""The benchmark's workloads: each as a command for Hansa, and as a job for the peers."""

import json
import math
import subprocess
import tomllib
from collections.abc import Iterator, Mapping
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
    "group_norm": ["gamma", "beta"],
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


def write_images(
    mnist: Path, folder: Path, clients: int, examples: int | None, cifar: bool
) -> dict[str, Array]:
    """The training images are cut or repeated to make `examples`."""
    arrays: list[Array] = []
    for split, count in (("train", examples), ("t10k", TEST_IMAGES)):
        labels = read_idx(mnist, f"{split}-labels")
        rows = np.arange(count or len(labels)) % len(labels)
        images, labels = read_idx(mnist, f"{split}-images")[rows, ..., None], labels[rows]
        images = as_cifar(images) if cifar else images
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


def tensors_of(layer: Table) -> list[str]:
    names = TENSORS.get(layer["kind"], [])
    return [name for name in names if name != "bias" or layer.get("use_bias", True)]


def in_layer_order(
    layers: list[Table], named: Mapping[str, Array], prefix: str = ""
) -> list[Array]:
    weights = []
    for index, layer in enumerate(layers):
        earlier = sum(other["kind"] == layer["kind"] for other in layers[:index])
        name = prefix + (f"{layer['kind']}_{earlier}" if earlier else layer["kind"])
        weights += [named[f"{name}.{tensor}"] for tensor in tensors_of(layer)]
        weights += in_layer_order(layer.get("layers", []), named, f"{name}.")
        weights += in_layer_order(layer.get("shortcut", []), named, f"{name}.shortcut.")
    return weights


def flops_per_example(layers: list[Table], weights: list[Array], example: tuple[int, ...]) -> float:
    total = 0.0

    def count(layers: list[Table], left: Iterator[Array], positions: list[int]) -> list[int]:
        nonlocal total
        for layer in layers:
            own = [next(left) for _ in tensors_of(layer)]
            if layer["kind"] in ("flatten", "global_average_pool2d"):
                positions = []
            elif layer["kind"] == "residual":
                before, positions = positions, count(layer["layers"], left, positions)
                count(layer.get("shortcut", []), left, before)
            elif window := layer.get("kernel_size", layer.get("pool_size")):
                stride = layer.get("strides") or layer.get("pool_size", 1)
                lost = 1 if layer.get("padding") == "same" else window
                positions = [(side - lost) // stride + 1 for side in positions]
            if layer["kind"] != "embedding":
                # The first layer of an image model needs no gradient of its input.
                passes = 2 if total == 0 and len(example) > 1 else 3
                total += 2 * passes * math.prod(positions) * sum(w.size for w in own if w.ndim > 1)
        return positions

    count(layers, iter(weights), list(example[:2]))
    return total


class Workloads:
    """Keeps their data in `folder`. It is made from that in `source`, by default the shared."""

    def __init__(
        self, hansa: str, experiments: Path, folder: Path, source: Path | None = None
    ) -> None:
        self._hansa, self._experiments, self._folder = hansa, experiments, folder.resolve()
        self._source = source or experiments.parent / "data"

    def file(self, name: str) -> Path:
        own = OWN_EXPERIMENTS / f"{name}.toml"
        return own if own.exists() else self._experiments / own.name

    def experiment(self, name: str) -> Table:
        return tomllib.loads(self.file(name).read_text(encoding="utf-8"))

    def _folder_of(self, name: str, examples: int | None) -> Path:
        return self._folder / (f"{name}-{examples}" if examples else name)

    def _data(self, name: str, examples: int | None = None) -> list[str]:
        folder, table = self._folder_of(name, examples), self.experiment(name)["data"]
        is_text = table["format"] == "text"
        if not (folder / "data.npz").exists():
            folder.mkdir(parents=True, exist_ok=True)
            if is_text:
                arrays: dict[str, Any] = write_text(
                    self._source / "shakespeare.txt", folder, table["sequence_length"]
                )
            else:
                clients = 1 if examples else table["partition"]["clients"]
                examples = examples or (50 * clients if name == "cifar" else None)
                cifar = name in ("cifar", "resnet18")
                arrays = write_images(self._source / "mnist", folder, clients, examples, cifar)
            np.savez(folder / "data.npz", **arrays)
        if is_text:
            return [f"data.path={folder / 'train'}", f"data.test_path={folder / 'test'}"]
        return [f"data.path={folder}"]

    def clients(self, name: str) -> tuple[Array, Array]:
        """The inputs and the labels, by client and example."""
        self._data(name)
        data = np.load(self._folder / name / "data.npz")
        return data["x"], data["y"]

    def make(self, name: str, experiment: Table, examples: int | None = None) -> Workload:
        """`experiment` may differ from that of `name` in rounds, clients, layers and training.

        `examples` is the number of training images of all clients, if it is not the usual one.
        """
        rounds, layers = experiment["rounds"], experiment["model"]["layers"]
        overrides = self._data(name, examples)
        overrides += [f"rounds={rounds}", f"model.layers={as_toml(layers)}"]
        overrides += [f"train={as_toml(experiment['train'])}", f"evaluate.every={rounds}"]
        overrides += ["evaluate.per_client=never"]
        clients = experiment["data"].get("partition", {}).get("clients", TEXT_CLIENTS)
        if "partition" in experiment["data"]:
            overrides += [f"data.partition.clients={clients}"]
        arguments = [str(self.file(name)), *(f"--set={override}" for override in overrides)]

        # Evaluating changes nothing, so that run saves the first weights.
        folder = self._folder_of(name, examples)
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
        trained = examples_each * experiment["train"]["clients_per_round"]
        flops = trained * flops_per_example(layers, weights, data["test_x"].shape[1:])
        return Workload(arguments, folder / "job.json", flops)
