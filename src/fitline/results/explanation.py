"""`fit.explain()`: the arithmetic behind a fit, on its own rows."""

from fitline.estimators.estimate import Estimate
from fitline.estimators.penalised.estimate import PenalisedEstimate
from fitline.estimators.quantile.estimator import Quantile
from fitline.exceptions import FitlineError
from fitline.inference.covariances.choice import StandardErrors
from fitline.inference.statistics import Stats
from fitline.lessons.explain import fit_sections as lesson_fit
from fitline.lessons.explain.arithmetic import work_out
from fitline.lessons.explain.check_loss import quantile_sections
from fitline.lessons.explain.error_sections import error_sections
from fitline.lessons.explain.factor import require_plain
from fitline.lessons.explain.geometry import geometry_sections
from fitline.lessons.explain.penalty import balance, penalty_sections
from fitline.lessons.explain.solvers import compare_solvers, solver_sections
from fitline.lessons.lesson import Lesson
from fitline.lessons.page import Section
from fitline.request import Request


class Explanation(Lesson):
    """Print it, or take `to_markdown()`, `to_html()` or `plot()`."""


def explanation(
    request: Request, estimate: Estimate | PenalisedEstimate, sections: list[Section]
) -> Explanation:
    notes = tuple(note.text for note in estimate.notes)
    opening = lesson_fit.setting(estimate.sample, request.options.weights, notes)
    if request.selection:
        sections = [section for section in sections if not section.infers]
        opening.append("A search chose these terms, so no p-value or interval is worked out.")
    return Explanation(f"The arithmetic of {request.formula}", opening, sections)


def estimate_sections(
    estimate: Estimate, errors: StandardErrors, stats: Stats, solvers: bool
) -> list[Section]:
    if isinstance(estimate.estimator, Quantile):
        _refuse_solvers(solvers)
        return quantile_sections(estimate, estimate.estimator)
    require_plain(estimate, "explain")
    work = work_out(estimate, errors, stats)
    return [
        *([lesson_fit.line(work)] if work.one_predictor else lesson_fit.normal_equations(work)),
        lesson_fit.residuals(work),
        lesson_fit.measures(work),
        *error_sections(work),
        *geometry_sections(work),
        *(solver_sections(work, compare_solvers(estimate, work.factor)) if solvers else []),
    ]


def penalised_sections(estimate: PenalisedEstimate, solvers: bool) -> list[Section]:
    _refuse_solvers(solvers)
    if estimate.design.model_width == 1:
        raise FitlineError(
            "This model has no slopes, so the penalty does nothing. Use the ols fit."
        )
    return penalty_sections(balance(estimate, lesson_fit.MOST_COLUMNS))


def _refuse_solvers(solvers: bool) -> None:
    if solvers:
        raise FitlineError("The solvers are compared on least squares only. Use the ols fit.")
