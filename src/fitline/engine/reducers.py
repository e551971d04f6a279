"""A reducer turns each block into a state, and merges the states of neighbouring blocks."""

from collections.abc import Callable
from typing import Any, NamedTuple


def add(left: Any, right: Any) -> Any:
    """Tuples and dicts add entry by entry, None is nothing, and the rest uses +."""
    if left is None or right is None:
        return right if left is None else left
    if isinstance(left, tuple):
        entries = [add(a, b) for a, b in zip(left, right, strict=True)]
        return type(left)(*entries) if hasattr(left, "_fields") else tuple(entries)
    if isinstance(left, dict):
        return {key: add(left.get(key), right.get(key)) for key in left | right}
    return left + right


class Reducer(NamedTuple):
    """`merge` must be associative. It is always given the earlier rows' state first.

    Both functions may be sent to another machine, so they must not close over the data.
    """

    step: Callable[[Any], Any]
    merge: Callable[[Any, Any], Any] = add


def together(*reducers: Reducer) -> Reducer:
    """One reducer whose state is the tuple of theirs, so that they share a pass."""
    return Reducer(
        lambda block: tuple(reducer.step(block) for reducer in reducers),
        lambda left, right: tuple(
            reducer.merge(a, b) for reducer, a, b in zip(reducers, left, right, strict=True)
        ),
    )
