"""Compiled code is not checked against the bounds of its arrays, so the tests must be."""

import numpy as np

from fitline.numerics import kernels, tuning


def test_no_combinations_write_nothing():
    """A model with no coefficients, such as y ~ 1 | firm, asks for none."""
    column, around = np.arange(600.0), np.ones((1, 600))
    tuning.run(kernels.combine, [column], None, None, np.zeros((0, 4)), 0, around[:0])
    assert (around == 1).all()
