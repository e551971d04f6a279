"""How much each row moves the fit, from its residual and leverage alone."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from fitline.errors import FitlineError
from fitline.estimators.estimate import FULL_LEVERAGE, Estimate, Residuals
from fitline.numerics.matrix import Matrix
from fitline.numerics.triangular import lengths


def influence_blocks(estimate: Estimate) -> Iterator[pl.DataFrame]:
    """With e in units of σ, h the leverage and s = σ₍ᵢ₎/σ, where (i) leaves row i out:

        s² = (df - e²/(1-h)) / (df - 1)         studentized = e / (s √(1-h))
        cooks_d = e² h / (k (1-h)²)             dffits = studentized √(h/(1-h))
        b - b₍ᵢ₎ = σ loadings z e/(1-h)         dfbetas = (b - b₍ᵢ₎) / (s · classical error)

    All four are NaN where h is 1. Under frequency weights they describe one copy of the row.
    """
    if estimate.design.formula.instruments:
        raise _refusal("with instruments, leaving a row out also changes the first stage")
    if estimate.absorbed and len(estimate.absorbed.effects) > 1:
        raise _refusal("several absorbed effects hide each row's leverage")
    df, k, loadings = estimate.df_resid, estimate.n_parameters, estimate.solution.loadings
    directions = loadings / lengths(loadings, axis=1)[:, None]
    names = [f"dfbetas_{name}" for name in estimate.names]
    has_residuals = estimate.sigma > 0

    def step(block: Residuals) -> dict[str, np.ndarray]:
        if block.rows.mixed:
            raise _refusal("under correlated errors, no row can be left out on its own")
        leverage, e = np.minimum(block.leverage, 1), block.e
        room = 1 - leverage
        room[(leverage > FULL_LEVERAGE) | (not has_residuals)] = np.nan
        left_out = e / room
        s = np.sqrt(np.maximum(df - e * left_out, 0) / (df - 1 if df > 1 else np.nan))
        scaled = left_out / s
        dfbetas = Matrix(block.z).combine(directions, root=scaled) if names else block.z
        return {
            "row": block.numbers,
            "fitted": block.fitted,
            "residual": block.raw,
            "leverage": leverage,
            "studentized": scaled * np.sqrt(room),
            "cooks_d": left_out * left_out * leverage / k,
            "dffits": scaled * np.sqrt(leverage),
            **dict(zip(names, dfbetas, strict=True)),
        }

    return map(pl.DataFrame, estimate.map(step))


def _refusal(reason: str) -> FitlineError:
    return FitlineError(f"Influence measures are not available for this fit: {reason}.")
