"""The saved covariance of k coefficients. It holds nothing that describes single rows."""

import numpy as np

from fitline.inference.covariances.covariance import Covariance
from fitline.inference.covariances.reference import JackknifeMoments, Wishart
from fitline.saving.common import SavedNote, restored_notes, saved_notes
from fitline.saving.record import Count, Number, Positive, Record, require


class SavedJackknife(Record):
    """The moments of a jackknife meat, which give its degrees of freedom in any direction."""

    expected: np.ndarray
    residual_df: Count
    most_df: Positive
    of_rows: bool
    directions: np.ndarray
    squares: np.ndarray
    pooled: np.ndarray | None = None
    entry_covariance: np.ndarray | None = None

    @classmethod
    def of(cls, moments: JackknifeMoments) -> "SavedJackknife":
        moments = moments.detached()
        return cls(
            expected=moments.expected,
            residual_df=moments.residual_df,
            most_df=moments.most_df,
            of_rows=moments.of_rows,
            directions=moments.coefficients,
            squares=moments.squares,
            pooled=moments.pooled,
            entry_covariance=moments.entry_covariance,
        )

    def restored(self, k: int) -> JackknifeMoments:
        entries = k * (k + 1) // 2
        return JackknifeMoments(
            expected=self.finite_array("expected", k, k),
            pooled=self.optional_array("pooled", k, k),
            residual_df=self.residual_df,
            most_df=self.most_df,
            of_rows=self.of_rows,
            coefficients=self.array("directions", k, k),
            squares=self.array("squares", k),
            entry_covariance=self.optional_array("entry_covariance", entries, entries),
        )


class SavedCovariance(Record):
    kind: str
    meat: np.ndarray
    df: Number
    description: str
    unidentified: np.ndarray | None = None
    negligible: float = 1e-10
    notes: tuple[SavedNote, ...] = ()
    cluster: tuple[str, ...] = ()
    cluster_counts: tuple[Count, ...] = ()
    # With neither of these two, the reference is the textbook's t and F.
    jackknife: SavedJackknife | None = None
    wishart_df: Number | None = None
    candidates: tuple["SavedCovariance", ...] = ()
    only_widens: bool = False

    @classmethod
    def of(cls, covariance: Covariance) -> "SavedCovariance":
        moments = covariance.moments
        return cls(
            kind=covariance.kind,
            meat=covariance.meat,
            df=covariance.df,
            description=covariance.description,
            unidentified=covariance.unidentified,
            negligible=covariance.negligible,
            notes=saved_notes(covariance.notes),
            cluster=covariance.cluster,
            cluster_counts=covariance.cluster_counts,
            jackknife=SavedJackknife.of(moments) if isinstance(moments, JackknifeMoments) else None,
            wishart_df=moments.df if isinstance(moments, Wishart) else None,
            candidates=tuple(map(cls.of, covariance.candidates)),
            only_widens=covariance.only_widens,
        )

    def restored(self, k: int) -> Covariance:
        wishart = None if self.wishart_df is None else Wishart(self.wishart_df)
        giving_errors = [part for part in self.candidates if not part.only_widens]
        require(giving_errors or not self.candidates, "no candidate gives a standard error")
        meat = self.finite_array("meat", k, k)
        require(self.kind != "classical" or (meat >= 0).all(), "a variance is negative")
        return Covariance(
            kind=self.kind,
            meat=meat,
            df=self.df,
            description=self.description,
            unidentified=self.optional_array("unidentified", k, k),
            negligible=self.negligible,
            notes=restored_notes(self.notes),
            cluster=self.cluster,
            cluster_counts=self.cluster_counts[: len(self.cluster)],
            moments=self.jackknife.restored(k) if self.jackknife else wishart,
            candidates=tuple(candidate.restored(k) for candidate in self.candidates),
            only_widens=self.only_widens,
        )
