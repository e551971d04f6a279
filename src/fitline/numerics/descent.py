"""Preconditioned conjugate gradients, on one right side or on several columns at once."""

from collections.abc import Callable
from typing import Any

import numpy as np

Operator = Callable[[np.ndarray], np.ndarray]


def descend(
    apply: Operator,
    precondition: Operator,
    solution: np.ndarray,
    residual: np.ndarray,
    unmet: Callable[[np.ndarray, np.ndarray], Any],
    steps: int,
) -> tuple[np.ndarray, bool]:
    """Improves a solution of apply(x) = b, given its residual, and says whether that is done.

    `apply` is symmetric and positive semi-definite. `unmet(residual, solution)` says which
    columns are still too far off.
    """
    direction: Any = 0.0
    previous: Any = 1.0
    for _ in range(steps + 1):
        if not np.any(active := unmet(residual, solution)):
            return solution, bool(np.isfinite(solution).all())
        preconditioned = precondition(residual) * active
        current = _dots(residual, preconditioned)
        direction = preconditioned + direction * (current / previous)
        image = apply(direction)
        curvature = np.where(active, _dots(direction, image), 1.0)
        if not (curvature > 0).all():  # only rounding error is left to follow
            break
        length = current / curvature
        solution, residual = solution + direction * length, residual - image * length
        previous = np.where(active, current, 1.0)
    return solution, False


def _dots(a: np.ndarray, b: np.ndarray) -> Any:
    return np.einsum("i...,i...->...", a, b)
