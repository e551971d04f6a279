"""What only some kinds of result can do. Each refuses alike until a result overrides it."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Unpack

import numpy as np
import polars as pl

from fitline.checkup.findings import Checkup
from fitline.exceptions import FitlineError
from fitline.inference.tests.wald import FTest
from fitline.options import ErrorOptions, Names

if TYPE_CHECKING:
    from fitline.results.base import Result
    from fitline.results.explanation import Explanation
    from fitline.results.fit import Fit

# These belong to one kind of result, so the reason is the same whichever other kind is asked.
_NEEDS = {
    "path": "It needs a penalty: use ridge, lasso or elastic_net.",
    "validation": "It needs a penalty: use ridge, lasso or elastic_net.",
    "group_table": "It needs a fit by group: use ols_by.",
}


class Unavailable(FitlineError, AttributeError):
    """Something that does not apply to this result. `hasattr` takes such an attribute as absent."""


class Refusals:
    _noun: ClassVar[str]  # the kind of result, as in "a penalised fit"
    _why_not: ClassVar[str] = ""  # the reason that it lacks what a Fit has, and the way out

    def offers(self, name: str) -> bool:
        """Whether this kind of result has the method or attribute of this name."""
        own = getattr(type(self), name, None)
        return own is not None and own is not getattr(Refusals, name, None)

    def _refusal(self, name: str) -> Unavailable:
        reason = _NEEDS.get(name, self._why_not)
        return Unavailable(f"`{name}` does not apply to {self._noun}. {reason}")

    @property
    def se(self) -> dict[str, float]:
        raise self._refusal("se")

    @property
    def vcov(self) -> np.ndarray:
        raise self._refusal("vcov")

    def with_se(self, se: str | None = None, **options: Unpack[ErrorOptions]) -> "Fit":
        raise self._refusal("with_se")

    def test(self, *hypotheses: str, level: float = 0.95) -> FTest:
        raise self._refusal("test")

    def slopes(
        self, *variables: str, by: Names = (), level: float = 0.95, original_units: bool = False
    ) -> pl.DataFrame:
        raise self._refusal("slopes")

    def means(
        self,
        *variables: str,
        at: Mapping[str, Any] | None = None,
        balanced: bool = False,
        level: float = 0.95,
        original_units: bool = False,
    ) -> pl.DataFrame:
        raise self._refusal("means")

    def pairs(
        self,
        variable: str,
        balanced: bool = False,
        *,
        level: float = 0.95,
        original_units: bool = False,
    ) -> pl.DataFrame:
        raise self._refusal("pairs")

    def invert(
        self,
        value: float,
        replicates: int = 1,
        *,
        at: Mapping[str, Any] | None = None,
        level: float = 0.95,
        original_units: bool = False,
    ) -> pl.DataFrame:
        raise self._refusal("invert")

    def importance(self, seed: int = 0) -> pl.DataFrame:
        raise self._refusal("importance")

    def test_nested(self, other: "Result") -> FTest:
        raise self._refusal("test_nested")

    def anova(self, type: int = 2) -> pl.DataFrame:
        raise self._refusal("anova")

    def bootstrap(
        self, *hypotheses: str, reps: int = 9999, seed: int = 0, level: float = 0.95
    ) -> pl.DataFrame:
        raise self._refusal("bootstrap")

    def standardized(self, level: float = 0.95) -> pl.DataFrame:
        raise self._refusal("standardized")

    def interpret(self, level: float = 0.95) -> dict[str, str]:
        raise self._refusal("interpret")

    def check(self) -> Checkup:
        raise self._refusal("check")

    def diagnostics(self, order: int = 1) -> pl.DataFrame:
        raise self._refusal("diagnostics")

    def influence(self) -> pl.DataFrame:
        raise self._refusal("influence")

    def influence_blocks(self) -> Iterator[pl.DataFrame]:
        raise self._refusal("influence_blocks")

    def vif(self) -> pl.DataFrame:
        raise self._refusal("vif")

    def condition_number(self) -> float:
        raise self._refusal("condition_number")

    def forecast(self, steps: int, new: Any = None, level: float = 0.95) -> pl.DataFrame:
        raise self._refusal("forecast")

    def backtest(
        self, steps: int = 1, origins: int | None = None, level: float = 0.95
    ) -> pl.DataFrame:
        raise self._refusal("backtest")

    def loo_rmse(self) -> float:
        raise self._refusal("loo_rmse")

    def explain(self, solvers: bool = False) -> "Explanation":
        raise self._refusal("explain")

    def hat_matrix(self) -> np.ndarray:
        raise self._refusal("hat_matrix")

    def effects(self) -> pl.DataFrame:
        raise self._refusal("effects")

    def first_stages(self) -> pl.DataFrame:
        raise self._refusal("first_stages")

    def instrument_tests(self) -> pl.DataFrame:
        raise self._refusal("instrument_tests")

    def anderson_rubin(self, level: float = 0.95) -> list[tuple[float, float]]:
        raise self._refusal("anderson_rubin")

    def path(self) -> pl.DataFrame:
        raise self._refusal("path")

    def validation(self) -> pl.DataFrame:
        raise self._refusal("validation")

    def group_table(self) -> pl.DataFrame:
        raise self._refusal("group_table")
