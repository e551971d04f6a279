"""Robust regression: a start and a scale that outliers cannot move, and then an efficient fit.

The MM estimator is Yohai's (1987): the S estimate gives the scale and the start, and a wider
bisquare is minimised from there. Huber's (1973) resists bad responses, but not bad predictors.
"""

from dataclasses import dataclass, replace

import numpy as np

from fitline.design.screen import name_rows
from fitline.design.stream import Stream
from fitline.engine.states import RowSet
from fitline.estimators.contract import Estimator, Feature, Figure
from fitline.estimators.estimate import Estimate
from fitline.estimators.least_squares import least_squares
from fitline.estimators.robust.losses import LOSSES
from fitline.estimators.robust.minimum import OUTLYING, Objective, Point, minimum, with_own_bread
from fitline.estimators.robust.scales import AllRows, huber_estimate
from fitline.estimators.robust.smoothing import smoothed_meat
from fitline.estimators.robust.start import Candidate, anchored, m_estimate, s_estimate
from fitline.estimators.robust.subsample import Subsample, Weighting, subsample
from fitline.exceptions import DataError, FitlineError, one_of
from fitline.notes import Note, Topic
from fitline.numerics.matrix import OptionalArray
from fitline.options import Options
from fitline.wording import counted, quoted

WIDEST = 1000  # coefficients; the subsample then takes about a gigabyte
NORMAL_SHARE = 6.334e-5  # of normal errors that lie beyond OUTLYING
_NO_SQUARES = "a robust fit does not minimise a sum of squares. Use fit.test"
_REASONS = {
    Feature.R_SQUARED: _NO_SQUARES,
    Feature.ANOVA: _NO_SQUARES,
    Feature.NESTED_TEST: _NO_SQUARES,
    Feature.ROW_INTERVALS: "a new row may be an outlier, and the fit does not describe those",
    Feature.INFLUENCE: "a robust fit already limits each row's pull. See fit.robust_weights()",
}


@dataclass(frozen=True, eq=False)
class Robust(Estimator):
    """Minimises Σ ρ((y - Xb)/s)."""

    name = "robust"
    saved_fields = {key: key for key in ("loss", "scale", "outliers", "sigma", "least_squares")}
    features = frozenset({Feature.ROBUST_WEIGHTS})
    residual_name = "down-weighted residual"

    loss: str
    scale: float
    outliers: int
    sigma: float  # √(Σψ²/Σw) s, which with the fit's own bread gives Huber's classical errors
    least_squares: np.ndarray  # the coefficient of each column of the design
    curvature: OptionalArray = None  # H, which is of use only with the rows, and is not saved

    def __post_init__(self) -> None:
        one_of("loss", self.loss, list(LOSSES))

    def title(self, estimate: Estimate) -> str:
        return f"Robust regression ({'MM' if self.loss == 'mm' else 'Huber'})"

    def saved_shapes(self, width: int) -> dict[str, tuple[int, ...]]:
        return {"least_squares": (width,)}

    def why_not(self, feature: Feature) -> str:
        return _REASONS.get(feature, "it holds only for least squares, and this fit is robust")

    def figures(self, estimate: Estimate) -> list[Figure]:
        return [Figure("scale", self.scale, "robust scale"), Figure("outliers", self.outliers)]

    @property
    def centre(self) -> str:
        return "typical value"

    @property
    def known_sigma(self) -> float | None:
        return self.sigma or None

    def widened_meat(self, estimate: Estimate, meat: np.ndarray) -> OptionalArray:
        if self.curvature is None or not self.scale:
            return None
        return smoothed_meat(estimate, meat, LOSSES[self.loss], self.scale, self.curvature)

    def beside(self, estimate: Estimate) -> tuple[str, np.ndarray]:
        return "least squares", self.least_squares[estimate.solution.columns]


def robust_model(stream: Stream, options: Options) -> Estimate:
    plain = _checked_least_squares(stream, options)
    sample, weighting, n = subsample(plain, options.seed), Weighting.of(plain), plain.sample.n
    stream = replace(plain.stream, exact=False)
    start = _start(AllRows(stream, sample, weighting, n, plain.df_resid), options)
    exact = start.scale <= sample.floor
    objective = Objective(LOSSES[options.loss], start.scale * sample.unit, weighting, exact)
    point = Point(sample.residual_combination(start.coef) * sample.unit, sample.shift)
    tolerance = min(max(1e-12 * plain.sample.rows, 1e-10), 1e-6)
    estimate, curvature = minimum(stream, options, objective, point, tolerance)
    if lost := [name for name in plain.names if name not in estimate.names]:
        raise DataError(
            f"The rows that the robust fit kept cannot determine {quoted(lost)}: only outliers "
            "do. Leave it out, or use quantile."
        )

    beside = np.zeros(stream.design.width)
    beside[plain.solution.columns] = plain.solution.coef
    of_weight_one = weighting.typical**0.5 if weighting.by_precision else 1.0
    variance = curvature.squares / curvature.weight * n / plain.df_resid
    estimator = Robust(
        loss=options.loss,
        scale=0.0 if exact else float(objective.scale * of_weight_one),
        outliers=curvature.outliers.count,
        sigma=float(estimate.sigma * variance**0.5),
        least_squares=beside,
        curvature=curvature.matrix,
    )
    notes = _notes(objective, curvature.outliers, plain.sample.rows)
    return replace(
        estimate,
        estimator=estimator,
        solution=with_own_bread(estimate.solution, curvature.matrix),
        notes=(*plain.notes, *notes),
    )


def _checked_least_squares(stream: Stream, options: Options) -> Estimate:
    formula = stream.design.formula
    if formula.absorbed:
        raise FitlineError(
            "A robust fit cannot absorb effects, since outliers would move each level's mean. "
            "Write the factor as a term instead."
        )
    if formula.instruments:
        raise FitlineError("A robust fit cannot take instruments. Use least squares for those.")
    if (width := stream.design.model_width) > WIDEST:
        raise DataError(f"A robust fit takes up to {WIDEST:,} coefficients, not {width:,}.")
    plain = least_squares(stream, options)
    if not plain.names:
        raise FitlineError("A robust fit needs at least one term or an intercept.")
    if plain.df_resid <= 0:
        raise DataError(
            f"With {counted(plain.sample.n, 'row')} for {counted(len(plain.names), 'coefficient')}"
            ", no row can be told to be an outlier. Use fewer terms or more rows."
        )
    if plain.solution.total_length == 0:
        raise DataError(f"`{formula.response.text}` is constant, so there is nothing to fit.")
    return plain


def _start(rows: AllRows, options: Options) -> Candidate:
    """The final scale, and coefficients close to the final ones."""
    sample: Subsample = rows.sample
    if options.loss == "huber":
        found = huber_estimate(sample)
        found = found if sample.whole else rows.huber(found)
        return anchored(sample, found) if found.scale <= sample.floor else found
    found = s_estimate(sample, options.seed)
    if not sample.whole:
        found = found._replace(scale=rows.s_scale(found))
    return found if found.scale <= sample.floor else m_estimate(sample, LOSSES["mm"], found)


def _notes(objective: Objective, outliers: RowSet, rows: int) -> list[Note]:
    share = f"{counted(outliers.count, 'row')} ({100 * outliers.count / rows:.3g}%)"
    if objective.exact and outliers.count:
        text = (
            "Over half of the rows lie exactly on this fit, so the robust scale is zero, and the "
            f"fit and its errors describe those rows alone. It gave no weight to the other "
            f"{share}: {name_rows(outliers)}. If they are not mistakes, use another method."
        )
        return [Note(Topic.DEGENERATE_FIT, text)]
    if outliers.count:
        least = objective.loss.weight(np.array([OUTLYING]))[0]
        text = (
            f"Gave little weight (under {least:.2g}) to {share} more than {OUTLYING:g} robust "
            f"scales from the fit: {name_rows(outliers)}. fit.robust_weights() lists every row."
        )
        if (by_chance := round(NORMAL_SHARE * rows)) > 0:
            text += f" Normal errors alone would put about {by_chance:,} that far out."
    else:
        text = f"No row is more than {OUTLYING:g} robust scales from the fit."
    text += " The fit describes typical rows, so it gives no limits for a new one."
    notes = [text]
    if objective.loss is LOSSES["huber"]:
        notes.append('Huber\'s loss does not resist outliers in the predictors; loss="mm" does.')
    return [Note(Topic.METHOD, note) for note in notes]
