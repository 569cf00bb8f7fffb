"""The options and the images that the examples share."""

import argparse
import gzip
from pathlib import Path
from typing import NamedTuple

import numpy as np

FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")
CLASSES = 10


class Images(NamedTuple):
    pixels: np.ndarray  # float32[n,28,28], from 0 to 1
    labels: np.ndarray  # int32[n]

    def take(self, rows):
        return Images(self.pixels[rows], self.labels[rows])


def parser(description):
    """A parser with `--data` and `--short`, to which an example may add its own options."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--data",
        type=Path,
        default=FASHION_MNIST,
        help="a folder with MNIST's or Fashion-MNIST's four .gz files (default: %(default)s)",
    )
    parser.add_argument("--short", action="store_true", help="a brief run on generated images")
    return parser


def _read_idx(path):
    if not path.is_file():
        raise SystemExit(
            f"{path} is missing: install Debian's dataset-fashion-mnist, name a folder with"
            " --data, or use --short"
        )
    content = gzip.decompress(path.read_bytes())
    rank = content[3]
    shape = np.frombuffer(content, ">u4", count=rank, offset=4)
    return np.frombuffer(content, np.uint8, offset=4 + 4 * rank).reshape(shape)


def _read(folder, split):
    pixels = _read_idx(folder / f"{split}-images-idx3-ubyte.gz")
    labels = _read_idx(folder / f"{split}-labels-idx1-ubyte.gz")
    return Images(pixels / np.float32(255), labels.astype(np.int32))


def _generate(count, seed):
    """Each class is a pattern of its own under noise, so that a model learns it in a few steps."""
    patterns = np.random.default_rng(0).random((CLASSES, 7, 7)) < 0.2
    labels = np.arange(count, dtype=np.int32) % CLASSES
    noise = np.random.default_rng(seed).random((count, 28, 28))
    pixels = 0.7 * patterns.repeat(4, axis=1).repeat(4, axis=2)[labels] + 0.3 * noise
    return Images(pixels.astype(np.float32), labels)


def load(options):
    """The training and the test images: 1,000 and 200 generated ones with `--short`."""
    if options.short:
        return _generate(1000, seed=1), _generate(200, seed=2)
    return _read(options.data, "train"), _read(options.data, "t10k")


def split_at_random(images, clients, seed=0):
    """Shares of equal size, one for each client."""
    rows = np.random.default_rng(seed).permutation(len(images.labels))
    return [images.take(share) for share in np.array_split(rows, clients)]


def split_by_label(images, most=None):
    """One client for each class, with the first `most` images of that class."""
    return [images.take(np.flatnonzero(images.labels == label)[:most]) for label in range(CLASSES)]
