"""The file of a saved model: versioned JSON that holds no data rows and no code."""

import hashlib
import json
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

from fitline.exceptions import FitlineError
from fitline.output.files import write_text
from fitline.saving import format_1

FORMAT, VERSION = "fitline-model", 2
LARGEST_FILE = 2**31  # bytes
MIGRATIONS = {1: format_1.migrated}  # from each older version to the next

Content = dict[str, Any]  # a model's kind, its record and its arrays, as plain data
Model = TypeVar("Model")
_DAMAGE = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError)


class UnknownEstimator(FitlineError):
    """The file may be sound, and lack only the package that defines its estimator."""


def save(path: str | PathLike[str], content: Content, restore: Callable[[Content], object]) -> None:
    """Writes nothing unless `restore` accepts the content, and so a written file always loads."""
    try:
        restore(content)
        document = {"format": FORMAT, "version": VERSION, "sha256": digest(content), **content}
        text = json.dumps(document, allow_nan=False, separators=(",", ":")) + "\n"
    except _DAMAGE as problem:
        raise FitlineError(f"This model cannot be saved: {_cause(problem)}.") from None
    if len(text) > LARGEST_FILE:
        raise FitlineError("This model would take over 2 GB, the limit for a saved model.")
    write_text(path, text)


def load(path: str | PathLike[str], restore: Callable[[Content], Model]) -> Model:
    if not isinstance(path, str | PathLike):
        raise FitlineError(f"load takes the path of a saved model, not {path!r}.")
    content = _read(Path(path))
    if not isinstance(content, dict) or content.pop("format", None) != FORMAT:
        raise FitlineError(
            f"{path} is not a saved fitline model. One is made by fit.save or --save."
        )
    version = content.pop("version", None)
    _require_known(version, str(path))
    try:
        if content.pop("sha256") != digest(content):
            raise ValueError("its contents do not match its checksum")
        return restore(_current(content, version))
    except UnknownEstimator:
        raise
    except _DAMAGE as problem:
        raise FitlineError(f"The saved model {path} is damaged: {_cause(problem)}.") from None


def unpickled(version: int, content: Content, restore: Callable[[Content], Model]) -> Model:
    """Pickles name this function, so it keeps its name and its place."""
    _require_known(version, "This model")
    return restore(_current(content, version))


def digest(content: Content) -> str:
    canonical = json.dumps(content, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(canonical.encode()).hexdigest()


def _require_known(version: object, name: str) -> None:
    if isinstance(version, int) and version > VERSION:
        raise FitlineError(
            f"{name} was saved by a newer fitline, in format version {version}; this one reads up "
            f"to {VERSION}. Upgrade fitline."
        )


def _current(content: Content, version: Any) -> Content:
    if version != VERSION and version not in MIGRATIONS:
        raise ValueError(f"there is no format version {version!r}")
    for key in content.keys() - {"kind", "model", "arrays"}:
        raise ValueError(f"it has the unknown key `{key}`")
    for older in range(version, VERSION):
        content = MIGRATIONS[older](content)
    return content


def _cause(problem: Exception) -> str:
    return f"it lacks {problem}" if isinstance(problem, KeyError) else str(problem).rstrip(".")


def _read(path: Path) -> Any:
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise FitlineError(f"{path} is over 2 GB, the limit for a saved model.")
        text = path.read_bytes()
    except OSError as problem:
        raise FitlineError(f"Cannot read {path}: {problem.strerror}.") from None
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise FitlineError(
            f"{path} is damaged or is not a saved fitline model: it is not complete JSON."
        ) from None
