"""What each kind of result supplies. `Result` builds all that they have in common on it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar

import numpy as np
import polars as pl

from fitline.checkup.findings import Checkup
from fitline.design.design import Design
from fitline.design.screen import UsableRows
from fitline.design.source import Source
from fitline.design.stream import Stream
from fitline.estimators.contract import IDENTITY
from fitline.estimators.estimate import Sample
from fitline.exceptions import from_rows
from fitline.inference.statistics import Stats
from fitline.lazy import lazy
from fitline.prediction.new_rows import Predict
from fitline.request import Request

if TYPE_CHECKING:
    from fitline.saving.record import Record

T = TypeVar("T")


class saved_with_model(lazy[T]):
    """A property that needs the rows. It is found on first use, or comes from a saved model."""

    def __get__(self, result: Any, _: type | None = None) -> T:
        if result is None:
            return self  # type: ignore[return-value]
        if (name := self.compute.__name__) not in result._known:
            result._known[name] = self.compute(result)
        return result._known[name]


@dataclass(frozen=True, eq=False, repr=False)
class ResultContract(ABC):
    kind: ClassVar[str]  # names the class in a saved file

    request: Request
    source: Source | None = field(default=None, kw_only=True)
    # The properties that are `saved_with_model`, by name. A copy with other estimates empties it.
    _known: dict[str, Any] = field(default_factory=dict, kw_only=True)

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

    @property
    def formula(self) -> str:
        return self.request.formula

    @property
    def response(self) -> str:
        """The left side of the formula."""
        return self.design.formula.response.text

    @property
    def _link(self) -> str:
        return IDENTITY.name

    @property
    def _stream(self) -> Stream:
        """The fitted rows."""
        return from_rows(None)

    def _untried_check(self) -> Checkup:
        """The check-up before its remedies are tried."""
        return Checkup()
