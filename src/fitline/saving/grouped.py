"""The saved form of one fit per group."""

import numpy as np

from fitline.design.design import Design
from fitline.grouped.intervals import GroupReferences, LoneGroup
from fitline.grouped.jackknife import GroupMoments
from fitline.grouped.results import GroupResults
from fitline.saving.checkup import SavedCheckup
from fitline.saving.common import SavedMeasures, SavedNote, SavedRange, SavedSample
from fitline.saving.covariance import SavedCovariance
from fitline.saving.design import SavedDesign, SavedGrouping
from fitline.saving.fit import SavedFit
from fitline.saving.record import ANY_LENGTH, Count, Record, require, shaped
from fitline.saving.request import SavedRequest


class SavedGroups(Record):
    """Each array has one row for each group."""

    grouping: SavedGrouping
    n: np.ndarray
    df: np.ndarray
    sigma: np.ndarray
    r2: np.ndarray
    coef: np.ndarray
    se: np.ndarray
    shift: np.ndarray
    slopes: np.ndarray
    vcov: np.ndarray
    problems: dict[str, str]
    kinds: list[str]
    relations: dict[str, np.ndarray] = {}
    adjusted_se: np.ndarray | None = None
    adjusted_df: np.ndarray | None = None
    about: dict[str, str] = {}

    @classmethod
    def of(cls, results: GroupResults) -> "SavedGroups":
        return cls(
            grouping=SavedGrouping.of(results.grouping),
            n=results.n,
            df=results.df,
            sigma=results.sigma,
            r2=results.r2,
            coef=results.coef,
            se=results.se,
            shift=results.shift,
            slopes=results.slopes,
            vcov=results.vcov,
            problems=dict(results.problems),
            kinds=list(results.kinds),
            relations=dict(results.relations),
            adjusted_se=results.adjusted_se,
            adjusted_df=results.adjusted_df,
            about=dict(results.about),
        )

    def restored(self, design: Design) -> GroupResults:
        grouping, width = self.grouping.restored(design), design.model_width
        groups = len(grouping)
        require(groups, "it has no groups")
        paired = (self.adjusted_se is None) == (self.adjusted_df is None)
        require(paired, "it has only one of `adjusted_se` and `adjusted_df`")
        return GroupResults(
            grouping=grouping,
            n=self.array("n", groups, kinds="if"),
            df=self.array("df", groups),
            sigma=self.array("sigma", groups),
            r2=self.array("r2", groups),
            coef=self.array("coef", groups, width),
            se=self.array("se", groups, width),
            shift=self.array("shift", groups, width + 1),
            slopes=self.array("slopes", groups, width),
            vcov=self.array("vcov", groups, width, width),
            problems=self.problems,
            kinds=self.kinds,
            relations={
                label: shaped("relations", own, ANY_LENGTH, width)
                for label, own in self.relations.items()
            },
            adjusted_se=self.optional_array("adjusted_se", groups, width),
            adjusted_df=self.optional_array("adjusted_df", groups, width),
            about=self.about,
        )


class SavedGroupMoments(Record):
    """The jackknife's moments in the groups that were solved together."""

    basis: np.ndarray
    root: np.ndarray
    fewest_df: np.ndarray
    squares: np.ndarray | None = None

    @classmethod
    def of(cls, moments: GroupMoments) -> "SavedGroupMoments":
        return cls(moments.basis, moments.root, moments.fewest_df, moments.squares)

    def restored(self, groups: int, width: int) -> GroupMoments:
        basis = self.array("basis", groups, ANY_LENGTH, width)
        k = basis.shape[1]
        entries = k * (k + 1) // 2
        return GroupMoments(
            basis=basis,
            root=self.array("root", groups, k, k),
            squares=self.optional_array("squares", groups, entries, entries),
            fewest_df=self.array("fewest_df", groups),
        )


class SavedLoneGroup(Record):
    group: Count
    basis: np.ndarray
    covariance: SavedCovariance

    @classmethod
    def of(cls, lone: LoneGroup) -> "SavedLoneGroup":
        return cls(lone.group, lone.basis, SavedCovariance.of(lone.covariance))

    def restored(self, groups: int, width: int) -> LoneGroup:
        require(self.group < groups, f"it has no group at position {self.group}")
        basis = self.array("basis", ANY_LENGTH, width)
        covariance = self.covariance.restored(len(basis))
        return LoneGroup(group=self.group, basis=basis, covariance=covariance)


class SavedGroupReferences(Record):
    together: SavedGroupMoments | None
    alone: tuple[SavedLoneGroup, ...]

    @classmethod
    def of(cls, references: GroupReferences) -> "SavedGroupReferences":
        together = SavedGroupMoments.of(references.together) if references.together else None
        return cls(together, tuple(map(SavedLoneGroup.of, references.alone)))

    def restored(self, groups: int, width: int) -> GroupReferences:
        return GroupReferences(
            together=self.together.restored(groups, width) if self.together else None,
            alone=tuple(lone.restored(groups, width) for lone in self.alone),
        )


class SavedMember(Record):
    """One group's own fit, for a method other than least squares."""

    group: Count
    fit: SavedFit


class SavedGroupedFit(Record):
    request: SavedRequest
    design: SavedDesign
    groups: SavedGroups
    sample: SavedSample
    measures: SavedMeasures
    ranges: SavedRange
    notes: tuple[SavedNote, ...] = ()
    references: SavedGroupReferences | None = None
    members: tuple[SavedMember, ...] | None = None
    checkup: SavedCheckup | None = None

    def __post_init__(self) -> None:
        by = self.request.options.get("by")
        require(by == self.groups.grouping.columns, "its groups are not those of `by`")
