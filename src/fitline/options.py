"""Every option, declared once: its name, type, default, constraint and help.

The keywords of the library, their checks, the flags of the command and the printed remedies all
follow from these declarations. To add an option, add it to the group of the methods that take it.
A new group also joins the bases of `RefitOptions`. `None` always stands for the default.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import field, make_dataclass
from typing import Annotated, Any, NamedTuple, TypedDict

from fitline import constraints as must_be
from fitline.constraints import BOOLEAN, COLUMN, COLUMNS, Constraint, choice, number, whole_number

ERROR_KINDS = ("classical", "HC0", "HC1", "HC2", "HC3", "HC4", "CR0", "CR1", "CR2", "CR3", "HAC")
FORMATS = ("csv", "json", "parquet", "arrow", "excel", "stata", "spss", "sas")

Names = str | Sequence[str]
Cells = str | float | Collection[str | float]


class Option(NamedTuple):
    constraint: Constraint
    help: str
    metavar: str | None = None  # what stands for the value in the command's help
    default: Any = None  # None leaves the choice to fitline

    def checked(self, name: str, value: Any) -> Any:
        """The value in the form in which it is kept."""
        return self.default if value is None else self.constraint.check(name, value)


class ReadingOptions(TypedDict, total=False):
    """Overrides of what is otherwise inferred from a file."""

    query: Annotated[
        str | None,
        Option(must_be.SQL, "The query to run on a SQLite file or a PostgreSQL address.", "SQL"),
    ]
    sheet: Annotated[
        str | int | None,
        Option(must_be.SHEET, "A workbook's sheet: its name, or its position from 1.", "SHEET"),
    ]
    missing: Annotated[
        Cells | None, Option(must_be.CELLS, "Another spelling of missing.", "TEXT", default=())
    ]
    not_missing: Annotated[
        Cells | None,
        Option(must_be.CELLS, "A level that looks missing, such as NA.", "TEXT", default=()),
    ]
    value_labels: Annotated[
        bool | None,
        Option(BOOLEAN, "Read labelled Stata, SPSS and SAS codes as levels (the default)."),
    ]
    spellings: Annotated[
        str | None,
        Option(
            choice("merge", "keep"),
            "Whether to merge or keep levels that differ only in case, spacing or a full stop.",
            "merge|keep",
        ),
    ]
    totals: Annotated[
        bool | None, Option(BOOLEAN, "Whether the last row holds totals, and is left out.")
    ]
    separator: Annotated[
        str | None,
        Option(must_be.SEPARATOR, "The column separator, if it is inferred wrongly.", "CHARACTER"),
    ]
    decimal: Annotated[str | None, Option(must_be.DECIMAL_MARK, "The decimal mark.", ".|,")]
    encoding: Annotated[
        str | None, Option(must_be.ENCODING, "The text encoding, such as cp1252.", "NAME")
    ]
    header_row: Annotated[
        int | None, Option(whole_number(1), "The line that holds the column names, from 1.")
    ]
    columns: Annotated[
        Names | None,
        Option(must_be.HEADER, "Names for a file with no header, as in y,x.", "NAMES", default=()),
    ]
    day_first: Annotated[bool | None, Option(BOOLEAN, "Whether 01/02/2024 is in February.")]
    format: Annotated[
        str | None,
        Option(
            choice(*FORMATS, tsv="csv", jsonl="json", xlsx="excel", ods="excel"),
            "The file's format, if its name does not say.",
            "NAME",
        ),
    ]


class RunningOptions(TypedDict, total=False):
    """Where and how the passes over the rows run. These are not saved with a model."""

    client: Annotated[object, Option(must_be.DASK_CLIENT, "A Dask client to run on.")]
    threads: Annotated[
        int | None,
        Option(whole_number(1), "Threads to use. By default one for each core, up to 8."),
    ]
    block_rows: Annotated[
        int | None,
        Option(whole_number(1), "Rows to work on at a time. By default it suits the model."),
    ]


class WeightOptions(TypedDict, total=False):
    weights: Annotated[
        str | None, Option(COLUMN, "A column of weights, or an expression.", "COLUMN")
    ]


class SampleOptions(TypedDict, total=False):
    """Which rows count, and how. Every method takes these."""

    weight_type: Annotated[
        str | None,
        Option(
            choice("precision", "frequency", "sampling"),
            "What the weights are: precision, frequency or sampling.",
            "TYPE",
            default="precision",
        ),
    ]
    where: Annotated[
        str | None, Option(COLUMN, 'Use only these rows, as in "year >= 2020".', "CONDITION")
    ]
    drop_infinite: Annotated[
        bool | None,
        Option(BOOLEAN, "Drop rows where a term is infinite or undefined.", default=False),
    ]
    impute: Annotated[
        bool | None,
        Option(
            BOOLEAN, "Fill a predictor's gaps: with the median and an indicator, or with a level."
        ),
    ]
    min_level: Annotated[
        int | None,
        Option(whole_number(1), "Pool the levels with fewer rows than this, and unseen ones.", "N"),
    ]


class ErrorKindOptions(TypedDict, total=False):
    se: Annotated[
        str | None,
        Option(choice(*ERROR_KINDS), f"Standard errors: {', '.join(ERROR_KINDS)}.", "KIND"),
    ]


class UnitOptions(TypedDict, total=False):
    unit: Annotated[
        str | None, Option(COLUMN, "The column that names each series of a panel.", "COLUMN")
    ]


class DependenceOptions(UnitOptions, total=False):
    """How the rows depend on one another. Standard errors and folds both follow it."""

    cluster: Annotated[
        Names | None, Option(COLUMNS, "Cluster the rows by this column.", "COLUMN", default=())
    ]
    time: Annotated[
        str | None, Option(COLUMN, "The column that orders the rows in time.", "COLUMN")
    ]


class NeweyWestOptions(TypedDict, total=False):
    lags: Annotated[
        int | str | None, Option(must_be.LAGS, "Newey-West lags: a number, auto or nw94.", "N")
    ]
    prewhiten: Annotated[bool | None, Option(BOOLEAN, "Prewhiten the scores of Newey-West errors.")]
    adjust: Annotated[bool | None, Option(BOOLEAN, "Scale Newey-West errors by n/(n-k).")]


class CorrectionOptions(NeweyWestOptions, total=False):
    smallest_g: Annotated[
        bool | None, Option(BOOLEAN, "Use the smallest cluster count throughout multi-way CR1.")
    ]


class AbsorbingOptions(TypedDict, total=False):
    keep_singletons: Annotated[
        bool | None, Option(BOOLEAN, "Keep the only row of an absorbed level.", default=False)
    ]


class GroupOptions(TypedDict, total=False):
    by: Annotated[Names | None, Option(COLUMNS, "Fit each group alone.", "COLUMN", default=())]


class ErrorModelOptions(TypedDict, total=False):
    errors: Annotated[
        object,  # the name of a model, or a covariance matrix, or its file
        Option(
            must_be.ERROR_MODEL,
            "For gls: ar1, heteroscedastic, or a .csv file of their covariance.",
            "MODEL",
        ),
    ]


class AutoregressionOptions(TypedDict, total=False):
    rho: Annotated[
        float | None,
        Option(
            number(lambda rho: -1 < rho < 1, "between -1 and 1"),
            "For AR(1) errors: their correlation, if known.",
        ),
    ]
    iterate: Annotated[
        bool | None,
        Option(
            BOOLEAN,
            "For AR(1) errors: iterate to convergence, or else take two steps.",
            default=True,
        ),
    ]


class SeedOptions(TypedDict, total=False):
    seed: Annotated[
        int | None,
        Option(whole_number(0), "The seed of folds, a robust start or the bootstrap.", default=0),
    ]


class LossOptions(TypedDict, total=False):
    loss: Annotated[
        str | None, Option(choice("mm", "huber"), "For robust: the estimator.", "mm|huber", "mm")
    ]


class PenaltyOptions(SeedOptions, total=False):
    alpha: Annotated[
        float | None,
        Option(
            number(lambda alpha: 0 <= alpha < math.inf, "0 or more"),
            "The penalty. By default it is cross-validated.",
        ),
    ]
    standardize: Annotated[
        bool | None, Option(BOOLEAN, "Penalise standardised columns.", default=True)
    ]
    folds: Annotated[
        int | None,
        Option(whole_number(2), "Cross-validation folds; they follow cluster or time.", default=10),
    ]
    rule: Annotated[
        str | None,
        Option(choice("min", "1se"), "Which cross-validated penalty to choose.", "min|1se", "min"),
    ]


class MixingOptions(TypedDict, total=False):
    l1_ratio: Annotated[
        float | None,
        Option(
            number(lambda share: 0 <= share <= 1, "from 0 to 1"),
            "For elastic_net: the lasso's share of the penalty.",
            default=0.5,
        ),
    ]


class QuantileLevelOptions(TypedDict, total=False):
    q: Annotated[
        float | None,
        Option(
            number(lambda q: 0 < q < 1, "between 0 and 1"),
            "For quantile: the share of responses below the fit.",
            default=0.5,
        ),
    ]


class NewRowOptions(ReadingOptions, RunningOptions):
    """The keywords of `predict` and `score`."""


class ErrorOptions(DependenceOptions, CorrectionOptions):
    """The keywords of `with_se`, which takes `se` itself first."""


class CommonOptions(WeightOptions, SampleOptions, NewRowOptions):
    """The keywords of every method."""


class InferenceOptions(CommonOptions, ErrorKindOptions, ErrorOptions):
    """The keywords of every method that has standard errors."""


class OlsOptions(InferenceOptions, AbsorbingOptions):
    """The keywords of `ols` and `ols_by`."""


class RollingOptions(CommonOptions, UnitOptions):
    """The keywords of `rolling`, beside `window`, `time` and `by`."""


class ArrayOptions(
    SampleOptions, ErrorKindOptions, CorrectionOptions, AbsorbingOptions, NewRowOptions
):
    """The keywords of `ols_arrays`, but for those that it takes as arrays."""


class SparseOptions(ArrayOptions, PenaltyOptions):
    """The same for a sparse matrix, where `alpha` asks for ridge."""


class GlsOptions(InferenceOptions, AutoregressionOptions):
    """The keywords of `gls`, beside the `errors` that it requires."""


class QuantileOptions(InferenceOptions, QuantileLevelOptions):
    """The keywords of `quantile`."""


class RobustOptions(InferenceOptions, LossOptions, SeedOptions):
    """The keywords of `robust`."""


class PenalisedOptions(CommonOptions, DependenceOptions, PenaltyOptions):
    """The keywords of `ridge` and `lasso`."""


class ElasticNetOptions(PenalisedOptions, MixingOptions):
    """The keywords of `elastic_net`."""


class RefitOptions(
    OlsOptions,
    GroupOptions,
    ErrorModelOptions,
    GlsOptions,
    ElasticNetOptions,
    LossOptions,
    QuantileOptions,
):
    """The keywords of `refit`: every option, since the method may change too."""


def declared(*groups: type) -> dict[str, Option]:
    """The options of some groups, by name."""
    return {
        name: annotation.__metadata__[0]
        for group in groups
        for name, annotation in group.__annotations__.items()
    }


def record_of(options: dict[str, Option], *extra: Any) -> Any:
    """A frozen dataclass with a field for each option."""
    fields = []
    for name, option in options.items():
        stored = option.constraint.stored
        fields.append((name, stored | None if option.default is None else stored, option.default))
    return make_dataclass("Record", [*fields, *extra], frozen=True)


OPTIONS = declared(RefitOptions)
READING = tuple(declared(ReadingOptions))
RUNNING = tuple(declared(RunningOptions))
NEWEY_WEST = tuple(declared(NeweyWestOptions))
ERRORS = tuple(declared(ErrorKindOptions, ErrorOptions))
MODELLING = {name: option for name, option in OPTIONS.items() if name not in READING + RUNNING}

# The matrix that errors="matrix" stands for. It is given only to the estimator.
_COVARIANCE = field(default=None, compare=False, repr=False)
_Record: Any = record_of(MODELLING, ("covariance", Any, _COVARIANCE))


class Options(_Record):
    """The checked value of every option that shapes a model, as an attribute."""

    @property
    def for_newey_west(self) -> list[str]:
        """The names of those that were given and serve only Newey-West errors."""
        return [name for name in NEWEY_WEST if getattr(self, name) is not None]
