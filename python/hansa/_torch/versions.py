"""The versions of PyTorch on which the tests have passed.

The conversion leans on how `torch.export` works inside. On another version it may give wrong
gradients and no error.
"""

from __future__ import annotations

TESTED = ("2.9", "2.10", "2.12", "2.13", "2.14")


def check_version() -> None:
    """Raises a `ValueError` for any other minor version."""
    import torch

    version = str(torch.__version__)
    if ".".join(version.split(".")[:2]) not in TESTED:
        raise ValueError(
            f"Hansa has not passed its tests with PyTorch {version}, only with "
            f"{', '.join(TESTED)}; install one of those: pip install 'torch=={TESTED[-1]}.*'"
        )
