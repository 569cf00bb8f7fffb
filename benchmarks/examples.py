"""Makes a workload's examples: as files for Hansa, and as arrays for the peers."""

from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.idx import read_idx, write_idx
from benchmarks.peers.job import Array, Table
from benchmarks.workloads import Workload

TEST_IMAGES = 1000
TEST_SEQUENCES = 20
SEQUENCE_LENGTH = 80
VOLUME_SIDE = 32


def as_cifar(digits: Array) -> Array:
    """Digits at CIFAR's size, each in a colour of its own on a noisy ground."""
    colours, noise = np.random.default_rng(0), np.random.default_rng(1)
    padded = np.pad(digits, [(0, 0), (2, 2), (2, 2), (0, 0)])
    coloured = padded * colours.uniform(0.4, 0.85, (len(digits), 1, 1, 3)).astype(np.float32)
    images: Array = coloured.astype(np.uint8) + noise.integers(0, 32, coloured.shape, np.uint8)
    return images


def write_images(work: Workload, mnist: Path, folder: Path) -> list[Array]:
    """MNIST's images are cut or repeated to make as many as the workload has."""
    train = "train", work.population * work.examples_each
    test = train if work.repeats_batch else ("t10k", work.evaluates or TEST_IMAGES)
    splits = {"train": train, "t10k": test}
    arrays = []
    for split, (source, count) in splits.items():
        labels = read_idx(mnist, f"{source}-labels")
        rows = np.arange(count) % len(labels)
        images, labels = read_idx(mnist, f"{source}-images")[rows, ..., None], labels[rows]
        images = as_cifar(images) if work.data == "colour" else images
        write_idx(folder / f"{split}-images-idx3-ubyte", images)
        write_idx(folder / f"{split}-labels-idx1-ubyte", labels)
        arrays += [images, labels.astype(np.int32)]
    return arrays


def write_text(work: Workload, plays: Path, folder: Path) -> list[Array]:
    size = work.examples_each * SEQUENCE_LENGTH + 1
    text = plays.read_text(encoding="utf-8")
    text *= 2 + work.population * size // len(text)
    pieces = [text[index * size :][:size] for index in range(work.population)]
    vocabulary = sorted(set("".join(pieces)))
    rest = "".join(letter for letter in text[work.population * size :] if letter in vocabulary)
    arrays = []
    for split, texts in {
        "train": pieces,
        "test": [rest[: TEST_SEQUENCES * SEQUENCE_LENGTH + 1]],
    }.items():
        (folder / split).mkdir(exist_ok=True)
        for index, piece in enumerate(texts):
            (folder / split / f"{split}{index}.txt").write_text(piece, encoding="utf-8")
        codes = np.array([list(map(vocabulary.index, piece)) for piece in texts], np.int32)
        arrays += [part.reshape(-1, SEQUENCE_LENGTH) for part in (codes[:, :-1], codes[:, 1:])]
    return arrays


def make_volumes(work: Workload) -> list[Array]:
    """Each has a bright ball under noise, and its labels say which voxels are inside."""
    random, count = np.random.default_rng(0), work.population * work.examples_each
    centres = random.uniform(0.3, 0.7, (count, 3, 1, 1, 1))
    grid = np.indices([VOLUME_SIDE] * 3) / VOLUME_SIDE
    y = (np.linalg.norm(grid - centres, axis=1) < 0.3).astype(np.int32)
    x = (y + random.normal(size=y.shape)).astype(np.float32)[:, None]
    return [x, y, x, y]


def write_examples(work: Workload, source: Path, root: Path) -> tuple[Table | None, Path]:
    """Gives the experiment's `[data]`, unless Hansa too takes the arrays, and their file.

    Workloads with the same examples share a folder under `root`.
    """
    test = "own" if work.repeats_batch else work.evaluates
    folder = root / f"{work.data}-{work.population}x{work.examples_each}-{test}"
    file = folder / "arrays.npz"
    table: Table | None = None
    if not file.exists():
        folder.mkdir(parents=True, exist_ok=True)
        if work.data == "text":
            arrays = write_text(work, source / "shakespeare.txt", folder)
        elif work.data == "volumes":
            arrays = make_volumes(work)
        else:
            arrays = write_images(work, source / "mnist", folder)
        x, y = (part.reshape(work.population, -1, *part.shape[1:]) for part in arrays[:2])
        named: dict[str, Any] = {"x": x, "y": y, "test_x": arrays[2], "test_y": arrays[3]}
        np.savez(folder / "partial.npz", **named)
        (folder / "partial.npz").rename(file)
    if work.data == "text":
        table = {"format": "text", "by": "file", "sequence_length": SEQUENCE_LENGTH}
        table |= {"path": str(folder / "train"), "test_path": str(folder / "test")}
    elif work.data != "volumes":
        partition = {"kind": "iid", "clients": work.population}
        table = {"format": "idx", "path": str(folder), "partition": partition}
    return table, file
