"""What every fitted model can do, whatever its estimator."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from os import PathLike
from typing import TYPE_CHECKING, Any, Self, Unpack, overload

import polars as pl

from fitline.checkup.findings import Checkup
from fitline.design.source import Source
from fitline.engine import Engine
from fitline.exceptions import FitlineError
from fitline.lazy import lazy
from fitline.options import RefitOptions
from fitline.output.files import require_not_input, write_text
from fitline.output.plain import strict as plain
from fitline.output.ratios import exponentiated
from fitline.request.repairs import RepairLog
from fitline.results.contract import saved_with_model
from fitline.results.fitting import fit_model, for_other_data
from fitline.results.new_rows import NewRowMethods
from fitline.results.publishing.shown import Shown
from fitline.results.refusals import Refusals
from fitline.results.validation.methods import Validated
from fitline.saving import files as saving
from fitline.signatures import shows_options
from fitline.text import for_terminal, printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from fitline.results.charts import ModelCharts


class Result(Refusals, Shown, Validated, NewRowMethods):
    """A fitted model. It is immutable: what takes a pass over the rows is found on first use.

    A kind of result supplies what `ResultContract` lacks, and overrides the `Refusals` that apply.
    """

    def table(self, level: float = 0.95, *, exponentiate: bool = False) -> pl.DataFrame:
        """term, estimate, std_error, t, p, ci_low, ci_high, df. What is not estimated is null.

        Fits by group put the group's columns first. `exponentiate` turns each estimate and its
        limits into odds ratios or rate ratios.
        """
        table = self._table(level)
        return exponentiated(table, self._link) if exponentiate else table

    def detached(self) -> Self:
        """This model without its rows, once all that a saved model keeps has been computed."""
        return self._from_record(self._record())

    @overload
    def refit(
        self,
        formula: str | None = None,
        *,
        method: None = None,
        data: Any = None,
        **options: Unpack[RefitOptions],
    ) -> Self: ...

    @overload
    def refit(
        self,
        formula: str | None = None,
        *,
        method: str | None,
        data: Any = None,
        **options: Unpack[RefitOptions],
    ) -> "Result": ...

    @shows_options
    def refit(
        self,
        formula: str | None = None,
        *,
        method: str | None = None,
        data: Any = None,
        **options: Unpack[RefitOptions],
    ) -> "Result":
        """Fit the data again as it now stands, with another formula, method or options.

        With `data`, the same model is fitted to other rows, which a saved model can do too. All
        that it learned from the earlier rows is learned afresh.
        """
        if data is not None:
            engine = self.source.engine if self.source else Engine()
            request = for_other_data(self.request, data)
            return fit_model(request, Source(data, engine), formula, method, options)
        if self.source is None:
            raise FitlineError(
                "This needs the fitted rows, and a saved model holds none. Fit the data again, "
                "with refit(data=...)."
            )
        return fit_model(self.request, self.source, formula, method, options)

    def repair(self) -> "Result":
        """Apply the check-up's remedies in turn, and return the last fit with its `repair_log`.

        No row is deleted and no column added. P-values after such a search are optimistic.
        """
        from fitline.results.remedies.repair import repair

        return repair(self)

    @property
    def repair_log(self) -> RepairLog | None:
        """The steps by which `repair` reached this fit; None for any other fit."""
        return self.request.repairs

    @saved_with_model
    def _checkup(self) -> Checkup:
        checkup = self._untried_check()
        if self.source is None or not any(finding.remedy for finding in checkup.findings):
            return checkup
        from fitline.results.remedies.trials import with_tried_remedies

        return with_tried_remedies(self, checkup)

    @property
    def _table_rows(self) -> int:
        """How many rows a refit would read."""
        return self._stream.reader.table.n_rows

    def to_dict(self, check: bool = True) -> dict[str, Any]:
        """The results as plain data, with None for what is undefined."""
        # The check-up comes first, since its pass also finds the measures of fit.
        checkup = self.check().to_dict() if check and self.offers("check") else {}
        found = {"method": self.request.method, "formula": self.formula, **self._described()}
        weights = self.request.options.weights
        found["weights"] = weights and {"column": weights, "type": self.sample.weight_type}
        found |= {
            "link": self._link,
            "coef": self.coef,
            "stats": self.stats.to_dict(),
            "notes": self.notes,
        }
        if self.repair_log:
            found["repair_log"] = asdict(self.repair_log)
        return plain(found | checkup)

    def __repr__(self) -> str:
        return for_terminal(printable(f"<fitline {self.request.method}: {self.formula}>"))

    def plot(self) -> "Figure":
        """The diagnostic panels as one Matplotlib figure. `fitline.plots` draws them one by one."""
        return self._charts.overview()

    @lazy
    def _charts(self) -> "ModelCharts":
        from fitline.results.charts import ModelCharts

        return ModelCharts(self.to_dict(check=False), self.design.intercept)

    def report(self, path: str | PathLike[str], sections: Mapping[str, Any] | None = None) -> None:
        """Write the verdict, results and plots as one HTML file that needs no network.

        `sections` adds further results under their headings, as in {"ANOVA": fit.anova()}.
        """
        from fitline.output.report import report_html
        from fitline.results.report import report_of

        self._require_not_input(path)
        write_text(path, report_html(report_of(self, sections)))

    def _call(self) -> str:
        """The Python call that makes this model."""
        return self.request.call()

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model as JSON, for `fitline.load`. Of the rows it keeps only a series' end."""
        self._require_not_input(path)
        saving.save(path, self._content(), self.from_content)

    def _require_not_input(self, path: str | PathLike[str]) -> None:
        if self.source:
            require_not_input(path, self.source.inputs())

    def _content(self) -> saving.Content:
        from fitline.saving.content import content_of

        return content_of(self.kind, self._record())

    @classmethod
    def from_content(cls, content: saving.Content) -> Self:
        """The model that a file or a pickle holds."""
        from fitline.saving.content import record_in

        return cls._from_record(record_in(content))

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickled model is its saved form: the rows stay behind."""
        return saving.unpickled, (saving.VERSION, self._content(), self.from_content)

    def __copy__(self) -> Self:
        return replace(self)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self
