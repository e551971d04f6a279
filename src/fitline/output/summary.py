"""A model's summary, from its `to_dict()`: as text for a terminal and as HTML for a notebook."""

from typing import NamedTuple

from fitline.checkup.verdict import checkup_html, checkup_text
from fitline.display import html_text, numbers_html, prose_html
from fitline.output.coefficients import (
    ListedTerms,
    Summary,
    brief_listing,
    shows_ratio_limits,
    term_rows,
)
from fitline.output.measures import fit_lines, instrument_rows, measure
from fitline.output.ratios import RATIO_OF
from fitline.output.repairs import repair_html, repair_text
from fitline.text import degrees, paragraph, plain_division, printable, significant, table
from fitline.wording import counted

Rows = list[list[str]]
MOST_SIZES = 20  # of a search, in a brief summary
NEAR = 4  # the sizes that it shows of a longer one, on each side of the chosen
_CRITERIA = {"cv": "cross-validated RMSE", "aic": "AIC", "bic": "BIC"}


def heading(summary: Summary) -> str:
    return f"{summary['title']}: {summary['formula']}"


def setting_lines(summary: Summary, full: bool = True) -> list[str]:
    """The rows, weights, absorbed effects and kind of error."""
    lines = [_rows_line(summary)]
    if errors := summary.get("errors"):
        reference = _reference(summary, full)
        lines.append(f"Standard errors: {errors['kind']}, {errors['description']}{reference}.")
    if (ratio_of := RATIO_OF.get(summary["link"])) and shows_ratio_limits(summary, full):
        lines.append(f"Estimates are logs of {ratio_of} ratios. The intervals are for the ratios.")
    elif ratio_of:
        lines.append(
            f"Estimates and their intervals are logs of {ratio_of} ratios; exp(estimate) is the "
            "ratio itself."
        )
    return lines


def _rows_line(summary: Summary) -> str:
    stats, weights = summary["stats"], summary.get("weights")
    counts = weights and weights["type"] == "frequency"
    line = f"{stats['n']:,} {'observations' if counts else 'rows'}"
    line += f" ({stats['n_dropped']:,} dropped)" if stats["n_dropped"] else ""
    line += f", with {weights['type']} weights {weights['column']}" if weights else ""
    absorbed = [
        f"{name} ({levels:,} levels)" for name, levels in summary.get("absorbed", {}).items()
    ]
    return line + (f"; absorbing {', '.join(absorbed)}." if absorbed else ".")


def _reference(summary: Summary, full: bool) -> str:
    """The distribution behind the p-values and intervals, to end the line on the errors."""
    errors = summary["errors"]
    if "selection" in summary:
        return ""
    if errors.get("adjusted") and full:
        return (
            ". p-values and intervals allow for each error's own bias and noise, with the degrees "
            "of freedom under df"
        )
    if errors.get("adjusted"):
        own = [term["df"] for term in summary["terms"] if term["df"]]
        span = " to ".join(dict.fromkeys(map(degrees, (min(own), max(own))))) if own else ""
        return f"; adjusted t with {span} degrees of freedom" if span else ""
    if errors["df"] is None:
        return "; p-values and intervals from the normal distribution"
    least = "at least " if errors.get("fewest_df") else ""
    return f"; t with {least}{errors['df']:,} degrees of freedom"


def selection_rows(summary: Summary) -> Rows:
    """The best model of each size, header first; empty unless a search chose the terms.

    Each is given by how it differs from the one above it.
    """
    if not (selection := summary.get("selection")):
        return []
    criterion, rows, before = selection["criterion"], [], list[str]()
    for best in selection["sizes"]:
        changes = [f"+ {term}" for term in best["terms"] if term not in before]
        changes += [f"- {term}" for term in before if term not in best["terms"]]
        score = significant(None) if best["score"] is None else measure(criterion, best["score"])
        mark = "chosen" if best["chosen"] else ""
        explained = significant(best["r2"])
        rows.append([" ".join(changes) or "no terms", str(best["size"]), explained, score, mark])
        before = best["terms"]
    return [["best model of each size", "slopes", "R²", _CRITERIA[criterion], ""], *rows]


def _near_the_chosen(header: list[str], *rows: list[str]) -> Rows:
    chosen = next(at for at, row in enumerate(rows) if row[-1])
    first, last = max(chosen - NEAR, 0), min(chosen + NEAR + 1, len(rows))

    def omitted(count: int, noun: str) -> Rows:
        words = f"({counted(count, noun)} in the full summary)"
        return [[words, *[""] * (len(header) - 1)]] if count else []

    before, after = omitted(first, "smaller model"), omitted(len(rows) - last, "larger model")
    return [header, *before, *rows[first:last], *after]


def _group_rows(summary: Summary, terms: list[dict[str, object]]) -> Rows:
    """The size and fit of each group that has terms among these, header first."""
    shown = {term.get("group") for term in terms}
    groups = [group for group in summary.get("groups", []) if group["group"] in shown]
    explained = any(group["r2"] is not None for group in groups)
    rows = [["group", "rows", "R²"]]
    rows += [
        [group["group"], significant(group["n"]), significant(group["r2"])] for group in groups
    ]
    return [row if explained else row[:-1] for row in rows] if groups else []


class _Layout(NamedTuple):
    """What both media show, in order."""

    settings: list[str]
    coefficients: Rows
    remark: str
    measures: list[list[str]]
    further: list[Rows]


def _layout(summary: Summary, full: bool) -> _Layout:
    terms, remark = ListedTerms(summary["terms"]) if full else brief_listing(summary)
    if len(terms) < len(summary["terms"]):
        remark += " summary(full=True) or --full lists them all."
    sizes = selection_rows(summary)
    if not full and len(sizes) > MOST_SIZES + 2:  # besides the header and the empty model
        sizes = _near_the_chosen(*sizes)
    further = [instrument_rows(summary, full), _group_rows(summary, terms), sizes]
    return _Layout(
        setting_lines(summary, full),
        term_rows(summary, terms, full),
        remark.strip(),
        [[" ".join(each) for each in line] for line in fit_lines(summary, full)],
        [rows for rows in further if rows],
    )


def summary_text(summary: Summary, full: bool = False) -> str:
    shown = _layout(summary, full)
    sections = [
        "\n".join([printable(heading(summary)), *map(paragraph, shown.settings)]),
        table(shown.coefficients),
        paragraph(shown.remark),
        "\n".join("   ".join(line) for line in shown.measures),
        *map(table, shown.further),
    ]
    if summary["notes"]:
        sections.append("\n".join(["Notes", *(paragraph(note, "- ") for note in summary["notes"])]))
    if "repair_log" in summary:
        sections.append(repair_text(summary["repair_log"]))
    if "findings" in summary:
        sections.append(checkup_text(summary))
    return "\n\n".join(filter(None, sections))


def summary_html(summary: Summary, full: bool = False) -> str:
    shown = _layout(summary, full)
    settings = "<br>".join(map(html_text, shown.settings))
    measures = "<br>".join("&emsp;".join(map(html_text, line)) for line in shown.measures)
    notes = "".join(f"<li>{prose_html(note)}</li>" for note in summary["notes"])
    sections = [
        f"<p><strong>{html_text(heading(summary))}</strong><br>{settings}</p>",
        numbers_html(shown.coefficients),
        f"<p>{prose_html(shown.remark)}</p>" if shown.remark else "",
        f"<p>{measures}</p>",
        *map(numbers_html, shown.further),
        f"<ul>{notes}</ul>" if notes else "",
        repair_html(summary["repair_log"]) if "repair_log" in summary else "",
        checkup_html(summary) if "findings" in summary else "",
    ]
    return plain_division("".join(sections))
