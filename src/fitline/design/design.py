"""A formula together with what it learned from the data: enough to turn any rows into numbers."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fitline.design.coding import Averaged, CodedTerm, code_terms
from fitline.design.levels import Levels, UnknownLevel, label_of
from fitline.design.preparation.columns import Preparation
from fitline.design.scope import Scope
from fitline.design.screen import UsableRows, not_finite
from fitline.design.series.shifting import Earlier
from fitline.design.terms.catalogue import constants_beside, parse_expression, parse_formula
from fitline.design.terms.contract import function_of
from fitline.exceptions import DataError
from fitline.formula.expressions import Expression
from fitline.formula.terms import Formula
from fitline.formula.tokens import quote
from fitline.frozen import FrozenList
from fitline.lazy import lazy
from fitline.numerics.extended import extended, rounded
from fitline.numerics.matrix import Matrix
from fitline.sources.table import Coded
from fitline.wording import did_you_mean, listed, quoted

INTERCEPT = "Intercept"
MOST_AVERAGED = 1_000  # levels, since their dummies are then written out
_ONES = np.ones(1 << 16)
_ONES.flags.writeable = False


def ones(size: int) -> np.ndarray:
    return _ONES[:size] if size <= len(_ONES) else np.ones(size)


@dataclass(frozen=True)
class Design:
    """The matrix is [1, terms, endogenous terms, instruments, response - offsets].

    The leading ones are there even when the model has no intercept.
    """

    text: str
    dot: tuple[str, ...]  # the columns that `.` stands for
    scope: Scope
    levels: dict[str, Levels]  # of each factor, by its text
    # How the columns were written, which new data may leave in doubt or must not contradict.
    signs: dict[str, str] = field(default_factory=dict)
    conventions: dict[str, bool] = field(default_factory=dict)
    strict: bool = False  # as in a model saved by release 0.1.0, whose formula may now be refused
    rebased: tuple[tuple[str, str], ...] = ()  # each a term, and its factor that loses its baseline
    preparation: Preparation | None = None

    @lazy
    def formula(self) -> Formula:
        """As typed, with missing(x) after the main effects for each column that was filled."""
        typed = parse_formula(self.text, self.dot, self.strict, constants_beside(self.scope.kinds))
        if not self.preparation:
            return typed
        calls = (parse_expression(f"missing({quote(name)})") for name in self.preparation.indicated)
        added = [(call,) for call in calls if (call,) not in typed.terms]
        return replace(typed, terms=tuple(sorted([*typed.terms, *added], key=len)))

    @property
    def intercept(self) -> bool:
        """Whether an intercept is estimated. Absorbed effects take its place."""
        return self.formula.intercept and not self.formula.absorbed

    @lazy
    def terms(self) -> list[CodedTerm]:
        """The terms that get coefficients."""
        return list(
            code_terms(
                self.formula.terms + self.formula.endogenous,
                self.levels,
                self._spans_constant,
                rebased=self.rebased,
            )
        )

    @lazy
    def instruments(self) -> list[CodedTerm]:
        if not self.formula.instruments:
            return []
        exogenous = len(self.formula.terms)
        start = 1 + sum(term.width for term in self.terms[exogenous:])
        terms = self.formula.terms + self.formula.instruments
        return list(code_terms(terms, self.levels, self._spans_constant, start))[exogenous:]

    @property
    def _spans_constant(self) -> bool:
        return self.formula.intercept or bool(self.formula.absorbed)

    @lazy
    def width(self) -> int:
        return 2 + sum(term.width for term in self.terms + self.instruments)

    @lazy
    def model_width(self) -> int:
        """The columns up to the last that gets a coefficient."""
        return 1 + sum(term.width for term in self.terms)

    @property
    def reported(self) -> slice:
        """The columns that get a coefficient."""
        return slice(0 if self.intercept else 1, self.model_width)

    @lazy
    def names(self) -> list[str]:
        """The name of every column of the matrix."""
        terms = [name for term in self.terms + self.instruments for name in term.column_names()]
        return FrozenList([INTERCEPT, *terms, self.formula.response.text])

    def rows(
        self, kept: UsableRows, exact: bool = False, checked: bool = True
    ) -> tuple[Matrix, np.ndarray]:
        """The whole matrix, and the response as observed."""
        values = self._values(self.formula.variables, kept, exact, checked)
        response = target = values[self.formula.response.text]
        if self.formula.response.text in self.levels:
            response = target = response.astype(float)
        if self.formula.offsets:
            target = extended(target) if exact else np.asarray(target, float)
            for offset in self.formula.offsets:
                target = target - values[offset.text]
        pieces = [piece for term in self.terms + self.instruments for piece in term.pieces(values)]
        return Matrix([ones(kept.size), *pieces, target]), rounded(response)

    def response(self, kept: UsableRows) -> np.ndarray:
        """The response as numbers. One that has levels gives their positions."""
        variable = self.formula.response
        return np.asarray(self._values([variable], kept, False, True)[variable.text], float)

    def predictors(self, kept: UsableRows) -> Matrix:
        """The first `model_width` columns, for rows that need have no response."""
        values = self._values(self.formula.predictors, kept, exact=False, checked=False)
        return Matrix(
            [ones(kept.size), *(piece for term in self.terms for piece in term.pieces(values))]
        )

    def offset(self, kept: UsableRows) -> Any:
        return sum(self.scope.values(offset, kept) for offset in self.formula.offsets)

    def _values(
        self, variables: list[Expression], kept: UsableRows, exact: bool, checked: bool
    ) -> dict[str, Any]:
        found = {}
        for variable in variables:
            values = self.scope.values(variable, kept, exact)
            if variable.text in self.levels:
                values = self._encoded(variable, values, kept)
            elif checked and np.count_nonzero(bad := not_finite(values)):
                raise _not_finite_error(variable, values, int(bad.argmax()), kept)
            elif exact and isinstance(values, np.ndarray):
                values = extended(values)
            found[variable.text] = values
        return found

    def _encoded(self, factor: Expression, values: Any, kept: UsableRows) -> Any:
        levels, name = self.levels[factor.text], self._averaged.get(factor.text)
        if not (name and self.preparation):
            return encode_known(levels, values, factor.text, kept)
        if (codes := levels.encode(values)).min(initial=0) >= 0:
            return codes
        unknown = (codes < 0) & ~self.preparation.unplaced(name, values)
        if unknown.any():
            raise unknown_levels(levels, values, unknown, factor.text, kept)
        return Averaged(codes, self.preparation.shares(name, levels))

    @lazy
    def _averaged(self) -> dict[str, str]:
        """The column of each factor whose levels can be averaged."""
        if not self.preparation:
            return {}
        return {
            variable.text: name
            for variable in self.formula.predictors
            if 0 < len(self.levels.get(variable.text, ())) <= MOST_AVERAGED
            and (name := factor_column(variable)) in self.preparation.tallies
        }

    def averaged_rows(self, kept: UsableRows) -> np.ndarray | None:
        """New rows that are filled or pooled into a level with no fitted rows; None if none is.

        Each takes the average of that factor's levels, weighted by their fitted rows.
        """
        if not (self.preparation and self._averaged):
            return None
        unplaced = self.preparation.unplaced
        found = np.any([unplaced(n, kept.columns[n]) for n in self._averaged.values()], axis=0)
        return found if found.any() else None


def factor_column(factor: Expression) -> str:
    """The column whose values are a factor's levels; empty if they are computed."""
    inner = factor.operands[0] if function_of(factor).recodes_levels else factor
    return inner.value if inner.operator == "column" else ""


def encode_known(levels: Levels, column: Any, name: str, kept: UsableRows) -> np.ndarray:
    """Level positions, refusing a value that is not a level."""
    codes = levels.encode(column)
    if len(codes) and codes.min() < 0:
        raise unknown_levels(levels, column, codes < 0, name, kept)
    return codes


def unknown_levels(
    levels: Levels, column: Any, unknown: np.ndarray, name: str, kept: UsableRows
) -> UnknownLevel:
    places = np.flatnonzero(unknown)
    labels = [_label_at(column, at, levels.kind) for at in places.tolist()]
    return UnknownLevel(
        f"`{name}` is `{labels[0]}` in row {kept.numbers[places[0]]}, a level that the model was "
        f"not fitted on. It knows {quoted(levels.labels)}."
        f"{did_you_mean(labels[0], levels.labels)}",
        kept.numbers[places].tolist(),
        [f"`{name}` is `{label}`, a level that the model was not fitted on" for label in labels],
        name,
    )


def unknown_combinations(name: str, unknown: np.ndarray, kept: UsableRows) -> UnknownLevel:
    rows = kept.numbers[unknown].tolist()
    reason = f"has a combination of `{name}` that the model was not fitted on"
    return UnknownLevel(f"Row {rows[0]} {reason}.", rows, [f"it {reason}"] * len(rows), name)


def _label_at(column: Any, at: int, kind: str = "number") -> str:
    if isinstance(column, Coded):
        return column.labels[column.codes[at]]
    return label_of(column[at].item(), kind)


def _not_finite_error(variable: Expression, values: Any, at: int, kept: UsableRows) -> DataError:
    value = np.nan if isinstance(values, list) else rounded(values)[at]
    inputs = [
        f"`{name}` is {_label_at(rows.columns[name], at)}"
        + (f" in row {rows.numbers[at]}" if back else "")
        for name, back in dict.fromkeys(
            (part.value, back) for part, back in variable.dated_parts() if part.operator == "column"
        )
        if (rows := Earlier.of(kept, back)).numbers[at]
    ]
    because = "" if variable.operator == "column" or not inputs else f", where {listed(inputs)}"
    found = "undefined" if np.isnan(value) else value
    return DataError(
        f"`{variable.text}` is {found} in row {kept.numbers[at]}"
        f"{because}. Correct it, or drop such rows with drop_infinite=True (--drop-infinite)."
    )
