"""What a model needs to be fitted again on part of its rows."""

from collections.abc import Callable

import numpy as np

from fitline.design.screen import UsableRows
from fitline.design.stream import Stream

Trainer = Callable[[Stream], Callable[[UsableRows], np.ndarray]]


class Validated:
    def _trainer(self) -> Trainer | None:
        """What fits this model to other rows and gives its `_mean`, for cross-validation."""
        return None
