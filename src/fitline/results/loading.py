"""From a saved file to the result of its kind."""

from os import PathLike
from pkgutil import resolve_name

from fitline.results.base import Result
from fitline.saving import files

# Each is imported when first used, since some of their libraries are slow to load.
KINDS = {
    "least_squares": "fitline.results.fit:Fit",
    "grouped": "fitline.results.grouped:GroupedFit",
    "penalised": "fitline.results.penalised:PenalisedFit",
    "sparse": "fitline.results.sparse:SparseFit",
}


def load_model(path: str | PathLike[str]) -> Result:
    return files.load(path, _restored)


def _restored(content: files.Content) -> Result:
    if content["kind"] not in KINDS:
        raise ValueError(f"its kind {content['kind']!r} is unknown")
    result: type[Result] = resolve_name(KINDS[content["kind"]])
    return result.from_content(content)
