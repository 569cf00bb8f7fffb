"""The noise that one release needs."""

from __future__ import annotations

from hansa import _core
from hansa.aggregators._factory import real

__all__ = ["analytic_gauss_stddev"]


def analytic_gauss_stddev(
    epsilon: float, delta: float, norm_bound: float, tol: float = 1e-12
) -> float:
    """The least Gaussian noise that makes a sum (epsilon, delta)-private.

    `norm_bound` is the most that one client can move the sum, in L2 norm. The search runs to full
    precision, whatever `tol` is.
    """
    for name, number in (("norm_bound", norm_bound), ("tol", tol)):
        if not real(number, name) > 0:
            raise ValueError(f"{name} must be positive, got {number}")
    return norm_bound * _core.privacy.gaussian_stddev(
        real(epsilon, "epsilon"), real(delta, "delta")
    )
