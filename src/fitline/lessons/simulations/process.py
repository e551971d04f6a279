"""A data-generating process: fixed predictors, true coefficients, and fresh noise."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fitline.constraints import whole_number
from fitline.engine.threads import single_blas
from fitline.estimators.estimate import Estimate
from fitline.estimators.residuals import Residuals
from fitline.exceptions import FitlineError
from fitline.lazy import lazy
from fitline.lessons.explain.factor import TextbookSums, require_plain
from fitline.wording import counted, did_you_mean, quoted

MOST_ROWS, MOST_COEFFICIENTS, MOST_CELLS = 100_000, 100, 2_000_000
FEWEST_REPS, USUAL_REPS, MOST_REPS = 10, 10_000, 100_000
USUAL_WORK, MOST_WORK = 5 * 10**7, 2 * 10**9  # replications × rows × columns
BATCH_CELLS = 1 << 18  # a batch of samples stays in the processor's cache
SPREAD_RATIO = 10  # under unequal variance, of the largest standard deviation to the smallest


@dataclass(frozen=True)
class DataGeneratingProcess:
    """y = Xβ + ε, with X, β and the size of ε taken from a fit."""

    estimate: Estimate
    z: np.ndarray  # the orthonormal basis of X, one column per array row
    residuals: np.ndarray

    @staticmethod
    def of(estimate: Estimate) -> "DataGeneratingProcess":
        require_plain(estimate, "A simulation")
        rows, count = estimate.sample.rows, len(estimate.names)
        if estimate.sample.weight_type:
            raise FitlineError(
                "A simulation draws its own errors, so it takes a fit without weights."
            )
        if rows > MOST_ROWS or count > MOST_COEFFICIENTS or rows * count > MOST_CELLS:
            raise FitlineError(
                f"A simulation takes up to {MOST_ROWS:,} rows and {MOST_COEFFICIENTS} "
                f"coefficients, whose product is at most {MOST_CELLS:,}. This fit has "
                f"{counted(rows, 'row')} and {counted(count, 'coefficient')}. Choose fewer rows "
                "with where= (--where)."
            )
        if not estimate.sigma > 0:
            raise FitlineError("This fit has no residuals, so there is no noise to imitate.")
        TextbookSums.of(estimate)  # refuses columns whose squares would overflow

        def step(block: Residuals) -> np.ndarray:
            return np.vstack([block.z, block.raw])

        gathered = np.hstack(list(estimate.map(step)))
        return DataGeneratingProcess(estimate, gathered[:-1], gathered[-1])

    @property
    def rows(self) -> int:
        return self.z.shape[1]

    @property
    def coef(self) -> np.ndarray:
        return self.estimate.solution.coef

    @property
    def sigma(self) -> float:
        return self.estimate.sigma

    @lazy
    def signal(self) -> np.ndarray:
        """Xβ, less the fit's shift of y, which no slope can see."""
        return self.estimate.solution.effects @ self.z

    @lazy
    def leverage(self) -> np.ndarray:
        return np.einsum("ij,ij->j", self.z, self.z)

    @property
    def slopes(self) -> range:
        return range(self.estimate.design.intercept, len(self.coef))

    def require_slopes(self, least: int, purpose: str) -> None:
        if len(self.slopes) < least:
            raise FitlineError(
                f"{purpose} needs at least {counted(least, 'predictor')}, and the formula has "
                f"{len(self.slopes)}."
            )

    def position(self, term: str | None) -> int:
        """Of a predictor among the coefficients; by default, of the first."""
        self.require_slopes(1, "This simulation")
        names = self.estimate.names[self.slopes.start :]
        if term is not None and term not in names:
            raise FitlineError(
                f"`{term}` is not an estimated predictor. The fit has {quoted(names)}."
                f"{did_you_mean(str(term), names)}"
            )
        return self.slopes.start + (0 if term is None else names.index(term))

    def estimator_weights(self, term: int) -> np.ndarray:
        """The weights with which least squares makes this slope from y."""
        return self.estimate.solution.bread_factor[term] @ self.z

    def residuals_of(self, samples: np.ndarray) -> np.ndarray:
        """The least-squares residuals of each sample. The last axis runs over the rows."""
        return samples - (samples @ self.z.T) @ self.z

    def place(self, term: int) -> np.ndarray:
        """Each row's place along a predictor, from 0 at its least value to 1 at its greatest."""
        solution = self.estimate.solution
        x = solution.r[:, solution.columns[term]] @ self.z
        if np.ptp(x) <= 1e-10 * np.abs(x).max():
            raise FitlineError(f"`{self.estimate.names[term]}` is constant. Choose another term.")
        return (x - x.min()) / np.ptp(x)

    def deviations(self, level: np.ndarray) -> np.ndarray:
        """Standard deviations that rise with a level from 0 to 1. Their mean square is σ²."""
        deviations = float(SPREAD_RATIO) ** level
        return self.sigma * deviations / np.sqrt(np.mean(deviations**2))


@dataclass(frozen=True)
class MonteCarlo:
    """How many samples to draw, and from which seed."""

    reps: int
    seed: int
    cells: int  # that one sample takes

    @staticmethod
    def of(reps: int | None, seed: int, cells: int) -> "MonteCarlo":
        if reps is None:
            reps = int(np.clip(USUAL_WORK // cells // 100 * 100, 100, USUAL_REPS))
        reps = whole("reps", reps, FEWEST_REPS, min(MOST_REPS, MOST_WORK // cells))
        return MonteCarlo(reps, whole("seed", seed, 0, 2**63 - 1), cells)

    def replicate(self, draw: Callable[[np.random.Generator, int], np.ndarray]) -> np.ndarray:
        """`draw` on batches of samples. Its first axis runs over the samples."""
        # A stream of its own: data made with default_rng(seed) would otherwise reappear as noise.
        generator = np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=(1, 1)))
        batch = max(BATCH_CELLS // self.cells, 1)
        starts = range(0, self.reps, batch)
        with single_blas.held():  # on products this small, threads mostly wait for each other
            return np.concatenate([draw(generator, min(batch, self.reps - at)) for at in starts])


def whole(name: str, value: Any, least: int, most: int) -> int:
    """A whole number, whose upper limit depends on the design."""
    count = whole_number(least).check(name, value)
    if count > most:
        raise FitlineError(f"{name} must be from {least:,} to {most:,} here, not {count:,}.")
    return count
