"""Looks for a number such as -999 that stands for a missing value."""

import re
from typing import NamedTuple

import numpy as np

from fitline.checkup.checks.data.pictures import histogram
from fitline.checkup.checks.data.symptoms import EVERY_PATTERN
from fitline.checkup.context import CheckContext
from fitline.checkup.contract import AssumptionCheck, CheckState, Outcome
from fitline.checkup.findings import Finding
from fitline.checkup.plots import CustomPlot
from fitline.checkup.sampling import sample_rows
from fitline.checkup.status import COEFFICIENTS, PREDICTIONS, UNCERTAINTY
from fitline.formula.tokens import quote
from fitline.wording import counted, figure, listed, percent, quoted

# 99, 998, 999.9, 8888 and the like, of either sign; also -1, -7 to -9, -77 and -200.
CODE = re.compile(r"-?(9+[6-9](\.9+)?|7{3,}|8{3,})|-([1789]|9\.9+|66+|77|88|[1-9]00+)")
MOST_CODES = 3  # at one end of a column, as with -7, -8 and -9 for three kinds of non-answer
FEWEST_OTHERS = 8  # rows, to show where the real values lie
NEAREST = 10  # distinct values, whose span says how far apart real ones lie


class CodedColumn(NamedTuple):
    name: str
    codes: list[float]
    rows: int  # of the sampled rows that hold one
    least: float  # these two are of the real values
    greatest: float


class MissingCodeCheck(AssumptionCheck):
    kind = "missing_code"
    heading = "A code for missing values"
    assumption = "Every number is a real value"
    protects = (PREDICTIONS, COEFFICIENTS)
    survives_penalty = True

    def test(self, state: CheckState) -> Outcome:
        context, sample = state.context, state.sample
        table = sample.with_extremes(lambda rows: rows.as_read)
        columns = dict(zip(context.number_columns, table, strict=True))
        found = [
            coded
            for name in _measured(context)
            if name in columns and (coded := _coded(name, columns[name]))
        ]
        if not found:
            return Outcome()
        first, *others = sorted(found, key=lambda coded: -coded.rows)
        share = first.rows / table.shape[1]
        rows = counted(first.rows, "row") if sample.whole else _roughly(share)
        message = (
            f"`{first.name}` is {listed(map(_spelled, first.codes), 'or')} in {rows}, far from "
            f"its other values ({figure(first.least, 3)} to {figure(first.greatest, 3)}). That "
            "looks like a code for a missing value, and the fit takes it for a real one."
        )
        if others:
            message += f" The same goes for {quoted(coded.name for coded in others)}."
        finding = Finding(
            kind=self.kind,
            terms=[coded.name for coded in (first, *others)],
            message=message,
            advice="If it is a code, leave those rows out:",
            remedy=_remedy(context, found, columns),
            evidence="a repeated value of a usual form, apart from all the others",
            size=share,
            measure="share of rows",
            harms=[PREDICTIONS, COEFFICIENTS, UNCERTAINTY],
        )
        return Outcome(finding, silences=("overfitting", "response_type", *EVERY_PATTERN))

    def plot(self, finding: Finding, context: CheckContext) -> CustomPlot:
        name, table = finding.terms[0], sample_rows(context).with_extremes(lambda r: r.as_read)
        values = table[context.number_columns.index(name)]
        caption = "A code stands alone, away from the real values."
        return histogram(name, values[np.isfinite(values)], caption)


def _measured(context: CheckContext) -> list[str]:
    """The columns whose size enters the model. In a factor, a code is just one more level."""
    design = context.estimate.design
    variables = [
        variable
        for variable in context.formula.variables
        if variable.text not in design.levels and design.scope.kind_of(variable) == "number"
    ]
    named = {part for v in variables for part in v.walk() if part.operator in ("in", "not in")}
    named |= {part for v in variables for part in v.walk() if part.is_comparison}
    handled = {name for part in named for name in part.columns()}  # the user has singled values out
    names = (name for variable in variables for name in variable.columns())
    return [name for name in dict.fromkeys(names) if name not in handled]


def _coded(name: str, values: np.ndarray) -> CodedColumn | None:
    values = values[np.isfinite(values)]
    if not len(values) or not (_is_code(values.min()) or _is_code(values.max())):
        return None
    distinct = np.unique(values)
    high = _end_codes(distinct[::-1])
    codes = sorted([*high, *_end_codes(distinct[: len(distinct) - len(high)])])
    real = values[~np.isin(values, codes)]
    count = len(values) - len(real)
    if count < 2 or len(real) < FEWEST_OTHERS:
        return None
    return CodedColumn(name, codes, count, real.min(), real.max())


def _end_codes(inward: np.ndarray) -> list[float]:
    """The codes at the start of these distinct values, which run from one end to the other."""
    for count in range(min(MOST_CODES, len(inward) - 2), 0, -1):
        codes, others = inward[:count], inward[count:]
        if all(map(_is_code, codes)) and _stands_apart(codes[-1], others):
            return list(codes.tolist())
    return []


def _stands_apart(code: float, others: np.ndarray) -> bool:
    if (code < 0) != (code < others[0]):  # 99 below the rest, or -9 above it
        return False
    if len(others) > 2 and others[-1] * code < 0 and _is_code(others[-1]):
        others = others[:-1]  # it may be a code at the other end
    gap, span = abs(code - others[0]), abs(others[-1] - others[0])
    if code > 0:
        are_prices = np.mean(np.floor(others) % 10 == 9) > 0.5  # 499, 599, 999
        # The fewer the values, the wider the gaps that chance leaves between them.
        return not are_prices and gap >= span * (0.5 if len(others) >= 2 * NEAREST else 2)
    if code == -1:  # also an ordinary value, so it must be the one negative among large ones
        return bool(others[0] >= 0 and len(others) >= NEAREST and gap > 1 and gap >= span / 5)
    if others[0] >= 0 and len(others) >= 2 * NEAREST:
        return bool(gap >= min(others[NEAREST - 1] - others[0], span / 2) or code <= -9)
    return bool(gap >= 2 * span)


def _is_code(value: float) -> bool:
    return bool(CODE.fullmatch(_spelled(value)))


def _spelled(value: float) -> str:
    """Seven digits, so that -99.9 is known in single precision too."""
    return f"{value:.0f}" if value == round(value) else f"{value:.7g}"


def _roughly(share: float) -> str:
    return f"about {percent(share)} of the rows" if share >= 0.01 else "some rows"


def _remedy(context: CheckContext, found: list[CodedColumn], columns: dict[str, np.ndarray]) -> str:
    """`missing` holds for every column, so a filter stands in if a code may be real in another."""
    codes = sorted({code for coded in found for code in coded.codes})
    ranges = {name: (np.nanmin(v), np.nanmax(v)) for name, v in columns.items() if (v == v).any()}
    ranges |= {coded.name: (coded.least, coded.greatest) for coded in found}
    request = context.request
    if not any(low <= code <= high for code in codes for low, high in ranges.values()):
        earlier = request.reading.get("missing", ())
        earlier = [earlier] if isinstance(earlier, str | int | float) else list(earlier)
        numbers = [int(code) if code == round(code) else float(_spelled(code)) for code in codes]
        return request.remedy(missing=[*earlier, *numbers])
    tests = [f"({quote(coded.name)} not in {coded.codes})" for coded in found]
    where = request.options.where
    return request.remedy(where=" & ".join([f"({where})", *tests] if where else tests))
