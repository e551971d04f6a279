"""What the parts of the report hold, apart from their markup."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import polars as pl

from fitline.checkup import status
from fitline.checkup.checklist import heading_of
from fitline.checkup.checks.invalid_instruments import InvalidInstrumentsCheck
from fitline.display import NamedNumbers, named_number
from fitline.output.coefficients import ListedTerms, Summary, brief_listing
from fitline.output.measures import LABELS
from fitline.output.tables import frame_rows
from fitline.text import p_value, significant
from fitline.wording import counted

MOST_ROWS = 500  # of any table
COMMON_REASON = 3  # checks skipped for one reason, which then heads them
REJECTED = 0.01  # a p-value that a reader would expect the verdict to mention


class FurtherSection(NamedTuple):
    """A further section: a table or some lines."""

    heading: str
    rows: Sequence[Sequence[str]] = ()
    lines: Sequence[str] = ()


def section_of(heading: str, result: Any) -> FurtherSection:
    """Lays out whatever a method of a fit returns."""
    match result:
        case pl.DataFrame() if result.height:
            filled = result[
                [c.name for c in result if c.null_count() < result.height] or result.columns
            ]
            remark = f"These are the first {MOST_ROWS} of {result.height:,} rows."
            remarks = [remark] * (result.height > MOST_ROWS)
            return FurtherSection(heading, frame_rows(filled.head(MOST_ROWS)), remarks)
        case pl.DataFrame() | []:
            return FurtherSection(heading, lines=["It is empty."])
        case NamedNumbers():
            numbers = ((name, value) for name, value in result.to_dict().items() if value == value)
            rows = [[_label(name), named_number(name, value)] for name, value in numbers]
            return FurtherSection(
                heading, [["measure", "value"], *rows], getattr(result, "notes", ())
            )
        case Mapping():
            return FurtherSection(
                heading, lines=[str(line) for line in result.values()][:MOST_ROWS]
            )
        case [(_, _), *_]:
            spans = (f"from {significant(low)} to {significant(high)}" for low, high in result)
            return FurtherSection(heading, lines=[f"The values {', and '.join(spans)}."])
        case _:
            return FurtherSection(heading, lines=str(result).split("\n"))


def _label(name: str) -> str:
    labels = LABELS | {"n": "rows", "n_dropped": "rows dropped", "mape": "MAPE, %"}
    return labels.get(name, name.replace("_", " "))


def listing(summary: Summary) -> ListedTerms:
    """Every coefficient, but for a lasso's zeros; of too many, those that a summary lists."""
    terms, remark = summary["terms"], ""
    if summary["stats"].get("l1_ratio") and (kept := [t for t in terms if t["estimate"]]):
        zeros = len(terms) - len(kept)
        terms, remark = kept, f"Not listed: {counted(zeros, 'coefficient')} of zero." * bool(zeros)
    if len(terms) <= MOST_ROWS:
        return ListedTerms(terms, remark)
    terms, remark = brief_listing(summary)
    return ListedTerms(terms, f"{remark} `fit.table()` has them all.")


def unreported_rejection(summary: Summary) -> str:
    """Words for a test of the instruments that rejects although the check-up has no finding."""
    if any(finding["kind"] == InvalidInstrumentsCheck.kind for finding in summary["findings"]):
        return ""
    tests = (test for test in summary.get("instrument_tests", []) if test["test"] == "Sargan")
    if (p := next((test["p"] for test in tests), None)) is None or p >= REJECTED:
        return ""
    return (
        f"Sargan's test rejects that the instruments agree (p {p_value(p)}). The check-up names a "
        "disagreement only if it finds it both large and clear under this fit's own errors."
    )


class CheckLine(NamedTuple):
    title: str
    detail: str
    finding: int = 0  # its number on the page, if it is one


class CheckGroup(NamedTuple):
    """Checks that came out alike. The sign and the heading mean that colour is never the cue."""

    status: str
    sign: str
    heading: str
    items: list[CheckLine]


def check_groups(summary: Summary, kinds: Sequence[str]) -> list[CheckGroup]:
    """Only an assumption that passed is stated. The others go by the name of their problem.

    `kinds` are those of the findings, in the page's order.
    """
    groups: dict[tuple[str, str, str], list[CheckLine]] = {}
    allowed = {finding["kind"] for finding in summary["findings"] if finding["allowed_for"]}
    contested = InvalidInstrumentsCheck.kind if unreported_rejection(summary) else ""
    reasons = Counter(check["detail"] for check in summary["checks"])
    order = (status.FOUND, status.PASSED, status.TOO_FEW_ROWS, status.NOT_APPLICABLE)

    def rank(check: dict[str, Any]) -> int:
        found = status.FOUND if check["kind"] in kinds else check["status"]
        return order.index(found) if found in order else len(order)

    for check in sorted(summary["checks"], key=rank):
        kind, detail, at_stake = check["kind"], check["detail"], ", ".join(check["protects"])
        if check["status"] == status.FOUND or kind in kinds:
            number = kinds.index(kind) + 1 if kind in kinds else 0
            harm = "the standard errors allow for it" if kind in allowed else f"bears on {at_stake}"
            group, item = (status.FOUND, "▲", "Found"), CheckLine(heading_of(kind), harm, number)
        elif check["status"] == status.PASSED and kind == contested:
            group = status.UNTESTABLE, "?", "In doubt"
            item = CheckLine(heading_of(kind), "Sargan's test rejects their agreement")
        elif check["status"] == status.PASSED:
            group = status.PASSED, "✓", detail[:1].upper() + detail[1:]
            item = CheckLine(check["title"], f"protects {at_stake}")
        elif check["status"] == status.UNTESTABLE:
            group = status.UNTESTABLE, "?", "Assumed, and cannot be tested"
            item = CheckLine(check["title"], f"protects {at_stake}")
        elif reasons[detail] >= COMMON_REASON:
            group = status.NOT_APPLICABLE, "–", f"Not checked: {detail}"
            item = CheckLine(heading_of(kind), "")
        else:
            group, item = (
                (status.NOT_APPLICABLE, "–", "Not checked"),
                CheckLine(heading_of(kind), detail),
            )
        groups.setdefault(group, []).append(item)
    return [CheckGroup(*group, items) for group, items in groups.items()]
