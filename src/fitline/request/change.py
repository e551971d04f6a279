"""A remedy as a change to a request, which prints as the call or command that makes it."""

from collections.abc import Mapping
from typing import Any, Self

from fitline.frozen import FrozenDict


class Change(str):
    """Text that runs as printed, and that also holds the arguments of the `refit` it stands for."""

    formula: str | None
    method: str | None
    options: Mapping[str, Any]

    def __new__(
        cls,
        text: str,
        formula: str | None = None,
        method: str | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> Self:
        change = super().__new__(cls, text)
        change.formula, change.method, change.options = formula, method, FrozenDict(options or {})
        return change
