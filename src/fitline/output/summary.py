"""A model's summary, from its `to_dict()`: as text for a terminal and as HTML for a notebook."""

from typing import Any

import numpy as np

from fitline.checkup.verdict import checkup_html, checkup_text
from fitline.display import html_text, table_html
from fitline.output.ratios import RATIO_OF
from fitline.output.repairs import repair_html, repair_text
from fitline.text import (
    degrees,
    digits_to_resolve,
    number,
    p_value,
    paragraph,
    plain_division,
    printable,
    table,
)

Summary = dict[str, Any]
MOST_ROWS = 200  # of coefficients; fit.table() has them all

_ERROR_MEASURES = {"mae": "MAE", "mse": "MSE", "rmse": "RMSE", "mape": "MAPE"}
_MEASURES = [
    {"r2": "R²", "adj_r2": "adjusted R²", "within_r2": "within R²", "sigma": "sigma"},
    {"alpha": "alpha", "l1_ratio": "l1 ratio", "cv_rmse": "cross-validated RMSE"},
    _ERROR_MEASURES,
    {"loglik": "log-likelihood", "aic": "AIC", "bic": "BIC"},
]


def heading(summary: Summary) -> str:
    return f"{summary['title']}: {summary['formula']}"


def setting_lines(summary: Summary) -> list[str]:
    """The rows, weights, absorbed effects and kind of error."""
    stats, errors, weights = summary["stats"], summary.get("errors"), summary.get("weights")
    rows = (
        f"{stats['n']:,} {'observations' if weights and weights['type'] == 'frequency' else 'rows'}"
    )
    rows += f" ({stats['n_dropped']:,} dropped)" if stats["n_dropped"] else ""
    rows += f", with {weights['type']} weights {weights['column']}" if weights else ""
    absorbed = [
        f"{name} ({levels:,} levels)" for name, levels in summary.get("absorbed", {}).items()
    ]
    lines = [rows + (f"; absorbing {', '.join(absorbed)}." if absorbed else ".")]
    if errors and errors.get("adjusted"):
        lines.append(
            f"Standard errors: {errors['kind']}, {errors['description']}. p-values and intervals "
            "allow for each error's own bias and noise, with the degrees of freedom under df."
        )
    elif errors and errors["df"] is None:
        lines.append(
            f"Standard errors: {errors['kind']}, {errors['description']}; p-values and intervals "
            "from the normal distribution."
        )
    elif errors:
        df = f"{'at least ' * errors.get('fewest_df', False)}{errors['df']:,}"
        lines.append(
            f"Standard errors: {errors['kind']}, {errors['description']}; t with {df} "
            "degrees of freedom."
        )
    if ratio_of := RATIO_OF.get(summary["link"]):
        lines.append(
            f"Estimates and their intervals are logs of {ratio_of} ratios; exp(estimate) is the "
            "ratio itself."
        )
    return lines


def coefficient_rows(summary: Summary) -> list[list[str]]:
    """The table of coefficients as text, header first."""
    terms, errors = summary["terms"], summary.get("errors")
    header, with_df = ["term", "estimate"], bool(errors and errors.get("adjusted"))
    if errors:
        statistic = "t" if with_df or errors["df"] is not None else "z"
        header += ["std error", statistic, *["df"] * with_df, "p", "95% low", "95% high"]
        header += [f"{errors['conventional']} error"] if errors["conventional"] else []
    rows = [_coefficient_cells(term, with_df) for term in terms[:MOST_ROWS]]
    if len(terms) > MOST_ROWS:
        rows.append([f"and {len(terms) - MOST_ROWS:,} more"])
    rows = [(row + [""] * len(header))[: len(header)] for row in rows]
    shown: list[dict[str, Any]] = [*terms[:MOST_ROWS], {}]
    if other := summary.get("beside"):
        header.append(other)
        for row, term in zip(rows, shown, strict=False):
            row.append("" if term.get("beside") is None else number(term["beside"], 5))
    if summary["link"] in RATIO_OF:
        header.append("exp(estimate)")
        for row, term in zip(rows, shown, strict=False):
            row.append("" if term.get("estimate") is None else _ratio(term["estimate"]))
    return [header, *rows]


def _ratio(estimate: float) -> str:
    """With enough digits to tell it from 1."""
    with np.errstate(over="ignore"):
        return number(np.exp(estimate), max(digits_to_resolve(1, abs(estimate)), 4))


def _coefficient_cells(term: dict[str, Any], with_df: bool) -> list[str]:
    if term["estimate"] is None:
        return [term["term"], "left out"]
    digits = digits_to_resolve(term["estimate"], term.get("std_error"))
    return [
        term["term"],
        number(term["estimate"], max(digits, 5)),
        *(number(term.get(key), 4) for key in ("std_error", "t")),
        *([degrees(term["df"])] if with_df else []),
        p_value(term.get("p")),
        *(number(term.get(key), max(digits, 4)) for key in ("ci_low", "ci_high")),
        number(term.get("conventional_error"), 4),
    ]


def fit_lines(summary: Summary) -> list[list[tuple[str, str]]]:
    """The measures of fit as (label, value), in lines that belong together."""
    stats, errors = summary["stats"], summary.get("errors")
    if RATIO_OF.get(summary["link"]) == "odds":  # the log loss and the Brier score stand for these
        stats = stats | dict.fromkeys(_ERROR_MEASURES)
    first, *others = (
        [
            (label, _measure(key, stats[key]))
            for key, label in line.items()
            if stats.get(key) is not None
        ]
        for line in _MEASURES
    )
    first += [(label, number(value, 4)) for label, value in summary.get("figures", {}).items()]
    tests = [("classical", stats["df_resid"], stats["f"], stats["f_p"])]
    if errors and (errors["kind"] != "classical" or stats["f"] is None):
        tests.append((errors["kind"], stats["robust_f_df"], stats["robust_f"], stats["robust_f_p"]))
    if errors and errors["kind"].startswith("CR") and stats["robust_f"] is None:
        tests = []  # where the clusters admit no test, the classical one would only mislead
    f_tests = [
        _joint_test(kind, stats["df_model"], df, f, p) for kind, df, f, p in tests if f is not None
    ]
    return [line for line in [first, f_tests, *others] if line]


def _joint_test(kind: str, slopes: int, df: float | None, f: float, p: float) -> tuple[str, str]:
    """With no limit to the denominator's degrees of freedom, slopes × F is chi-squared."""
    name, value = (
        (f"chi²({slopes})", slopes * f) if df is None else (f"F({slopes}, {degrees(df)})", f)
    )
    return f"{kind} {name}", f"{number(value, 4)} (p {p_value(p)})"


def _measure(key: str, value: float) -> str:
    if "r2" in key:
        return number(value, max(digits_to_resolve(1, 1 - value), 4))
    return number(value, 5 if key in _MEASURES[-1] else 4) + "%" * (key == "mape")


def instrument_rows(summary: Summary) -> list[list[str]]:
    """The tests of a fit with instruments, header first; empty for other fits."""
    tests = summary.get("instrument_tests", [])
    rows = [
        [
            test["test"],
            number(test["statistic"], 4),
            ", ".join(degrees(test[key]) for key in ("df", "df_resid") if test[key]),
            p_value(test["p"]),
        ]
        for test in tests
    ]
    return [["test", "statistic", "df", "p"], *rows] if rows else []


def summary_text(summary: Summary) -> str:
    sections = [
        "\n".join([printable(heading(summary)), *map(paragraph, setting_lines(summary))]),
        table(coefficient_rows(summary)),
        "\n".join("   ".join(" ".join(measure) for measure in line) for line in fit_lines(summary)),
        table(instrument_rows(summary)),
    ]
    if summary["notes"]:
        sections.append("\n".join(["Notes", *(paragraph(note, "- ") for note in summary["notes"])]))
    if "repair_log" in summary:
        sections.append(repair_text(summary["repair_log"]))
    if "findings" in summary:
        sections.append(checkup_text(summary))
    return "\n\n".join(filter(None, sections))


def summary_html(summary: Summary) -> str:
    settings = "<br>".join(map(html_text, setting_lines(summary)))
    measures = (", ".join(" ".join(measure) for measure in line) for line in fit_lines(summary))
    notes = "".join(f"<li>{html_text(note)}</li>" for note in summary["notes"])
    sections = [
        f"<p><strong>{html_text(heading(summary))}</strong><br>{settings}</p>",
        table_html(coefficient_rows(summary)),
        f"<p>{'<br>'.join(map(html_text, measures))}</p>",
        table_html(instrument_rows(summary)),
        f"<ul>{notes}</ul>" if notes else "",
        repair_html(summary["repair_log"]) if "repair_log" in summary else "",
        checkup_html(summary) if "findings" in summary else "",
    ]
    return plain_division("".join(sections))
