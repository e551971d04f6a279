"""Containers that a result can share with its caller, since neither can change them."""

from typing import Any, NoReturn, TypeVar

import numpy as np

K = TypeVar("K")
V = TypeVar("V")


def _refuse(*_: object, **__: object) -> NoReturn:
    raise TypeError("A result cannot be changed. Take a copy of this part of it first.")


class FrozenList(list[V]):
    """Unlike a tuple, it equals a list and prints as one."""

    append = extend = insert = remove = pop = clear = sort = reverse = _refuse
    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenList, (list(self),)


class FrozenDict(dict[K, V]):
    """Unlike a mapping proxy, it can be pickled and written as JSON."""

    update = setdefault = pop = popitem = clear = _refuse
    __setitem__ = __delitem__ = __ior__ = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenDict, (dict(self),)


def freeze_arrays(*parts: object) -> None:
    """Makes every array that is a field of these objects read-only. A part may be None."""
    for part in parts:
        for value in getattr(part, "__dict__", {}).values():
            if type(value) is np.ndarray:
                value.setflags(write=False)
