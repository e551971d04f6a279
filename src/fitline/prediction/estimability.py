"""What a fit with dependent columns can estimate.

Each dependency is a combination c of the columns that vanishes on the fitted rows, so b + c fits
as well as b. A coefficient, or the prediction at a row a, is estimable if cⱼ = 0, or a·c = 0, for
every c. Leaving a column out picks one b, and quietly changes what the other coefficients mean.
"""

from collections.abc import Collection

import numpy as np

from fitline.estimators.estimate import Estimate
from fitline.numerics.triangular import lengths
from fitline.wording import quoted


def relations(estimate: Estimate) -> np.ndarray:
    """The dependencies, scaled so that |a·c| > 1 is more than rounding for a shifted row a."""
    solution, width = estimate.solution, estimate.design.model_width
    dependencies = solution.dependencies[:, :width]
    rounding = 1e-7 * _spreads(estimate) + 1e-13 * np.abs(solution.shift[:width])
    if estimate.absorbed:  # a column that is wholly absorbed is left as the solver's error
        tables = (own for e in estimate.absorbed.effects for own in (e.parts, *e.slope_parts))
        parts = sum(np.abs(table).max(axis=0) for table in tables)
        rounding[1:] += 1e-9 * np.asarray(parts)[: width - 1]
    tolerances = np.abs(dependencies) @ rounding
    return dependencies / np.maximum(tolerances, 1e-150)[:, None]


def confounded(estimate: Estimate, redundant: Collection[int] = ()) -> np.ndarray:
    """Which of the fit's coefficients take in that of a column left out, unless it is redundant."""
    solution, width = estimate.solution, estimate.design.model_width
    found, spreads = np.zeros(width, bool), _spreads(estimate)
    for relation in relations(estimate):
        if np.flatnonzero(relation)[-1] not in redundant:
            relation[0] -= relation @ solution.shift[:width]
            found |= np.abs(relation) * spreads > 1
    return found[solution.columns]


def confounded_note(names: Collection[str]) -> list[str]:
    note = (
        f"{quoted(names)} cannot be estimated as named either: this group lacks a baseline level, "
        "or cannot tell some terms apart."
    )
    return [note] if names else []


def breaks(relations: np.ndarray, shifted: np.ndarray) -> np.ndarray:
    """Which rows break one of their relations, given the rows as columns."""
    return (np.abs(np.einsum("...mj,j...->...m", relations, shifted)) > 1).any(axis=-1)


def _spreads(estimate: Estimate) -> np.ndarray:
    """The root mean square of each shifted column."""
    sizes = lengths(estimate.solution.r)[: estimate.design.model_width]
    return sizes / estimate.sample.weight_total**0.5
