"""The sentences under a table of models."""

from collections.abc import Iterable, Sequence

from fitline.formula.terms import term_name
from fitline.output.coefficients import Summary
from fitline.output.paper.layout import Style, TableLine
from fitline.output.ratios import RATIO_OF
from fitline.results.base import Result
from fitline.results.publishing.lines import LONGEST_FILTER, Models
from fitline.wording import listed

_OF_FIT = {"r2", "adj_r2", "within_r2", "pseudo_r2", "rmse", "mae", "mse", "loglik", "aic", "bic"}
_ERRORS = {
    "HC": "robust to unequal variance",
    "HAC": "robust to serial correlation",
    "CR": "robust to correlation within clusters",
}


def by_model(names: Sequence[str], texts: Iterable[str | None]) -> list[str]:
    """Each distinct text once, after the names of its models unless it holds for them all."""
    holders: dict[str, list[str]] = {}
    for name, text in zip(names, texts, strict=True):
        if text:
            holders.setdefault(text, []).append(name)
    return [
        f"{text[0].upper()}{text[1:]}."
        if len(own) == len(names)
        else f"Model{'s' * (len(own) > 1)} {listed(own, most=len(own))}: {text}."
        for text, own in holders.items()
    ]


def methods(models: Models, names: Sequence[str]) -> list[str]:
    texts = []
    for fit, summary in zip(models.fits, models.summaries, strict=True):
        text = summary["title"]
        if summary.get("endogenous"):
            formula = fit.design.formula
            endogenous, instruments = (
                listed(models.label(term_name(term)) for term in terms)
                for terms in (formula.endogenous, formula.instruments)
            )
            text += f", with {endogenous} instrumented by {instruments}"
        texts.append(text)
    return by_model(names, texts)


def reading_notes(models: Models, names: Sequence[str], style: Style) -> list[str]:
    """What is in brackets, what the stars mean, and what each model's coefficients are."""
    kinds = dict.fromkeys(m["errors"]["kind"] for m in models.summaries if m["errors"])
    notes = ["Standard errors are in brackets."] if kinds else []
    for family, words in _ERRORS.items():
        if own := [kind for kind in kinds if kind.rstrip("0123") == family]:
            notes[0] += f" {listed(own)} errors are {words}."
    if style.stars and kinds:
        levels = (f"{'*' * count} p < {level:g}" for count, level in enumerate(style.stars, 1))
        notes.append(f"{', '.join(levels)}.")
    cautions = zip(*map(_cautions, models.fits, models.summaries), strict=True)
    return notes + [note for texts in cautions for note in by_model(names, texts)]


def _cautions(fit: Result, summary: Summary) -> list[str | None]:
    options, ratio_of = fit.request.options, RATIO_OF.get(summary["link"])
    where = options.where or ""
    return [
        ratio_of and f"coefficients are logs of {ratio_of} ratios",
        f"only the rows where {where}" if len(where) > LONGEST_FILTER else None,
        "any gaps were imputed, which can bias coefficients" if options.impute else None,
        _why_untested(bool(fit.request.selection), bool(summary["errors"])),
    ]


def _why_untested(is_selected: bool, has_errors: bool) -> str | None:
    if is_selected:
        return "a search chose the terms, so there are no p-values, and the errors are optimistic"
    return None if has_errors else "the method gives no standard errors or p-values"


def comparability_notes(models: Models, measures: Sequence[TableLine]) -> list[str]:
    """Where the columns, or the measures of fit that are shown, cannot be compared."""
    of_fit = list(dict.fromkeys(line.label for line in measures if line.statistic in _OF_FIT))
    samples = {(fit.response, fit.sample.rows, fit.sample.row_checksum) for fit in models.fits}
    notes = []
    if len(samples) > 1 and of_fit:
        notes.append(
            f"The models differ in their response or rows, so their {listed(of_fit, most=12)} "
            "cannot be compared."
        )
    if not models.are_alike:
        note = (
            "The models estimate different things, so their coefficients answer different "
            "questions, and their R² and likelihoods cannot be compared."
        )
        has_rmse = any(line.statistic == "rmse" for line in measures)
        notes.append(f"{note} RMSE favours a fit of the mean." if has_rmse else note)
    return notes
