"""The lines of a table of models: coefficients, settings, and measures of fit."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import nan
from typing import Any

from fitline.design.design import INTERCEPT
from fitline.estimators.contract import MEAN
from fitline.exceptions import FitlineError
from fitline.output.coefficients import Summary
from fitline.output.description import clusters_of, first_stage_statistics
from fitline.output.measures import LABELS
from fitline.output.paper.layout import TableLine, Value
from fitline.output.ratios import RATIO_OF
from fitline.request.selection import CRITERIA
from fitline.results.base import Result
from fitline.results.publishing.terms import Coefficient
from fitline.wording import did_you_mean, listed

LONGEST_FILTER = 24  # characters; a longer one goes in a note
FIRST_STAGE = "first_stage_f"

_LABELS = LABELS | {
    "n": "rows",
    "n_dropped": "rows dropped",
    "adj_within_r2": "adjusted within R²",
    "pseudo_r2": "pseudo-R²",
    "scale": "robust scale",
    "f": "classical F",
    "robust_f": "F",
    "n_nonzero": "slopes not zero",
}
_USUAL = ("n", "r2", "adj_r2", "within_r2", "pseudo_r2", "rmse", "aic", "bic")
_OF_ONE_METHOD = ("rho", "scale", "dispersion", "alpha", FIRST_STAGE)
_FOR_ANY_TARGET = ("n", "rmse")


@dataclass(frozen=True)
class Models:
    fits: Sequence[Result]
    summaries: Sequence[Summary]
    labels: Mapping[str, str]

    def label(self, name: str) -> str:
        return self.labels.get(name, name)

    @property
    def targets(self) -> list[str]:
        """What each model's coefficients add up to."""
        return [
            f"log {RATIO_OF[m['link']]}" if m["link"] in RATIO_OF else m.get("centre", MEAN)
            for m in self.summaries
        ]

    @property
    def are_alike(self) -> bool:
        return len(set(self.targets)) == 1

    def coefficient_lines(self, shown: Iterable[Coefficient]) -> list[TableLine]:
        by_name = [{row["term"]: row for row in model["terms"]} for model in self.summaries]
        lines = []
        for coefficient in shown:
            rows = [own.get(coefficient.key) for own in by_name]
            values, errors, p_values = zip(*map(_estimate, rows, self.summaries), strict=True)
            lines.append(TableLine(coefficient.labelled(self.labels), values, errors, p_values))
        return lines

    def setting_lines(self, shown: Iterable[Coefficient]) -> list[TableLine]:
        """How each model was fitted. A line that says nothing of any model is left out."""
        keys = {coefficient.key for coefficient in shown}
        hidden = [
            sum(name not in keys and name != INTERCEPT for name in model["coef"])
            for model in self.summaries
        ]
        absorbed = [model.get("absorbed", {}) for model in self.summaries]
        effects = dict.fromkeys(name for own in absorbed for name in own)
        clusters = [clusters_of(model) for model in self.summaries]
        options = [fit.request.options for fit in self.fits]
        selections = [fit.request.selection for fit in self.fits]
        lines: list[tuple[str, Sequence[Value]]] = [
            ("coefficients not shown", hidden),
            *(
                (
                    f"{self.label(name)} effects",
                    ["yes" if name in own else "no" for own in absorbed],
                )
                for name in effects
            ),
            ("fits the", () if self.are_alike else self.targets),
            ("errors", [(model["errors"] or {}).get("kind") for model in self.summaries]),
            ("clustered by", [", ".join(map(self.label, own)) for own in clusters]),
            ("clusters", [_counts(own.values()) for own in clusters]),
            ("weights", [self._weights(model["weights"]) for model in self.summaries]),
            ("filter", [_short(own.where) for own in options]),
            ("any gaps", ["imputed" if own.impute else None for own in options]),
            (
                "levels pooled under",
                [own.min_level and f"{own.min_level:,} rows" for own in options],
            ),
            ("terms chosen by", [CRITERIA[own.criterion] if own else None for own in selections]),
        ]
        return [TableLine(self.label(label), values) for label, values in lines if any(values)]

    def _weights(self, weights: dict[str, str] | None) -> str | None:
        return f"{self.label(weights['column'])} ({weights['type']})" if weights else None

    def measure_lines(self, keys: Sequence[str] | None) -> list[TableLine]:
        """`keys` are names in `fit.stats`. By default, those that can be set side by side."""
        known = dict.fromkeys(key for model in self.summaries for key in model["stats"])
        known |= dict.fromkeys([*_USUAL, FIRST_STAGE])
        for key in keys or ():
            if key not in known:
                raise FitlineError(
                    f"`stats` names `{key}`, which none of the models has."
                    f"{did_you_mean(key, known) or f' They have {listed(known, most=40)}.'}"
                )
        if keys is None:
            keys = [*(_USUAL if self.are_alike else _FOR_ANY_TARGET), *_OF_ONE_METHOD]
        lines = []
        for key in dict.fromkeys(keys):
            lines += self._first_stages() if key == FIRST_STAGE else [self._measure(key)]
        return [line for line in lines if any(value is not None for value in line.values)]

    def _measure(self, key: str) -> TableLine:
        label = self.labels.get(key) if key not in self._names else None
        values = [model["stats"].get(key) for model in self.summaries]
        return TableLine(label or self.label(_LABELS.get(key, key)), values, statistic=key)

    @property
    def _names(self) -> set[str]:
        """The models' own names, whose labels are not meant for a statistic of the same name."""
        return {fit.response for fit in self.fits}.union(*(m["coef"] for m in self.summaries))

    def _first_stages(self) -> list[TableLine]:
        found = [first_stage_statistics(model) for model in self.summaries]
        names = dict.fromkeys(name for own in found for name in own)
        label = self.labels.get(FIRST_STAGE, self.label("first-stage F"))
        return [
            TableLine(
                f"{label}, {self.label(name)}" if len(names) > 1 else label,
                [own.get(name) for own in found],
            )
            for name in names
        ]

    def held_out_lines(self, held_out: Sequence[Any], first: str) -> list[TableLine]:
        """Each model's measures on held-out rows, and their differences from the first model's."""

        def of(name: str) -> list[float | None]:
            values = (getattr(own, name) for own in held_out)
            return [float(value) if value == value else None for value in values]

        lines = []
        for key in ("rmse", "mae"):
            label = self.label(f"held-out {LABELS[key]}")
            difference = of(f"{key}_difference"), of(f"{key}_difference_se")
            lines += [
                TableLine(label, of(key)),
                TableLine(f"{LABELS[key]} less that of {first}", *difference),
            ]
        lines += [
            TableLine(self.label(f"held-out {LABELS[key]}"), of(key), statistic=key)
            for key in ("mape", "r2")
        ]
        return [line for line in lines if any(value is not None for value in line.values)]


def _estimate(
    row: dict[str, Any] | None, model: Summary
) -> tuple[Value, float | None, float | None]:
    """A coefficient's estimate, standard error and p-value in one model."""
    if row is None:
        return None, None, None
    if row["estimate"] is None:
        return "left out", None, None
    error = nan if row["std_error"] is None else row["std_error"]
    return row["estimate"], error if model["errors"] else None, row["p"]


def _counts(counts: Iterable[int | None]) -> Value:
    known = [count for count in counts if count]
    return known[0] if len(known) == 1 else "; ".join(f"{count:,}" for count in known)


def _short(where: str | None) -> str | None:
    return "see below" if where and len(where) > LONGEST_FILTER else where
