"""The saved form of a model: versioned JSON that holds no data rows and no code."""

import hashlib
import json
from os import PathLike
from pathlib import Path
from typing import Any

from fitline.exceptions import FitlineError
from fitline.output.files import write_text
from fitline.saving.codec import decode, encode

FORMAT, VERSION = "fitline-model", 1
LARGEST_FILE = 2**31  # bytes


def save(path: str | PathLike[str], kind: str, model: Any) -> None:
    content = {"kind": kind, "model": encode(model)}
    document = {"format": FORMAT, "version": VERSION, "sha256": _digest(content), **content}
    write_text(path, json.dumps(document, allow_nan=False) + "\n")


def load(path: str | PathLike[str], kinds: dict[str, Any]) -> Any:
    """`kinds` gives the class of each kind of model."""
    if not isinstance(path, str | PathLike):
        raise FitlineError(f"load takes the path of a saved model, not {path!r}.")
    document = _read(Path(path))
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise FitlineError(
            f"{path} is not a saved fitline model. One is made by fit.save or --save."
        )
    version = document.get("version")
    if isinstance(version, int) and version > VERSION:
        raise FitlineError(
            f"{path} was saved by a newer fitline, in format version {version}; this one reads up "
            f"to {VERSION}. Upgrade fitline."
        )
    try:
        content = {"kind": document["kind"], "model": document["model"]}
        if version != VERSION or document["sha256"] != _digest(content):
            raise ValueError("its contents do not match its checksum")
        model = decode(kinds[content["kind"]], content["model"])
        model.verify()
    except (
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        ArithmeticError,
        RecursionError,
    ) as problem:
        cause = f"it lacks {problem}" if isinstance(problem, KeyError) else problem
        raise FitlineError(f"The saved model {path} is damaged: {cause}.") from None
    return model


def _read(path: Path) -> Any:
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise FitlineError(f"{path} is over 2 GB, the limit for a saved model.")
        return json.loads(path.read_bytes())
    except OSError as problem:
        raise FitlineError(f"Cannot read {path}: {problem.strerror}.") from None
    except (json.JSONDecodeError, UnicodeDecodeError, RecursionError):
        raise FitlineError(
            f"{path} is damaged or is not a saved fitline model: it is not complete JSON."
        ) from None


def _digest(content: Any) -> str:
    return hashlib.sha256(
        json.dumps(content, sort_keys=True, separators=(",", ":")).encode()
    ).hexdigest()
