"""What a worker must know of the libraries around it: their threads, seeds and forks."""

from __future__ import annotations

import ctypes
import os
import pathlib
import random
import sys

import numpy as np

# These have threads or a device's context, which a copy of the process would lack.
_MODULES_THAT_CANNOT_FORK = ("jax", "tensorflow")
_FILES_THAT_CANNOT_FORK = ("libcuda.", "libamdhip", "libhsa-runtime", "libze_loader", "libtpu")
_FILES_WITH_THREADS = ("openblas", "mkl_rt", "libgomp", "libiomp", "libomp")
_SETTERS = (
    "omp_set_num_threads",
    "MKL_Set_Num_Threads",
    "openblas_set_num_threads",
    "openblas_set_num_threads64_",
    "scipy_openblas_set_num_threads",
    "scipy_openblas_set_num_threads64_",
)
_THREAD_VARIABLES = (
    "MKL_NUM_THREADS",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "PJRT_NPROC",
    "TF_NUM_INTEROP_THREADS",
    "TF_NUM_INTRAOP_THREADS",
)
_SEEDED = ("torch", "tensorflow", "keras", "tf_keras")


def _loaded(parts: tuple[str, ...]) -> set[str]:
    """The shared libraries that have any of these in their names."""
    lines = pathlib.Path("/proc/self/maps").read_text(errors="surrogateescape").splitlines()
    files = {line.split(maxsplit=5)[-1] for line in lines if ".so" in line}
    return {file for file in files if any(part in file.rpartition("/")[2] for part in parts)}


def can_fork() -> bool:
    """Even asking whether there is a GPU loads its driver, and rules a fork out."""
    if any(name in sys.modules for name in _MODULES_THAT_CANNOT_FORK):
        return False
    return not _loaded(_FILES_THAT_CANNOT_FORK)


def environment(threads: int) -> dict[str, str]:
    """A worker's variables. Zero `threads` sets no limit."""
    # Otherwise the first worker would take all of a GPU's memory, and each would order sets anew.
    defaults = {
        "TF_FORCE_GPU_ALLOW_GROWTH": "true",
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        "PYTHONHASHSEED": "0",
    }
    limits = dict.fromkeys(_THREAD_VARIABLES if threads else (), str(threads))
    return {**defaults, **os.environ, **limits}


def limit_threads(threads: int) -> None:
    """For the libraries that have already read their variables."""
    for file in _loaded(_FILES_WITH_THREADS):
        try:
            library = ctypes.CDLL(file, os.RTLD_NOLOAD)
        except OSError:
            continue  # Its file has been replaced.
        for name in _SETTERS:
            if hasattr(library, name):
                getattr(library, name)(threads)
    if "torch" in sys.modules:
        sys.modules["torch"].set_num_threads(threads)


def seedable() -> list[str]:
    """Those of the frameworks that have been imported."""
    return [name for name in _SEEDED if name in sys.modules]


def seed_all(seed: int) -> None:
    seed %= 2**32
    for name in seedable():
        module = sys.modules[name]
        if name == "torch":
            module.manual_seed(seed)
        elif name == "tensorflow":
            module.random.set_seed(seed)
        else:
            module.utils.set_random_seed(seed)
    random.seed(seed)
    np.random.seed(seed)
