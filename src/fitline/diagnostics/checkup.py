from typing import Any

from fitline.diagnostics.findings import Checkup


def check_up(estimate: Any, covariance: Any, request: Any) -> Checkup:
    return Checkup([])
