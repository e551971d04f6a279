"""The functions of `states`, compiled. Importing this module loads Numba."""

from typing import Any

from numba.extending import overload, register_jitable

from fitline.numerics.kernels import kernel
from fitline.windows import states


@overload(states.each, inline="always", strict=False)
def _each(lanes: Any) -> Any:
    return lambda lanes: range(lanes)


@overload(states.pick, strict=False)
def _pick(condition: Any, chosen: Any, otherwise: Any) -> Any:
    return lambda condition, chosen, otherwise: chosen if condition else otherwise


for _function in (states.diagonal, states.rotate, states.merge, states.fetch, states.solve):
    register_jitable(error_model="numpy")(_function)

merge, sweep, fit_pairs, split = (
    kernel()(function) for function in (states.merge, states.sweep, states.fit_pairs, states.split)
)
