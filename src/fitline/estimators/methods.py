"""Finds, from the list of methods, the code that a request or a saved model names."""

from collections.abc import Iterator
from typing import Any

from fitline.design.stream import Stream
from fitline.engine.threads import blas_for
from fitline.estimators.contract import Estimator
from fitline.estimators.estimate import Estimate
from fitline.exceptions import FitlineError
from fitline.methods import METHODS, method_named
from fitline.options import Options


def estimate_model(method: str, stream: Stream, options: Options) -> Estimate:
    with blas_for(stream.reader.table.n_rows, stream.design.width):
        return method_named(method).estimating(stream, options)


def estimator_named(name: str) -> type[Estimator]:
    """The estimator of a saved model. The name only picks a class, and never a module to import.

    Importing a method defines its estimators, so methods are imported until one defines this.
    """
    for method in METHODS.values():
        _ = method.estimating  # imports it
        for estimator in _subclasses(Estimator):
            if vars(estimator).get("name") == name:
                return estimator
    raise FitlineError(
        f"The model's estimator, {name!r}, is not one of fitline's. If it comes from another "
        "package, register its method first."
    )


def _subclasses(base: Any) -> Iterator[type[Estimator]]:
    for subclass in base.__subclasses__():
        yield subclass
        yield from _subclasses(subclass)
