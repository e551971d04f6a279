"""Arrays of about 32 significant digits, each number an unevaluated sum of two float64."""

from dataclasses import dataclass
from typing import Any

import numpy as np

# Slices of 21 bits multiply to 42, so 1,024 such products add up exactly in a float64's 53.
SLICE_BITS = 21
EXACT_TERMS = 1024
WIDEST_COMPENSATED = 100  # columns; beyond, compensating would slow a pass


class Extended:
    """high + low, where low is what rounding to float64 would lose (double-double arithmetic)."""

    __slots__ = ("high", "low")
    __array_ufunc__ = None  # so that `array + extended` comes to our reflected operators

    def __init__(self, high: Any, low: Any = None) -> None:
        self.high = high
        self.low = np.zeros_like(high) if low is None else low

    @property
    def T(self) -> "Extended":
        return Extended(self.high.T, self.low.T)

    def scaled(self, powers_of_two: Any) -> "Extended":
        return Extended(self.high * powers_of_two, self.low * powers_of_two)

    def sum(self, axis: int) -> "Extended":
        terms = self.T if axis == 0 else self
        return _inner_products(terms, Extended(np.ones((1, terms.high.shape[1]))))[:, 0]

    def __len__(self) -> int:
        return len(self.high)

    def __getitem__(self, index: Any) -> "Extended":
        return Extended(self.high[index], self.low[index])

    def __setitem__(self, index: Any, value: Any) -> None:
        self.high[index], self.low[index] = _parts(value)

    def __neg__(self) -> "Extended":
        return Extended(-self.high, -self.low)

    def __add__(self, other: Any) -> "Extended":
        high, low = _parts(other)
        total, error = _exact_sum(self.high, high)
        return _normalised(total, error + (self.low + low))

    def __sub__(self, other: Any) -> "Extended":
        return self + -other

    def __rsub__(self, other: Any) -> "Extended":
        return -self + other

    def __mul__(self, other: Any) -> "Extended":
        high, low = _parts(other)
        product, error = _exact_product(self.high, high)
        return _normalised(product, error + (self.high * low + self.low * high))

    def __truediv__(self, other: Any) -> "Extended":
        divisor = extended(other)
        quotient = self.high / divisor.high
        return _normalised(quotient, (self - divisor * quotient).high / divisor.high)

    def __rtruediv__(self, other: Any) -> "Extended":
        return extended(other) / self

    def __matmul__(self, other: Any) -> "Extended":
        right = extended(other)
        if len(right) == 1:
            return self * right
        # Products are exact relative to the largest entries, so even out the two sides first.
        left_size, right_size = np.abs(self.high).max(axis=0), np.abs(right.high).max(axis=1)
        balance = power_of_two(np.sqrt(right_size) / np.sqrt(left_size + (left_size == 0)))
        used = (left_size > 0) & (right_size > 0)
        return _inner_products(self.scaled(used * balance), right.T.scaled(used / balance))

    def __rmatmul__(self, other: Any) -> "Extended":
        return extended(other) @ self

    __radd__ = __add__
    __rmul__ = __mul__


@dataclass(frozen=True, slots=True)
class CompensatedSum:
    """A float64 sum that keeps the errors of its additions (Ogita, Rump and Oishi, 2005)."""

    total: np.ndarray
    error: Any = 0.0

    def __add__(self, other: "CompensatedSum") -> "CompensatedSum":
        with np.errstate(all="ignore"):  # the caller finds an overflow in the value
            total, error = _exact_sum(self.total, other.total)
            return CompensatedSum(total, error + (self.error + other.error))


def extended(value: Any) -> Extended:
    return value if isinstance(value, Extended) else Extended(np.asarray(value, float))


def running_sum(products: np.ndarray) -> np.ndarray | CompensatedSum:
    """One block's cross-products, ready to add to other blocks'. `sum_of` reads the total."""
    return CompensatedSum(products) if len(products) <= WIDEST_COMPENSATED else products


def sum_of(running: np.ndarray | CompensatedSum) -> np.ndarray:
    return running.total + running.error if isinstance(running, CompensatedSum) else running


def rounded(value: Any) -> np.ndarray:
    """The nearest float64 values."""
    return value.high if isinstance(value, Extended) else value


def power_of_two(values: np.ndarray) -> np.ndarray:
    """The next power of two, by which scaling is exact; 1 for 0."""
    return np.ldexp(1.0, np.frexp(values)[1])


def cross_products(rows: Extended) -> Extended:
    """rows @ rows.T"""
    return _inner_products(rows, rows)


def _parts(value: Any) -> tuple[Any, Any]:
    return (value.high, value.low) if isinstance(value, Extended) else (value, 0.0)


def _normalised(high: Any, low: Any) -> Extended:
    total = high + low
    return Extended(total, low - (total - high))


def _exact_sum(a: Any, b: Any) -> tuple[Any, Any]:
    """a + b and its rounding error (Knuth)."""
    total = a + b
    b_part = total - a
    return total, (a - (total - b_part)) + (b - b_part)


def _exact_product(a: Any, b: Any) -> tuple[Any, Any]:
    """a * b and its rounding error (Dekker)."""
    product = a * b
    (a1, a2), (b1, b2) = _halves(a), _halves(b)
    return product, ((a1 * b1 - product) + a1 * b2 + a2 * b1) + a2 * b2


def _halves(a: Any) -> tuple[Any, Any]:
    small = a * 2.0**-28  # so that stretching cannot overflow
    stretched = small * (2.0**27 + 1)
    leading = (stretched - (stretched - small)) * 2.0**28
    return leading, a - leading


def _slices(rows: Extended) -> list[np.ndarray]:
    """Four arrays that sum to `rows`: three of SLICE_BITS bits on a grid per row, and the rest."""
    _, exponent = np.frexp(np.abs(rows.high).max(axis=1, keepdims=True))
    grid = np.ldexp(1.5, exponent + (52 - SLICE_BITS))  # adding it rounds to the slice's last bit
    first = (rows.high + grid) - grid
    rest = rows.high - first
    grid = grid * 2.0**-SLICE_BITS
    second = (rest + grid) - grid
    rest -= second
    grid = grid * 2.0**-SLICE_BITS
    third = ((rest + rows.low) + grid) - grid
    return [first, second, third, (rest - third) + rows.low]


def _inner_products(left: Extended, right: Extended) -> Extended:
    """left @ right.T, from float64 matrix products that make no rounding error (Ozaki).

    Products below 2⁻⁶³ of the largest need not be exact, so they are taken together.
    """
    total = Extended(np.zeros((len(left), len(right))))
    for start in range(0, left.high.shape[1], EXACT_TERMS):
        terms = np.s_[:, start : start + EXACT_TERMS]
        a1, a2, a3, a4 = _slices(left[terms])
        a_tail = a3 + a4
        if left is right:
            middle, small = a1 @ a2.T, a1 @ a3.T
            tiny = a1 @ a4.T + a2 @ a_tail.T
            exact = [a1 @ a1.T, middle + middle.T, small + small.T + a2 @ a2.T]
            tiny = tiny + tiny.T + a_tail @ a_tail.T
        else:
            b1, b2, b3, b4 = _slices(right[terms])
            b_tail = b3 + b4
            exact = [a1 @ b1.T, a1 @ b2.T + a2 @ b1.T, a1 @ b3.T + a3 @ b1.T + a2 @ b2.T]
            tiny = a1 @ b4.T + a4 @ b1.T + a2 @ b_tail.T + a_tail @ (b2 + b_tail).T
        total = total + (Extended(*_exact_sum(exact[0], exact[1])) + Extended(exact[2], tiny))
    return total
