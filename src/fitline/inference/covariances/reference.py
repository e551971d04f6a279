"""The distribution to which a t or F statistic is referred, when the meat is itself noisy.

The method is Hansen's ("Jackknife Standard Errors for Clustered Regression"). Under equal,
independent errors u, the jackknife variance along a unit direction is a quadratic form uᵀBu. Its
mean is a² = tr B, and it varies like a chi-square with (tr B)²/tr B² degrees of freedom. So the
error is divided by a, and t is referred to those degrees of freedom.

With v_g the weights by which unit g's residuals enter its score, and M = I - H, the traces are
those of Γ, where Γ_gh = v_gᵀ M_gh v_h. Off its diagonal Γ_gh = -w_gᵀw_h, with w_g = Z_gᵀv_g.

Three shortcuts bound the cost. Over 2,000 rows, or 50,000 with clusters, a row or cluster of
leverage under 0.02 counts as having none, which can overstate the degrees of freedom only where
they are over 50. Where rows × k³ is over 10⁸, or the table of clusters is as large, tr B² gives way
to an upper bound that balanced designs attain. Over 16 coefficients, the degrees of freedom of a
combination or a prediction are interpolated among the coefficients' own.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fitline.lazy import lazy
from fitline.numerics.matrix import OptionalArray

EVERY_ROW_UP_TO = 2000  # rows; in a larger fit, only units of some leverage enter the adjustment
SLIGHT_LEVERAGE = 0.02  # units below it leave at least 50 degrees of freedom, and a under 1.011
WIDEST_EXACT = 16  # coefficients; the covariance of a wider meat's entries is too large to save
LARGEST_PRODUCTS = 2000  # columns times coefficients
# Beyond this leverage a unit's links to the others are negligible, and only cost digits.
LINKED_BELOW = 1 - 1e-4


class Units(NamedTuple):
    """Rows or clusters that are left out in turn, each rotated so that its hat matrix is diagonal.

    A unit has r directions, and a row has one. The first k columns of `z` are the fit's basis, and
    any others span absorbed effects. A direction that cannot be left out is all zeros.
    """

    z: np.ndarray  # units × r × columns
    leverage: np.ndarray  # units × r
    counts: OptionalArray = None  # frequency weights

    def along(self, directions: np.ndarray) -> np.ndarray:
        """z·d for each direction d: units × r × directions."""
        units, r, _ = self.z.shape
        return (self.z.reshape(units * r, -1)[:, : len(directions)] @ directions).reshape(
            units, r, -1
        )

    def links(self, along: np.ndarray) -> np.ndarray:
        """w = Σ z (z·d)/(1 - h) for each direction: directions × columns × units."""
        scaled = along * ((self.leverage < LINKED_BELOW) / (1 - self.leverage))[..., None]
        if self.z.shape[1] == 1:  # the same product, without a call for each row
            return np.ascontiguousarray(scaled[:, 0].T)[:, None] * self.z[:, 0].T.copy()
        return np.ascontiguousarray((self.z.transpose(0, 2, 1) @ scaled).T)

    @property
    def copies(self) -> np.ndarray:
        return np.ones(len(self.z)) if self.counts is None else self.counts

    def excess(self, k: int) -> np.ndarray:
        """Σ z zᵀ h/(1 - h) in the fit's own k columns: what leaving out adds to the meat's mean."""
        roots = np.sqrt(self.leverage / (1 - self.leverage) * self.copies[:, None])
        scaled = (self.z[..., :k] * roots[..., None]).reshape(-1, k)
        return scaled.T @ scaled

    def square_bounds(self, directions: np.ndarray) -> np.ndarray:
        """These units' part of an upper bound on tr B², which is attained in balanced designs.

        By Cauchy and Schwarz, Σ_h Γ_gh² is at most Γ_gg² + |v_g|² v_gᵀ(H - H²)v_g.
        """
        stretch = 1 / (1 - self.leverage[..., None])
        own = self.along(directions) ** 2 * stretch
        if own.shape[1] == 1:
            return (self.copies * stretch[:, 0, 0]) @ own[:, 0] ** 2
        linked = (own * stretch).sum(axis=1) * (own * self.leverage[..., None]).sum(axis=1)
        return self.copies @ (own.sum(axis=1) ** 2 + linked)


@dataclass(frozen=True)
class Wishart:
    """A meat that is unbiased and has the same degrees of freedom in every direction."""

    df: float

    def along(self, directions: np.ndarray, of_coefficients: bool) -> tuple[float, np.ndarray]:
        return 1.0, np.full(directions.shape[1], float(self.df))

    def joint(self, directions: np.ndarray) -> tuple[np.ndarray, float]:
        return np.eye(directions.shape[1]), self.df

    def detached(self) -> "Wishart":
        return self


@dataclass(frozen=True)
class JackknifeMoments:
    """The mean and variance of a jackknife meat under equal, independent errors.

    The meat is the leave-out part, whose mean is `expected`, plus `pooled`: the directions that
    no unit can be left out of, which borrow σ̂².
    """

    expected: np.ndarray
    pooled: OptionalArray
    residual_df: int
    most_df: int
    of_rows: bool  # whether each unit is one row
    coefficients: np.ndarray  # the unit direction of each, as columns
    squares: np.ndarray  # tr B² of the leave-out part, for each coefficient
    entry_covariance: OptionalArray = None  # of the whitened meat's upper triangle
    # Those two are found from the units on first use. A saved model holds them instead.
    units: tuple[Units, ...] = ()

    def along(self, directions: np.ndarray, of_coefficients: bool) -> tuple[np.ndarray, np.ndarray]:
        """a² and the degrees of freedom for each unit direction."""
        left_out = quadratic(self.expected, directions)
        if of_coefficients:
            squares = self._squares
        elif (covariance := self._entry_covariance) is None:
            squares = left_out**2 * self._interpolated(directions)
        else:
            whitened = self._root.T @ directions
            squares = quadratic(covariance, _pairs(whitened, whitened)) / 2
        mean = left_out
        if self.pooled is not None:
            mean = left_out + quadratic(self.pooled, directions)
            squares = squares + (mean**2 - left_out**2) / self.residual_df
        mean = np.maximum(mean, 1e-100)
        return mean, np.clip(mean**2 / np.maximum(squares, 1e-300), 1, self.most_df)

    def joint(self, directions: np.ndarray) -> tuple[np.ndarray, float]:
        """The meat's mean along orthonormal directions, and the df of a Wishart that varies alike.

        As in Pustejovsky and Tipton's approximate Hotelling test, df = q(q + 1) / Σ Var(V_st),
        where V is the meat rescaled to have the mean I.
        """
        whole = self.expected if self.pooled is None else self.expected + self.pooled
        mean, q = directions.T @ whole @ directions, directions.shape[1]
        if (covariance := self._entry_covariance) is None or q == 1:
            return mean, self._joint_df(self.along(directions, False)[1])
        scaled = directions @ np.linalg.inv(np.linalg.cholesky(mean)).T
        whitened = self._root.T @ scaled
        every_pair = _pairs(np.repeat(whitened, q, axis=1), np.tile(whitened, q))
        variance = quadratic(covariance, every_pair).sum()
        if self.pooled is not None:
            left_out = scaled.T @ self.expected @ scaled
            variance += 2 * (q - (left_out**2).sum()) / self.residual_df
        return mean, float(min(q * (q + 1) / max(variance, 1e-300), self.most_df))

    def _joint_df(self, each: np.ndarray) -> float:
        """Combines each direction's own df, as if different directions rested on unrelated rows."""
        q, noise = len(each), float((1 / each).mean())
        if not self.of_rows:
            return 1 / noise
        return (q + 1) / (2 * (noise + (q - 1) / self.most_df))

    def _interpolated(self, directions: np.ndarray) -> np.ndarray:
        """1/df as the mean of the coefficients' own, weighted by the squared cotangent to each."""
        means = quadratic(self.expected, self.coefficients)
        noise = np.minimum(self._squares / np.maximum(means**2, 1e-20), 1)
        cosines = (self.coefficients.T @ directions) ** 2
        weights = cosines / np.maximum(1 - cosines, 1e-15) + 1e-30
        return noise @ weights / weights.sum(axis=0)

    @lazy
    def _squares(self) -> np.ndarray:
        return _exact_squares(self.units, self.coefficients) if self.units else self.squares

    @lazy
    def _root(self) -> np.ndarray:
        """Whitening by this keeps a unit of great leverage from swamping the other directions."""
        return np.linalg.cholesky(self.expected + np.eye(len(self.expected)))

    @lazy
    def _entry_covariance(self) -> OptionalArray:
        k = len(self.expected)
        if not self.units or k > WIDEST_EXACT or k * self.units[0].z.shape[2] > LARGEST_PRODUCTS:
            return self.entry_covariance
        return _entry_covariance(self.units, np.linalg.inv(self._root).T)

    def detached(self) -> "JackknifeMoments":
        """A copy that gives the same answers without the units, which describe single rows."""
        if not self.units:
            return self
        return replace(
            self, squares=self._squares, entry_covariance=self._entry_covariance, units=()
        )


def quadratic(matrix: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """cᵀ matrix c for each column c."""
    return np.einsum("ij,ij->j", columns, matrix @ columns)


def _pairs(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The weight of each entry of a symmetric M's upper triangle in leftᵀ M right."""
    s, t = np.triu_indices(len(left))
    return (left[s] * right[t] + left[t] * right[s]) * np.where(s == t, 0.5, 1)[:, None]


def _exact_squares(batches: tuple[Units, ...], directions: np.ndarray) -> np.ndarray:
    """tr B² = Σ Γ_gg² + |Σ w wᵀ|² - Σ |w|⁴ for each direction."""
    total, links = np.zeros(directions.shape[1]), []
    for units in batches:
        along = units.along(directions)
        own = (along * along / (1 - units.leverage[..., None])).sum(axis=1)
        w = units.links(along)
        total += units.copies @ (own**2 - np.einsum("jig,jig->gj", w, w) ** 2)
        links.append(w if units.counts is None else w * np.sqrt(units.counts))
    w = links[0] if len(links) == 1 else np.concatenate(links, axis=2)
    turned = w.transpose(0, 2, 1)
    gram = w @ turned if w.shape[1] < w.shape[2] else turned @ w
    return total + np.einsum("jmn,jmn->j", gram, gram)


def _entry_covariance(batches: tuple[Units, ...], directions: np.ndarray) -> np.ndarray:
    """Cov(V_st, V_uv) = Σ_gh (Γ_gh^su Γ_gh^tv + Γ_gh^sv Γ_gh^tu), for s ≤ t and u ≤ v."""
    k, width = len(directions), batches[0].z.shape[2]
    diagonal, linked = np.zeros((k * k, k * k)), np.zeros((width * k, width * k))
    for units in batches:
        along, roots = units.along(directions), np.sqrt(units.copies)[:, None]
        own = along.transpose(0, 2, 1) @ (along / (1 - units.leverage[..., None]))
        w = np.ascontiguousarray(units.links(along).T)
        own, with_itself, flat = (
            each.reshape(len(w), -1) * roots for each in (own, w.transpose(0, 2, 1) @ w, w)
        )
        diagonal += own.T @ own - with_itself.T @ with_itself
        linked += flat.T @ flat
    s, t = np.triu_indices(k)
    by_pair = linked.reshape(width, k, width, k).transpose(1, 3, 0, 2).reshape(k, k, -1)
    symmetric = (by_pair[s, t] + by_pair[t, s]) / 2
    by_entry, down_s, down_t = diagonal.reshape(k, k, k, k), s[:, None], t[:, None]
    whole = by_entry[down_s, s, down_t, t] + by_entry[down_s, t, down_t, s]
    whole += 2 * symmetric @ symmetric.T
    return (whole + whole.T) / 2  # symmetric to the last bit, so that half of it can be saved
