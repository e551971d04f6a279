"""Several models side by side."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from fitline.display import html_text, table_html
from fitline.estimators.contract import MEAN
from fitline.output import tables
from fitline.output.ratios import RATIO_OF
from fitline.output.summary import Summary
from fitline.text import for_terminal, number, plain_division, printable, table

_MEASURES = {
    "n": "rows",
    "r2": "R²",
    "adj_r2": "adjusted R²",
    "within_r2": "within R²",
    "rmse": "RMSE",
    "aic": "AIC",
    "bic": "BIC",
}
_FOR_ANY_TARGET = ("n", "rmse")
_UNLIKE = (
    "The models estimate different things, so their coefficients answer different questions. R² "
    "and likelihoods cannot be compared, and are left out. RMSE favours a fit of the mean."
)


@dataclass(frozen=True, repr=False)
class Comparison:
    """Each coefficient has its standard error under it in brackets."""

    names: tuple[str, ...]
    _summaries: Sequence[Summary]
    notes: tuple[str, ...]

    @property
    def _targets(self) -> list[str]:
        """What each model's coefficients add up to."""
        return [
            f"log {RATIO_OF[m['link']]}" if m["link"] in RATIO_OF else m.get("centre", MEAN)
            for m in self._summaries
        ]

    def _sections(self, show: Callable[[Any], str] = number) -> list[list[list[str]]]:
        models = self._summaries
        coefficients = []
        for term in dict.fromkeys(row["term"] for model in models for row in model["terms"]):
            coefficients.append(
                [term, *(show(m["coef"][term]) if term in m["coef"] else "" for m in models)]
            )
            errors = [f"({show(m['se'][term])})" if term in m.get("se", {}) else "" for m in models]
            coefficients += [["", *errors]] if any(errors) else []
        alike = len(set(self._targets)) == 1
        own = dict.fromkeys(label for model in models for label in model.get("figures", {}))
        about = [
            ["fits the", *(() if alike else self._targets)],
            ["errors", *(m["errors"]["kind"] if m.get("errors") else "" for m in models)],
            ["absorbed", *(", ".join(m.get("absorbed", {})) for m in models)],
            *(
                [
                    label,
                    *("" if m["stats"].get(key) is None else show(m["stats"][key]) for m in models),
                ]
                for key, label in _MEASURES.items()
                if alike or key in _FOR_ANY_TARGET
            ),
            *(
                [label, *(show(m["figures"][label]) for m in models)]
                for label in own
                if alike and all(m.get("figures", {}).get(label) is not None for m in models)
            ),
        ]
        return [[["term", *self.names]], coefficients, [row for row in about if any(row[1:])]]

    def _rows(self, show: Callable[[Any], str] = number) -> list[list[str]]:
        return [row for section in self._sections(show) for row in section]

    def _footer(self) -> list[str]:
        models = zip(self.names, self._summaries, strict=True)
        return [
            *(f"{name} {model['title']}: {model['formula']}" for name, model in models),
            *self.notes,
            *([_UNLIKE] if len(set(self._targets)) > 1 else []),
        ]

    def to_text(self) -> str:
        return "\n".join([table(self._rows()), "", *map(printable, self._footer())])

    def to_markdown(self) -> str:
        return "\n".join(
            [
                tables.markdown(self._rows()),
                "",
                *(f"- {tables.markdown_text(line)}" for line in self._footer()),
            ]
        )

    def to_html(self) -> str:
        footer = "<br>".join(map(html_text, self._footer()))
        return plain_division(f"{table_html(self._rows())}<p>{footer}</p>")

    def to_latex(self) -> str:
        return "\n\n".join(
            [tables.latex(*self._sections()), *map(tables.latex_text, self._footer())]
        )

    def to_csv(self) -> str:
        """With every digit. Errors get rows of their own, since spreadsheets read (1) as -1."""
        rows = self._rows(str)
        for above, row in pairwise(rows):
            if not row[0]:
                row[:] = [f"{above[0]} (std error)", *(cell.strip("()") for cell in row[1:])]
        return tables.csv([*rows, ["formula", *(model["formula"] for model in self._summaries)]])

    def __repr__(self) -> str:
        return for_terminal(self.to_text())

    _repr_html_ = to_html
