"""MNIST's file format."""

import gzip
import struct
from pathlib import Path

import numpy as np

from benchmarks.peers.job import Array


def read_idx(folder: Path, name: str) -> Array:
    (path,) = folder.glob(f"{name}*")
    content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    shape = np.frombuffer(content, ">u4", count=content[3], offset=4)
    return np.frombuffer(content, np.uint8, offset=4 + 4 * len(shape)).reshape(shape)


def write_idx(path: Path, array: Array) -> None:
    header = struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape)
    path.write_bytes(header + array.tobytes())
