"""Results as plain data, ready for strict JSON."""

import math
from typing import Any

import numpy as np


def strict(value: Any) -> Any:
    """A copy in dicts and lists, with None for every number that strict JSON cannot hold."""
    if isinstance(value, dict):
        return {key: strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [strict(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not math.isfinite(value) else value
