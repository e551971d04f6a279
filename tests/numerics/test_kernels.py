"""Each primitive, in NumPy and compiled, against its definition."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fitline.numerics import tuning
from fitline.numerics.matrix import Indicators, Matrix, cumulative_sums, products_with_rows

SHAPES = [(1, 1), (7, 2), (256, 5), (601, 13), (300, 70)]


@pytest.fixture(params=["numpy", "compiled"], autouse=True)
def form(request, monkeypatch):
    tuning.load()
    monkeypatch.setattr(tuning, "SHORTEST_BLOCK", 0 if request.param == "compiled" else np.inf)
    assert bool(tuning.kernels_for(1)) == (request.param == "compiled")


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("weighted", [False, True])
def test_primitives_match_their_definitions(shape, order, weighted):
    rng, (n, k) = np.random.default_rng(0), shape
    rows, shift = np.array(rng.normal(size=shape), order=order), rng.normal(size=k)
    root, codes = rng.random(n) if weighted else None, rng.integers(4, size=n)
    factors = root[:, None] if weighted else 1
    a, matrix, c = (rows - shift) * factors, Matrix(rows.T), np.tril(rng.normal(size=(3, k)))
    left, z = rng.normal(size=(n, 3)), c @ a.T
    for found, expected in [
        (matrix.stack(shift, root), a.T),
        (matrix.cross_products(shift, root), a.T @ a),
        (cumulative_sums(a.T), (np.tri(n) @ a).T),
        (matrix.combine(c, shift, root), z),
        (matrix.combine(c, shift, root, pooled=2), [z[0] ** 2 + z[1] ** 2, z[2]]),
        (matrix.combine(c, shift, root, pooled=1), [z[0] ** 2, z[1], z[2]]),
        (matrix.group_sums(codes, 4, shift, root), np.eye(4)[codes].T @ a),
        (products_with_rows(left, rows, shift, root), [*left.T @ a, (a * a).sum(axis=0)]),
    ]:
        assert_allclose(found, expected, rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("n", [40, 3000])
def test_indicators_act_as_their_columns(n):
    rng = np.random.default_rng(0)
    x, values, root = rng.random((3, n))
    first, second = rng.integers(6, size=n), rng.integers(4, size=n)
    matrix = Matrix([x, Indicators(first, 5), Indicators(second, 3, values)])
    shift, c = np.eye(9)[0], rng.normal(size=(2, 9))
    a = np.vstack([x - 1, np.eye(6)[:5, first], np.eye(4)[:3, second] * values]) * root
    assert_allclose(matrix.cross_products(shift, root), a @ a.T, atol=1e-10)
    assert_allclose(matrix.combine(c, shift, root), c @ a, atol=1e-12)


def test_a_tall_triangle_combines_as_any_matrix_does():
    rng = np.random.default_rng(0)
    columns, triangle = rng.normal(size=(450, 20)), np.tril(rng.normal(size=(450, 450)))
    assert_allclose(Matrix(columns).combine(triangle), triangle @ columns, atol=1e-11)


def test_the_kernels_load_once_they_would_have_paid(monkeypatch):
    loads = []
    monkeypatch.setattr(tuning, "load", lambda: loads.append(True))
    monkeypatch.setattr(tuning, "_passed_over", 0)
    for _ in range(10):
        tuning.expect(11_000_000)
        tuning.count_pass(24_000_000)
    assert not loads
    tuning.count_pass(100_000_000)
    tuning.expect(1000)
    assert not loads
    tuning.expect(11_000_000)
    assert loads
