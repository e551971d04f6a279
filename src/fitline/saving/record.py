"""What every part of the saved schema is made of.

A record's fields are the keys in the file. `of` fills a record from the working classes, and
`restored` builds them again, refusing parts whose shapes disagree. To add a part, give a record
one more field with a default, and fill and read it in those two methods.
"""

from typing import Annotated

import msgspec
import numpy as np

Count = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]
Positive = Annotated[int, msgspec.Meta(ge=1, le=2**63 - 1)]
Number = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)] | float  # 3 stays 3, and not 3.0
ANY_LENGTH = -1


class Record(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """A field that has its default is left out of the file, so a default must never change."""

    def array(self, key: str, *shape: int, kinds: str = "f") -> np.ndarray:
        """The array under this key, which must have this shape."""
        return shaped(key, getattr(self, key), *shape, kinds=kinds)

    def optional_array(self, key: str, *shape: int) -> np.ndarray | None:
        return None if getattr(self, key) is None else self.array(key, *shape)

    def finite_array(self, key: str, *shape: int) -> np.ndarray:
        """For an array that is factored later, or that every answer passes through."""
        array = self.array(key, *shape)
        require(np.isfinite(array).all(), f"`{key}` is not finite")
        return array


def shaped(key: str, array: np.ndarray, *shape: int, kinds: str = "f") -> np.ndarray:
    """`kinds` are NumPy's letters for the types of number that the array may hold."""
    sizes = zip(array.shape, shape, strict=False)
    fits = array.ndim == len(shape) and all(want in (size, ANY_LENGTH) for size, want in sizes)
    require(fits, f"`{key}` has the shape {array.shape}, which disagrees with the other parts")
    require(array.dtype.kind in kinds, f"`{key}` holds {array.dtype}")
    return array


def require(holds: object, problem: str) -> None:
    if not holds:
        raise ValueError(problem)
