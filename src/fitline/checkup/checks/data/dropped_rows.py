"""Looks at how many rows the missing values cost, and which columns cost them."""

from fitline.checkup.checks.data.pictures import bars
from fitline.checkup.context import CheckContext
from fitline.checkup.contract import AssumptionCheck, CheckState, Outcome
from fitline.checkup.findings import Finding
from fitline.checkup.plots import CustomPlot
from fitline.checkup.status import COEFFICIENTS, UNCERTAINTY
from fitline.checkup.wording import Remedy
from fitline.engine import Reducer
from fitline.formula.rewriting import spelled_term, with_terms
from fitline.wording import listed, percent

LARGE_SHARE = 0.2
FEWEST_LOST = 5  # rows; the notes name fewer one by one


class DroppedRowsCheck(AssumptionCheck):
    kind = "dropped_rows"
    heading = "Rows lost to missing values"
    assumption = "Few rows are lost to missing values"
    protects = (COEFFICIENTS, UNCERTAINTY)
    survives_penalty = True

    def test(self, state: CheckState) -> Outcome:
        context, sample = state.context, state.context.estimate.sample
        if not _is_large(sample.n_dropped, sample.rows):
            return Outcome()
        lost, gaps = _gaps(context)
        if not _is_large(lost, sample.rows):
            return Outcome()
        share = lost / (lost + sample.rows)
        named = listed((f"`{name}` ({count:,})" for name, count in gaps.items()), most=3)
        remedy = _remedy(context, lost, gaps)
        finding = Finding(
            kind=self.kind,
            terms=list(gaps),
            message=f"Missing values in {named} cost {percent(share)} of the rows. If those rows "
            "differ from the rest, the results do not hold for them.",
            advice=remedy.advice,
            remedy=remedy.call,
            evidence=f"{lost:,} of {lost + sample.rows:,} rows",
            size=share,
            measure="share of rows",
            harms=[COEFFICIENTS, UNCERTAINTY],
        )
        return Outcome(finding)

    def plot(self, finding: Finding, context: CheckContext) -> CustomPlot:
        caption = "A row is dropped if any one of these columns is missing in it."
        return bars("Missing values", "rows", _gaps(context)[1], caption)


def _is_large(lost: int, kept: int) -> bool:
    return lost >= FEWEST_LOST and lost / (lost + kept) >= LARGE_SHARE


def _gaps(context: CheckContext) -> tuple[int, dict[str, int]]:
    """The rows lost, and each column's missing values, most first. It takes a light pass."""
    reader = context.estimate.stream.reader
    dropped = reader.fold_with_dropped(Reducer(lambda kept: kept.size))[1]
    lost = dropped.rows["missing"].count if "missing" in dropped.rows else 0
    return lost, dict(sorted(dropped.missing.items(), key=lambda gap: (-gap[1], gap[0])))


def _fillable(context: CheckContext) -> set[str]:
    """The columns that `impute=True` would fill, if it is not yet in force."""
    from fitline.design.preparation.roles import preparable_columns

    design, options = context.estimate.design, context.request.options
    if options.impute:
        return set()
    factors = [variable for variable in design.formula.variables if variable.text in design.levels]
    weights = context.estimate.stream.reader.screen.weights
    roles = preparable_columns(design, factors, weights, options)
    return {*roles.numbers, *roles.labels}


def _remedy(context: CheckContext, lost: int, gaps: dict[str, int]) -> Remedy:
    """Fills the gaps, or else leaves out the worst column, if half of the lost rows come back."""
    fillable = _fillable(context)
    if 2 * sum(count for name, count in gaps.items() if name not in fillable) <= lost:
        return Remedy(
            "Compare the fit that keeps them by filling the predictors' gaps, which holds those "
            "predictors fixed only where they are known:",
            context.request.remedy(impute=True),
        )
    (name, _), *others = gaps.items()
    formula = context.formula
    own = [term for term in formula.terms if any(name in v.columns() for v in term)]
    essential = [formula.response, *formula.offsets, *(v for t in formula.endogenous for v in t)]
    is_spare = 0 < len(own) < len(formula.terms) and all(name not in v.columns() for v in essential)
    if not is_spare or 2 * sum(count for _, count in others) > lost:
        return Remedy("Find out why they are missing.")
    text = with_terms(formula, [], [spelled_term(term) for term in own])
    return Remedy(
        f"Compare the fit that keeps them by leaving out `{name}`, which then is no longer held "
        "fixed:",
        context.request.remedy(text),
    )
