"""Rows as a finding names them."""

from fitline.design.screen import name_rows
from fitline.engine.states import RowSet


def named_rows(numbers: list[int]) -> str:
    return name_rows(RowSet(len(numbers), tuple(numbers)))


def check_rows(numbers: list[int]) -> str:
    those, them = ("that row", "it") if len(numbers) == 1 else ("those rows", "them")
    return f"Check {those} for mistakes, and compare the fit without {them}:"
