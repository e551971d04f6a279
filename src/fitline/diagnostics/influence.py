"""How much each row moves the fit, from its residual and leverage alone."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from fitline.estimators.contract import Feature
from fitline.estimators.estimate import Estimate
from fitline.estimators.residuals import Residuals, one_minus
from fitline.numerics.matrix import Matrix
from fitline.numerics.triangular import lengths


def cooks_distance(e: np.ndarray, leverage: np.ndarray, n_parameters: int) -> np.ndarray:
    """Cook's (1977) distance e² h / (k (1 - h)²), for e in units of σ. It is NaN where h is 1."""
    left_out = e / one_minus(leverage)
    return left_out * left_out * leverage / n_parameters


def influence_blocks(estimate: Estimate) -> Iterator[pl.DataFrame]:
    """With e in units of σ, h the leverage and s = σ₍ᵢ₎/σ, where (i) leaves row i out:

        s² = (df - e²/(1-h)) / (df - 1)         studentized = e / (s √(1-h))
        cooks_d = e² h / (k (1-h)²)             dffits = studentized √(h/(1-h))
        b - b₍ᵢ₎ = σ L z e/(1-h)                dfbetas = (b - b₍ᵢ₎) / (s · classical error)

    L is the bread's factor, and the measures are Belsley, Kuh and Welsch's (1980). All four are NaN
    where h is 1. Under frequency weights they describe one copy of the row.
    """
    estimate.require(Feature.INFLUENCE)
    df, k, bread_factor = estimate.df_resid, estimate.n_parameters, estimate.solution.bread_factor
    directions = bread_factor / lengths(bread_factor, axis=1)[:, None]
    names = [f"dfbetas_{name}" for name in estimate.names]
    has_residuals = estimate.sigma > 0

    def step(block: Residuals) -> dict[str, np.ndarray]:
        z = block.z  # first, since the leverage and residual then come with it
        leverage, one_minus_h = np.minimum(block.leverage, 1), block.one_minus_h
        e = block.e if has_residuals else np.full(block.size, np.nan)
        left_out = e / one_minus_h
        s = np.sqrt(np.maximum(df - e * left_out, 0) / (df - 1 if df > 1 else np.nan))
        scaled = left_out / s
        dfbetas = Matrix(z).combine(directions, root=scaled) if names else z
        return {
            "row": block.numbers,
            "fitted": block.fitted,
            "residual": block.raw,
            "leverage": leverage,
            "studentized": scaled * np.sqrt(one_minus_h),
            "cooks_d": cooks_distance(e, leverage, k),
            "dffits": scaled * np.sqrt(leverage),
            **dict(zip(names, dfbetas, strict=True)),
        }

    return map(pl.DataFrame, estimate.map(step))
