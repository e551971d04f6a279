"""Several models side by side."""

from collections.abc import Sequence
from itertools import pairwise

from fitline.exceptions import FitlineError
from fitline.output.comparison import Comparison
from fitline.results.base import Result
from fitline.results.fit import Fit


def compare(*fits: Result, names: Sequence[str] | None = None, nested: bool = False) -> Comparison:
    """Models side by side. The result has to_text, to_markdown, to_html, to_latex and to_csv.

    `nested` adds the F test of each model against the one before it.
    """
    if not fits or not all(isinstance(model, Result) for model in fits):
        raise FitlineError("compare takes one or more fitted models, as separate arguments.")
    if names is None:
        names = [f"({position + 1})" for position in range(len(fits))]
    names = [str(name) for name in names]
    if len(names) != len(fits):
        raise FitlineError(f"There are {len(fits)} models but {len(names)} names.")
    summaries = [model.to_dict(check=False) for model in fits]
    samples = {(model.response, model.sample.rows, model.sample.row_checksum) for model in fits}
    caution = (
        "The models differ in their response or rows, so their R², RMSE, AIC and BIC cannot be "
        "compared."
    )
    notes = [caution] if len(samples) > 1 else []
    if nested:
        notes += [_nested_test(before, after) for before, after in pairwise(fits)]
    return Comparison(tuple(names), summaries, tuple(notes))


def _nested_test(before: Result, after: Result) -> str:
    if not (isinstance(before, Fit) and isinstance(after, Fit)):
        raise FitlineError("An F test compares least-squares fits, with no penalty or groups.")
    return str(before.test_nested(after))
