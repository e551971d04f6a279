"""The summary's table of coefficients: which terms it lists, and in which columns."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fitline.design.design import INTERCEPT
from fitline.output.ratios import RATIO_OF
from fitline.text import DIGITS, degrees, digits_to_resolve, p_value, rounded_p, significant
from fitline.wording import counted, quoted

Summary = dict[str, Any]  # a model's to_dict()
TermRow = dict[str, Any]  # one of its "terms"

WIDE = 40  # the most coefficients that a brief summary lists
LARGEST = 20  # those that it lists of a wider fit
NAMED_ZEROS = 6
FEW_DEGREES = 30  # below this, the degrees of freedom widen an interval visibly


class ListedTerms(NamedTuple):
    terms: list[TermRow]
    remark: str = ""  # how they were chosen, and what is not among them


def brief_listing(summary: Summary) -> ListedTerms:
    terms = summary["terms"]
    if terms and "group" in terms[0]:
        return _first_groups(terms)
    if len(terms) > WIDE or summary["stats"].get("l1_ratio"):
        return _largest_first(summary)
    return ListedTerms(terms)


def _first_groups(terms: list[TermRow]) -> ListedTerms:
    groups = len({term["group"] for term in terms})
    each = len(terms) // groups
    shown = max(WIDE // each, 1)
    if shown >= groups:
        return ListedTerms(terms)
    return ListedTerms(terms[: shown * each], f"These are the first {shown} of {groups:,} groups.")


def _largest_first(summary: Summary) -> ListedTerms:
    """A few terms of one column are listed whatever their size: the factors are their controls."""
    effects = summary.get("effect_sizes", {})
    sizes = effects.get("sizes", summary["coef"])
    intercept = [term for term in summary["terms"] if term["term"] == INTERCEPT]
    slopes = [term for term in summary["terms"] if term["term"] != INTERCEPT]
    zeros = [term["term"] for term in slopes if term["estimate"] == 0]
    ranked = [term for term in slopes if term["estimate"]]
    ranked.sort(key=lambda term: -abs(sizes.get(term["term"]) or 0))
    shown = ranked
    if len(summary["terms"]) > WIDE and len(ranked) > LARGEST:
        single = effects.get("single", [])
        always = set(single if len(single) <= LARGEST else [])
        shown = [term for at, term in enumerate(ranked) if at < LARGEST or term["term"] in always]

    if effects.get("standardised"):
        shown = [term | {"standardised": sizes[term["term"]]} for term in shown]
    order = "standardised effects" if effects else "coefficients"
    remarks = [f"The largest {order} come first."] if len(shown) > 1 else []
    if hidden := len(ranked) - len(shown):
        remarks.append(f"Not shown: {counted(hidden, 'smaller one')}.")
    if zeros or summary["stats"].get("l1_ratio"):
        names = f": {quoted(zeros)}" if 0 < len(zeros) <= NAMED_ZEROS else ""
        verb = "is" if len(zeros) == 1 else "are"
        remarks.append(f"{len(zeros):,} of {counted(len(slopes), 'slope')} {verb} zero{names}.")
    if left_out := sum(term["estimate"] is None for term in slopes):
        remarks.append(f"Left out of the fit: {counted(left_out, 'column')}.")
    return ListedTerms([*intercept, *shown], " ".join(remarks))


def term_rows(summary: Summary, terms: list[TermRow], full: bool) -> list[list[str]]:
    """These terms as text, header first."""
    columns = _columns(summary, terms, full)
    left_out = ["left out", *[""] * (len(columns) - 1)]
    return [
        ["term", *columns],
        *(
            [term["term"], *left_out]
            if term["estimate"] is None
            else [term["term"], *(cell(term) for cell in columns.values())]
            for term in terms
        ),
    ]


def shows_ratio_limits(summary: Summary, full: bool) -> bool:
    """Whether the intervals are those of the odds ratios or rate ratios."""
    return summary["link"] in RATIO_OF and not full


def _columns(summary: Summary, terms: list[TermRow], full: bool) -> dict[str, Callable[..., str]]:
    errors, ratio_of = summary.get("errors"), RATIO_OF.get(summary["link"])
    beside = summary.get("beside")
    columns = {"estimate": _resolved("estimate")}
    ranked = any("standardised" in term for term in terms)
    if ranked:
        columns["standardised"] = _if_any("standardised")
    if errors:
        columns |= _inference_columns(summary, terms, full)
    if errors and shows_ratio_limits(summary, full):
        keys = {f"{ratio_of} ratio": "estimate", "95% low": "ci_low", "95% high": "ci_high"}
        columns |= {label: _ratio(key, of_intercept=False) for label, key in keys.items()}
    elif errors and "selection" not in summary:
        columns |= {"95% low": _resolved("ci_low"), "95% high": _resolved("ci_high")}
    if errors and errors["conventional"] and (full or not (ranked or beside or ratio_of)):
        columns[f"{errors['conventional']} error"] = _plain("conventional_error")
    if beside:
        columns[beside] = _if_any("beside")
    if ratio_of and (full or not errors):
        columns["exp(estimate)"] = _ratio("estimate", of_intercept=True)
    return columns


def _inference_columns(
    summary: Summary, terms: list[TermRow], full: bool
) -> dict[str, Callable[..., str]]:
    errors, tested = summary["errors"], "selection" not in summary
    columns = {"std error": _plain("std_error")}
    if tested and full:
        columns["t" if errors.get("adjusted") or errors["df"] is not None else "z"] = _plain("t")
    few = any((term["df"] or FEW_DEGREES) < FEW_DEGREES for term in terms)
    if tested and errors.get("adjusted") and (full or few):
        columns["df"] = lambda term: degrees(term["df"])
    if tested:
        columns["p"] = lambda term: (p_value if full else rounded_p)(term["p"])
    return columns


def _plain(key: str) -> Callable[[TermRow], str]:
    return lambda term: significant(term.get(key))


def _if_any(key: str) -> Callable[[TermRow], str]:
    return lambda term: "" if term.get(key) is None else significant(term[key])


def _resolved(key: str) -> Callable[[TermRow], str]:
    """With more digits where the standard error would be lost in the rounding."""

    def cell(term: TermRow) -> str:
        needed = digits_to_resolve(term["estimate"], term.get("std_error"))
        return significant(term.get(key), max(needed, DIGITS))

    return cell


def _ratio(key: str, of_intercept: bool) -> Callable[[TermRow], str]:
    """With enough digits to tell the ratio from 1. The intercept's exponential is no ratio."""

    def cell(term: TermRow) -> str:
        name = term["term"].removeprefix(f"{term['group']}: ") if "group" in term else term["term"]
        if name == INTERCEPT and not of_intercept:
            return ""
        if term[key] is None:
            return significant(None)
        step = max(abs(term["estimate"]), term.get("std_error") or 0)
        with np.errstate(over="ignore"):
            return significant(np.exp(term[key]), max(digits_to_resolve(1, step), DIGITS))

    return cell
