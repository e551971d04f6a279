"""Printing to a terminal that lacks our symbols."""

import io
from contextlib import redirect_stdout

import pytest

import fitline as fl
from fitline import simulate
from fitline.text import for_terminal


def printed(value, encoding):
    stream = io.TextIOWrapper(io.BytesIO(), encoding)
    with redirect_stdout(stream):
        print(value(), end="", flush=True)
    return stream.buffer.getvalue().decode(encoding)


@pytest.mark.parametrize(
    ("encoding", "expected"),
    [
        ("utf-8", "√(Σ(x - x̄)²) é 家"),
        ("cp1252", "sqrt(sum(x - xbar)²) é \\u5bb6"),
        ("ascii", "sqrt(sum(x - xbar)^2) \\xe9 \\u5bb6"),
    ],
)
def test_only_what_cannot_be_encoded_is_spelt_out(encoding, expected):
    assert printed(lambda: for_terminal("√(Σ(x - x̄)²) é 家"), encoding) == expected


def test_every_symbol_in_a_lesson_has_a_spelling():
    data = {"x": [1, 2, 3, 4, 7], "z": [2, 1, 5, 3, 3], "y": [2, 3, 5, 4, 9]}
    lessons = [
        fl.ols("y ~ x", data).explain(solvers=True),
        fl.ols("y ~ x + z", data).explain(solvers=True),
        fl.ridge("y ~ x + z", data, alpha=1).explain(),
        simulate.collinearity(reps=100),
        simulate.coverage(reps=100),
    ]
    for lesson in lessons:
        assert "\\" not in printed(lesson.__str__, "ascii")
