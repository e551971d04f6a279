"""What every fitted model can do, whatever its estimator."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from os import PathLike
from typing import TYPE_CHECKING, Any, ClassVar, Self, Unpack, overload

import numpy as np
import polars as pl

from fitline.checkup.findings import Checkup
from fitline.constraints import BOOLEAN, COLUMNS
from fitline.design.arrays import named_columns
from fitline.design.design import Design
from fitline.design.screen import UsableRows
from fitline.design.source import Source
from fitline.design.stream import Stream
from fitline.engine import Engine
from fitline.estimators.contract import IDENTITY
from fitline.estimators.estimate import Sample
from fitline.exceptions import FitlineError, from_rows
from fitline.formula.logarithms import undoable_logarithm
from fitline.frames import stacked
from fitline.inference.statistics import Stats
from fitline.lazy import lazy
from fitline.options import READING, RUNNING, Names, NewRowOptions, RefitOptions
from fitline.output.files import require_not_input, write_text
from fitline.output.plain import strict as plain
from fitline.output.ratios import exponentiated
from fitline.prediction import new_rows as prediction
from fitline.prediction.new_rows import Predict, Predictions
from fitline.prediction.scores import Score
from fitline.request import Request
from fitline.request.repairs import RepairLog
from fitline.request.validation import require_known
from fitline.results.fitting import CARRIED_OVER, fit_model, for_other_data
from fitline.results.publishing.shown import Shown
from fitline.results.refusals import Refusals, Unavailable
from fitline.results.validation.methods import Validated
from fitline.saving import files as saving
from fitline.signatures import shows_options
from fitline.text import for_terminal, printable
from fitline.wording import quoted

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from fitline.results.charts import ModelCharts
    from fitline.saving.record import Record


@dataclass(frozen=True, eq=False, repr=False)
class Result(Refusals, Shown, Validated, ABC):
    """A fitted model. It is immutable: what takes a pass over the rows is found on first use.

    A kind of result supplies the abstract members, and overrides those of `Refusals` that apply.
    """

    kind: ClassVar[str]  # names the class in a saved file
    request: Request
    source: Source | None = field(default=None, kw_only=True)

    @property
    @abstractmethod
    def design(self) -> Design: ...

    @property
    @abstractmethod
    def sample(self) -> Sample: ...

    @property
    @abstractmethod
    def coef(self) -> dict[str, float]:
        """The coefficient of each estimable term."""

    @property
    @abstractmethod
    def stats(self) -> Stats: ...

    @property
    @abstractmethod
    def notes(self) -> list[str]:
        """What was dropped, repaired or assumed."""

    @abstractmethod
    def _table(self, level: float) -> pl.DataFrame:
        """`table`, on the scale of the coefficients."""

    @abstractmethod
    def _described(self) -> dict[str, Any]:
        """The entries of `to_dict` that depend on the estimator: title, terms, errors, details."""

    @abstractmethod
    def _predictor(self, level: float, original_units: bool) -> Predict:
        """A function that gives the columns of `predict`, and holds no fitted rows."""

    @abstractmethod
    def _mean(self) -> Callable[[UsableRows], np.ndarray]:
        """The same for the prediction alone."""

    @abstractmethod
    def _record(self) -> "Record":
        """All that a saved model keeps."""

    @classmethod
    @abstractmethod
    def _from_record(cls, record: Any) -> Self: ...

    def table(self, level: float = 0.95, *, exponentiate: bool = False) -> pl.DataFrame:
        """term, estimate, std_error, t, p, ci_low, ci_high, df. What is not estimated is null.

        Fits by group put the group's columns first. `exponentiate` turns each estimate and its
        limits into odds ratios or rate ratios.
        """
        table = self._table(level)
        return exponentiated(table, self._link) if exponentiate else table

    @property
    def _link(self) -> str:
        return IDENTITY.name

    def detached(self) -> Self:
        """This model without its rows, once all that a saved model keeps has been computed."""
        return self._from_record(self._record())

    @property
    def formula(self) -> str:
        return self.request.formula

    @property
    def response(self) -> str:
        """The left side of the formula."""
        return self.design.formula.response.text

    @property
    def _stream(self) -> Stream:
        """The fitted rows."""
        return from_rows(None)

    @property
    def fitted(self) -> pl.Series:
        """The prediction for each row of the fitted table; null where the row was dropped."""
        return self._fitted_and_residuals[0].clone()

    @property
    def residuals(self) -> pl.Series:
        """The response less `fitted`, unweighted; null where the row was dropped."""
        return self._fitted_and_residuals[1].clone()

    @lazy
    def _fitted_and_residuals(self) -> tuple[pl.Series, pl.Series]:
        from fitline.prediction.fitted_rows import fitted_and_residuals

        try:
            return fitted_and_residuals(self._stream, self.design, self._mean())
        except FitlineError as refusal:  # so that `hasattr` and a debugger can ask any result
            raise Unavailable(str(refusal)) from None

    @shows_options
    def predict(
        self,
        new: Any = None,
        level: float = 0.95,
        *,
        weights: str | float | None = None,
        original_units: bool = False,
        keep: Names = (),
        strict: bool = False,
        **options: Unpack[NewRowOptions],
    ) -> pl.DataFrame:
        """One row for each of `new`: the prediction, two intervals, and whether it extrapolates.

        `ci` is the interval of the mean and `pi` that of a single new row, whose precision weight
        is `weights`. `original_units` undoes a logged response. `keep` names columns to carry
        through. `options` say how to read `new`, which by default is the fitted table.

        A row that cannot be predicted is null, with its reason in `note`. With `strict` it is
        refused instead, unless it only lacks a value.
        """
        given: dict[str, Any] = {"keep": keep, "strict": strict, **options}
        return stacked(
            self.predict_blocks(new, level, weights=weights, original_units=original_units, **given)
        )

    def predict_blocks(
        self,
        new: Any = None,
        level: float = 0.95,
        *,
        weights: str | float | None = None,
        original_units: bool = False,
        keep: Names = (),
        strict: bool = False,
        **options: Unpack[NewRowOptions],
    ) -> Predictions:
        """`predict` a block at a time, for data larger than memory.

        The iterator's `notes` say how the rows were read, and `unpredicted` counts the null ones.
        """
        if original_units:
            undoable_logarithm(self.design.formula.response)
        carried = COLUMNS.check("keep", () if keep is None else keep)
        strict = BOOLEAN.check("strict", strict)
        predictor = self._predictor(level, original_units)
        if new is not None:
            source, reading = self._new(new, options)
            return prediction.predictions(
                self.design, self.request, source, reading, predictor, weights, carried, strict
            )
        if options:
            raise FitlineError(f"{quoted(options)} applies to new rows, and none are given.")
        from fitline.prediction.fitted_rows import fitted_predictions

        source = from_rows(self.source, "`predict` without new rows")
        return fitted_predictions(
            self._stream, self.design, self.request, source, predictor, weights, carried
        )

    @shows_options
    def score(
        self,
        new: Any,
        y: Any = None,
        *,
        original_units: bool = False,
        strict: bool = False,
        **options: Unpack[NewRowOptions],
    ) -> Score:
        """MAE, RMSE, MAPE and R² on new rows, on the scale of the formula's response.

        `original_units` undoes a logged response, as in `predict`. Only then has it a MAPE.
        `n_dropped` counts the rows with no prediction or no response. For `strict`, see `predict`.
        """
        return self._scored(new, y, original_units, strict, options)[0]

    def _scored(
        self, new: Any, y: Any, original_units: bool, strict: bool, options: Mapping[str, Any]
    ) -> tuple[Score, Sequence[str]]:
        """The score, and the notes on how the rows were read."""
        response, (source, reading) = self.design.formula.response, self._new(new, options, y)
        strict = BOOLEAN.check("strict", strict)
        scored = partial(prediction.score, self.design, self.request, source, reading)
        if not original_units:
            mean = self._mean()
            return scored(response, lambda kept, _: mean(kept), strict)
        column = undoable_logarithm(response).inside.core
        predict = self._predictor(0.95, original_units=True)
        return scored(column, lambda kept, weights: predict(kept, weights)["prediction"], strict)

    def _new(
        self, new: Any, options: Mapping[str, Any], y: Any = None
    ) -> tuple[Source, dict[str, Any]]:
        """The source of new rows, and how to read it."""
        require_known(options, (*READING, *RUNNING), "predict or score")
        engine = Engine(**{name: options[name] for name in RUNNING if name in options})
        carried = {name: self.request.reading.get(name) for name in CARRIED_OVER}
        reading = {
            name: value
            for name, value in {**carried, **options}.items()
            if name in READING and value is not None
        }
        if hasattr(new, "tocsr"):
            from fitline.design.sparse_source import beside

            names = named_columns(np.broadcast_to(0.0, new.shape), self.design, y)
            return beside(new, names, engine), reading
        return Source(named_columns(new, self.design, y), engine), reading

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

    def _untried_check(self) -> Checkup:
        """The check-up before its remedies are tried."""
        return Checkup()

    def _tried_check(self) -> Checkup:
        checkup = self._untried_check()
        if self.source is None or not any(finding.remedy for finding in checkup.findings):
            return checkup
        from fitline.results.remedies.trials import with_tried_remedies

        return with_tried_remedies(self, checkup)

    @property
    def _table_rows(self) -> int:
        """How many rows a refit would read."""
        return self.sample.rows + self.sample.n_dropped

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
