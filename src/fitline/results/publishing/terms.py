"""Which coefficients a table of models shows, and what it calls them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product

from fitline.exceptions import FitlineError
from fitline.output.coefficients import Summary
from fitline.results.base import Result
from fitline.wording import did_you_mean


@dataclass(frozen=True)
class Coefficient:
    name: str  # such as region[T.west]:age
    term: str  # such as region:age
    parts: tuple[tuple[str, str], ...] = ()  # each variable, and the suffix that names its level
    column: str | None = None  # of the data, if the term is made of just one
    group: str | None = None

    @property
    def key(self) -> str:
        return self.name if self.group is None else f"{self.group}: {self.name}"

    def labelled(self, labels: Mapping[str, str]) -> str:
        if self.key in labels:
            return labels[self.key]
        label = labels.get(self.name) or self._from_parts(labels) or self.name
        return label if self.group is None else f"{self.group}: {label}"

    def _from_parts(self, labels: Mapping[str, str]) -> str:
        """A variable's label carries over to its levels and interactions."""
        words = [_part_label(variable, suffix, labels) for variable, suffix in self.parts]
        plain = [variable + suffix for variable, suffix in self.parts]
        return "" if words == plain else " × ".join(words)


def _part_label(variable: str, suffix: str, labels: Mapping[str, str]) -> str:
    if variable + suffix in labels:
        return labels[variable + suffix]
    label = labels.get(variable) or labels.get(variable.removeprefix("C(").removesuffix(")"))
    if not label:
        return variable + suffix
    return (
        f"{label}: {suffix[1:-1].removeprefix('T.')}" if suffix.startswith("[") else label + suffix
    )


def coefficients_of(fits: Sequence[Result], summaries: Sequence[Summary]) -> list[Coefficient]:
    """Those of all the models, in order of first appearance."""
    found: dict[str, Coefficient] = {}
    for fit, summary in zip(fits, summaries, strict=True):
        made = {} if fit.kind == "sparse" else _makings(fit)
        for row in summary["terms"]:
            group = row.get("group")
            name = row["term"] if group is None else row["term"].removeprefix(f"{group}: ")
            term, parts, column = made.get(name, (name, ((name, ""),), None))
            found.setdefault(row["term"], Coefficient(name, term, parts, column, group))
    return list(found.values())


def _makings(fit: Result) -> dict[str, tuple[str, tuple[tuple[str, str], ...], str | None]]:
    """The term, parts and data column of each coefficient."""
    made = {}
    for term in fit.design.terms:
        columns = {name for variable in term.term for name in variable.columns()}
        column = columns.pop() if len(columns) == 1 else None
        own = [coding for coding in term.codings if not coding.is_multiplier]
        levels = ([(c.variable.text, suffix) for suffix in c.suffixes] for c in own[::-1])
        for name, parts in zip(term.column_names(), product(*levels), strict=True):
            made[name] = term.name, parts[::-1], column
    return made


def chosen(
    coefficients: list[Coefficient], keep: Iterable[str] | None, drop: Iterable[str]
) -> list[Coefficient]:
    """Those that `keep` names, in its order, less those that `drop` names."""
    kept = coefficients
    if keep is not None:
        kept = [each for word in keep for each in _named("keep", word, coefficients)]
    dropped = {each for word in drop for each in _named("drop", word, coefficients)}
    return [each for each in dict.fromkeys(kept) if each not in dropped]


def _named(option: str, word: str, coefficients: list[Coefficient]) -> list[Coefficient]:
    """By name or term; failing that by data column, and failing that as a regular expression."""
    found = [each for each in coefficients if word in (each.key, each.name, each.term)]
    found = found or [each for each in coefficients if word == each.column]
    if not found and not word.isidentifier():  # a mistyped name must not match part of another
        found = _matching(word, coefficients)
    if not found:
        names = dict.fromkeys(name for each in coefficients for name in (each.term, each.name))
        raise FitlineError(
            f"`{option}` names `{word}`, which is in none of the models.{did_you_mean(word, names)}"
        )
    return found


def _matching(pattern: str, coefficients: list[Coefficient]) -> list[Coefficient]:
    try:
        return [each for each in coefficients if re.search(pattern, each.key)]
    except re.error:
        return []
