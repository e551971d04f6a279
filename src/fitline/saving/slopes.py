"""The saved form of the average slopes that sentences read, since finding them takes the rows."""

import numpy as np

from fitline.design.design import Design
from fitline.questions.reading import SlopeGradient
from fitline.saving.record import Record, require


class SavedSlope(Record):
    coefficient: str
    quantity: str
    value: float
    gradient: np.ndarray
    jumps: tuple[str, ...] = ()

    @classmethod
    def of(cls, slope: SlopeGradient) -> "SavedSlope":
        name, quantity, value, gradient, jumps = slope
        return cls(name, quantity.text, value, gradient, tuple(jumps))

    def restored(self, design: Design) -> SlopeGradient:
        parts = (part for variable in design.formula.predictors for part in variable.walk())
        quantity = next((part for part in parts if part.text == self.quantity), None)
        require(quantity, f"the formula has no `{self.quantity}`, whose slope is saved")
        assert quantity is not None
        gradient = self.array("gradient", design.model_width)
        return SlopeGradient(self.coefficient, quantity, self.value, gradient, list(self.jumps))
