"""The conditions that a penalised fit meets, in the columns' own units.

With s a column's standard deviation if it is standardised and 1 if not, the gradient of the
squared error balances that of the penalty at each slope b (the Karush-Kuhn-Tucker conditions):

    Σ (x - x̄) e = squared × s² b + absolute × s × sign(b)

A slope of zero needs only |Σ (x - x̄) e| ≤ absolute × s.
"""

from dataclasses import dataclass

import numpy as np

from fitline.estimators.penalised.estimate import PenalisedEstimate, coefficients
from fitline.lessons.explain.factor import require_writable, response_name, zeroed
from fitline.lessons.explain.fit_sections import matrix_table, prediction
from fitline.lessons.page import Block, Equations, Plot, Section, Tabulation, operand, shown

MOST_TERMS = 12


@dataclass(frozen=True)
class Balance:
    """Each array has an entry for every predictor."""

    estimate: PenalisedEstimate
    squared: float  # the penalty's two rates, beside half the residual sum of squares
    absolute: float
    scales: np.ndarray
    means: np.ndarray  # of the predictors, and last of y
    intercept: float
    slopes: np.ndarray
    sxx: np.ndarray  # for the first few predictors only
    sxy: np.ndarray
    sxe: np.ndarray

    @property
    def names(self) -> list[str]:
        return self.estimate.design.names[1:-1]

    @property
    def thresholds(self) -> np.ndarray:
        return self.absolute * self.scales

    @property
    def additions(self) -> np.ndarray:
        """To the diagonal of Sxx."""
        return self.squared * self.scales**2

    @property
    def penalty_gradient(self) -> np.ndarray:
        """The penalty's side of the balance, for slopes that are not zero."""
        return self.additions * self.slopes + self.thresholds * np.sign(self.slopes)


def balance(estimate: PenalisedEstimate, most: int) -> Balance:
    """The sums come from the standardised problem that was solved, so no row is read."""
    problem, beta, penalty = estimate.solved.problem, estimate.solved.beta, estimate.penalty
    require_writable(estimate.design.names[1:], problem.sizes)
    sizes, loss, weight = problem.sizes[:-1], problem.loss, problem.weight
    squared, absolute = estimate.alpha, 0.0
    if (ratio := penalty.l1_ratio) is not None:
        squared, absolute = (weight * estimate.alpha * share for share in (1 - ratio, ratio))
    first = np.arange(min(most, len(sizes)))
    coef = coefficients(estimate.residual_combination, estimate.shift)
    units = weight * sizes * problem.unit
    return Balance(
        estimate,
        squared,
        absolute,
        sizes if penalty.standardize else np.ones(len(sizes)),
        problem.means + estimate.shift[1:],
        float(coef[0]),
        coef[1:],
        weight * zeroed(loss.products(first), 1.0) * np.outer(sizes[first], sizes[first]),
        units * zeroed(loss.correlations, 1.0),
        units * zeroed(loss.descent(beta), 1.0),
    )


def penalty_sections(found: Balance) -> list[Section]:
    slopes = [_one_slope(found)] if len(found.slopes) == 1 else _several_slopes(found)
    return [_objective(found), *slopes, _result(found)]


def _rates(found: Balance) -> tuple[str, str]:
    """In symbols: what is added to Sxx, and the threshold."""
    penalty = found.estimate.penalty
    n = "Σw" if found.estimate.sample.weight_type else "n"
    s, square = (" × s", " × s²") if penalty.standardize else ("", "")
    if penalty.l1_ratio is None:
        return f"alpha{square}", ""
    share = "" if penalty.l1_ratio == 1 else " × l1_ratio"
    return f"{n} × alpha × (1 - l1_ratio){square}", f"{n} × alpha{share}{s}"


def _objective(found: Balance) -> Section:
    estimate, penalty = found.estimate, found.estimate.penalty
    b, n = "(sb)" if penalty.standardize else "b", "Σw" if estimate.sample.weight_type else "n"
    size = f"Σ|{b.strip('()')}|"
    if penalty.l1_ratio is None:
        cost = f"RSS + alpha × Σ{b}²"
    elif penalty.l1_ratio == 1:
        cost = f"RSS / (2{n}) + alpha × {size}"
    else:
        cost = f"RSS / (2{n}) + alpha × (l1_ratio × {size} + (1 - l1_ratio) × Σ{b}² / 2)"
    lines = [["cost", cost], ["alpha", shown(estimate.alpha)]]
    if penalty.l1_ratio not in (None, 1):
        lines.append(["l1_ratio", shown(penalty.l1_ratio)])
    spread = "standard deviation" if estimate.design.intercept else "root mean square"
    units = "The columns are not standardised, so their units change the answer."
    if penalty.standardize:
        units = f"Here s is a column's {spread}, √(Sxx / {n}), so that its units do not matter."
    centring = ""
    if estimate.design.intercept:
        centring = " The intercept is free, so the sums below are taken about the means."
    return Section(
        "What is minimised",
        [
            "Least squares makes the residual sum of squares, RSS, as small as it can. A penalised "
            "fit also pays for the size of each slope b, so it accepts larger misses for smaller "
            "slopes.",
            Equations(lines),
            units + centring,
        ],
    )


def _sums(found: Balance) -> tuple[str, str, str]:
    """In symbols: the weight, and x and y about their means."""
    w = "w" if found.estimate.sample.weight_type else ""
    return (w, "(x - x̄)", "(y - ȳ)") if found.estimate.design.intercept else (w, "x", "y")


def _one_slope(found: Balance) -> Section:
    (w, x, y), (addition, threshold) = _sums(found), _rates(found)
    sxx, sxy, slope = found.sxx[0, 0], found.sxy[0], found.slopes[0]
    names = f"Write x for {found.names[0]} and y for {response_name(found.estimate.design)}."
    if not sxx:
        return Section("The slope", [f"{names} Since x does not vary, its slope is 0."])
    sums = [["Sxy", f"Σ{w}{x}{y}", shown(sxy)], ["Sxx", f"Σ{w}{x}²", shown(sxx)]]
    if found.estimate.penalty.standardize:
        sums.append(["s", shown(found.scales[0])])
    sums.append(
        ["least-squares slope", "Sxy / Sxx", f"{shown(sxy)} / {shown(sxx)}", shown(sxy / sxx)]
    )
    words, lines, above, below = [], [], ("Sxy", shown(sxy)), ("Sxx", shown(sxx))
    if found.absolute:
        words.append(
            "The penalty on |b| is a soft threshold: it takes a fixed amount off the size of Sxy, "
            "and stops at zero. So a weak enough predictor gets a slope of exactly zero."
        )
        limit, sign = shown(found.thresholds[0]), "-" if sxy >= 0 else "+"
        lines.append(["threshold", threshold, limit])
        above = f"(Sxy {sign} threshold)", f"({shown(sxy)} {sign} {limit})"
    if found.squared:
        words.append(
            "The penalty on b² adds to the denominator. That shrinks the slope towards zero, but "
            "never all the way."
        )
        below = f"(Sxx + {addition})", f"({shown(sxx)} + {shown(found.additions[0])})"
    if found.absolute and not slope:
        lines.append(["slope", f"0, since |Sxy| = {shown(abs(sxy))} is within the threshold"])
    else:
        lines.append(
            ["slope", f"{above[0]} / {below[0]}", f"{above[1]} / {below[1]}", shown(slope)]
        )
    return Section("The slope", [names, Equations(sums), " ".join(words), Equations(lines)])


def _several_slopes(found: Balance) -> list[Section]:
    (w, x, _), (addition, threshold) = _sums(found), _rates(found)
    sections = []
    if not found.absolute:
        count = len(found.sxx)
        matrix = found.sxx + np.diag(found.additions[:count])
        words = (
            "Least squares solves Sxx b = Sxy, where Sxx holds the sums of products of the columns "
            f"with each other, and Sxy those with y. The penalty adds {addition} to each diagonal "
            "entry. With any alpha above zero there is one solution, even if columns repeat."
        )
        table = matrix_table(
            f"Sxx + {addition}", found.names, matrix, Sxy=found.sxy, b=found.slopes
        )
        sections.append(Section("The penalised normal equations", [words, table]))
    parts = []
    if found.squared or not found.absolute:
        parts.append(f"{addition} × b")
    if found.absolute:
        parts.append(f"{threshold} × sign(b)")
    words = (
        f"The data pull on each slope with Σ{w}{x}e, where e is the residual. Least squares goes "
        f"on until every pull is zero. This fit stops where the pull equals the penalty's, "
        f"{' + '.join(parts)}."
    )
    if found.absolute:
        words += (
            " A slope stays at exactly zero while its pull is within the threshold, ± "
            f"{threshold}. "
            "No formula gives these slopes, so fitline searches for them; the two sides confirm it."
        )
    order = np.argsort(found.slopes == 0, kind="stable")[:MOST_TERMS]
    rows = [["term", "b", "pull of the data", "pull of the penalty"]]
    for at in order:
        held = found.absolute and not found.slopes[at]
        back = (
            f"up to ±{shown(found.thresholds[at])}" if held else shown(found.penalty_gradient[at])
        )
        rows.append([found.names[at], shown(found.slopes[at]), shown(found.sxe[at]), back])
    if hidden := len(found.slopes) - len(order):
        rows.append([f"{hidden:,} more", "…", "…", "…"])
    return [*sections, Section("The conditions for the least cost", [words, Tabulation(rows)])]


def _result(found: Balance) -> Section:
    design, lines = found.estimate.design, []
    names, coef = found.names, found.slopes
    if design.intercept:
        moved = operand(found.slopes @ found.means[:-1])
        combination = "ȳ - slope × x̄" if len(coef) == 1 else "ȳ - Σ b x̄"
        lines.append(
            [
                "intercept",
                combination,
                f"{shown(found.means[-1])} - {moved}",
                shown(found.intercept),
            ]
        )
        names, coef = design.names[:-1], np.append(found.intercept, coef)
    blocks: list[Block] = [
        Equations([*lines, ["ŷ", prediction(names, coef, design.intercept)]]),
        "The penalty trades some bias for steadier weights, so the usual standard errors and "
        "p-values do not hold. Where predictors move together, it does not say which cause is "
        "real.",
        Plot(found, "Each slope times its column's spread, so that their sizes can be compared."),
    ]
    return Section("The fit", blocks)
