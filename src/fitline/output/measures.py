"""The summary's measures of fit: the few that suit each kind of fit, or all of them."""

from typing import Any

from fitline.estimators.contract import MEAN
from fitline.output.coefficients import Summary
from fitline.output.ratios import RATIO_OF
from fitline.text import DIGITS, degrees, digits_to_resolve, p_value, rounded_p, significant

Measure = tuple[str, str]  # a label and a value

_EXPLAINED = {"r2": "R²", "adj_r2": "adjusted R²", "within_r2": "within R²", "sigma": "sigma"}
_PENALTY = {"alpha": "alpha", "l1_ratio": "l1 ratio", "cv_rmse": "cross-validated RMSE"}
_MISSES = {"mae": "MAE", "mse": "MSE", "rmse": "RMSE", "mape": "MAPE"}
_CHANCES = {"log_loss": "log loss", "brier": "Brier score"}
_LIKELIHOOD = {"loglik": "log-likelihood", "aic": "AIC", "bic": "BIC"}
LABELS = _EXPLAINED | _PENALTY | _MISSES | _CHANCES | _LIKELIHOOD


def fit_lines(summary: Summary, full: bool = True) -> list[list[Measure]]:
    """The measures of fit, in lines that belong together."""
    stats = summary["stats"]
    # For a chance, the log loss and the Brier score stand for the errors' sizes.
    misses = _CHANCES if RATIO_OF.get(summary["link"]) == "odds" else _MISSES
    spared = set() if full else _spared(summary)

    def line(labels: dict[str, str]) -> list[Measure]:
        return [
            (label, measure(key, stats[key]))
            for key, label in labels.items()
            if stats.get(key) is not None and key not in spared
        ]

    own = [
        (label[0].lower() + label[1:], significant(value))
        for label, value in summary.get("figures", {}).items()
        if full or "deviance" not in label.lower()
    ]
    tests = [] if "selection" in summary else _joint_tests(summary, full)
    explained = [*line(_EXPLAINED), *own]
    if full:
        lines = [explained, tests, line(_PENALTY), line(misses), line(_LIKELIHOOD)]
    else:
        lines = [[*explained, *line(misses)], line(_PENALTY), tests]
    return [line for line in lines if line]


def _spared(summary: Summary) -> set[str]:
    """The measures that tell the reader of this kind of fit little."""
    stats, spared = summary["stats"], {"sigma", "mse", "mape", "brier"}
    if stats.get("l1_ratio") in (0, 1):  # the title says so
        spared |= {"l1_ratio"}
    if summary.get("absorbed"):
        spared |= {"adj_r2", "mae"}
    if summary.get("instrument_tests"):  # the fit does not aim to explain or predict
        spared |= {"r2", "adj_r2", "within_r2", "mae"}
    if summary.get("centre", MEAN) != MEAN or summary["link"] in RATIO_OF:
        spared |= {"rmse"}
    if stats.get("q") not in (None, 0.5):  # the check loss is its measure
        spared |= {"mae"}
    return spared


def measure(key: str, value: float) -> str:
    """An R² has the digits to tell it from 1, and a likelihood those to tell two models apart."""
    if "r2" in key:
        return significant(value, max(digits_to_resolve(1, 1 - value), DIGITS))
    if key in _LIKELIHOOD:
        return significant(value, max(digits_to_resolve(value, 1), DIGITS))
    return significant(value) + "%" * (key == "mape")


def _joint_tests(summary: Summary, full: bool) -> list[Measure]:
    """That all the slopes are zero: under the fit's own errors, and in full also classically."""
    stats, errors = summary["stats"], summary.get("errors")
    tests = [("classical", stats["df_resid"], stats["f"], stats["f_p"])]
    if errors and (errors["kind"] != "classical" or stats["f"] is None):
        own = errors["kind"], stats["robust_f_df"], stats["robust_f"], stats["robust_f_p"]
        # Where the clusters admit no test, the classical one would only mislead.
        misleads = errors["kind"].startswith("CR") and stats["robust_f"] is None
        tests = [*tests, own] if full and not misleads else [own]
    return [
        _joint_test(kind, stats["df_model"], df, f, (p_value if full else rounded_p)(p))
        for kind, df, f, p in tests
        if f is not None
    ]


def _joint_test(kind: str, slopes: int, df: float | None, f: float, p: str) -> Measure:
    """With no limit to the denominator's degrees of freedom, slopes × F is chi-squared."""
    if df is None:
        return f"{kind} chi²({slopes})", f"{significant(slopes * f)} (p {p})"
    return f"{kind} F({slopes}, {_listed_degrees(df)})", f"{significant(f)} (p {p})"


def _listed_degrees(df: float) -> str:
    """Without separators, since commas part the list."""
    return degrees(df).replace(",", "")


def instrument_rows(summary: Summary, full: bool = True) -> list[list[str]]:
    """The tests of a fit with instruments, header first; empty for other fits."""
    tests: list[dict[str, Any]] = summary.get("instrument_tests", [])
    rows = [
        [
            test["test"],
            significant(test["statistic"]),
            ", ".join(_listed_degrees(test[key]) for key in ("df", "df_resid") if test[key]),
            (p_value if full else rounded_p)(test["p"]),
        ]
        for test in tests
    ]
    return [["test", "statistic", "df", "p"], *rows] if rows else []
