"""The table of arrays in a saved model. Each distinct array is written once."""

from typing import Literal

import numpy as np

from fitline.saving.record import Count, Record

ArrayType = Literal["float64", "int64", "uint64", "bool"]
_TYPES: dict[str, ArrayType] = {"f": "float64", "i": "int64", "u": "uint64", "b": "bool"}


class SavedArray(Record):
    """Values in row-major order. A symmetric matrix, or a stack of them, keeps its upper half."""

    type: ArrayType
    shape: tuple[Count, ...]
    values: list[bool | int | float | Literal["nan", "inf", "-inf"]]
    symmetric: bool = False

    @classmethod
    def of(cls, array: np.ndarray) -> "SavedArray":
        is_matrix = array.ndim > 1 and array.size > 1
        symmetric = is_matrix and np.array_equal(array, array.mT, equal_nan=True)
        flat = (array[..., *np.triu_indices(array.shape[-1])] if symmetric else array).ravel()
        values = flat.tolist()
        for position in np.flatnonzero(~np.isfinite(flat)).tolist():
            values[position] = str(values[position])
        return cls(_TYPES[array.dtype.kind], array.shape, values, symmetric)

    def restored(self) -> np.ndarray:
        values = np.array(self.values, self.type)
        if not self.symmetric:
            return values.reshape(self.shape)
        *stack, size, _ = self.shape
        halves = values.reshape(*stack, size * (size + 1) // 2)
        if self.shape[-1] != size or not values.size:
            raise ValueError(f"no symmetric array has the shape {self.shape}")
        whole, (rows, columns) = np.empty(self.shape, self.type), np.triu_indices(size)
        whole[..., rows, columns] = whole[..., columns, rows] = halves
        return whole


class ArrayTable:
    """Gives each array its position, and an equal array the same one."""

    def __init__(self) -> None:
        self.saved: list[SavedArray] = []
        self._positions: dict[tuple[object, ...], int] = {}

    def position(self, array: np.ndarray) -> int:
        contents = array.dtype, array.shape, array.tobytes()
        if contents not in self._positions:
            self._positions[contents] = len(self.saved)
            self.saved.append(SavedArray.of(array))
        return self._positions[contents]
