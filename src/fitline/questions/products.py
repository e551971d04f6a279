"""A model's columns under a change, each term split into a constant and what varies by row.

Only the part that varies needs the rows. Setting a factor to each of 50 levels changes the
constant alone, so the 50 questions share one sum, and a plain slope needs no rows at all.
"""

from collections import defaultdict
from dataclasses import dataclass, replace
from math import prod
from typing import Any, NamedTuple

import numpy as np

from fitline.design.coding import CodedTerm, Coding
from fitline.design.design import Design
from fitline.design.screen import UsableRows
from fitline.estimators.absorbing.effects import Effects
from fitline.estimators.estimate import Estimate
from fitline.formula.expressions import Expression
from fitline.lazy import lazy
from fitline.numerics.matrix import Indicators, OptionalArray, times
from fitline.prediction.intervals import known_groups
from fitline.questions.changes import Assignment, Change, NeedsRows, Nudge, values_of


class Varying(NamedTuple):
    """Some of a term's codings, by position, each as observed (None) or under a change."""

    term: int
    codings: tuple[tuple[int, Change | None], ...]


ABSORBED = Varying(-1, ())  # what absorbed effects take from each column, and add to the mean


@dataclass(frozen=True, eq=False)
class Product:
    """Some columns as constant ⊗ varying. Both have an axis for each coding, the last first."""

    span: slice
    constant: np.ndarray
    varying: Varying | None = None
    shape: tuple[int, ...] = (1,)  # of the varying part

    def placed(self, varying: np.ndarray) -> np.ndarray:
        """Its columns, from any number of rows of the varying part."""
        rows = len(varying)
        return (varying.reshape(rows, *self.shape) * self.constant).reshape(rows, -1)

    def coefficients(self, coef: np.ndarray) -> np.ndarray:
        """The coefficient of each varying column, once the constant is taken in."""
        whole = np.broadcast_shapes(self.shape, self.constant.shape)
        fixed = tuple(axis for axis, size in enumerate(self.shape) if size == 1)
        return (coef[self.span].reshape(whole) * self.constant).sum(axis=fixed).ravel()


class Model:
    """The linear predictor η = a·coef, where a is a sum of products.

    a holds the shifted columns of the design, and then all that has a coefficient of 1.
    """

    def __init__(self, estimate: Estimate) -> None:
        design, solution = estimate.design, estimate.solution
        width = design.model_width
        self.estimate, self.design = replace(estimate, source=None), design
        self.coef = np.append(-solution.residual_combination[:width], 1.0)
        offsets = (CodedTerm((o,), (Coding(o, [""]),), width, 1) for o in design.formula.offsets)
        self.terms = [*design.terms, *offsets]
        self.terms_with: dict[Expression, set[int]] = defaultdict(set)
        for at, term in enumerate(self.terms):
            for part in (part for coding in term.codings for part in coding.variable.walk()):
                self.terms_with[part].add(at)
        origin = np.concatenate([[1.0], -solution.shift[1:width], solution.shift[-1:]])
        self.common = [Product(slice(0, width + 1), origin)]
        if estimate.absorbed:
            self.common.append(Product(slice(1, width + 1), np.ones(1), ABSORBED, (width,)))

    @lazy
    def observed(self) -> list[Product]:
        return [self._product(at, {}) for at in range(len(self.terms))]

    def moved(self, setting: Assignment) -> dict[int, Product]:
        """The terms that a setting changes, by their positions."""
        found = {}
        for at in self._terms_with(each.quantity for each in setting.inputs):
            codings = enumerate(self.terms[at].codings)
            touched = {j: setting for j, coding in codings if setting.touches(coding.variable)}
            found[at] = self._product(at, touched)
        return found

    def whole(self, moved: dict[int, Product]) -> list[Product]:
        return [*self.common, *(moved.get(at, own) for at, own in enumerate(self.observed))]

    def replaced(self, moved: dict[int, Product]) -> list[Product]:
        """Minus the observed terms whose place these take."""
        return [replace(self.observed[at], constant=-self.observed[at].constant) for at in moved]

    def derivative(self, nudge: Nudge) -> list[Product]:
        """By the product rule, one product for each coding that moves."""
        products = (
            self._product(at, {j: nudge})
            for at in self._terms_with(reading.quantity for reading in nudge.readings)
            for j, coding in enumerate(self.terms[at].codings)
            if nudge.touches(coding.variable)
        )
        return [product for product in products if product.constant.any()]

    def _terms_with(self, quantities: Any) -> list[int]:
        return sorted({at for quantity in quantities for at in self.terms_with.get(quantity, ())})

    def _product(self, at: int, changes: Any) -> Product:
        term, constant, shape, varying = self.terms[at], np.ones(()), list[int](), []
        for j, coding in enumerate(term.codings):
            own = _constant(changes.get(j), self.design, coding)
            if own is None:
                varying.append((j, changes.get(j)))
            constant = np.multiply.outer(np.ones(1) if own is None else own, constant)
            shape.insert(0, coding.width if own is None else 1)
        span = slice(term.start, term.start + term.width)
        part = Varying(at, tuple(varying)) if varying else None
        return Product(span, constant, part, tuple(shape))


def _constant(change: Change | None, design: Design, coding: Coding) -> OptionalArray:
    try:
        with np.errstate(all="ignore"):
            return None if change is None else change.constant(design, coding)
    except NeedsRows:
        return None


class BlockColumns:
    """The varying parts in one block of rows. What is as observed is computed once."""

    def __init__(self, model: Model, rows: UsableRows) -> None:
        self.model, self.rows = model, rows
        self._values: dict[str, Any] = {}
        self._pieces: dict[Varying, list[Any]] = {}

    def pieces(self, varying: Varying) -> list[Any]:
        if varying in self._pieces:
            return self._pieces[varying]
        effects = self.model.estimate.absorbed
        found = self._absorbed(effects) if effects and varying == ABSORBED else self._term(varying)
        if not any(change for _, change in varying.codings):
            self._pieces[varying] = found
        return found

    def _term(self, varying: Varying) -> list[Any]:
        term, design = self.model.terms[varying.term], self.model.design
        codings, values = [], {}
        for j, change in varying.codings:
            variable = term.codings[j].variable
            if change is None and variable.text not in self._values:
                self._values[variable.text] = values_of(design, variable, self.rows)
            # i(g, x):x holds x twice, and a derivative takes one of them at a time.
            codings.append(replace(term.codings[j], variable=Expression("column", text=str(j))))
            values[str(j)] = (
                change.values(design, variable, self.rows)
                if change
                else self._values[variable.text]
            )
        width = prod(coding.width for coding in codings)
        return CodedTerm((), tuple(codings), 0, width).pieces(values)

    def _absorbed(self, effects: Effects) -> list[np.ndarray]:
        codes = [known_groups(effect.grouping, self.rows) for effect in effects.effects]
        parts = effects.parts_at(effects.place(self.rows, codes))
        return [*-parts.T[: self.model.design.model_width - 1], parts[:, -1]]

    def linear(self, products: Any) -> Any:
        """a·coef in each row, or one number if it is the same in all."""
        total: Any = 0.0
        for product in products:
            coef = product.coefficients(self.model.coef)
            if product.varying is None:
                total = total + coef[0]
                continue
            at = 0
            for piece in self.pieces(product.varying):
                if isinstance(piece, Indicators):
                    by_code = np.append(coef[at : at + piece.width], 0.0)
                    total = total + times(by_code.take(piece.codes), piece.values)
                    at += piece.width
                else:
                    total = total + coef[at] * piece
                    at += 1
        return total

    def written_out(self, products: list[Product], onto: OptionalArray = None) -> np.ndarray:
        """a itself, with one array row for each of its columns, added to any array `onto`."""
        columns = np.zeros((len(self.model.coef), self.rows.size)) if onto is None else onto
        for product in products:
            pieces = self.pieces(product.varying) if product.varying else [np.ones(1)]
            own = [p.expanded() if isinstance(p, Indicators) else p for p in pieces]
            if own:
                columns[product.span] += product.placed(np.vstack(own).T).T
        return columns


class GroupTotals(NamedTuple):
    """Weighted sums over the rows of each group. Without codes there is one group."""

    size: int
    codes: OptionalArray = None
    groups: int = 1

    def of_column(self, column: OptionalArray, weights: OptionalArray = None) -> np.ndarray:
        if self.codes is not None:
            return np.bincount(self.codes, times(column, weights), self.groups).astype(float)
        if column is not None and weights is not None:
            return np.array([np.dot(column, weights)])
        values = times(column, weights)
        return np.array([self.size if values is None else values.sum(dtype=float)], float)

    def of_pieces(self, pieces: list[Any], weights: OptionalArray) -> np.ndarray:
        """One row for each group, and one column for each of the pieces' columns."""
        sums: list[np.ndarray] = [np.zeros((self.groups, 0))]
        for piece in pieces:
            if isinstance(piece, Indicators):
                slots = piece.width + 1
                cells = piece.codes if self.codes is None else self.codes * slots + piece.codes
                totals = np.bincount(cells, times(piece.values, weights), self.groups * slots)
                sums.append(totals.reshape(self.groups, slots)[:, :-1])
            else:
                sums.append(self.of_column(piece, weights)[:, None])
        return np.hstack(sums)
