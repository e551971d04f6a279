"""Starts the `fitline` command. It is outside the package so that it runs before any import."""

import gc
import sys
from importlib import util

# SciPy's `from numpy import *` would load these, at a tenth of a small fit's whole run.
UNUSED_BY_SCIPY = ("f2py", "testing")


def main() -> None:
    # Importing NumPy, SciPy and Polars makes many objects and frees none, so searching them for
    # garbage only delays the start. The command turns the collector on again.
    gc.disable()
    for name in UNUSED_BY_SCIPY:
        _load_on_first_use(name)
    from fitline import cli

    cli.main()


def _load_on_first_use(name: str) -> None:
    """The recipe of `importlib`'s manual, for a subpackage of NumPy."""
    spec = util.find_spec(f"numpy.{name}")
    if spec and spec.loader and spec.name not in sys.modules:
        spec.loader = util.LazyLoader(spec.loader)
        module = sys.modules[spec.name] = util.module_from_spec(spec)
        spec.loader.exec_module(module)
        setattr(sys.modules["numpy"], name, module)
