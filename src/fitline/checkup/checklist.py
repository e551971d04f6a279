"""The checks, in order of cause. The verdict, the report and `--fail-on` follow from this list."""

from fitline.checkup.checks.autocorrelation import AutocorrelationCheck
from fitline.checkup.checks.clustering import ClusteringCheck
from fitline.checkup.checks.collinearity import CollinearityCheck
from fitline.checkup.checks.curvature import CurvatureCheck
from fitline.checkup.checks.data.dropped_rows import DroppedRowsCheck
from fitline.checkup.checks.data.missing_code import MissingCodeCheck
from fitline.checkup.checks.data.omitted_variable import OmittedVariableCheck
from fitline.checkup.checks.data.overfitting import OverfittingCheck
from fitline.checkup.checks.data.response_type import ResponseTypeCheck
from fitline.checkup.checks.exogeneity import ExogeneityCheck
from fitline.checkup.checks.few_clusters import FewClustersCheck
from fitline.checkup.checks.influence import InfluenceCheck
from fitline.checkup.checks.interaction import InteractionCheck
from fitline.checkup.checks.invalid_instruments import InvalidInstrumentsCheck
from fitline.checkup.checks.normality import NormalityCheck
from fitline.checkup.checks.overdispersion import OverdispersionCheck
from fitline.checkup.checks.time.row_order import RowOrderCheck
from fitline.checkup.checks.time.seasonality import SeasonalityCheck
from fitline.checkup.checks.time.shared_trend import SharedTrendCheck
from fitline.checkup.checks.time.structural_break import StructuralBreakCheck
from fitline.checkup.checks.variance import VarianceCheck
from fitline.checkup.checks.weak_instruments import WeakInstrumentsCheck
from fitline.checkup.contract import AssumptionCheck

CHECKS: list[AssumptionCheck] = [
    MissingCodeCheck(),
    DroppedRowsCheck(),
    OverfittingCheck(),
    ResponseTypeCheck(),
    OmittedVariableCheck(),
    ClusteringCheck(),
    SharedTrendCheck(),
    SeasonalityCheck(),
    StructuralBreakCheck(),
    InfluenceCheck(),
    CurvatureCheck(),
    InteractionCheck(),
    VarianceCheck(),
    AutocorrelationCheck(),
    RowOrderCheck(),
    OverdispersionCheck(),
    NormalityCheck(),
    CollinearityCheck(),
    FewClustersCheck(),
    WeakInstrumentsCheck(),
    InvalidInstrumentsCheck(),
    ExogeneityCheck(),
]


def finding_kinds() -> list[str]:
    return [check.kind for check in CHECKS if check.testable]


def check_of(kind: str) -> AssumptionCheck | None:
    """None for a saved finding whose check is not in the list."""
    return next((check for check in CHECKS if check.kind == kind), None)


def heading_of(kind: str) -> str:
    check = check_of(kind)
    return check.heading if check else kind.replace("_", " ").capitalize()
