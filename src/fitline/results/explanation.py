"""`fit.explain()`: the arithmetic behind a fit, on its own rows."""

from fitline.exceptions import FitlineError
from fitline.lessons.explain import fit_sections as lesson_fit
from fitline.lessons.explain.arithmetic import work_out
from fitline.lessons.explain.error_sections import error_sections
from fitline.lessons.explain.factor import require_plain
from fitline.lessons.explain.geometry import geometry_sections
from fitline.lessons.explain.penalty import balance, penalty_sections
from fitline.lessons.explain.solvers import compare_solvers, solver_sections
from fitline.lessons.lesson import Lesson
from fitline.lessons.page import Section
from fitline.results.base import Result
from fitline.results.fit import Fit
from fitline.results.penalised import PenalisedFit


class Explanation(Lesson):
    """Print it, or take `to_markdown()`, `to_html()` or `plot()`."""


def explain(model: Result, solvers: bool = False) -> Explanation:
    if isinstance(model, Fit):
        sections = _least_squares(model, solvers)
    elif isinstance(model, PenalisedFit):
        sections = _penalised(model, solvers)
    else:
        raise FitlineError(
            "explain covers one least-squares, ridge, lasso or elastic-net fit at a time."
        )
    weights = model.request.options.weights
    opening = lesson_fit.setting(model.sample, weights, tuple(map(str, model.estimate.notes)))
    return Explanation(f"The arithmetic of {model.formula}", opening, sections)


def _least_squares(fit: Fit, solvers: bool) -> list[Section]:
    require_plain(fit.estimate, "explain")
    work = work_out(fit.estimate, fit.errors, fit.stats)
    return [
        *([lesson_fit.line(work)] if work.one_predictor else lesson_fit.normal_equations(work)),
        lesson_fit.residuals(work),
        lesson_fit.measures(work),
        *error_sections(work),
        *geometry_sections(work),
        *(solver_sections(work, compare_solvers(fit.estimate, work.factor)) if solvers else []),
    ]


def _penalised(fit: PenalisedFit, solvers: bool) -> list[Section]:
    if solvers:
        raise FitlineError("The solvers are compared on least squares only. Use the ols fit.")
    if fit.design.model_width == 1:
        raise FitlineError(
            "This model has no slopes, so the penalty does nothing. Use the ols fit."
        )
    return penalty_sections(balance(fit.estimate, lesson_fit.MOST_COLUMNS))
