"""The simulations' own designs. Each is data on which least squares returns the stated truth."""

from typing import NamedTuple

import numpy as np


class Setting(NamedTuple):
    formula: str
    data: dict[str, np.ndarray]


def even_line(rows: int) -> Setting:
    """y = 5 + 2x, with x evenly spaced from 1 to 10."""
    return _setting("y", {"x": np.linspace(1, 10, rows)}, [5, 2], sigma=3)


def wages() -> Setting:
    """Ability raises wages, and has a correlation of 0.6 with education."""
    education, ability = _pair(100, 0.6)
    columns = {"education": 13 + 2 * education, "ability": ability}
    return _setting("wage", columns, [4, 1.5, 2], sigma=4)


def twins() -> Setting:
    """Only x1 matters, but x2 has a correlation of 0.99 with it."""
    first, second = _pair(50, 0.99)
    return _setting("y", {"x1": first, "x2": second}, [10, 2, 0], sigma=2)


def _pair(rows: int, correlation: float) -> tuple[np.ndarray, np.ndarray]:
    """Two columns with mean 0, variance 1 and exactly this correlation."""
    draws = np.random.default_rng(1).standard_normal((rows, 2))
    first, other = np.linalg.qr(draws - draws.mean(axis=0))[0].T * rows**0.5
    return first, correlation * first + (1 - correlation**2) ** 0.5 * other


def _setting(
    response: str, columns: dict[str, np.ndarray], coef: list[float], sigma: float
) -> Setting:
    """The noise is made orthogonal to the columns, and scaled so that its estimate is `sigma`."""
    x = np.column_stack(np.broadcast_arrays(1.0, *columns.values()))
    draws = np.random.default_rng(0).standard_normal(len(x))
    noise = np.linalg.qr(np.column_stack([x, draws]))[0][:, -1]
    y = x @ coef + sigma * (len(x) - len(coef)) ** 0.5 * noise
    return Setting(f"{response} ~ {' + '.join(columns)}", columns | {response: y})
