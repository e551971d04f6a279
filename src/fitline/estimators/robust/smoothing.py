"""Widens the default errors where a row's fitted value is itself uncertain.

The sandwich takes ψ and ψ' at each residual, and so trusts a row of high leverage that lies near
the fit by chance. Here both are averaged over normal shifts of the fitted value, whose deviation
is two of its standard errors: the reach of an interval. The effect fades with more rows.
"""

import numpy as np

from fitline.engine import Reducer
from fitline.estimators.estimate import Estimate
from fitline.estimators.residuals import Residuals
from fitline.estimators.robust.losses import Loss
from fitline.estimators.robust.minimum import curvature_power

REACH = 2.0  # standard errors
WIDEST_SHIFT = 3.0  # scales
SLIGHT_SHIFT = 0.02  # scales; averaging over less changes nothing
FLATTEST = 0.25  # the least share of the curvature that averaging may leave
_NODES, _MASSES = np.polynomial.hermite_e.hermegauss(9)
_MASSES = _MASSES / _MASSES.sum()


def smoothed_meat(
    estimate: Estimate, meat: np.ndarray, loss: Loss, scale: float, curvature: np.ndarray
) -> np.ndarray:
    """The meat that gives, with the fit's own bread, the sandwich of the averaged terms."""
    widened = meat
    for _ in range(2):  # the reach depends on the errors, so it is found again from the wider ones
        before, widened = widened, _averaged(estimate, meat, widened, loss, scale, curvature)
        if np.array_equal(widened, before):
            break
    return widened


def _averaged(
    estimate: Estimate,
    meat: np.ndarray,
    for_reach: np.ndarray,
    loss: Loss,
    scale: float,
    curvature: np.ndarray,
) -> np.ndarray:
    by_precision, ratio = estimate.sample.weight_type == "precision", estimate.sigma / scale
    inverse = curvature_power(curvature, -1)
    covariance = inverse @ for_reach @ inverse

    def step(block: Residuals) -> np.ndarray:
        working, root = block.rows.working, block.root
        assert working is not None and root is not None
        # z carries the root of every weight, while a shift in scales takes only a precision's.
        lengths = np.sqrt(np.abs(np.einsum("ij,ij->j", block.z, covariance @ block.z)))
        reach = REACH * ratio * lengths / (np.sqrt(working) if by_precision else root)
        at = np.flatnonzero((working > 0) & (reach > SLIGHT_SHIFT))
        x, users = block.z[:, at] / root[at], root[at] ** 2 / working[at]
        stretch = np.sqrt(users) if by_precision else 1.0
        u = block.raw[at] * stretch / scale
        shifted = u + np.outer(_NODES, np.minimum(reach[at], WIDEST_SHIFT))
        flatter = (loss.curvature(u) - _MASSES @ loss.curvature(shifted)) * users
        squares = _MASSES @ (loss.weight(shifted) * shifted) ** 2 - (loss.weight(u) * u) ** 2
        noisier = np.maximum(squares, 0) * (users / stretch / ratio) ** 2
        counted = x if block.counts is None else x * block.counts[at]
        return np.array([(counted * flatter) @ x.T, (counted * noisier) @ x.T])

    flatter, noisier = estimate.fold(Reducer(step))
    if not (flatter.any() or noisier.any()):
        return meat
    root = curvature_power(curvature, -0.5)
    lost, axes = np.linalg.eigh(root @ flatter @ root)
    widening = np.linalg.solve(root, axes / np.clip(1 - lost, FLATTEST, 1) @ axes.T @ root)
    return widening @ (meat + noisier) @ widening.T
